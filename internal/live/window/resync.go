package window

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

// This file finds slow loops with a single writer, such as a controller that changes a field at every resync. Correct controllers write on
// a timer too, so such writes are reported only if they also change a value at nearly every tick.

var (
	// replicaFieldPattern matches replica counts. Autoscalers move these back and forth between a few numbers, which is not a loop.
	replicaFieldPattern = regexp.MustCompile(`[rR]eplicas?(Count)?$|\.parallelism$`)
	imageFieldPattern   = regexp.MustCompile(`\.image$`)
)

// detectResyncFlips looks for a field outside the status that keeps switching between a few values, in time
// with its writer's resync.
func (j *Judge) detectResyncFlips(o *objectHistory, writes []*pastWrite) (found *proof) {
	if slicesx.Last(writes).isStatus {
		return nil
	}
	byPath := changesByPath(writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		changes := byPath[path]
		last := slicesx.Last(changes)
		if len(changes) < someTurns || last.isUnder("status") || last.by.isStock() || replicaFieldPattern.MatchString(path) || !oscillates(changes) {
			continue
		}
		turns := writesOf(changes)
		if slices.ContainsFunc(turns, func(pw *pastWrite) bool { return pw.by.Actor != last.by.Actor || pw.isScale }) || !haveNoOutsideCause(turns) ||
			slicesx.Most(turns, func(pw *pastWrite) bool { return setsUniqueValue(pw, byPath) }) || j.followsSchedule(o, changes) {
			continue
		}
		p := &proof{findingType: reports.Churn, paths: []string{path}, turns: turns, writes: turns, cycle: slicesx.Tail(turns, 2), oscillating: true}
		switch period := periodOf(turns); {
		case period < minHeartbeatPeriod || period >= maintenancePeriod || last.at.Sub(turns[0].at) < time.Minute && len(turns) < minOscillatingWrites:
			continue
		case areNearMedian(gapsOf(turns), 1.15):
			p.evidence = "it goes back to an earlier value at each tick of one timer"
			p.doubt = doubtIf(period > minRotationPeriod && !last.isUnder("spec.template"), "a schedule that switches it looks the same")
		case areRandomOnTicks(changes):
			p.evidence = "it goes back to an earlier value by chance, on the ticks of one timer"
			if p.doubt = doubtIf(len(turns) < manyTurns, tooFewTurns); !last.isUnder("spec") {
				p.doubt = "a state that is polled looks the same"
			}
		default:
			continue
		}
		switch {
		case found == nil, found.doubt != "" && p.doubt == "":
			found = p
		case p.doubt == "" && len(found.paths) < maxEdits:
			found.paths = append(found.paths, path)
		}
	}
	return found
}

func haveNoOutsideCause(turns []*pastWrite) bool {
	return !areScripted(turns) && !mostFollowParentEdit(turns, func(pw *pastWrite) bool { return pw.followsParentEdit })
}

// setsUniqueValue reports whether a write sets some field outside the status to a value that no other write has used. That suggests
// real work, such as a key rotation, even if another field only flips back and forth.
func setsUniqueValue(pw *pastWrite, byPath map[string][]fieldChange) bool {
	return slices.ContainsFunc(pw.edits, func(e fieldEdit) bool {
		return !e.isUnder("status") && slicesx.Count(byPath[e.path], func(c fieldChange) bool { return c.new == e.new }) == 1
	})
}

// followsSchedule reports whether a field's changes coincide with the runs of some CronJob, as when a nightly Job always sets the field to
// "off". The CronJob, and not a loop, then explains why the field keeps flipping.
func (j *Judge) followsSchedule(o *objectHistory, changes []fieldChange) bool {
	return slices.ContainsFunc(slicesx.Tail(changes, 2), func(to fieldChange) bool {
		same := slicesx.Filter(changes, func(c fieldChange) bool { return c.new == to.new })
		return j.schedules.coincideWith(o.cluster, writesOf(same))
	})
}

// areRandomOnTicks reports whether a field changes on the ticks of a timer, but misses some ticks at random. That happens when a periodic
// reconcile builds the value by ranging over a Go map, and sometimes gets the same order twice in a row.
func areRandomOnTicks(changes []fieldChange) bool {
	gaps := gapsOf(writesOf(changes))
	tick := slices.Sorted(slices.Values(gaps))[len(gaps)/4]
	if tick < shortLifetime {
		return false
	}
	gapsByValue := map[uint64][]time.Duration{}
	for i, gap := range gaps {
		gapsByValue[changes[i].new] = append(gapsByValue[changes[i].new], gap)
	}
	return nearlyAll(gaps, func(gap time.Duration) bool { return gap > tick/2 && (gap-gap.Round(tick)).Abs() <= tick/8 }) &&
		!slicesx.Most(changes[:len(gaps)], func(c fieldChange) bool { return areNearMedian(gapsByValue[c.new], 1.25) })
}

// detectTimedRollouts looks for a Pod template that changes at regular intervals, with no new image, Secret or ConfigMap to explain
// the change.
func detectTimedRollouts(writes []*pastWrite) *proof {
	writes = slicesx.Filter(writes, func(pw *pastWrite) bool {
		return !pw.by.isStock() && !pw.followsParentEdit && slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return e.isUnder("spec.template") })
	})
	period := periodOf(writes)
	if len(writes) < someTurns || period >= maintenancePeriod || !isSteady(gapsOf(writes)) {
		return nil
	}
	p := &proof{findingType: reports.Churn, turns: writes, writes: writes, cycle: slicesx.Tail(writes, 1), evidence: "its Pods are replaced at each tick of one timer, with no new image or configuration"}
	byPath := changesByPath(writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if changes := byPath[path]; len(changes) >= someTurns && changes[0].isUnder("spec.template") {
			p.paths = append(p.paths, path)
		}
	}
	last := slicesx.Last(writes)
	explained := slicesx.Most(writes, func(pw *pastWrite) bool {
		return pw.followsConfigChange || slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return imageFieldPattern.MatchString(e.path) })
	})
	if explained || len(p.paths) == 0 || period > minRotationPeriod || last.at.Sub(writes[0].at) < maxFiniteWork/5 || areScripted(writes) ||
		slices.ContainsFunc(writes, func(pw *pastWrite) bool { return pw.by.Actor != last.by.Actor }) {
		p.doubt = "rollouts on a schedule look the same"
	}
	return p
}
