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

// Behavior is one thing that a cluster does. It is a value with no state, so
// scenarios and parallel runs may share it. One that was made from bad
// arguments fails the run that uses it.
type Behavior behavior.Behavior

// String returns the behaviour's name, in the form that [Parse] reads if it is
// one of the [Catalog].
func (b Behavior) String() string { return b.parts().Name }

func (b Behavior) parts() behavior.Parts { return behavior.Behavior(b).Parts() }

// Setting varies a behaviour. Each constructor says which ones it takes.
type Setting string

// The settings.
const (
	// NoBursting is an [Autopilot] cluster on which limits always equal requests.
	NoBursting Setting = "no-bursting"
	// AllowNetAdmin is an [Autopilot] cluster that allows the NET_ADMIN capability.
	AllowNetAdmin Setting = "allow-net-admin"
	// OnUpdate makes [Autopilot2021] mutate updates as well as creates.
	OnUpdate Setting = "on-update"
	// OptIn makes an add-on, such as [Istio], change only the objects that ask for it by the
	// add-on's label or annotation. Without OptIn, every object is treated as if it had asked.
	OptIn Setting = "opt-in"
	// NoNativeSidecar makes [Istio] or [Linkerd] add the proxy to a Pod's
	// containers, and not to its init containers.
	NoNativeSidecar Setting = "no-native-sidecar"
	// InstanceLabel makes [ArgoCD] track by app.kubernetes.io/instance, its default before 3.0.
	InstanceLabel Setting = "instance-label"
	// TrackingAnnotation makes [ArgoCD] track by annotation, its default from 3.0.
	TrackingAnnotation Setting = "tracking-annotation"
	// AllKinds makes [ArgoCD] or [Flux] undo changes to built-in kinds too.
	AllKinds Setting = "all-kinds"
	// ClusterScoped is a [StandIn] whose objects have no namespace.
	ClusterScoped Setting = "cluster-scoped"
	// Ready is a [StandIn] whose objects are given a true Ready condition.
	Ready Setting = "ready"
)

// WebhooksLast runs the admission of the other behaviours after the operator's own webhooks,
// and not before. On a real cluster, the names of the webhook configurations decide the order.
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

// formatSelection returns "name" or "name=a,b".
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
