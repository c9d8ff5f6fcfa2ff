package platform

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// Autopilot is GKE Autopilot today, and includes [GKE]. It rewrites the resources, security contexts and tolerations of workloads, and
// refuses workloads that need access to the Node. Its settings are [NoBursting] and [AllowNetAdmin].
func Autopilot(settings ...Setting) Behavior {
	return newBehavior(behavior.Merge(formatSelection("autopilot", settings), shippedParts("gke"), behavior.Parts{
		Managed: true,
		Err:     checkSettings(settings, NoBursting, AllowNetAdmin),
		Plugins: []admission.Plugin{admission.Autopilot{
			NoBursting:    slices.Contains(settings, NoBursting),
			AllowNetAdmin: slices.Contains(settings, AllowNetAdmin),
		}},
		Objects: autopilotCRDs(),
	}))
}

// Autopilot2021 is GKE Autopilot 1.21, as inferred from a bug report. It mutates Deployments and
// ReplicaSets when they are created. With the setting [OnUpdate], it also mutates them when they are updated.
func Autopilot2021(settings ...Setting) Behavior {
	return newBehavior(behavior.Parts{
		Name:    formatSelection("autopilot-2021", settings),
		Managed: true,
		Err:     checkSettings(settings, OnUpdate),
		Plugins: []admission.Plugin{admission.Autopilot2021{OnUpdate: slices.Contains(settings, OnUpdate)}},
		Objects: autopilotCRDs(),
	})
}

// autopilotCRDs returns a CRD in the group auto.gke.io, since operators detect Autopilot by looking for that group.
func autopilotCRDs() []client.Object {
	return []client.Object{standInCRD(schema.GroupVersionKind{Group: "auto.gke.io", Version: "v1", Kind: "AllowlistedWorkload"}, []Setting{ClusterScoped})}
}
