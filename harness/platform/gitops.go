package platform

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/gitops"
)

// ArgoCD manages the scenario's objects, with selfHeal and prune. It labels them argocd.argoproj.io/instance,
// undoes changes to the fields that the scenario gave its custom resources, and deletes any other object that
// has the label and no owner. It accepts the settings [InstanceLabel], [TrackingAnnotation] and [AllKinds].
func ArgoCD(settings ...Setting) Behavior {
	label := gitops.ArgoLabel
	if slices.Contains(settings, TrackingAnnotation) {
		label = ""
	} else if slices.Contains(settings, InstanceLabel) {
		label = gitops.InstanceLabel
	}
	return gitOps("argocd", gitops.ArgoCD(label), settings, InstanceLabel, TrackingAnnotation, AllKinds)
}

// Flux manages the scenario's objects. It labels them, and every ten minutes undoes changes to the
// fields that the scenario gave its custom resources. It takes [AllKinds].
func Flux(settings ...Setting) Behavior { return gitOps("flux", gitops.Flux(), settings, AllKinds) }

func gitOps(name string, tool gitops.Tool, settings []Setting, known ...Setting) Behavior {
	tool.AllKinds = slices.Contains(settings, AllKinds)
	return newBehavior(behavior.Parts{Name: formatSelection(name, settings), Err: checkSettings(settings, known...), Stateful: []func() behavior.Parts{tool.Start}})
}
