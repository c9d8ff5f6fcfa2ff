package platform

import (
	"encoding/base64"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

// caBundleKinds are the kinds that have a caBundle, which tells the API server which CA to trust.
var caBundleKinds = []schema.GroupKind{
	mutatingWebhooksKind, validatingWebhooksKind, crdKind, {Group: "apiregistration.k8s.io", Kind: "APIService"},
}

func injectCABundle(writer controller.Client, stored client.Object, bundle []byte, annotation string) error {
	return writers.Update(writer, stored, "it is annotated "+annotation+" and lacks that caBundle", func(object client.Object) {
		switch o := object.(type) {
		case *admissionv1.MutatingWebhookConfiguration:
			for i := range o.Webhooks {
				o.Webhooks[i].ClientConfig.CABundle = bundle
			}
		case *admissionv1.ValidatingWebhookConfiguration:
			for i := range o.Webhooks {
				o.Webhooks[i].ClientConfig.CABundle = bundle
			}
		case *apiextensionsv1.CustomResourceDefinition:
			if conversion := o.Spec.Conversion; conversion != nil && conversion.Webhook != nil && conversion.Webhook.ClientConfig != nil {
				conversion.Webhook.ClientConfig.CABundle = bundle
			}
		case *unstructured.Unstructured:
			if spec, ok := o.Object["spec"].(map[string]any); ok {
				spec["caBundle"] = base64.StdEncoding.EncodeToString(bundle)
			}
		}
	})
}
