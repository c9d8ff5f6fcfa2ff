package apiserver

import (
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func TestPreinstallStoresWhatARequestWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		definition := parseDefinition(widgetDefinition)
		content := &unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(definition))}
		content.SetGroupVersionKind(crdKind.WithVersion("v1"))
		stored := func(s *Server) string {
			object := clone(s.store.Get(crdKind, "", definition.Name))
			object.SetResourceVersion("")
			object.SetManagedFields(nil)
			return string(must(marshalJSON(object)))
		}
		want := stored(withWidgets(t, Options{}).Server)
		for range 2 { // The second time, the CRD comes from the cache.
			f := newFixture(t, Options{Admission: admission.Stock()})
			if !f.Preinstall(trace.Origin{}, content) || f.Preinstall(trace.Origin{}, content) {
				t.Fatal("want the first to install it, and the second to leave that to a request")
			}
			if diff := cmp.Diff(want, stored(f.Server)); diff != "" {
				t.Error(diff)
			}
			f.expect(201, "POST", widgets, widget("a", "{}"))
		}

		watched := admission.Validate("any", func(*admission.Request, *apiextensionsv1.CustomResourceDefinition) error { return nil })
		if newFixture(t, Options{Admission: []admission.Plugin{watched}}).Preinstall(trace.Origin{}, content) {
			t.Error("it passed an admission plugin by")
		}
		content.SetName("misnamed")
		if newFixture(t, Options{}).Preinstall(trace.Origin{}, content) {
			t.Error("it installed an invalid CRD")
		}
	})
}
