package platform

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/gitops"
)

// ArgoCD treats the scenario's objects as if Argo CD had deployed them from Git, with selfHeal and prune on. It labels them
// argocd.argoproj.io/instance, and undoes changes to the fields that the scenario set in its custom resources. It deletes any
// other object that has the label and no owner. It accepts the settings [InstanceLabel], [TrackingAnnotation] and [AllKinds].
func ArgoCD(settings ...Setting) Behavior {
	label := gitops.ArgoLabel
	if slices.Contains(settings, TrackingAnnotation) {
		label = ""
	} else if slices.Contains(settings, InstanceLabel) {
		label = gitops.InstanceLabel
	}
	return gitOps("argocd", gitops.ArgoCD(label), settings, InstanceLabel, TrackingAnnotation, AllKinds)
}

// Flux treats the scenario's objects as if Flux had deployed them from Git. It labels them, and every ten minutes
// undoes changes to the fields that the scenario set in its custom resources. It accepts the setting [AllKinds].
func Flux(settings ...Setting) Behavior { return gitOps("flux", gitops.Flux(), settings, AllKinds) }

func gitOps(name string, tool gitops.Tool, settings []Setting, known ...Setting) Behavior {
	tool.AllKinds = slices.Contains(settings, AllKinds)
	return newBehavior(behavior.Parts{Name: formatSelection(name, settings), Err: checkSettings(settings, known...), Stateful: []func() behavior.Parts{tool.Start}})
}
