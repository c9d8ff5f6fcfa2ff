package kubecontrollers

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	rootCAName = "kube-root-ca.crt"

	descriptionAnnotation = "kubernetes.io/description"
	rootCADescription     = "Contains a CA bundle that can be used to verify the kube-apiserver when using internal endpoints " +
		"such as the internal service IP or kubernetes.default.svc. No other usage is guaranteed across distributions of Kubernetes clusters."

	// rootCA is a real certificate, since some operators parse it. Its key was discarded, so it signs nothing.
	rootCA = `-----BEGIN CERTIFICATE-----
MIIBXDCCAQOgAwIBAgIBATAKBggqhkjOPQQDAjAVMRMwEQYDVQQDEwprdWJlc2V0
dGxlMCAXDTk5MDEwMTAwMDAwMFoYDzIxOTkwMTAxMDAwMDAwWjAVMRMwEQYDVQQD
EwprdWJlc2V0dGxlMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEVkJQbpjxXm3A
tETfrpGutoquGPeWRGMEUcrYCwTuqXlSJlfbPbjNJtRx/5OrSktk1g76ERGg0pV2
GQuO7JzWWKNCMEAwDgYDVR0PAQH/BAQDAgIEMA8GA1UdEwEB/wQFMAMBAf8wHQYD
VR0OBBYEFEzI8JmlchTC5NAyiPlKcDzXzhVnMAoGCCqGSM49BAMCA0cAMEQCIAz5
kXG7tIQxXU6USeVJ95NN640pjpDRXz5xSptIUD0CAiACtlyITRBFeMu/B5xacsGj
r6K24GLM9AE1WTLznCdICw==
-----END CERTIFICATE-----
`
)

func rootCAPublisher() controller.Controller {
	return &funcController{
		name:      "root-ca-publisher",
		watches:   watches{namespaceKind: enqueueObject, configMapKind: enqueueNamespaceIfNamed(rootCAName)},
		syncFuncs: syncFuncs{namespaceKind: syncWithoutRequeue(publishRootCA)},
	}
}

func publishRootCA(writer controller.Client, namespace *corev1.Namespace) error {
	if isDeleting(namespace) {
		return nil
	}
	data := map[string]string{corev1.ServiceAccountRootCAKey: rootCA}
	fill := func(bundle *corev1.ConfigMap) {
		bundle.Data = data
		metav1.SetMetaDataAnnotation(&bundle.ObjectMeta, descriptionAnnotation, rootCADescription)
	}
	bundle, ok := getObject[*corev1.ConfigMap](writer, configMapKind, namespace.Name, rootCAName)
	if !ok {
		bundle = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: rootCAName}}
		fill(bundle)
		_, err := writer.Create(bundle, "every namespace has the cluster's CA bundle")
		return client.IgnoreAlreadyExists(err)
	}
	if maps.Equal(bundle.Data, data) && bundle.Annotations[descriptionAnnotation] != "" {
		return nil
	}
	_, err := updateObject(writer, bundle, "it must hold the cluster's CA bundle, described, and nothing else", fill)
	return err
}
