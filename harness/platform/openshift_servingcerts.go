package platform

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/pki"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

const (
	servingSecretName  = "serving-cert-secret-name"
	originatingService = "originating-service-name"
	originatingUID     = "originating-service-uid"
)

// serviceOfSecret maps an event on a serving certificate's Secret to the Service that the Secret was made for.
func serviceOfSecret(_ controller.Reader, event controller.Event) []controller.Key {
	secret, ok := event.Object().(*corev1.Secret)
	if !ok || serviceCAAnnotation(secret, originatingService) == "" {
		return nil
	}
	return []controller.Key{{Kind: serviceKind, Namespace: secret.Namespace, Name: serviceCAAnnotation(secret, originatingService)}}
}

// syncServingCertificate maintains the Secret that holds a Service's serving certificate. It annotates the Service only when
// it issues a certificate, so it does not fight an operator that removes the annotation.
func syncServingCertificate(writer controller.Client, service *corev1.Service) error {
	name := serviceCAAnnotation(service, servingSecretName)
	if name == "" || service.DeletionTimestamp != nil || !writers.AcceptsObjects(writer, service.Namespace) {
		return nil
	}
	stored, exists := writer.Get(secretKind, service.Namespace, name).(*corev1.Secret)
	if exists && serviceCAAnnotation(stored, originatingUID) != string(service.UID) {
		return nil // A Secret of that name exists, but was not issued for this Service. Leave it alone.
	}
	issued, err := servingSecret(service, name)
	switch {
	case err != nil:
		return err
	case !exists:
		err = writers.Create(writer, issued, "Service "+service.Name+" asks for a serving certificate")
	case serviceCA.Issued(stored.Data[corev1.TLSCertKey], servingHosts(service)...):
		return writers.Update(writer, stored, "it is not as the service CA keeps a serving Secret", func(s *corev1.Secret) { repairServingSecret(s, issued) })
	default:
		err = writers.Update(writer, stored, "data[tls.crt] is no certificate of the service CA for Service "+service.Name, func(s *corev1.Secret) {
			s.Data = nil
			repairServingSecret(s, issued)
		})
	}
	if err != nil {
		return err
	}
	return writers.Update(writer, service, "it has a new serving certificate", func(s *corev1.Service) {
		annotateForServiceCA(s, "serving-cert-signed-by", string(serviceCA))
	})
}

func repairServingSecret(secret, issued *corev1.Secret) {
	owner := issued.OwnerReferences[0]
	owned := slices.ContainsFunc(secret.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner.UID })
	if !owned {
		secret.OwnerReferences = append(secret.OwnerReferences, owner)
	}
	if !owned || secret.Data[corev1.TLSPrivateKeyKey] == nil || serviceCAAnnotation(secret, "expiry") == "" {
		secret.Data = issued.Data
		annotateForServiceCA(secret, "expiry", serviceCAAnnotation(issued, "expiry"))
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: secret.Data[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: secret.Data[corev1.TLSPrivateKeyKey]}
	for _, key := range []string{owningComponent, "openshift.io/description"} {
		annotate(secret, key, cmp.Or(secret.Annotations[key], issued.Annotations[key]))
	}
}

func servingHosts(service *corev1.Service) []string {
	host := service.Name + "." + service.Namespace + ".svc"
	hosts := []string{host, host + ".cluster.local"}
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		hosts = append(hosts, "*."+hosts[0], "*."+hosts[1])
	}
	return hosts
}

func servingSecret(service *corev1.Service, name string) (*corev1.Secret, error) {
	hosts := servingHosts(service)
	certificate, key, err := serviceCA.Issue(hosts[0], hosts[1:]...)
	if err != nil {
		return nil, err
	}
	prefix := alphaPrefix
	if service.Annotations[betaPrefix+servingSecretName] != "" {
		prefix = betaPrefix
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: name, OwnerReferences: ownerReferencesTo(service), Annotations: map[string]string{
			prefix + originatingService: service.Name,
			prefix + originatingUID:     string(service.UID),
			owningComponent:             "service-ca",
			"openshift.io/description":  fmt.Sprintf("The serving certificate and key of service/%s, from the service CA.", service.Name),
		}},
		Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}
	annotateForServiceCA(secret, "expiry", pki.Expiry().Format(time.RFC3339))
	return secret, nil
}
