// Package scenarios is the regression suite: small operators that make publicly reported mistakes,
// each with a twin that has the mistake fixed. It uses only kubesettle's public API, so every case
// is an example to copy. Its own API may change at any time.
//
// This package holds the three loops for which kubesettle was built, and
// package catalogue holds the rest.
package scenarios

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

// Loop is an operator's mistake, the conditions that expose it, and what kubesettle should report.
type Loop struct {
	Name string
	// Report is the GitHub issue or pull request that describes the mistake.
	Report string
	// Base returns the scenario before Trigger is applied. If the argument fixed is true, the operator does not make the mistake.
	Base func(fixed bool) harness.Scenario
	// Trigger adds the condition that starts the loop, such as a platform. It is nil if the Base scenario loops by itself.
	Trigger Trigger
	// Done asserts that the fixed operator did its job.
	Done harness.Step
	Want Want
	// LongTimer marks a loop that waits on a long timer, so that tests on the real clock skip it.
	LongTimer bool
}

// Want describes what kubesettle must report for a Loop: exactly one finding, warning or note.
type Want struct {
	// Finding is the type of finding to expect. It is empty if the run converges despite the mistake, and the report has only a note.
	Finding reports.FindingType
	// Warning marks a finding that fails only under Scenario.Strict.
	Warning bool
	// Note is text that the report's note must contain, for a mistake with no finding.
	Note string
	// Kind is the kind of the object that the finding is about, such as "Pod".
	Kind string
	// Field is a path, such as "spec.volumes". The finding must name that field, or a field inside it.
	Field string
	// Mentions are further words that the report must have, such as the name of a competing writer.
	Mentions []string
}

// Broken returns the scenario in which the operator makes the mistake, with Trigger applied.
func (l Loop) Broken() harness.Scenario { return l.triggered(false) }

// Fixed returns the scenario of [Loop.Broken], but with the corrected operator and with Loop.Done as its last step. It must converge.
func (l Loop) Fixed() harness.Scenario {
	s := l.triggered(true)
	Then(l.Done)(&s)
	return s
}

func (l Loop) triggered(fixed bool) harness.Scenario {
	s := l.Base(fixed)
	if l.Trigger != nil {
		l.Trigger(&s)
	}
	return s
}

// Trigger changes a scenario in place. It must not modify slices or objects that copies of the scenario share.
type Trigger func(*harness.Scenario)

// On returns a Trigger that adds platforms to a scenario.
func On(behaviors ...platform.Behavior) Trigger {
	return func(s *harness.Scenario) { s.Platform = slices.Concat(s.Platform, behaviors) }
}

// Then returns a Trigger that appends steps to a scenario.
func Then(steps ...harness.Step) Trigger {
	return func(s *harness.Scenario) { s.Steps = slices.Concat(s.Steps, steps) }
}

// With returns a Trigger that calls change on a copy of each starting object of type T.
func With[T client.Object](change func(T)) Trigger {
	return func(s *harness.Scenario) {
		s.Objects = slices.Clone(s.Objects)
		for i, object := range s.Objects {
			if copied, ok := object.DeepCopyObject().(T); ok {
				change(copied)
				s.Objects[i] = copied
			}
		}
	}
}

// Loops returns this package's loops and their variants: [PullSecrets], [Autopilot2021] and [WipedDefault].
func Loops() []Loop {
	return []Loop{
		PullSecrets(),
		Autopilot2021(), AutopilotJob(), AutopilotDeployment(),
		WipedDefault(), WipedDefaultOnTimer(), WipedSchemaDefault(),
	}
}
