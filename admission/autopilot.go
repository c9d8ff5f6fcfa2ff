package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/autopilot"
)

// Autopilot is the admission of GKE Autopilot. It sizes and hardens Pods and
// the templates of Deployments, StatefulSets, DaemonSets, Jobs and CronJobs,
// and refuses what needs access to the Node. The zero value is today's default
// cluster. docs/platform-rules.md gives the rules.
type Autopilot struct {
	// NoBursting forces limits to equal requests, raises the minimums, and rounds
	// each Pod's CPU up to a multiple of 250m.
	NoBursting bool
	// AllowNetAdmin lets containers add the NET_ADMIN capability.
	AllowNetAdmin bool
}

// Name implements [Plugin].
func (Autopilot) Name() string { return "Autopilot admission" }

// Handles implements [Scoped].
func (Autopilot) Handles(request *Request) bool { return autopilotHandles(request) }

// Mutate implements [Mutator].
func (a Autopilot) Mutate(_ context.Context, request *Request) error {
	if autopilotHandles(request) {
		request.Warnings = append(request.Warnings, a.rules().Mutate(request.Object, request.Operation == Create)...)
	}
	return nil
}

// Validate implements [Validator].
func (a Autopilot) Validate(_ context.Context, request *Request) error {
	if !autopilotHandles(request) {
		return nil
	}
	return a.rules().Validate(request.Object)
}

func (a Autopilot) rules() autopilot.Rules {
	return autopilot.Rules{NoBursting: a.NoBursting, AllowNetAdmin: a.AllowNetAdmin}
}

// Autopilot2021 is GKE Autopilot as of version 1.21. It mutates workloads, ReplicaSets included, when they are
// created and not when they are updated. This behaviour is inferred from a bug report, and is unconfirmed.
type Autopilot2021 struct {
	// OnUpdate mutates updates just as it does creates.
	OnUpdate bool
}

// Name implements [Plugin].
func (Autopilot2021) Name() string { return "Autopilot 2021 admission" }

// Handles implements [Scoped].
func (Autopilot2021) Handles(request *Request) bool { return autopilotHandles(request) }

// Mutate implements [Mutator].
func (a Autopilot2021) Mutate(_ context.Context, request *Request) error {
	if autopilotHandles(request) && (a.OnUpdate || request.Operation == Create) {
		autopilot.Rules{Legacy: true}.Mutate(request.Object, true)
	}
	return nil
}

// Validate implements [Validator].
func (Autopilot2021) Validate(_ context.Context, request *Request) error {
	if !autopilotHandles(request) {
		return nil
	}
	return autopilot.Rules{Legacy: true}.Validate(request.Object)
}

// autopilotHandles reports whether Autopilot handles the request. Pod updates are left out, since nearly all of a Pod's spec is
// immutable.
func autopilotHandles(request *Request) bool {
	_, isPod := request.Object.(*corev1.Pod)
	return request.Subresource == "" && (request.Operation == Create || request.Operation == Update && !isPod)
}
