package gitops

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	fluxPrefix = "kustomize.toolkit.fluxcd.io/"
	// fluxInterval is the reconcile interval of the Kustomization that `flux bootstrap` creates.
	fluxInterval = 10 * time.Minute
)

// Flux simulates Flux's kustomize-controller, which reverts drift every ten minutes. It never prunes, because Flux prunes only objects
// that it applied itself, and not those that an operator creates.
func Flux() Tool {
	return Tool{
		name: "kustomize-controller",
		trackingMetadata: func(controller.Key, client.Object) (labels, annotations map[string]string) {
			return map[string]string{fluxPrefix + "name": applicationName, fluxPrefix + "namespace": "flux-system"}, nil
		},
		removeKubectlMetadata: func(object client.Object) {
			if annotations := object.GetAnnotations(); !strings.EqualFold(annotations[fluxPrefix+"ssa"], "Merge") {
				delete(annotations, corev1.LastAppliedConfigAnnotation)
				object.SetAnnotations(annotations)
			}
		},
		correctionDelay: func(int) time.Duration { return time.Until(time.Now().Truncate(fluxInterval).Add(fluxInterval)) },
		ignores: func(object client.Object) bool {
			annotations := object.GetAnnotations()
			return annotations[fluxPrefix+"reconcile"] == "disabled" || annotations[fluxPrefix+"ssa"] == "IfNotPresent" || annotations[fluxPrefix+"ssa"] == "Ignore"
		},
	}
}
