package apiserver

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func TestStatusCodes(t *testing.T) {
	for _, test := range []struct {
		name, method, path, body, media string
		code                            int
		says                            string
	}{
		{"duplicate", "POST", configMaps, "{metadata: {name: a}}", "", 409, "already exists"},
		{"generated name", "POST", configMaps, "{metadata: {generateName: g-}}", "", 201, `"name":"g-`},
		{"other namespace", "POST", configMaps, "{metadata: {name: b, namespace: x}}", "", 400, "does not match the namespace"},
		{"other kind", "POST", configMaps, "{apiVersion: v1, kind: Secret}", "", 400, "cannot be handled"},
		{"version on create", "POST", configMaps, "{metadata: {name: b, resourceVersion: '4'}}", "", 500, "should not be set"},
		{"strict", "POST", configMaps + "?fieldValidation=Strict", "{metadata: {name: b}, x: 1}", "", 400, "unknown field"},
		{"too large to store", "POST", "/apis/apps/v1/namespaces/default/controllerrevisions", `{metadata: {name: b}, data: {x: ` + strings.Repeat("x", 2<<20) + `}}`, "", 500, "too large"},
		{"too large to send", "POST", configMaps, strings.Repeat("x", 3<<20), "", 413, "limit is"},
		{"stale", "PUT", configMaps + "/a", "{metadata: {name: a, resourceVersion: '1'}}", "", 409, "has been modified"},
		{"other UID", "PUT", configMaps + "/a", "{metadata: {name: a, uid: x}}", "", 409, "Precondition failed"},
		{"unconditional", "PUT", configMaps + "/a", "{metadata: {name: a}, data: {k: v}}", "", 200, `"k":"v"`},
		{"missing", "PUT", configMaps + "/b", "{metadata: {name: b}}", "", 404, "not found"},
		{"create on update", "PUT", "/apis/coordination.k8s.io/v1/namespaces/default/leases/b", "{metadata: {name: b}}", "", 201, `"uid"`},
		{"merge", "PATCH", configMaps + "/a", "{data: {k: v}}", mergePatchType, 200, `"k":"v"`},
		{"strategic", "PATCH", configMaps + "/a", "{data: {k: v}}", strategicPatchType, 200, `"k":"v"`},
		{"operations", "PATCH", configMaps + "/a", "[{op: add, path: /data, value: {k: v}}]", jsonPatchType, 200, `"k":"v"`},
		{"failed test", "PATCH", configMaps + "/a", "[{op: test, path: /kind, value: x}]", jsonPatchType, 422, "rejected"},
		{"apply with no manager", "PATCH", configMaps + "/a", "{}", applyPatchType, 422, "fieldManager"},
		{"precondition", "DELETE", configMaps + "/a", "{preconditions: {uid: x}}", "", 409, "UID in the precondition"},
		{"foreground", "DELETE", configMaps + "/a", "{propagationPolicy: Foreground}", "", 200, "foregroundDeletion"},
		{"collection", "DELETE", configMaps, "", "", 200, "ConfigMapList"},
		{"review", "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", `{"spec":{"resourceAttributes":{}}}`, "", 201, `"allowed":true`},
		{"unknown field selector", "GET", configMaps + "?fieldSelector=x=y", "", "", 400, "not a known field selector"},
		{"OpenAPI", "GET", "/openapi/v3/apis/apps/v1", "", "", 200, "x-kubernetes-patch-merge-key"},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t, Options{})
			f.create(&corev1.ConfigMap{ObjectMeta: named("a")})
			contains(t, f.expect(test.code, test.method, test.path, test.body, test.media).text, test.says)
		})
	}
}

func TestEveryStoredKindLists(t *testing.T) {
	f := newFixture(t, Options{})
	for _, r := range Resources() {
		if len(r.Verbs) > 1 {
			equal(t, "kind", f.expect(200, "GET", "/"+apiPathOf(r.Kind.GroupVersion())+"/"+r.Plural, "").at("kind"), r.Kind.Kind+"List")
		}
	}
}

func TestNoOpWritesStoreNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		api := f.typed.AppsV1().Deployments("default")
		created := must(api.Create(f.context, deployment("web"), metav1.CreateOptions{}))
		apply := "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}, status: {replicas: 4}}"
		applied := f.expect(200, "PATCH", deployments+"/web?fieldManager=m", apply, applyPatchType)
		time.Sleep(time.Minute)
		f.expect(200, "PATCH", deployments+"/web?fieldManager=m", apply, applyPatchType)
		updated := must(api.Update(f.context, deployment("web"), metav1.UpdateOptions{}))
		equal(t, "resourceVersion", updated.ResourceVersion, applied.GetResourceVersion())
		equal(t, "generation", updated.Generation, created.Generation)
		equal(t, "stored", f.lastWrite().Stored(), false)
		equal(t, "stages", stageNames(f.lastWrite()), trace.StageDefaulting)
	})
}

func TestDryRunIsNeitherStoredNorRecorded(t *testing.T) {
	f := newFixture(t, Options{})
	f.expect(201, "POST", configMaps+"?dryRun=All", "{metadata: {name: a}}")
	f.expect(404, "GET", configMaps+"/a", "")
	equal(t, "writes", len(f.writes), 0)
}

func TestInProcessClientStoresWhatHTTPWould(t *testing.T) {
	f := newFixture(t, Options{})
	pod := &corev1.Pod{ObjectMeta: named("a"), Spec: podSpec()}
	pod.Spec.Volumes = []corev1.Volume{}
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("1000m")}
	stored := f.create(pod).(*corev1.Pod)
	equal(t, "volumes are nil", stored.Spec.Volumes == nil, true)
	equal(t, "cpu", stored.Spec.Containers[0].Resources.Requests.Cpu().String(), "1")
	equal(t, "manager", stored.ManagedFields[0].Manager, "setup")
	equal(t, "the argument's UID", pod.UID, "")
}

func TestScaleMovesOwnership(t *testing.T) {
	f := newFixture(t, Options{})
	f.create(deployment("web"))
	f.expect(200, "PUT", deployments+"/web/scale", "{metadata: {name: web}, spec: {replicas: 3}}")
	scaled := f.lastWrite().After.(*appsv1.Deployment)
	equal(t, "replicas", *scaled.Spec.Replicas, 3)
	equal(t, "generation", scaled.Generation, 2)
	conflict := f.expect(409, "PATCH", deployments+"/web?fieldManager=m", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}", applyPatchType)
	contains(t, conflict.text, `with subresource \"scale\"`)
}

func TestPodDeletionAndEviction(t *testing.T) {
	f := newFixture(t, Options{})
	f.create(&corev1.Pod{ObjectMeta: named("a"), Spec: podSpec()})
	f.expect(201, "POST", pods+"/a/binding", "{metadata: {name: a}, target: {name: node-1}}")
	f.expect(409, "POST", pods+"/a/binding", "{metadata: {name: a}, target: {name: node-2}}")
	f.expect(200, "PATCH", pods+"/a/status", "{status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}", strategicPatchType)
	f.create(&policyv1.PodDisruptionBudget{ObjectMeta: named("all"), Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{}}})
	f.expect(429, "POST", pods+"/a/eviction", "{metadata: {name: a}}")
	equal(t, "grace", f.expect(200, "DELETE", pods+"/a", "").at("metadata.deletionGracePeriodSeconds"), "30")
	equal(t, "grace", f.expect(200, "DELETE", pods+"/a?gracePeriodSeconds=60", "").at("metadata.deletionGracePeriodSeconds"), "30")
	f.expect(201, "POST", pods+"/a/eviction", "{metadata: {name: a}, deleteOptions: {gracePeriodSeconds: 0}}")
	equal(t, "removed", f.lastWrite().Removed(), true)
}

func TestNamespaceGoesOnceFinalized(t *testing.T) {
	f := newFixture(t, Options{})
	const path = "/api/v1/namespaces/shop"
	f.expect(201, "POST", "/api/v1/namespaces", "{metadata: {name: shop}}")
	equal(t, "phase", f.expect(200, "DELETE", path, "").at("status.phase"), "Terminating")
	f.expect(200, "PUT", path+"/finalize", "{metadata: {name: shop}}")
	f.expect(404, "GET", path, "")
}

func TestVersionsShareAStore(t *testing.T) {
	f := newFixture(t, Options{})
	const autoscalers = "/namespaces/default/horizontalpodautoscalers"
	f.expect(201, "POST", "/apis/autoscaling/v2"+autoscalers, `{metadata: {name: a}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
		metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}]}}`)
	f.expect(200, "PATCH", "/apis/autoscaling/v1"+autoscalers+"/a", "{spec: {targetCPUUtilizationPercentage: 70}}", mergePatchType)
	metrics := f.expect(200, "GET", "/apis/autoscaling/v2"+autoscalers+"/a", "").at("spec.metrics")
	contains(t, metrics, "memory")
	contains(t, metrics, "70")

	f.expect(201, "POST", "/api/v1/namespaces/default/events", "{metadata: {name: a}, message: hello, involvedObject: {namespace: default, name: web}}")
	contains(t, f.expect(200, "GET", "/apis/events.k8s.io/v1/events?fieldSelector=regarding.name=web", "").text, `"note":"hello"`)
}

type mutator func(*admission.Request) error

func (mutator) Name() string                                           { return "plugin" }
func (m mutator) Mutate(_ context.Context, r *admission.Request) error { return m(r) }

func TestAdmissionIsAttributed(t *testing.T) {
	label := mutator(func(r *admission.Request) error {
		if r.Operation == admission.Delete {
			return errors.New("kept")
		}
		r.Object.SetLabels(map[string]string{"added": "yes"})
		return nil
	})
	f := newFixture(t, Options{Admission: []admission.Plugin{label}})
	f.context = trace.WithOrigin(f.context, trace.Origin{Pass: 7})
	f.expect(201, "POST", configMaps, "{metadata: {name: a}}")
	equal(t, "stages", stageNames(f.lastWrite()), "plugin")
	equal(t, "pass", f.lastWrite().Pass, 7)
	equal(t, "labels asked for", len(f.lastWrite().Asked.GetLabels()), 0)
	f.expect(403, "DELETE", configMaps+"/a", "")
	equal(t, "refuser", f.lastWrite().RefusedBy, "plugin")

	f = newFixture(t, Options{Admission: []admission.Plugin{label}, Withhold: func(stage trace.Stage) client.Object { return stage.Before }})
	equal(t, "withheld labels", f.expect(201, "POST", configMaps, "{metadata: {name: a}}").at("metadata.labels"), "")
}

// A webhook may itself write the object that it is admitting. The outer patch must then be retried, so that both changes are kept.
func TestPatchIsRetriedAfterAConcurrentWrite(t *testing.T) {
	var f *fixture
	overtaken := false
	f = newFixture(t, Options{Admission: []admission.Plugin{mutator(func(r *admission.Request) error {
		if r.Operation == admission.Update && !overtaken {
			overtaken = true
			f.expect(200, "PATCH", configMaps+"/a", "{data: {inner: x}}", mergePatchType)
		}
		return nil
	})}})
	f.create(&corev1.ConfigMap{ObjectMeta: named("a")})
	equal(t, "data", f.expect(200, "PATCH", configMaps+"/a", "{data: {outer: x}}", mergePatchType).at("data"), `{"inner":"x","outer":"x"}`)
	equal(t, "writes", len(f.writes), 3)
}
