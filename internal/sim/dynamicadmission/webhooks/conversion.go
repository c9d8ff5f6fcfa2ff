package webhooks

import (
	"context"
	"errors"
	"fmt"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const conversionTimeout = 30 * time.Second

// Converter returns a function that converts a custom resource by calling its CRD's conversion
// webhook. The function fails if route finds no handler, since a conversion cannot be skipped. Its
// caller must undo the webhook's changes to metadata, except to labels and annotations.
func Converter(route Router) func(context.Context, *apiextensionsv1.CustomResourceDefinition, *unstructured.Unstructured, schema.GroupVersion) (*unstructured.Unstructured, error) {
	return func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, object *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
		if object.GetAPIVersion() == to.String() {
			return object.DeepCopy(), nil
		}
		response, err := requestConversion(ctx, route, crd.Spec.Conversion, object, to)
		if err != nil {
			return nil, err
		}
		return convertedObject(response, object, to)
	}
}

func requestConversion(ctx context.Context, route Router, conversion *apiextensionsv1.CustomResourceConversion, object *unstructured.Unstructured, to schema.GroupVersion) (*apiextensionsv1.ConversionResponse, error) {
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return nil, errors.New("the CRD has no spec.conversion.webhook.clientConfig")
	}
	version, known := reviewVersion(conversion.Webhook.ConversionReviewVersions)
	if !known {
		return nil, errors.New("no supported conversion review versions")
	}
	target, err := route.find(clientConfig(conversion.Webhook.ClientConfig))
	if err != nil {
		return nil, err
	}
	review := &apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.GroupName + "/" + version, Kind: "ConversionReview"},
		Request:  &apiextensionsv1.ConversionRequest{UID: reviewUID, DesiredAPIVersion: to.String(), Objects: []runtime.RawExtension{{Object: object}}},
	}
	answer := &apiextensionsv1.ConversionReview{}
	if err := target.post(ctx, conversionTimeout, review, answer); err != nil {
		return nil, err
	}
	response := answer.Response
	switch {
	case version == "v1" && answer.TypeMeta != review.TypeMeta:
		return nil, fmt.Errorf("expected webhook response of %v, got %v", review.GroupVersionKind(), answer.GroupVersionKind())
	case response == nil:
		return nil, errors.New("no response provided")
	case version == "v1" && response.UID != reviewUID:
		return nil, fmt.Errorf("expected response.uid=%q, got %q", reviewUID, response.UID)
	case response.Result.Status == metav1.StatusSuccess:
		return response, nil
	case response.Result.Message != "":
		return nil, errors.New(response.Result.Message)
	}
	return nil, fmt.Errorf("response.result.status was '%s', not 'Success'", response.Result.Status)
}

func clientConfig(config *apiextensionsv1.WebhookClientConfig) registrationv1.WebhookClientConfig {
	return registrationv1.WebhookClientConfig{URL: config.URL, Service: (*registrationv1.ServiceReference)(config.Service), CABundle: config.CABundle}
}

func convertedObject(response *apiextensionsv1.ConversionResponse, original *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
	if count := len(response.ConvertedObjects); count != 1 {
		return nil, fmt.Errorf("returned %d objects, expected 1", count)
	}
	converted := &unstructured.Unstructured{}
	if err := converted.UnmarshalJSON(response.ConvertedObjects[0].Raw); err != nil {
		return nil, fmt.Errorf("returned invalid object: %w", err)
	}
	if converted.GetAPIVersion() != to.String() {
		return nil, fmt.Errorf("returned invalid object at index 0: invalid groupVersion (expected %v, received %v)", to, converted.GetAPIVersion())
	}
	for _, identity := range []struct{ field, was, is string }{
		{"kind", original.GetKind(), converted.GetKind()},
		{"name", original.GetName(), converted.GetName()},
		{"namespace", original.GetNamespace(), converted.GetNamespace()},
		{"UID", string(original.GetUID()), string(converted.GetUID())},
	} {
		if identity.was != identity.is {
			return nil, fmt.Errorf("returned invalid object: must have the same %s: %s != %s", identity.field, identity.was, identity.is)
		}
	}
	return converted, nil
}
