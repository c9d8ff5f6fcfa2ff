package engine

import (
	"net/http"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	hubs "sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

// conversionPath is where controller-runtime serves conversions.
const conversionPath = "/convert"

// WithConversion gives a conversion webhook to each CRD whose Go types have a
// hub and spokes, as envtest does. Kubebuilder adds that setting in a kustomize
// patch, so the generated files lack it.
func WithConversion(objects []Object, scheme *runtime.Scheme) []Object {
	objects = slices.Clone(objects)
	for i, o := range objects {
		if scheme == nil || !o.IsCRD() || o.needsWebhook() || !o.definesConvertible(scheme) {
			continue
		}
		objects[i].Unstructured = o.DeepCopy()
		_ = unstructured.SetNestedMap(objects[i].Object, map[string]any{ // cannot fail: definesConvertible has read spec as a map
			"strategy": "Webhook",
			"webhook": map[string]any{
				"conversionReviewVersions": []any{"v1"},
				"clientConfig":             map[string]any{"service": map[string]any{"namespace": "system", "name": "webhook-service", "path": conversionPath}},
			},
		}, "spec", "conversion")
	}
	return objects
}

func (o Object) definesConvertible(scheme *runtime.Scheme) bool {
	group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
	name, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
	for kind := range scheme.AllKnownTypes() {
		if kind.GroupKind() == (schema.GroupKind{Group: group, Kind: name}) {
			object, err := scheme.New(kind)
			if err != nil {
				return false
			}
			convertible, _ := conversion.IsConvertible(scheme, object)
			return convertible
		}
	}
	return false
}

// schemeConverter returns a conversion webhook built from the scheme's Hub and Convertible types, for a candidate that registers no
// conversion webhook of its own. It returns false if the scheme has no Hub.
func schemeConverter(scheme *runtime.Scheme) (http.Handler, bool) {
	for _, goType := range scheme.AllKnownTypes() {
		if reflect.PointerTo(goType).Implements(reflect.TypeFor[hubs.Hub]()) {
			return conversion.NewWebhookHandler(scheme, conversion.NewRegistry()), true
		}
	}
	return nil, false
}
