package platform

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/pki"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

const (
	// Each annotation of the service CA exists under both prefixes.
	betaPrefix  = "service.beta.openshift.io/"
	alphaPrefix = "service.alpha.openshift.io/"

	injectServiceCA = "inject-cabundle"
	owningComponent = "openshift.io/owning-component"
	trustedCALabel  = "config.openshift.io/inject-trusted-cabundle"

	// OpenShift ends the name of its service CA with the Unix time at which the CA was made. Here that time is fixed.
	serviceCA = pki.Authority("openshift-service-serving-signer@915148800")
)

func serviceCAAnnotation(object metav1.Object, key string) string {
	return cmp.Or(object.GetAnnotations()[betaPrefix+key], object.GetAnnotations()[alphaPrefix+key])
}

func annotateForServiceCA(object metav1.Object, key, value string) {
	annotate(object, betaPrefix+key, value)
	annotate(object, alphaPrefix+key, value)
}

func syncServiceCA(writer controller.Client, stored client.Object) error {
	if service, ok := stored.(*corev1.Service); ok {
		return syncServingCertificate(writer, service)
	}
	if serviceCAAnnotation(stored, injectServiceCA) != "true" {
		return nil
	}
	bundle, err := serviceCA.Bundle()
	if err != nil {
		return err
	}
	configMap, isConfigMap := stored.(*corev1.ConfigMap)
	switch {
	case !isConfigMap:
		return injectCABundle(writer, stored, bundle, betaPrefix+injectServiceCA)
	case ptr.Deref(configMap.Immutable, false):
		return nil
	}
	return writers.Update(writer, configMap, "it is annotated "+betaPrefix+injectServiceCA+", so its data must be service-ca.crt alone", func(c *corev1.ConfigMap) {
		c.Data = map[string]string{"service-ca.crt": string(bundle)}
	})
}

// injectTrustedCA puts the cluster's trusted CA bundle into a ConfigMap that asks for
// it, and leaves the other keys alone.
func injectTrustedCA(writer controller.Client, configMap *corev1.ConfigMap) error {
	if configMap.Labels[trustedCALabel] != "true" || ptr.Deref(configMap.Immutable, false) {
		return nil
	}
	bundle, err := pki.Authority("openshift-trusted-ca").Bundle()
	if err != nil {
		return err
	}
	return writers.Update(writer, configMap, "it is labelled "+trustedCALabel+", so it must have ca-bundle.crt and an owning component", func(c *corev1.ConfigMap) {
		if c.Data == nil {
			c.Data = map[string]string{}
		}
		c.Data["ca-bundle.crt"] = string(bundle)
		annotate(c, owningComponent, cmp.Or(c.Annotations[owningComponent], "Networking / cluster-network-operator"))
	})
}
