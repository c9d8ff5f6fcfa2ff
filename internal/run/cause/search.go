// Package cause finds the cause of a loop by rerunning the scenario with one thing changed, and checking whether the loop ends. A rerun
// leaves out a platform behaviour, undoes a change that the API server or admission makes, or rewrites two spellings of one value, such as
// "1.5Gi" and "1536Mi", to match.
package cause

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// The search for a loop's cause stops after maxRuns reruns of the scenario, or once they have made maxWrites writes in total. It has no
// time limit, so that it gives the same answer on a slow machine.
const (
	maxRuns   = 48
	maxWrites = 12_000
	// A rerun only has to show whether the loop is still there, so it has lower limits on changes per object and on forced
	// reconciles.
	experimentChanges = 250
	experimentPasses  = 16
)

// Search reruns the scenario to find what each finding's loop depends on. It returns one Cause for each finding, in order.
func Search(ctx context.Context, plan *engine.Plan, outcome *engine.Outcome) []judge.Cause {
	causes := make([]judge.Cause, len(outcome.Findings))
	s := &search{ctx: ctx, plan: *plan, originalFindings: outcome.Findings, originalDoubt: outcome.Doubt, experiments: map[string]*experiment{}}
	s.plan.StopAt = func(f *judge.Finding) bool { return s.target.Same(f) || !s.isKnown(f) }
	s.plan.Sought = func(found *judge.Finding) bool { return slices.ContainsFunc(s.originalFindings, found.Same) }
	s.plan.Log, s.plan.KeepWrites = nil, false
	if report := plan.Progress; report != nil {
		s.plan.Progress = func(doing string) { report(fmt.Sprintf("finding the cause, experiment %d: %s", s.runs, doing)) }
	}
	s.plan.Limits.ChangesPerObject = min(outcome.Limits.ChangesPerObject, experimentChanges)
	// Undoing one of the API server's changes can start a different loop, so limit how long a rerun may go on.
	s.plan.Limits.Iterations = min(outcome.Limits.Iterations, max(experimentChanges, 2*len(outcome.Log)))
	for i, f := range outcome.Findings {
		s.study(f, outcome.Limits.ForcedPasses)
		c := &causes[i]
		c.Suspects = judge.Suspects(f)
		for _, parts := range s.neededBehaviors() {
			c.Platform = append(c.Platform, plan.Platform[parts].Name)
		}
		if f.Type != reports.Stuck {
			c.ServerEdits, c.SuspectsRuledOut = s.neededFields(c.Suspects)
		}
		if len(c.ServerEdits) == 0 {
			c.Spellings = s.neededSpellings(f.Spellings)
		}
		c.Partial, c.Unfinished = s.partial, s.unfinishedReason
	}
	// A loop may come from a change that the API server makes to a different write. For example, an operator restarts a
	// Deployment again and again because the status field in which it records the restart is pruned.
	for i, f := range outcome.Findings {
		c := &causes[i]
		if f.Type == reports.Stuck || len(c.ServerEdits)+len(c.Spellings) > 0 {
			continue
		}
		for _, other := range causes {
			if len(other.ServerEdits) == 0 {
				continue
			}
			if s.study(f, outcome.Limits.ForcedPasses); s.endsWithout(other.ServerEdits) {
				c.ServerEdits, c.SuspectsRuledOut, c.Partial = other.ServerEdits, false, c.Partial || s.partial
				break
			}
		}
	}
	return causes
}

// study makes f the finding whose cause is sought: each later rerun checks whether f is still there. forcedPasses is how many forced
// reconciles the original run had.
func (s *search) study(f *judge.Finding, forcedPasses int) {
	s.target, s.partial, s.unfinishedReason = f, false, ""
	s.plan.Limits.ForcedPasses = forcedPasses
	if f.Type == reports.Futile && f.Turns >= forcedPasses {
		// The original run made this futile write in every forced reconcile. So a few forced reconciles are enough to show whether a rerun
		// makes it too.
		s.plan.Limits.ForcedPasses = min(forcedPasses, experimentPasses)
	}
}

type search struct {
	ctx              context.Context
	plan             engine.Plan
	originalFindings []*judge.Finding
	target           *judge.Finding
	runs, writes     int
	partial          bool
	// experiments holds the reruns so far, keyed by the platform behaviours or API server changes that they left out.
	experiments map[string]*experiment
	// loopRemained is whether the last experiment ran, and showed the same loop.
	loopRemained  bool
	originalDoubt *trace.Doubt
	// unfinishedReason says why an experiment could not run, or was inconclusive.
	unfinishedReason string
}

// experiment is the outcome of one rerun of the scenario, with a platform behaviour or an API server change left out.
type experiment struct {
	findings     []*judge.Finding
	doubt        *trace.Doubt
	forcedPasses int
}

// run reruns the scenario with the given plan. It returns nil if the rerun fails, or if the search has used up its reruns. The last
// argument is the cache key for the result: it names what the plan leaves out, such as a platform behaviour.
func (s *search) run(plan engine.Plan, withheld string) *experiment {
	if e := s.experiments[withheld]; e != nil {
		// A cached rerun that was shorter than this one would be can show that the loop is still there, but not that it is gone.
		complete := e.forcedPasses >= plan.Limits.ForcedPasses && (e.doubt == nil || e.doubt.Grounds != trace.Stopped)
		if complete || slices.ContainsFunc(e.findings, s.target.Same) {
			return e
		}
	}
	if s.runs >= maxRuns || s.writes >= maxWrites {
		s.unfinishedReason = fmt.Sprintf("the search stopped at its limit of %d runs or %d writes", maxRuns, maxWrites)
		return nil
	}
	s.runs++
	outcome, err := engine.Run(s.ctx, &plan)
	if err != nil {
		s.unfinishedReason = "an experiment could not run: " + err.Error()
		return nil
	}
	s.writes += len(outcome.Log) + outcome.Omitted
	s.experiments[withheld] = &experiment{outcome.Findings, outcome.Doubt, plan.Limits.ForcedPasses}
	return s.experiments[withheld]
}

// endsLoop reruns the scenario with the given plan. It reports whether the loop under study (s.target) is gone and nothing new has gone
// wrong. The last argument is the rerun's cache key, which names what the plan leaves out.
func (s *search) endsLoop(plan engine.Plan, withheld string) bool {
	s.loopRemained = false
	outcome := s.run(plan, withheld)
	if outcome == nil {
		return false
	}
	if s.loopRemained = slices.ContainsFunc(outcome.findings, s.target.Same); s.loopRemained {
		return false
	}
	if d := outcome.doubt; d != nil && d.Grounds == trace.Stopped {
		return false // a different loop ended the rerun early, perhaps before the original loop had time to appear
	} else if d != nil && !d.Grounds.IsGap() {
		s.unfinishedReason = "an experiment was inconclusive"
		return false
	}
	// A rerun that is inconclusive for a new reason, such as a rejected workload, does not show that the loop is gone. The exception is a
	// failed call to an outside service, such as a database: the candidate has got past the loop, to code that it never reached before.
	if d := outcome.doubt; d != nil && d.Grounds != trace.OutsideCall && (s.originalDoubt == nil || d.Grounds != s.originalDoubt.Grounds) {
		return false
	}
	s.partial = s.partial || len(outcome.findings) > 0 || outcome.doubt != nil
	return true
}

// isKnown reports whether the original run had this finding, even if only as a consequence of another.
func (s *search) isKnown(f *judge.Finding) bool {
	return slices.ContainsFunc(s.originalFindings, func(known *judge.Finding) bool {
		return f.Same(known) || len(f.Paths) > 0 && slices.ContainsFunc(known.Also, func(c judge.Consequence) bool {
			return c.Key.Kind == f.Key.Kind && slices.Contains(c.Paths, f.Paths[0])
		})
	})
}

// neededBehaviors returns the indexes of the platform behaviours without which the loop ends.
func (s *search) neededBehaviors() []int {
	var indexes []int
	for index, parts := range s.plan.Platform {
		// Skip a behaviour that only installs CRDs or fakes the output of pods/exec and pods/log. It changes no object, so it cannot cause
		// a loop.
		if parts.Acts() {
			indexes = append(indexes, index)
		}
	}
	without := func(withheld []int) bool {
		plan := s.plan
		plan.Platform = slices.Clone(plan.Platform)
		for _, index := range withheld {
			plan.Platform[index] = behavior.Parts{}
		}
		return s.endsLoop(plan, fmt.Sprint("behaviors ", withheld))
	}
	return minimalSubset(indexes, func(index int) int { return index }, without)
}

// endsWithout reruns the scenario without the given changes that the API server makes to written objects, such as defaults. It reports
// whether s.target, the loop whose cause is sought, is then gone.
func (s *search) endsWithout(fields []judge.ServerEdit) bool {
	plan := s.plan
	plan.Withhold = undoChanges(fields)
	return s.endsLoop(plan, fmt.Sprintf("fields %#v", fields))
}

// neededFields finds which of the API server's changes to written objects, such as defaults, cause the loop. It reruns the scenario with
// the suspected changes undone, and returns those without which the loop ends. ruledOut is true if the loop goes on even with all of them
// undone.
func (s *search) neededFields(suspects []judge.ServerEdit) (needed []judge.ServerEdit, ruledOut bool) {
	if len(suspects) == 0 {
		return nil, false
	}
	loopEnded := s.endsWithout(suspects)
	switch {
	case s.loopRemained:
		// The loop went on with all the suspected changes undone. That does not clear them: one admission plugin may rely on another's change,
		// and misbehave when both are undone. So also try undoing the changes of one plugin at a time.
		plugins := slices.DeleteFunc(slices.Clone(suspects), func(f judge.ServerEdit) bool { return !f.ByPlugin() || f.AppliesToEveryPod() })
		if slices.ContainsFunc(plugins, func(f judge.ServerEdit) bool { return f.Stage != plugins[0].Stage }) {
			needed = minimalSubset(plugins, func(f judge.ServerEdit) string { return f.Stage }, s.endsWithout)
		}
		return needed, needed == nil
	// The finding is a futile write: one that stores nothing, because the API server reverts every field that it changes. Each of those
	// reverts is part of the cause, so no reruns are needed to choose among them.
	case loopEnded && s.target.Type == reports.Futile:
		return suspects, false
	}
	return minimalSubset(suspects, func(f judge.ServerEdit) string { return f.Stage }, func(withheld []judge.ServerEdit) bool {
		if len(withheld) == len(suspects) {
			return loopEnded
		}
		return s.endsWithout(withheld)
	}), false
}

// neededSpellings finds which values cause the loop by being spelled in two ways, such as "1.5Gi" and "1536Mi". It reruns the scenario with
// an admission plugin that makes the two spellings match.
func (s *search) neededSpellings(suspects []judge.Spelling) []judge.Spelling {
	return minimalSubset(suspects, func(judge.Spelling) bool { return true }, func(agreeing []judge.Spelling) bool {
		plan := s.plan
		plan.Platform = append(slices.Clip(plan.Platform), behavior.Parts{Plugins: []admission.Plugin{respeller(agreeing)}})
		return s.endsLoop(plan, fmt.Sprintf("spellings %#v", agreeing))
	})
}

// minimalSubset returns a small set of suspected causes whose removal ends the loop, or nil if it finds none. It tries removing one group
// of items at a time, such as one admission plugin's changes, and then all the items. The endsLoop callback reruns the scenario without the
// items passed to it.
func minimalSubset[T any, F comparable](items []T, groupOf func(T) F, endsLoop func([]T) bool) []T {
	var tried []F
	for _, item := range items {
		if f := groupOf(item); !slices.Contains(tried, f) {
			tried = append(tried, f)
			members := slices.DeleteFunc(slices.Clone(items), func(other T) bool { return groupOf(other) != f })
			if endsLoop(members) {
				return shrinkSubset(members, endsLoop)
			}
		}
	}
	if len(tried) > 1 && endsLoop(items) {
		return shrinkSubset(items, endsLoop)
	}
	return nil
}

// shrinkSubset takes suspected causes whose removal ends the loop, and returns only the ones that matter. It tries dropping half of the
// list at a time, then a quarter, and so on. The result may not be minimal if the search runs out of reruns.
func shrinkSubset[T any](items []T, endsLoop func([]T) bool) []T {
	for size := (len(items) + 1) / 2; len(items) > 1; size = (size + 1) / 2 {
		for start := 0; start < len(items) && len(items) > size; {
			if rest := slices.Concat(items[:start], items[min(start+size, len(items)):]); endsLoop(rest) {
				items = rest
			} else {
				start += size
			}
		}
		if size == 1 {
			break
		}
	}
	return items
}
