package platform

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/internal/trace"
)

func withSpec(spec map[string]any) func(*unstructured.Unstructured) {
	return func(u *unstructured.Unstructured) { u.Object["spec"] = spec }
}

func TestGitOpsMarksTheScenariosObjectsAlone(t *testing.T) {
	for _, test := range []struct {
		behavior            Behavior
		labels, annotations map[string]string
	}{
		{ArgoCD(), map[string]string{"argocd.argoproj.io/instance": "gitops"}, nil},
		{ArgoCD(InstanceLabel), map[string]string{"app.kubernetes.io/instance": "gitops"}, nil},
		{ArgoCD(TrackingAnnotation), nil, map[string]string{"argocd.argoproj.io/tracking-id": "gitops:example.com/Widget:shop/web"}},
		{Flux(), map[string]string{"kustomize.toolkit.fluxcd.io/name": "gitops", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}, nil},
	} {
		inCluster(t, []Behavior{StandIn(widgetKind), test.behavior}, func(c *testCluster) {
			web := create(c, widget(1))
			c.actAs(trace.Candidate)
			web = update(c, web, func(w *unstructured.Unstructured) { w.SetLabels(nil); w.SetAnnotations(nil) })
			expect(c, test.behavior.String(), []map[string]string{web.GetLabels(), web.GetAnnotations()}, []map[string]string{test.labels, test.annotations})

			child := create(c, &corev1.Secret{ObjectMeta: objectMeta("child")})
			c.actAs(trace.Scenario)
			child = update(c, child, func(s *corev1.Secret) { s.StringData = map[string]string{"tampered": "yes"} })
			expect(c, "marks on the operator's object", len(child.Labels)+len(child.Annotations), 0)
		})
	}
}

func TestOnlyWhatGitStatesIsRestored(t *testing.T) {
	type fields = map[string]any
	inCluster(t, []Behavior{StandIn(widgetKind), ArgoCD()}, func(c *testCluster) {
		web := create(c, customResource(widgetKind, shop, "web", fields{"spec": fields{"size": int64(1), "image": "", "replicas": int64(1), "ports": []any{fields{"port": int64(80)}}}}))
		config := create(c, &corev1.ConfigMap{ObjectMeta: objectMeta("web"), Data: map[string]string{"a": "1"}})
		update(c, web, func(w *unstructured.Unstructured) { w.Object["spec"].(fields)["size"] = int64(2) })

		c.actAs(trace.Candidate)
		filled := fields{"size": int64(3), "image": "app:1", "replicas": int64(5), "tier": "gold", "ports": []any{fields{"port": int64(80), "protocol": "TCP"}}}
		web = update(c, web, withSpec(filled))
		filled["size"] = int64(2)
		expect[any](c, "spec", web.Object["spec"], filled)
		expect(c, "reason", c.writesBy("argocd-controller")[0].Reason, "spec.size differs from Git")
		expect(c, "a built-in kind", update(c, config, func(m *corev1.ConfigMap) { m.Data["a"] = "2" }).Data["a"], "2")
	})
	inCluster(t, []Behavior{Flux(AllKinds)}, func(c *testCluster) {
		config := create(c, &corev1.ConfigMap{ObjectMeta: objectMeta("web"), Data: map[string]string{"a": "1"}})
		c.actAs(trace.Candidate)
		expect(c, "with all kinds", update(c, config, func(m *corev1.ConfigMap) { m.Data["a"] = "2" }).Data["a"], "1")
	})
}

func TestAnAtomicListIsRestoredWhole(t *testing.T) {
	type fields = map[string]any
	for _, tool := range []Behavior{ArgoCD(), Flux()} {
		inCluster(t, []Behavior{tool}, func(c *testCluster) {
			definition := &apiextensionsv1.CustomResourceDefinition{}
			c.must(yaml.Unmarshal([]byte(`{metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
args: {type: array, items: {type: string}}, zones: {type: array, items: {type: string}, x-kubernetes-list-type: set}}}}}}}]}}`), definition))
			create(c, definition)
			web := create(c, customResource(widgetKind, shop, "web", fields{"spec": fields{"args": []any{"a"}, "zones": []any{"a"}}}))
			c.actAs(trace.Candidate)
			web = update(c, web, withSpec(fields{"args": []any{"a", "b"}, "zones": []any{"a", "b"}}))
			expect[any](c, tool.String(), web.Object["spec"], fields{"args": []any{"a"}, "zones": []any{"a", "b"}})
		})
	}
}

func TestFluxDropsKubectlsAnnotation(t *testing.T) {
	inCluster(t, []Behavior{Flux()}, func(c *testCluster) {
		for policy, want := range map[string]string{"override": "", "merge": "{}"} {
			config := &corev1.ConfigMap{ObjectMeta: objectMeta(policy)}
			config.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}", "kustomize.toolkit.fluxcd.io/ssa": policy}
			expect(c, policy, create(c, config).Annotations[corev1.LastAppliedConfigAnnotation], want)
		}
	})
}

func TestHowSoonDriftIsCorrected(t *testing.T) {
	for name, want := range map[string][]int{"argocd": {2, 6, 18, 54, 162, 300, 300}, "flux": {600, 600}} {
		inCluster(t, []Behavior{StandIn(widgetKind), fromCatalog(name)}, func(c *testCluster) {
			web := create(c, widget(1))
			c.actAs(trace.Candidate)
			time.Sleep(time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)))
			var seconds []int
			for range want {
				drifted := time.Now()
				update(c, web, withSpec(map[string]any{"size": int64(2)}))
				seconds = append(seconds, int(time.Since(drifted).Seconds()))
			}
			expect(c, name, seconds, want)
		})
	}
}

func TestArgoCDPrunesWhatInheritsItsLabel(t *testing.T) {
	inCluster(t, []Behavior{StandIn(widgetKind), ArgoCD()}, func(c *testCluster) {
		web := create(c, widget(1))
		create(c, service(corev1.ServiceTypeClusterIP)) // Its Endpoints object inherits Argo CD's label, and has no owner.
		c.actAs(trace.Candidate)
		for name, vary := range map[string]func(*corev1.Secret){
			"stray":   func(*corev1.Secret) {},
			"owned":   func(s *corev1.Secret) { s.OwnerReferences = ownerReferencesTo(web) },
			"kept":    func(s *corev1.Secret) { annotate(s, "argocd.argoproj.io/sync-options", "Prune=false") },
			"foreign": func(s *corev1.Secret) { s.Labels["argocd.argoproj.io/instance"] = "another" },
		} {
			secret := &corev1.Secret{ObjectMeta: objectMeta(name)}
			secret.Labels = web.GetLabels()
			vary(secret)
			_, err := c.client.Create(secret, "")
			c.must(err)
		}
		c.settle()
		expect(c, "Secrets", secretNames(c), []string{"foreign", "kept", "owned"})
		writes := c.writesBy("argocd-controller")
		expect(c, "writes", len(writes), 1)
		expectText(c, writes[0].Reason, "metadata.labels[argocd.argoproj.io/instance]")
	})
}
