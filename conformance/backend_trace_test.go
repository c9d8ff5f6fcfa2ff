package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"gomodules.xyz/jsonpatch/v2"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrladmission "sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

var operatorActor = trace.Actor{Role: trace.Candidate, Name: "operator"}

// testBackend holds a control plane, real or simulated, with the clients that an operator would get and the
// writes recorded so far.
type testBackend struct {
	plane engine.ControlPlane
	client.Client
	typed *kubernetes.Clientset

	mu     sync.Mutex
	writes []*trace.Write
	notes  []string
}

// platformPlugin is an admission plugin like those that platforms add. Depending on an object's labels, it injects a sidecar into
// a Pod or refuses the write.
type platformPlugin struct{}

func (platformPlugin) Name() string { return "warden" }

func (w platformPlugin) Mutate(ctx context.Context, request *admission.Request) error {
	switch object := request.Object.(type) {
	case *corev1.Pod:
		if request.Operation == admission.Create && object.Labels["sidecar"] != "" {
			object.Spec.Containers = append(object.Spec.Containers, corev1.Container{Name: "sidecar", Image: "example.com/sidecar:1"})
			request.Credit(w.Name())
			return request.Reinvoke(ctx)
		}
	case *registrationv1.MutatingWebhookConfiguration:
		object.Webhooks[0].TimeoutSeconds = new(int32(7))
	}
	return nil
}

func (platformPlugin) Validate(_ context.Context, request *admission.Request) error {
	if request.Object != nil && request.Object.GetLabels()["refuse"] != "" {
		return errors.New("it asks to be refused")
	}
	return nil
}

// operatorWebhook returns the handler of the operator's own mutating webhook, which adds a label to every object.
func operatorWebhook(_ registrationv1.WebhookClientConfig, path string) (http.Handler, bool) {
	label := func(context.Context, ctrladmission.Request) ctrladmission.Response {
		return ctrladmission.Patched("", jsonpatch.NewOperation("add", "/metadata/labels", map[string]string{"seen": "yes"}))
	}
	return &ctrladmission.Webhook{Handler: ctrladmission.HandlerFunc(label)}, path == "/label"
}

func startTestBackend(t *testing.T, start func(apiserver.Options) (engine.ControlPlane, error)) *testBackend {
	t.Helper()
	p := new(testBackend)
	note := func(text string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.notes = append(p.notes, text)
	}
	options := engine.ServerOptions([]behavior.Parts{{
		Plugins: []admission.Plugin{platformPlugin{}},
		Version: "v1.33.1-platform", Log: func(*corev1.Pod, string) string { return "a line" },
	}}, operatorWebhook, func(webhook, _ string) { note("skipped " + webhook) })
	options.Missed = func(origin trace.Origin, key trace.Key) {
		if origin.Actor == operatorActor {
			note("missed " + key.String())
		}
	}
	options.Unsupported = func(_ trace.Origin, what string, _ bool) { note(what) }
	options.Record = func(w *trace.Write) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.writes = append(p.writes, w)
	}
	var err error
	if p.plane, err = start(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.plane.Close)
	config := &rest.Config{Host: "https://127.0.0.1:1", Transport: p, QPS: -1, UserAgent: "operator", WarningHandler: rest.NoWarnings{}}
	if p.Client, err = client.New(config, client.Options{Scheme: apiserver.Scheme()}); err != nil {
		t.Fatal(err)
	}
	p.typed = kubernetes.NewForConfigOrDie(config)
	return p
}

func (p *testBackend) RoundTrip(request *http.Request) (*http.Response, error) {
	return p.plane.RoundTrip(request.WithContext(trace.WithOrigin(request.Context(), trace.Origin{Actor: operatorActor})))
}

func (p *testBackend) recorded() ([]*trace.Write, []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.writes), slices.Clone(p.notes)
}

// waitForWrite waits for a recorded write for which test returns true, and returns the first.
func (p *testBackend) waitForWrite(t *testing.T, what string, test func(*trace.Write) bool) (found *trace.Write) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		writes, _ := p.recorded()
		if i := slices.IndexFunc(writes, test); i >= 0 {
			found = writes[i]
		}
		return found != nil, nil
	})
	if err != nil {
		t.Fatalf("the trace lacks %s", what)
	}
	return found
}

// describeWrites describes the operator's writes as lines of text that can be compared between backends. It
// leaves out values that differ from run to run.
func (p *testBackend) describeWrites() []string {
	paths := func(before, after client.Object) (list []string) {
		for _, change := range fieldpath.Diff(fieldpath.Fields(before), fieldpath.Fields(after)) {
			// Skip two expected differences between the backends' traces. Only the simulator lists the name that generateName produces as a
			// changed field. And in this test, only the real backend has controllers that write the status of built-in kinds.
			if !change.Path.Under("metadata", "name") && (!change.Path.Under("status") || before.GetObjectKind().GroupVersionKind().Group == "example.com") {
				list = append(list, change.Path.Stable())
			}
		}
		return list
	}
	writes, lines := p.recorded()
	for _, w := range writes {
		if w.Actor != operatorActor {
			continue
		}
		name := w.Key.String()
		if object := w.Object(); object != nil && object.GetGenerateName() != "" {
			name = object.GetGenerateName() + "*"
		}
		line := fmt.Sprintf("%s %s %s %s %s stored=%t created=%t removed=%t status=%t", w.Verb, w.Resource.Version, name, w.Subresource, w.PatchType,
			w.Stored(), w.Created(), w.Removed(), w.HasStatus)
		if w.Refusal != nil {
			lines = append(lines, fmt.Sprintf("%s refused %d %s by %q", line, w.Refusal.Code, w.Refusal.Reason, w.RefusedBy))
			continue
		}
		if w.Before != nil && w.Asked != nil {
			line += fmt.Sprint(" asked ", paths(w.Before, w.Asked), " changed ", paths(w.Before, w.Object()))
		}
		lines = append(lines, line)
		var staged []string
		for _, stage := range w.Stages {
			for _, path := range paths(stage.Before, stage.After) {
				staged = append(staged, "  "+stage.Name+" "+path)
			}
		}
		lines = append(lines, slices.Sorted(slices.Values(staged))...)
	}
	return lines
}

func objectFromYAML(text string) *unstructured.Unstructured {
	object := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		panic(err)
	}
	return object
}

func crdFor(kind string) *unstructured.Unstructured {
	return objectFromYAML(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]ss}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {size: {type: integer, default: 1}, colour: {type: string}}}
          status: {type: object, properties: {phase: {type: string}}}`, strings.ToLower(kind), kind))
}

const backendWebhooks = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: operator}
webhooks:
- name: label.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: system, name: webhooks, path: /label}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]`

func inShopNamespace(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name}
}

func backendPodSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}}
}

// writeEveryWay makes each sort of write, from creates to evictions. It ignores errors, since the trace records them. It writes
// only objects that Kubernetes' own controllers leave alone.
func (p *testBackend) writeEveryWay(t *testing.T) {
	ctx := t.Context()
	merge := func(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }
	apply := func(text string) {
		_ = p.Apply(ctx, client.ApplyConfigurationFromUnstructured(objectFromYAML(text)), client.FieldOwner("operator"), client.ForceOwnership)
	}
	_ = p.Create(ctx, crdFor("Widget"))
	_ = p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	_ = p.Create(ctx, &corev1.ServiceAccount{ObjectMeta: inShopNamespace("app"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "regcred"}}})

	settings := &corev1.ConfigMap{ObjectMeta: inShopNamespace("settings"), Data: map[string]string{"a": "1"}}
	_ = p.Get(ctx, client.ObjectKeyFromObject(settings), new(corev1.ConfigMap))
	_ = p.Create(ctx, settings.DeepCopy(), client.DryRunAll)
	_ = p.Create(ctx, settings)
	_ = p.Create(ctx, &corev1.ConfigMap{ObjectMeta: inShopNamespace("settings")})
	stale := settings.DeepCopy()
	_ = p.Update(ctx, settings)
	settings.Data["a"], settings.Finalizers = "2", []string{"example.com/hold"}
	_ = p.Update(ctx, settings)
	_ = p.Update(ctx, stale)
	_ = p.Patch(ctx, settings, merge(`{"data": {"b": "1"}}`))
	_ = p.Patch(ctx, settings, merge(`{"data": {"b": "1"}}`))
	_ = p.Patch(ctx, settings, client.RawPatch(types.JSONPatchType, []byte(`[{"op": "remove", "path": "/data/b"}]`)))
	_ = p.Patch(ctx, settings, client.RawPatch(types.StrategicMergePatchType, []byte(`{"metadata": {"labels": {"refuse": "yes"}}}`)))
	_ = p.Delete(ctx, settings, client.DryRunAll)
	_ = p.Delete(ctx, settings)
	_ = p.Delete(ctx, settings)
	_ = p.Patch(ctx, settings, merge(`{"metadata": {"finalizers": null}}`))
	_ = p.Delete(ctx, settings)
	for range 2 {
		apply(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: applied, labels: {batch: one}}, data: {a: "1"}}`)
	}
	_ = p.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", GenerateName: "part-", Labels: map[string]string{"batch": "one"}}})
	_ = p.DeleteAllOf(ctx, new(corev1.ConfigMap), client.InNamespace("shop"), client.HasLabels{"batch"})
	_ = p.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "nowhere", Name: "lost"}})

	widget := objectFromYAML(`{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: a}, spec: {unknown: 1}}`)
	_ = p.Create(ctx, widget)
	_ = p.Patch(ctx, widget, merge(`{"spec": {"size": null}}`))
	_ = p.Status().Patch(ctx, widget, merge(`{"status": {"phase": "Ready", "unknown": 1}}`))
	_ = p.Patch(ctx, widget, merge(`{"spec": {"size": "large"}}`))

	pod := &corev1.Pod{ObjectMeta: inShopNamespace("app"), Spec: backendPodSpec()}
	pod.Spec.ServiceAccountName = "app"
	_ = p.Create(ctx, pod)
	_ = p.SubResource("binding").Create(ctx, pod, &corev1.Binding{ObjectMeta: inShopNamespace("app"), Target: corev1.ObjectReference{Name: "node-1"}})
	_ = p.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{ObjectMeta: inShopNamespace("app")})
	_ = p.Delete(ctx, pod, client.GracePeriodSeconds(0))

	_ = p.Create(ctx, objectFromYAML(backendWebhooks))
	hooks := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "operator"}}
	_ = p.Patch(ctx, hooks, client.RawPatch(types.JSONPatchType, []byte(`[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "YQ=="}]`)))
	_ = p.Update(ctx, hooks)
	apply(backendWebhooks + "\n  failurePolicy: Ignore")
	_ = p.Create(ctx, &corev1.Secret{ObjectMeta: inShopNamespace("labelled")})
}

func (p *testBackend) checkSameTrace(t *testing.T) {
	simulated := startTestBackend(t, engine.Simulator().Start)
	simulated.writeEveryWay(t)
	p.writeEveryWay(t)
	want := simulated.describeWrites()
	if !slices.Contains(want, "  webhook label.example.com metadata.labels.seen") {
		t.Fatalf("the script did not get to its end:\n%s", strings.Join(want, "\n"))
	}
	if difference := cmp.Diff(want, p.describeWrites()); difference != "" {
		t.Errorf("the traces differ (-simulator +real):\n%s", difference)
	}
}

// checkSidecarStages creates a Pod into which a webhook injects a sidecar, and checks who the trace says set each field. The webhook added
// the container, API defaulting set its imagePullPolicy, and ServiceAccount admission mounted the token. A real API server does not show
// those last two steps, so kubesettle has to infer them.
func (p *testBackend) checkSidecarStages(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: inShopNamespace("meshed"), Spec: backendPodSpec()}
	pod.Labels, pod.Spec.ServiceAccountName = map[string]string{"sidecar": "yes"}, "app"
	if err := p.Create(t.Context(), pod); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"  warden spec.containers[name=sidecar]",
		"  API defaulting spec.containers[name=sidecar].imagePullPolicy",
		"  ServiceAccount admission spec.containers[name=sidecar].volumeMounts",
	} {
		if described := p.describeWrites(); !slices.Contains(described, want) {
			t.Errorf("the trace lacks %q; it ends with\n%s", want, strings.Join(described[max(len(described)-30, 0):], "\n"))
		}
	}
}

// checkRealControllers checks that the trace names the kube-controller-manager controller behind each write. It scales a
// Deployment and then deletes its owner, whose CRD is created after kube-controller-manager has started.
func (p *testBackend) checkRealControllers(t *testing.T) {
	ctx, labels := t.Context(), map[string]string{"app": "web"}
	owner := objectFromYAML(`{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: shop, name: owner}}`)
	if err := errors.Join(p.Create(ctx, crdFor("Gadget")), p.Create(ctx, owner)); err != nil {
		t.Fatal(err)
	}
	deployment := &appsv1.Deployment{ObjectMeta: inShopNamespace("web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: backendPodSpec()},
	}}
	deployment.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	scale := client.WithSubResourceBody(&autoscalingv1.Scale{ObjectMeta: inShopNamespace("web"), Spec: autoscalingv1.ScaleSpec{Replicas: 1}})
	if err := errors.Join(p.Create(ctx, deployment), p.SubResource("scale").Update(ctx, deployment, scale)); err != nil {
		t.Fatal(err)
	}
	scaled := p.waitForWrite(t, "the scaling", func(w *trace.Write) bool { return w.Subresource == "scale" })
	if after, ok := scaled.After.(*appsv1.Deployment); !ok || !scaled.Stored() || *after.Spec.Replicas != 1 {
		t.Errorf("the scaling is recorded as %+v", scaled)
	}
	made := p.waitForWrite(t, "a Pod from the replicaset-controller", func(w *trace.Write) bool {
		return w.Created() && w.Key.Kind.Kind == "Pod" && w.Actor == trace.Actor{Role: trace.Stock, Name: "replicaset-controller"}
	})
	p.waitForWrite(t, "the change to a ReplicaSet that woke it", func(w *trace.Write) bool {
		return w.Revision == made.Wake.Revision && w.Key.Kind.Kind == "ReplicaSet"
	})

	if err := p.Delete(ctx, owner); err != nil {
		t.Fatal(err)
	}
	collected := p.waitForWrite(t, "the Deployment's removal", func(w *trace.Write) bool { return w.Removed() && w.Key.Kind.Kind == "Deployment" })
	if want := "ownerReferences[0] names Gadget owner, which does not exist"; collected.Actor.Name != "garbage-collector" || collected.Reason != want {
		t.Errorf("it was removed by %q because %q, want the garbage-collector because %q", collected.Actor.Name, collected.Reason, want)
	}
}
