package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

var backends = map[Backend]func() engine.Backend{
	Simulator: engine.Simulator,
	Envtest:   envtestBackend,
}

// plan validates the scenario, loads its files, and returns it in the form that the engine runs.
func (s Scenario) plan() (*engine.Plan, error) {
	plan := &engine.Plan{
		Scheme: s.Scheme,
		Limits: engine.Limits(s.Limits), Faults: candidate.FaultBudget(s.Faults), Strict: s.Strict, RealClock: s.RealClock,
		Start: s.Start, Seed: s.Seed,
	}
	if plan.Start.IsZero() {
		// Start in the future, so that a certificate made a moment ago is already valid.
		plan.Start = time.Now().Truncate(time.Hour).Add(time.Hour)
	} else if year := plan.Start.Year(); year < 2000 || year > 2200 {
		return nil, fmt.Errorf("Scenario.Start is in the year %d, and must be from 2000 to 2200", year)
	}
	if err := cmp.Or(s.Limits.validate(), s.Faults.validate()); err != nil {
		return nil, err
	}
	name := cmp.Or(s.Backend, Simulator)
	if backends[name] == nil {
		return nil, fmt.Errorf("there is no backend %q; choose %s or %s", name, Simulator, Envtest)
	}
	plan.Backend = backends[name]()
	for _, add := range []func(*engine.Plan) error{s.addCandidates, s.addSteps, s.addAllowances, s.addPlatform, s.addStubs, s.addObjects} {
		if err := add(plan); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (c Candidate) validate() error {
	switch {
	case c.program.Run == nil:
		return errors.New("a candidate is empty; make it with harness.Manager, Reconciler, Func or Process")
	case c.program.Name == "":
		return errors.New("a candidate has no name; reports need one to call it by")
	case c.err != nil:
		return fmt.Errorf("candidate %q: %w", c.program.Name, c.err)
	}
	return nil
}

func (s Scenario) addCandidates(plan *engine.Plan) error {
	if len(s.Candidates) == 0 {
		return errors.New("the scenario has no candidate; add your controller to Scenario.Candidates, with harness.Manager")
	}
	for _, c := range s.Candidates {
		if err := c.validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(plan.Candidates, func(p candidate.Program) bool { return p.Name == c.program.Name }) {
			return fmt.Errorf("two candidates are named %q; give each a name of its own", c.program.Name)
		}
		plan.Candidates = append(plan.Candidates, c.program)
	}
	return nil
}

func (s Scenario) addSteps(plan *engine.Plan) error {
	var running []string
	for _, program := range plan.Candidates {
		running = append(running, program.Name)
	}
	for i, step := range s.Steps {
		if step.err != nil {
			return fmt.Errorf("step %d: %w", i+1, step.err)
		}
		if step.step.Name == "" {
			return fmt.Errorf("step %d is empty or has no name; make it with harness.Apply, Do, Assert or the like", i+1)
		}
		for _, name := range step.candidateNames {
			place := slices.Index(running, name)
			if place < 0 {
				return fmt.Errorf("step %d: no candidate is named %q at that point; there are %q", i+1, name, running)
			}
			running[place] = cmp.Or(step.newName, name)
		}
		plan.Steps = append(plan.Steps, step.step)
	}
	return nil
}

func (s Scenario) addAllowances(plan *engine.Plan) error {
	for i, allowance := range s.Allow {
		if err := allowance.validate(); err != nil {
			return fmt.Errorf("Scenario.Allow[%d]: %w", i, err)
		}
		plan.Allow = append(plan.Allow, judge.Allowance(allowance))
	}
	return nil
}

func (s Scenario) addPlatform(plan *engine.Plan) error {
	for i, given := range s.Platform {
		parts := behavior.Behavior(given).Parts()
		if parts.Err != nil {
			return fmt.Errorf("Scenario.Platform[%d], %s: %w", i, parts.Name, parts.Err)
		}
		if parts.Name == "" {
			return fmt.Errorf("Scenario.Platform[%d] is empty; make it with a function of package platform", i)
		}
		// List the members of a combination such as "istio+vault" one by one, so that a report
		// can name the one that causes a loop.
		members := parts.Split()
		for _, member := range members {
			if len(members) == 1 || !slices.ContainsFunc(plan.Platform, func(p behavior.Parts) bool { return p.Name == member.Name }) {
				plan.Platform, plan.Refusers = append(plan.Platform, member), append(plan.Refusers, member.Refusers()...)
			}
		}
	}
	return nil
}
