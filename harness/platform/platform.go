// Package platform describes what a cluster does beyond stock Kubernetes: the
// admission that rewrites objects on their way in, and the controllers that
// write to them afterwards.
//
// List behaviours in a scenario, in any combination:
//
//	Platform: []platform.Behavior{platform.Autopilot(), platform.PullSecrets("regcred")}
//
// [File], [Mutator], [Writer], [Admission] and [Policies] make behaviours of your own.
// [Parse] selects one by name, and [All] returns those of the platform matrix.
// docs/platform-rules.md says what each does and how well that is known.
package platform

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// Behavior is one thing that a cluster does beyond stock Kubernetes, such as injecting Istio's sidecar.
// It has no state, so scenarios and parallel runs may share it. Constructors return no error: a
// Behavior that was made from bad arguments fails the run that uses it.
type Behavior behavior.Behavior

// String returns the behaviour's name with its settings, such as "istio=opt-in". For a behaviour
// in the [Catalog], [Parse] accepts that string.
func (b Behavior) String() string { return b.parts().Name }

func (b Behavior) parts() behavior.Parts { return behavior.Behavior(b).Parts() }

// Setting is an option for a behaviour's constructor, as in Istio(OptIn). Each constructor says which settings it accepts.
type Setting string

// These are the settings that the constructors in this package accept.
const (
	// NoBursting makes [Autopilot] set each container's limits equal to its requests.
	NoBursting Setting = "no-bursting"
	// AllowNetAdmin makes [Autopilot] allow the NET_ADMIN capability.
	AllowNetAdmin Setting = "allow-net-admin"
	// OnUpdate makes [Autopilot2021], GKE Autopilot as it was in 2021, mutate updates as well as creates.
	OnUpdate Setting = "on-update"
	// OptIn makes an add-on, such as [Istio], change only the objects that ask for it by the
	// add-on's label or annotation. Without OptIn, every object is treated as if it had asked.
	OptIn Setting = "opt-in"
	// NoNativeSidecar makes [Istio] or [Linkerd] add the proxy to a Pod's
	// containers, and not to its init containers.
	NoNativeSidecar Setting = "no-native-sidecar"
	// InstanceLabel makes [ArgoCD] mark its objects with the label app.kubernetes.io/instance, as Argo CD did by default before 3.0.
	InstanceLabel Setting = "instance-label"
	// TrackingAnnotation makes [ArgoCD] mark its objects with an annotation and not a label, as Argo CD does by default from 3.0.
	TrackingAnnotation Setting = "tracking-annotation"
	// AllKinds makes [ArgoCD] or [Flux] undo changes to objects of built-in kinds, and not only to custom resources.
	AllKinds Setting = "all-kinds"
	// ClusterScoped makes [StandIn], a placeholder for another project's CRD, define a cluster-scoped kind.
	ClusterScoped Setting = "cluster-scoped"
	// Ready makes [StandIn], a placeholder for another project's CRD, set the condition Ready=True on each custom resource, as that
	// project's operator would.
	Ready Setting = "ready"
)

// WebhooksLast makes the platforms' admission, such as Istio's injector, run after the operator's own webhooks.
// By default it runs before them. On a real cluster, the names of the webhook configurations decide the order.
func WebhooksLast() Behavior {
	return newBehavior(behavior.Parts{Name: "webhooks-last", WebhooksLast: true})
}

func newBehavior(parts behavior.Parts) Behavior {
	if parts.Err != nil {
		parts = behavior.Parts{Name: parts.Name, Err: fmt.Errorf("platform %s: %w", parts.Name, parts.Err)}
	}
	return Behavior(behavior.New(parts))
}

func invalidBehavior(name string, err error) Behavior {
	return newBehavior(behavior.Parts{Name: name, Err: err})
}

// formatSelection joins a behaviour's name and values into the form that Parse reads: "name", or "name=a,b".
func formatSelection[S ~string](name string, values []S) string {
	if len(values) == 0 {
		return name
	}
	return name + "=" + join(values, ",")
}

func join[S ~string](values []S, separator string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return strings.Join(texts, separator)
}

func checkSettings(given []Setting, known ...Setting) error {
	for _, setting := range given {
		if len(known) == 0 {
			return fmt.Errorf("unknown setting %q; it takes none", setting)
		}
		if !slices.Contains(known, setting) {
			return fmt.Errorf("unknown setting %q; it takes %s", setting, join(known, ", "))
		}
	}
	return nil
}
