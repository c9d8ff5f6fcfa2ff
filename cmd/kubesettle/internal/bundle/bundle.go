// Package bundle interprets an operator's install bundle: the order to install it in,
// which objects are optional, and which container is the operator.
package bundle

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/run/engine"
)

// addOnGroups are the API groups of add-ons, such as cert-manager and Prometheus, that install bundles often assume. Their objects are
// skipped if the CRD is missing. In any other group a missing CRD is an error, since the user probably forgot it.
var addOnGroups = []string{
	"cert-manager.io", "monitoring.coreos.com", "monitoring.googleapis.com", "autoscaling.k8s.io", "apiregistration.k8s.io",
	"operators.coreos.com", "scorecard.operatorframework.io", "security.openshift.io", "console.openshift.io", "route.openshift.io",
	"networking.istio.io", "security.istio.io", "cilium.io",
}

// Objects returns the documents in an order in which they can be created. It marks add-ons' objects and PodSecurityPolicies as
// optional.
func Objects(documents []manifest.Document) []engine.Object {
	objects := engine.FromDocuments(documents)
	for i, object := range objects {
		kind := object.GroupVersionKind()
		objects[i].Optional = slices.Contains(addOnGroups, kind.Group) || kind.Kind == "PodSecurityPolicy"
	}
	return engine.InInstallOrder(objects)
}
