package apiserver

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1beta1 "k8s.io/api/batch/v1beta1"
	extensionsv1beta1 "k8s.io/api/extensions/v1beta1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
	"github.com/kubesettle/kubesettle/internal/sim/removed"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func inDefault(apiVersion, plural string) string {
	return "/apis/" + apiVersion + "/namespaces/default/" + plural
}

func TestEachReleaseServesItsOwnVersions(t *testing.T) {
	// Each value is the first and last minor release that serves the resource, from Kubernetes' deprecation guide and release notes.
	for resource, releases := range map[string][2]int{
		"extensions/v1beta1 deployments": {10, 15}, "extensions/v1beta1 podsecuritypolicies": {10, 15}, "apps/v1beta2 statefulsets": {10, 15},
		"extensions/v1beta1 ingresses": {10, 21}, "networking.k8s.io/v1beta1 ingresses": {14, 21}, "networking.k8s.io/v1 ingresses": {19, 34},
		"apiextensions.k8s.io/v1beta1 customresourcedefinitions": {10, 21}, "apiextensions.k8s.io/v1 customresourcedefinitions": {16, 34},
		"apiregistration.k8s.io/v1beta1 apiservices": {10, 21}, "authorization.k8s.io/v1 selfsubjectaccessreviews": {10, 34},
		"batch/v1beta1 cronjobs": {10, 24}, "batch/v1 cronjobs": {21, 34}, "policy/v1beta1 podsecuritypolicies": {10, 24},
		"autoscaling/v2beta1 horizontalpodautoscalers": {10, 24}, "autoscaling/v2beta2 horizontalpodautoscalers": {12, 25},
		"autoscaling/v2 horizontalpodautoscalers": {23, 34}, "storage.k8s.io/v1beta1 csistoragecapacities": {21, 26},
		"flowcontrol.apiserver.k8s.io/v1beta3 flowschemas": {26, 31}, "resource.k8s.io/v1 deviceclasses": {34, 34},
	} {
		apiVersion, plural, _ := strings.Cut(resource, " ")
		for _, minor := range []int{releases[0] - 1, releases[0], releases[1], releases[1] + 1} {
			if minor < 10 || minor > defaultMinor {
				continue
			}
			f := newFixture(t, Options{Version: "v1." + formatRevision(uint64(minor)) + ".0"})
			want := releases[0] <= minor && minor <= releases[1]
			if listed := strings.Contains(f.do("GET", "/apis/"+apiVersion, "").text, `"`+plural+`"`); listed != want {
				t.Errorf("1.%d lists %s: %t", minor, resource, listed)
			}
			if served := f.do("GET", "/apis/"+apiVersion+"/"+plural, "").code != http.StatusNotFound; served != want {
				t.Errorf("1.%d serves %s: %t", minor, resource, served)
			}
		}
	}
	f := newFixture(t, Options{Version: "v1.21.0"})
	equal(t, "the preferred autoscaler", f.do("GET", "/apis/autoscaling", "").at("preferredVersion.version"), "v1")
	contains(t, f.do("GET", "/openapi/v3/apis/extensions/v1beta1", "").text, `"servicePort"`)
	contains(t, f.do("GET", inDefault("batch/v1beta1", "cronjobs"), "").header.Get("Warning"), "batch/v1beta1 CronJob is deprecated in v1.21+")
}

// Reading an object in a removed API version and writing it back must change nothing, and so
// must an empty patch. Otherwise a correct controller would look like a loop.
func TestRemovedVersionsWriteBackUnchanged(t *testing.T) {
	for _, version := range removed.Versions() {
		at := slices.IndexFunc(kubegen.Kinds(), func(kind kubegen.Kind) bool { return kind.GroupVersionKind == version.Current })
		if at < 0 {
			continue
		}
		kind := kubegen.Kinds()[at]
		f := newFixture(t, Options{Version: "v1." + formatRevision(uint64(version.LastRelease())) + ".0"})
		path := "/apis/" + version.Kind.GroupVersion().String() + "/" + kind.Resource
		if kind.Namespaced {
			path = inDefault(version.Kind.GroupVersion().String(), kind.Resource)
		}
		for seed := range uint64(6) {
			object := kubegen.Gen{Source: kubegen.Seeded(seed), Gated: true}.Object(kind, "default", "a"+formatRevision(seed))
			builtin.Default(object)
			old := must(version.FromCurrent(object))
			created := f.expect(201, "POST", path, string(must(json.Marshal(old))))
			equal(t, "apiVersion", created.GetAPIVersion(), version.Kind.GroupVersion().String())
			item := path + "/" + old.GetName()
			equal(t, version.Kind.String()+" written back", f.expect(200, "PUT", item, created.text).text, created.text)
			equal(t, version.Kind.String()+" patched", f.expect(200, "PATCH", item, "{}", strategicPatchType).text, created.text)

			binary := version.New()
			must(unmarshal(runtime.ContentTypeProtobuf, []byte(f.expect(200, "GET", item, "", "", runtime.ContentTypeProtobuf).text), binary))
			if !strings.Contains(created.text, "volumeClaimTemplates") { // Protobuf drops the kind field of a StatefulSet's volumeClaimTemplates.
				equal(t, version.Kind.String()+" in protobuf", string(must(json.Marshal(binary))), created.text)
			}
		}
	}
}

func TestRemovedVersionsHaveTheirOwnDefaultsAndRules(t *testing.T) {
	const (
		template = "template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}"
		hook     = "{name: a.example.com, clientConfig: {service: {namespace: a, name: a}}}"
		anyID    = "{rule: RunAsAny}"
	)
	for _, test := range []struct {
		release, old, current, body string
		// wantOld and wantCurrent map field paths to their expected JSON, in the removed and in the current API version.
		wantOld, wantCurrent map[string]string
	}{
		{"15", inDefault("extensions/v1beta1", "deployments"), deployments, "spec: {" + template + "}", map[string]string{
			"metadata.labels.app": "a", "spec.selector.matchLabels.app": "a", "spec.progressDeadlineSeconds": "2147483647",
			"spec.revisionHistoryLimit": "2147483647", "spec.strategy.rollingUpdate": `{"maxSurge":1,"maxUnavailable":1}`,
		}, map[string]string{"spec.strategy.rollingUpdate.maxSurge": "1"}},
		{"15", inDefault("apps/v1beta1", "deployments"), deployments, "spec: {" + template + "}",
			map[string]string{"spec.revisionHistoryLimit": "2", "spec.strategy.rollingUpdate.maxSurge": "25%"}, nil},
		{"15", inDefault("extensions/v1beta1", "daemonsets"), inDefault("apps/v1", "daemonsets"), "spec: {" + template + "}",
			map[string]string{"spec.updateStrategy.type": "OnDelete", "spec.templateGeneration": "1"}, nil},
		{"15", inDefault("apps/v1beta1", "statefulsets"), inDefault("apps/v1", "statefulsets"), "spec: {" + template + "}",
			map[string]string{"spec.updateStrategy": `{"type":"OnDelete"}`}, nil},
		{"21", inDefault("extensions/v1beta1", "ingresses"), inDefault("networking.k8s.io/v1", "ingresses"),
			"spec: {backend: {serviceName: a, servicePort: http}, tls: [{secretName: Upper}], rules: [{http: {paths: [{backend: {serviceName: b, servicePort: 80}}]}}]}",
			map[string]string{"spec.backend": `{"serviceName":"a","servicePort":"http"}`}, map[string]string{
				"spec.defaultBackend.service": `{"name":"a","port":{"name":"http"}}`,
				"spec.rules":                  `[{"http":{"paths":[{"backend":{"service":{"name":"b","port":{"number":80}}},"pathType":"ImplementationSpecific"}]}}]`,
			}},
		{"21", inDefault("policy/v1beta1", "poddisruptionbudgets"), inDefault("policy/v1", "poddisruptionbudgets"), "spec: {minAvailable: 1, selector: {}}",
			map[string]string{"spec.selector": "{}"},
			map[string]string{"spec.selector.matchExpressions": `[{"key":"pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match","operator":"Exists"}]`}},
		{"21", "/apis/admissionregistration.k8s.io/v1beta1/validatingwebhookconfigurations", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
			"webhooks: [" + hook + "]", nil, map[string]string{"webhooks": `[{"admissionReviewVersions":["v1beta1"],"clientConfig":{"service":{"name":"a","namespace":"a","port":443}},` +
				`"failurePolicy":"Ignore","matchPolicy":"Exact","name":"a.example.com","namespaceSelector":{},"objectSelector":{},"sideEffects":"Unknown","timeoutSeconds":30}]`}},
		{"21", inDefault("discovery.k8s.io/v1beta1", "endpointslices"), inDefault("discovery.k8s.io/v1", "endpointslices"),
			"addressType: IPv4, endpoints: [{addresses: [192.0.2.1], topology: {rack: r, topology.kubernetes.io/zone: z}}]",
			map[string]string{"endpoints": `[{"addresses":["192.0.2.1"],"conditions":{},"topology":{"rack":"r","topology.kubernetes.io/zone":"z"}}]`}, nil},
		{"21", inDefault("events.k8s.io/v1beta1", "events"), "/api/v1/namespaces/default/events", "note: hello, deprecatedCount: 2, regarding: {namespace: default}",
			map[string]string{"note": "hello"}, map[string]string{"message": "hello", "count": "2"}},
		{"23", inDefault("autoscaling/v2beta1", "horizontalpodautoscalers"), inDefault("autoscaling/v2", "horizontalpodautoscalers"),
			"spec: {scaleTargetRef: {kind: Deployment, name: a}, maxReplicas: 3, metrics: [{type: Object, object: {target: {kind: Service, name: s}, metricName: m, targetValue: 5}}]}",
			map[string]string{"spec.metrics": `[{"object":{"metricName":"m","target":{"kind":"Service","name":"s"},"targetValue":"5"},"type":"Object"}]`},
			map[string]string{"spec.metrics": `[{"object":{"describedObject":{"kind":"Service","name":"s"},"metric":{"name":"m"},"target":{"type":"Value","value":"5"}},"type":"Object"}]`}},
		{"15", "/apis/extensions/v1beta1/podsecuritypolicies", "/apis/policy/v1beta1/podsecuritypolicies",
			"spec: {privileged: false, seLinux: " + anyID + ", runAsUser: " + anyID + ", supplementalGroups: " + anyID + ", fsGroup: {rule: MustRunAs, ranges: [{min: 1, max: 9}]}}",
			map[string]string{"spec.allowPrivilegeEscalation": "true", "spec.privileged": ""}, map[string]string{"spec.fsGroup.ranges": `[{"max":9,"min":1}]`}},
	} {
		t.Run(test.old, func(t *testing.T) {
			f := newFixture(t, Options{Version: "v1." + test.release + ".0"})
			created := f.expect(201, "POST", test.old, "{metadata: {name: a}, "+test.body+"}")
			for path, want := range test.wantOld {
				equal(t, path, created.at(path), want)
			}
			applied := f.expect(201, "PATCH", test.old+"/b?fieldManager=m",
				"{apiVersion: "+created.GetAPIVersion()+", kind: "+created.GetKind()+", metadata: {name: b}, "+test.body+"}", applyPatchType)
			for path, want := range test.wantOld {
				equal(t, "the applied "+path, applied.at(path), want)
			}
			// An object that a removed API version accepted can still be updated through the current version.
			current := f.expect(200, "PATCH", test.current+"/a", "{metadata: {annotations: {a: b}}}", mergePatchType)
			for path, want := range test.wantCurrent {
				equal(t, path, current.at(path), want)
			}
		})
	}
	f := newFixture(t, Options{Version: "v1.21.0"})
	f.expect(422, "POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
		"{metadata: {name: a}, webhooks: [{name: a.example.com, sideEffects: Unknown, admissionReviewVersions: [v1], clientConfig: {url: 'https://example.com'}}]}")
	f.expect(422, "POST", inDefault("extensions/v1beta1", "ingresses"), "{metadata: {name: a}, spec: {backend: {serviceName: a}}}")
	f.expect(422, "POST", "/apis/policy/v1beta1/podsecuritypolicies", "{metadata: {name: a}, spec: {}}")
	f.expect(400, "POST", inDefault("batch/v1beta1", "cronjobs"), "{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}}")
}

func TestOldClientsWatchPatchAndScale(t *testing.T) {
	f := newFixture(t, Options{Version: "v1.15.0"})
	config := rest.CopyConfig(f.config)
	config.ContentType = runtime.ContentTypeProtobuf
	typed := kubernetes.NewForConfigOrDie(config)
	ingresses := typed.ExtensionsV1beta1().Ingresses("default")
	watcher := must(ingresses.Watch(f.context, metav1.ListOptions{}))
	defer watcher.Stop()
	backend := &extensionsv1beta1.IngressBackend{ServiceName: "a", ServicePort: intstr.FromInt32(80)}
	must(ingresses.Create(f.context, &extensionsv1beta1.Ingress{ObjectMeta: named("a"), Spec: extensionsv1beta1.IngressSpec{Backend: backend}}, metav1.CreateOptions{}))
	equal(t, "the watched backend", *(<-watcher.ResultChan()).Object.(*extensionsv1beta1.Ingress).Spec.Backend, *backend)
	equal(t, "the recorded backend", f.lastWrite().After.(*networkingv1.Ingress).Spec.DefaultBackend.Service.Name, "a")

	path := inDefault("extensions/v1beta1", "ingresses") + "/a"
	f.expect(200, "PATCH", path, "[{op: replace, path: /spec/backend/servicePort, value: 81}]", jsonPatchType)
	equal(t, "the listed port", must(ingresses.List(f.context, metav1.ListOptions{})).Items[0].Spec.Backend.ServicePort.IntVal, 81)
	applied := "{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}, spec: {backend: {serviceName: b, servicePort: 82}}}"
	f.expect(409, "PATCH", path+"?fieldManager=other", applied, applyPatchType)
	equal(t, "the applied name", f.expect(200, "PATCH", path+"?fieldManager=other&force=true", applied, applyPatchType).at("spec.backend.serviceName"), "b")

	f.create(deployment("a"))
	old := typed.ExtensionsV1beta1().Deployments("default")
	scale := must(old.GetScale(f.context, "a", metav1.GetOptions{}))
	equal(t, "the scale's selector", scale.Status.Selector["app"], "a")
	scale.Spec.Replicas = 3
	must(old.UpdateScale(f.context, "a", scale, metav1.UpdateOptions{}))
	equal(t, "replicas", f.do("GET", deployments+"/a", "").at("spec.replicas"), "3")
	equal(t, "finalizers", f.expect(200, "DELETE", inDefault("extensions/v1beta1", "deployments")+"/a", "").at("metadata.finalizers"), `["orphan"]`)

	job := &batchv1beta1.CronJob{ObjectMeta: named("a"), Spec: batchv1beta1.CronJobSpec{Schedule: "@daily"}}
	job.Spec.JobTemplate.Spec.Template.Spec = podSpec()
	job.Spec.JobTemplate.Spec.Template.Spec.RestartPolicy = "Never"
	must(f.Client(trace.Origin{}).Create(job, ""))
	f.expect(200, "GET", inDefault("batch/v1beta1", "cronjobs")+"/a", "")
}

func TestBetaDefinitionsNeedNoStructuralSchema(t *testing.T) {
	const (
		betas = "/apis/apiextensions.k8s.io/v1beta1/customresourcedefinitions"
		start = "{metadata: {name: widgets.example.com}, spec: {group: example.com, version: v1, names: {kind: Widget, plural: widgets}, subresources: {status: {}}"
		sized = ", validation: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}"
	)
	for rest, want := range map[string]struct {
		other   string
		badSize int
	}{
		"": {"kept", 201},
		", validation: {openAPIV3Schema: {properties: {spec: {properties: {size: {type: integer}}}}}}": {"kept", 422},
		sized:                                    {"kept", 422},
		sized + ", preserveUnknownFields: false": {"", 422},
	} {
		f := newFixture(t, Options{Version: "v1.21.0"})
		equal(t, "scope", f.expect(201, "POST", betas, start+rest+"}}").at("spec.scope"), "Namespaced")
		read := f.expect(200, "GET", betas+"/widgets.example.com", "")
		contains(t, read.text, `"type":"Established"`)
		equal(t, "the CRD written back", f.expect(200, "PUT", betas+"/widgets.example.com", read.text).text, read.text)
		equal(t, "an unknown field", f.expect(201, "POST", widgets, widget("a", "{size: 1, other: kept}")).at("spec.other"), want.other)
		f.expect(want.badSize, "POST", widgets, widget("b", "{size: large}"))
		f.expect(200, "PATCH", widgets+"/a?fieldManager=m", widget("a", "{size: 1}"), applyPatchType)
		f.expect(200, "PATCH", betas+"/widgets.example.com?fieldManager=m&force=true",
			"{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, "+start[1:]+rest+"}}", applyPatchType)
		f.expect(422, "PATCH", betas+"/widgets.example.com", "{spec: {scope: Cluster}}", mergePatchType)
		f.expect(422, "POST", betas, strings.Replace(start, "widgets.example.com", "misnamed.example.com", 1)+"}}")
	}
}

// betaWebhook acts as a webhook for extensions/v1beta1 Ingresses. It appends the request's API version to the default backend's name.
type betaWebhook struct {
	policy registrationv1.MatchPolicyType
}

func (betaWebhook) Name() string { return "beta" }

func (w betaWebhook) Mutate(ctx context.Context, request *admission.Request) error {
	rule := registrationv1.RuleWithOperations{
		Operations: []registrationv1.OperationType{"*"},
		Rule:       registrationv1.Rule{APIGroups: []string{"extensions"}, APIVersions: []string{"v1beta1"}, Resources: []string{"ingresses"}},
	}
	version, ok := dynamicadmission.Match(request, &registrationv1.MatchResources{
		MatchPolicy: &w.policy, ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: rule}},
	})
	if !ok {
		return nil
	}
	return dynamicadmission.Mutate(ctx, request, []dynamicadmission.Mutation{{Name: "beta", Run: func(ctx context.Context) (*unstructured.Unstructured, bool, error) {
		view, err := dynamicadmission.NewView(ctx, request, version)
		if err != nil {
			return nil, true, err
		}
		shown := view.GetObject().(*unstructured.Unstructured)
		name, _, _ := unstructured.NestedString(shown.Object, "spec", "backend", "serviceName")
		return shown, true, unstructured.SetNestedField(shown.Object, name+"-via-"+view.GetResource().Version, "spec", "backend", "serviceName")
	}}})
}

func TestWebhooksSeeTheVersionThatTheyAskFor(t *testing.T) {
	for policy, want := range map[registrationv1.MatchPolicyType]string{registrationv1.Exact: "s", registrationv1.Equivalent: "s-via-v1"} {
		f := newFixture(t, Options{Version: "v1.21.0", Admission: []admission.Plugin{betaWebhook{policy}}})
		old := f.expect(201, "POST", inDefault("extensions/v1beta1", "ingresses"), "{metadata: {name: a}, spec: {backend: {serviceName: s, servicePort: 80}}}")
		equal(t, "the old client's backend", old.at("spec.backend.serviceName"), "s-via-v1beta1")
		current := f.expect(201, "POST", inDefault("networking.k8s.io/v1", "ingresses"), "{metadata: {name: b}, spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}}")
		equal(t, "the current client's backend", current.at("spec.defaultBackend.service.name"), want)
	}
}
