package fuzz

import (
	"context"
	"slices"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/reports"
)

// Shrinking stops after a fixed number of runs, rather than a fixed time, so that it gives the same result on any machine.
const (
	maxShrinkRuns       = 400
	realClockShrinkRuns = 24
)

// shrinker makes a case smaller for as long as the finding stays the same.
type shrinker struct {
	*campaign
	ctx      context.Context
	finding  *judge.Finding
	options  runOptions
	smallest casefile.Case
	// smallestRun is the run in which smallest showed the finding. It is nil until shrinking has found a smaller case.
	smallestRun *trial
	tried       map[string]bool
	runsLeft    int
	cutShort    bool
}

func newShrinker(ctx context.Context, c *campaign, k casefile.Case, f *judge.Finding, opts runOptions) *shrinker {
	s := &shrinker{campaign: c, ctx: ctx, finding: f, options: opts, smallest: k, runsLeft: maxShrinkRuns, tried: map[string]bool{"": true, k.String(): true}}
	if !c.plan.Virtual() {
		s.runsLeft = realClockShrinkRuns
	}
	return s
}

func (s *shrinker) shrink() {
	for before := s.smallestRun; ; before = s.smallestRun {
		s.dropParts()
		s.dropPlatforms()
		s.shrinkSteps()
		s.shrinkObjects()
		s.shrinkFaults()
		s.narrowPlatforms()
		if s.smallestRun == before {
			return
		}
	}
}

// tryEdit runs an edited copy of the smallest case. If the finding is still there, the copy becomes the smallest
// case and tryEdit returns true.
func (s *shrinker) tryEdit(edit func(*casefile.Case)) bool {
	k := s.smallest.Clone()
	edit(&k)
	k.Steps = slices.DeleteFunc(k.Steps, func(step casefile.Step) bool { return step.Do == casefile.Patch && len(step.Patch) == 0 })
	text := k.String()
	if s.tried[text] || !s.isValid(k) {
		return false
	}
	if s.cutShort = s.runsLeft == 0 || s.ctx.Err() != nil; s.cutShort {
		return false
	}
	s.tried[text] = true
	s.runsLeft--
	t := s.runCase(s.ctx, k, s.options)
	shown := t.findingLike(s.options.stopAt) != nil || t.findingLike(s.finding) != nil
	if !shown && s.options.shortLevel > 0 && s.finding.Type == reports.Churn {
		// To save time, the run above forced only a few reconciles. A loop that depends on Go's random map order may need more, so run the
		// case again with the full number of forced reconciles.
		again := s.options
		again.allForcedReconciles = true
		t = s.runCase(s.ctx, k, again)
		shown = t.findingLike(s.options.stopAt) != nil || t.findingLike(s.finding) != nil
	}
	if t.err != nil || !shown {
		return false
	}
	s.smallest, s.smallestRun = k, t
	return true
}

func (s *shrinker) dropParts() {
	s.tryEdit(func(k *casefile.Case) { k.Faults, k.Seed = casefile.Faults{}, nil })
	s.tryEdit(func(k *casefile.Case) { k.SecondReplica = false })
	s.tryEdit(func(k *casefile.Case) { k.Steps = nil })
	s.tryEdit(func(k *casefile.Case) { k.Objects = nil })
	s.tryEdit(func(k *casefile.Case) { k.Platform = nil })
}

func (s *shrinker) dropPlatforms() {
	for i := len(s.smallest.Platform) - 1; i >= 0; i-- {
		s.tryEdit(func(k *casefile.Case) { k.Platform = slices.Delete(k.Platform, i, i+1) })
	}
}

// narrowPlatforms tries to replace each platform of a failing case with a simpler one that gives the same finding. Searches with different
// seeds then blame the same platform.
func (s *shrinker) narrowPlatforms() {
	for i, name := range s.smallest.Platform {
		others := slices.Concat(s.scenarioPlatforms(), s.smallest.Platform[:i], s.smallest.Platform[i+1:])
		// Try the same platform with default settings. If it is a distribution such as GKE, also try each of the other platforms.
		for j, behavior := range s.loadedScenario.platforms {
			simpler := behavior.String()
			hasDefaultSettings := j == 0 || platformBaseName(simpler) != platformBaseName(s.loadedScenario.platforms[j-1].String())
			mayReplaceDistribution := isDistribution(name) && s.plan.Virtual()
			if simpler == name || hasDefaultSettings && (mayReplaceDistribution || platformBaseName(simpler) == platformBaseName(name)) && canCombine(simpler, others) &&
				s.tryEdit(func(k *casefile.Case) { k.Platform[i] = simpler }) {
				break
			}
		}
	}
}

func (s *shrinker) editsSpec(step casefile.Step) bool {
	return step.Do == casefile.Patch && s.findEditable(s.smallest, step.Object).space != nil
}

func (s *shrinker) shrinkSteps() {
	for i := len(s.smallest.Steps) - 1; i >= 0; i-- {
		if !s.tryEdit(func(k *casefile.Case) { k.Steps = slices.Delete(k.Steps, i, i+1) }) && i+1 < len(s.smallest.Steps) {
			s.tryEdit(func(k *casefile.Case) { k.Steps = slices.Delete(k.Steps, i, i+2) })
		}
	}
	// If the first step edits an object, try removing that step and creating the object with the edit already made.
	for len(s.smallest.Steps) > 0 && s.editsSpec(s.smallest.Steps[0]) && s.tryEdit(func(k *casefile.Case) {
		ref := k.Steps[0].Object
		*k = s.withContent(*k, ref, s.contentAfter(*k, ref, 1))
		k.Steps = k.Steps[1:]
	}) {
	}
	for i := len(s.smallest.Steps) - 1; i >= 0; i-- {
		step, count := s.smallest.Steps[i], len(s.smallest.Steps)
		if !s.editsSpec(step) {
			s.tryEdit(func(k *casefile.Case) { k.Steps[i].Propagation = "" })
			continue
		}
		before := s.contentAfter(s.smallest, step.Object, i)
		s.findEditable(s.smallest, step.Object).space.Shrink(s.contentAfter(s.smallest, step.Object, i+1), before, func(content map[string]any) bool {
			return len(s.smallest.Steps) == count && s.tryEdit(func(k *casefile.Case) { k.Steps[i].Patch = casefile.Diff(before, content) })
		})
	}
}

func (s *shrinker) shrinkObjects() {
	for _, o := range slices.Backward(slices.Clone(s.smallest.Objects)) {
		ref, object := o.Object, s.findEditable(s.smallest, o.Object)
		drop := func(k *casefile.Case) {
			k.Objects = slices.DeleteFunc(k.Objects, func(other casefile.Object) bool { return other.Object == ref })
		}
		rename := func(k *casefile.Case, to casefile.Ref) {
			for i := range k.Steps {
				if k.Steps[i].Object == ref {
					k.Steps[i].Object = to
				}
			}
		}
		// First try dropping the case's changes to this object. If that fails and the object is a copy of one of the scenario's, try moving
		// its content into the original, so that the case needs no copy.
		if s.tryEdit(drop) || o.CopyOf != "" && s.tryEdit(func(k *casefile.Case) {
			*k = s.withContent(*k, object.ref, s.contentAfter(*k, ref, 0))
			drop(k)
			rename(k, object.ref)
		}) {
			continue
		}
		object.space.Shrink(s.contentAfter(s.smallest, ref, 0), object.Object.Object, func(content map[string]any) bool {
			return s.tryEdit(func(k *casefile.Case) { *k = s.withContent(*k, ref, content) })
		})
		for _, plainer := range copyRefs(object, true) {
			if o.CopyOf == "" || plainer == ref || s.findEditable(s.smallest, plainer) == nil && s.tryEdit(func(k *casefile.Case) {
				k.Objects[objectIndex(*k, ref)].Object = plainer
				rename(k, plainer)
			}) {
				break
			}
		}
	}
}

func (s *shrinker) shrinkFaults() {
	s.tryEdit(func(k *casefile.Case) { k.Seed = nil })
	for _, lag := range append([]casefile.Duration{0}, cacheLags...) {
		s.tryEdit(func(k *casefile.Case) { k.Faults.CacheLag = min(k.Faults.CacheLag, lag) })
	}
	for most := range 3 {
		s.tryEdit(func(k *casefile.Case) { k.Faults.Conflicts = min(k.Faults.Conflicts, most) })
		s.tryEdit(func(k *casefile.Case) { k.Faults.ServerErrors = min(k.Faults.ServerErrors, most) })
		s.tryEdit(func(k *casefile.Case) { k.Faults.Restarts = min(k.Faults.Restarts, most) })
	}
}
