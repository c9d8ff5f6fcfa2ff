package admission_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

// Widget does not match its CRD, on purpose: it lacks spec.color, and its spec.paused is encoded even when false.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size   int64 `json:"size,omitempty"`
		Paused bool  `json:"paused"`
	} `json:"spec"`
}

func (w *Widget) DeepCopyObject() runtime.Object { return &Widget{w.TypeMeta, *w.DeepCopy(), w.Spec} }

func requestFor(kind string, object client.Object) *admission.Request {
	return &admission.Request{Operation: admission.Create, Kind: schema.GroupVersionKind{Kind: kind}, Object: object}
}

func isCalledFor[T client.Object](t *testing.T, request *admission.Request) (called bool) {
	plugin := admission.Validate("probe", func(*admission.Request, T) error {
		called = true
		return nil
	})
	if err := plugin.(admission.Validator).Validate(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	if handles := plugin.(admission.Scoped).Handles(request); handles != called {
		t.Errorf("Handles is %t, but called is %t", handles, called)
	}
	return called
}

func TestTypeChoosesRequests(t *testing.T) {
	pod, custom := requestFor("Pod", shopPod()), requestFor("Widget", widget(nil))
	for _, test := range []struct {
		name    string
		sees    func(*testing.T, *admission.Request) bool
		request *admission.Request
		want    bool
	}{
		{"its own kind", isCalledFor[*corev1.Pod], pod, true},
		{"another kind", isCalledFor[*corev1.Service], pod, false},
		{"a subresource", isCalledFor[*corev1.Pod], &admission.Request{Subresource: "status", Object: shopPod()}, false},
		{"a delete", isCalledFor[client.Object], &admission.Request{Operation: admission.Delete, Old: shopPod()}, false},
		{"a custom resource by name", isCalledFor[*Widget], custom, true},
		{"another custom resource", isCalledFor[*Widget], requestFor("Gadget", widget(nil)), false},
		{"a custom resource with a built-in's name", isCalledFor[*corev1.Service], requestFor("Service", widget(nil)), false},
		{"any custom resource", isCalledFor[*unstructured.Unstructured], custom, true},
		{"any object", isCalledFor[client.Object], pod, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := test.sees(t, test.request); got != test.want {
				t.Errorf("called is %t", got)
			}
		})
	}
}

func TestMutateChangesOnlyWhatTheFunctionChanged(t *testing.T) {
	const beyondFloats = int64(1<<53 + 1)
	plugin := admission.Mutate("grow", func(_ *admission.Request, w *Widget) error {
		w.Spec.Size = beyondFloats
		return nil
	})
	object := widget(map[string]any{"color": "red", "size": int64(1)})
	if err := plugin.(admission.Mutator).Mutate(t.Context(), requestFor("Widget", object)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(widget(map[string]any{"color": "red", "size": beyondFloats}), object); diff != "" {
		t.Error(diff)
	}
}

func TestMutateNamesATypeThatDoesNotFit(t *testing.T) {
	plugin := admission.Mutate("grow", func(*admission.Request, *Widget) error { return nil })
	err := plugin.(admission.Mutator).Mutate(t.Context(), requestFor("Widget", widget(map[string]any{"size": "large"})))
	if want := "grow cannot read the object as *admission_test.Widget"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
