package platform

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/pki"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	injectFromCertificate = "cert-manager.io/inject-ca-from"
	injectFromSecret      = "cert-manager.io/inject-ca-from-secret"
	injectFromAPIServer   = "cert-manager.io/inject-apiserver-ca"
	allowDirectInjection  = "cert-manager.io/allow-direct-injection"
)

var certificateKind = schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}

// CertManager is cert-manager's CA injector, which fills in the caBundle of
// annotated webhook configurations and CRDs. No certificates are issued: where
// the named Certificate has no Secret, a fixed CA is injected in its place.
func CertManager() Behavior {
	return newBehavior(behavior.Parts{
		Name: "cert-manager",
		Controllers: []controller.Controller{
			writers.New("cert-manager-cainjector", writers.Existing(injectRequestedCA), writers.On(caBundleKinds...), caInjectionTargets),
		},
	})
}

func caInjectionTargets(reader controller.Reader, event controller.Event) []controller.Key {
	if kind := trace.KeyOf(event.Object()).Kind; kind != secretKind && kind != certificateKind {
		return nil
	}
	return writers.Keys(reader, "", caBundleKinds...)
}

func injectRequestedCA(writer controller.Client, stored client.Object) error {
	annotation, bundle, err := requestedCA(writer, stored.GetAnnotations())
	if err != nil || len(bundle) == 0 {
		return err
	}
	return injectCABundle(writer, stored, bundle, annotation)
}

func requestedCA(reader controller.Reader, annotations map[string]string) (annotation string, bundle []byte, err error) {
	if namespace, name, ok := strings.Cut(annotations[injectFromCertificate], "/"); ok {
		if bundle = issuedCA(reader, namespace, name); len(bundle) == 0 {
			bundle, err = pki.Authority("cert-manager").Bundle()
		}
		return injectFromCertificate, bundle, err
	}
	if namespace, name, ok := strings.Cut(annotations[injectFromSecret], "/"); ok {
		if secret, ok := reader.Get(secretKind, namespace, name).(*corev1.Secret); ok && secret.Annotations[allowDirectInjection] == "true" {
			bundle = secret.Data[corev1.ServiceAccountRootCAKey]
		}
		return injectFromSecret, bundle, nil
	}
	if annotations[injectFromAPIServer] == "true" {
		bundle, err = pki.Authority("kube-apiserver").Bundle()
	}
	return injectFromAPIServer, bundle, err
}

func issuedCA(reader controller.Reader, namespace, name string) []byte {
	certificate, ok := reader.Get(certificateKind, namespace, name).(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	secretName, _, _ := unstructured.NestedString(certificate.Object, "spec", "secretName")
	if secret, ok := reader.Get(secretKind, namespace, secretName).(*corev1.Secret); ok {
		return secret.Data[corev1.ServiceAccountRootCAKey]
	}
	return nil
}
