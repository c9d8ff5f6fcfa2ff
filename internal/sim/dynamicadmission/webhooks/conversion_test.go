package webhooks_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission/webhooks"
)

// conversionReturning returns a Router whose conversion webhook always answers with the given JSON objects.
func conversionReturning(t *testing.T, objects ...string) webhooks.Router {
	return routeTo(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, object := range objects {
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: []byte(object)})
		}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
}

func convertWidget(t *testing.T, route webhooks.Router) error {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Path: new("/convert")}},
	}}
	widget := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "w"},
	}}
	_, err := webhooks.Converter(route)(t.Context(), crd, widget, schema.GroupVersion{Group: "example.com", Version: "v2"})
	return err
}

func TestFaultyConversion(t *testing.T) {
	for want, route := range map[string]webhooks.Router{
		"no running candidate serves /convert": nil,
		"returned 0 objects, expected 1":       conversionReturning(t),
		"invalid groupVersion":                 conversionReturning(t, `{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}`),
		"must have the same name: w != other":  conversionReturning(t, `{"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "other"}}`),
	} {
		t.Run(want, func(t *testing.T) {
			if err := convertWidget(t, route); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
