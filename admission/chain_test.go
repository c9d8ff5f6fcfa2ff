package admission_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

func newUnstructured(apiVersion, kind string, spec any) *unstructured.Unstructured {
	object := widget(nil)
	object.Object["apiVersion"], object.Object["kind"], object.Object["spec"] = apiVersion, kind, spec
	return object
}

func TestChainRefusesAndLeavesTheObjectAlone(t *testing.T) {
	orphan := shopPod()
	orphan.Spec.ServiceAccountName = "ghost"
	for _, test := range []struct {
		name    string
		objects []client.Object
		object  client.Object
		want    string
	}{
		{"by a plugin", nil, orphan, `serviceaccount "ghost" not found`},
		{"by built-in validation", nil, &corev1.Pod{ObjectMeta: orphan.ObjectMeta}, "spec.containers: Required value"},
		{"by a schema", []client.Object{widgetCRD()}, widget(map[string]any{"size": "large"}), "spec.size in body must be of type integer"},
		{"a missing CRD", nil, widget(nil), `Widget "w" is of no built-in kind, and its CRD is not given`},
		{"a missing version", []client.Object{widgetCRD()}, newUnstructured("example.com/v9", "Widget", nil), `has no version "v9"`},
		{"an unreadable object", nil, newUnstructured("v1", "Pod", "text"), `Pod "w" cannot be read`},
		{"a nil among the objects", []client.Object{(*corev1.Pod)(nil)}, shopPod(), "Chain.Objects[0]: the object is nil"},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := test.object.DeepCopyObject()
			_, err := admission.Chain{Plugins: admission.Stock(), Objects: test.objects}.Create(t.Context(), test.object)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
			if diff := cmp.Diff(before, test.object); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestChainTakesAnUnstructuredBuiltin(t *testing.T) {
	pod := newUnstructured("v1", "Pod", map[string]any{"containers": []any{map[string]any{"name": "web", "image": "nginx"}}})
	if _, err := (admission.Chain{Plugins: admission.Stock()}).Create(t.Context(), pod); err != nil {
		t.Fatal(err)
	}
	if account, _, _ := unstructured.NestedString(pod.Object, "spec", "serviceAccountName"); account != "default" {
		t.Errorf("serviceAccountName is %q", account)
	}
}

func TestChainTakesATypedCustomResource(t *testing.T) {
	chain := admission.Chain{Objects: []client.Object{widget(nil), widgetCRD()}}
	stored := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", GenerateName: "w-"}}
	if _, err := chain.Create(t.Context(), stored); err != nil {
		t.Fatal(err)
	}
	grown := stored.DeepCopyObject().(*Widget)
	grown.Spec.Size = 2
	if _, err := chain.Update(t.Context(), grown, stored); err != nil {
		t.Fatal(err)
	}
	if grown.APIVersion != "example.com/v1" || !strings.HasPrefix(grown.Name, "w-") || grown.Generation != 2 {
		t.Errorf("got %+v", grown)
	}
}

func TestChainAcceptsWhatItStoredAsAnUpdate(t *testing.T) {
	chain, stored := admission.Chain{Plugins: admission.Stock()}, shopPod()
	if _, err := chain.Create(t.Context(), stored); err != nil {
		t.Fatal(err)
	}
	again := stored.DeepCopy()
	if _, err := chain.Update(t.Context(), again, stored); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(stored.Spec, again.Spec); diff != "" {
		t.Error(diff)
	}
}

func TestChainTakesAnyGoValueFromAPlugin(t *testing.T) {
	careless := admission.Mutate("careless", func(_ *admission.Request, object *unstructured.Unstructured) error {
		object.Object["spec"] = map[string]int{"size": 2, "unknown": 1}
		return nil
	})
	object := widget(nil)
	if _, err := (admission.Chain{Plugins: []admission.Plugin{careless}, Objects: []client.Object{widgetCRD()}}).Create(t.Context(), object); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{"size": int64(2), "color": "blue"}, object.Object["spec"]); diff != "" {
		t.Error(diff)
	}
}

func TestReinvokeServesAnInjectedContainer(t *testing.T) {
	inject := admission.Mutate("inject", func(request *admission.Request, pod *corev1.Pod) error {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy", Image: "proxy:1"})
		return request.Reinvoke(t.Context())
	})
	pod := shopPod()
	if _, err := (admission.Chain{Plugins: append(admission.Stock(), inject)}).Create(t.Context(), pod); err != nil {
		t.Fatal(err)
	}
	web, proxy := pod.Spec.Containers[0], pod.Spec.Containers[1]
	if len(proxy.VolumeMounts) != 1 || !cmp.Equal(web.VolumeMounts, proxy.VolumeMounts) || len(pod.Spec.Volumes) != 1 || len(pod.Spec.Tolerations) != 2 {
		t.Errorf("got %+v", pod.Spec)
	}
}
