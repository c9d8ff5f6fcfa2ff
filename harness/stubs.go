package harness

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/stub"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// addStubs adds the scenario's stubs to the plan. A stub fakes the application that the operator manages. Only two sorts need the simulated
// cluster and are added here: those that answer pods/exec, and those that put labels on Pods.
func (s Scenario) addStubs(plan *engine.Plan) error {
	var stubs []Stub
	for _, c := range s.Candidates {
		stubs = append(stubs, c.stubs...)
	}
	for _, step := range s.Steps {
		stubs = append(stubs, step.stubs...)
	}
	add := func(given platform.Behavior) {
		parts := behavior.Behavior(given).Parts()
		parts.Stub = true
		plan.Platform = append(plan.Platform, parts)
	}
	if slices.ContainsFunc(stubs, func(s Stub) bool { return s.Exec != "" }) {
		if slices.ContainsFunc(plan.Platform, func(p behavior.Parts) bool { return p.Exec != nil }) {
			return errors.New("both platform.Exec and the stubs of a Process answer pods/exec; keep one of them")
		}
		add(platform.Exec(func(pod *corev1.Pod, _ string, command []string) (string, error) {
			return stub.Exec(stubs, pod, command)
		}))
	}
	if slices.ContainsFunc(stubs, func(s Stub) bool { return len(s.Labels) > 0 }) {
		add(platform.Writer("pod-labels", func(pod *corev1.Pod) { stub.Label(stubs, pod) }))
	}
	return nil
}
