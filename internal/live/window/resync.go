package window

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/reports"
)

// This file finds slow churn by one writer. Writing on a timer proves nothing, since correct controllers poll too.
// The evidence is a value that changes at nearly every poll.

var (
	// replicaFieldPattern matches the fields that scalers move between a few numbers.
	replicaFieldPattern = regexp.MustCompile(`[rR]eplicas?(Count)?$|\.parallelism$`)
	imageFieldPattern   = regexp.MustCompile(`\.image$`)
)

// detectResyncFlips proves that a field outside the status keeps switching between a few values, in time
// with its writer's resync.
func (j *Judge) detectResyncFlips(o *objectHistory, writes []*pastWrite) (found *proof) {
	if lastOf(writes).isStatus {
		return nil
	}
	byPath := changesByPath(writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		changes := byPath[path]
		last := lastOf(changes)
		if len(changes) < someTurns || last.isUnder("status") || last.by.isStock() || replicaFieldPattern.MatchString(path) || !oscillates(changes) {
			continue
		}
		turns := writesOf(changes)
		if slices.ContainsFunc(turns, func(pw *pastWrite) bool { return pw.by.Actor != last.by.Actor || pw.isScale }) || !haveNoOutsideCause(turns) ||
			most(turns, func(pw *pastWrite) bool { return setsUniqueValue(pw, byPath) }) || j.followsSchedule(o, changes) {
			continue
		}
		p := &proof{findingType: reports.Churn, paths: []string{path}, turns: turns, writes: turns, cycle: tail(turns, 2), oscillating: true}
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

// setsUniqueValue reports whether a write also sets a field outside the status to a value that
// no other write has, as a key rotation does.
func setsUniqueValue(pw *pastWrite, byPath map[string][]fieldChange) bool {
	return slices.ContainsFunc(pw.edits, func(e fieldEdit) bool {
		return !e.isUnder("status") && count(byPath[e.path], func(c fieldChange) bool { return c.new == e.new }) == 1
	})
}

// followsSchedule reports whether a field takes one of its last two values at each run of a CronJob.
func (j *Judge) followsSchedule(o *objectHistory, changes []fieldChange) bool {
	return slices.ContainsFunc(tail(changes, 2), func(to fieldChange) bool {
		same := filter(changes, func(c fieldChange) bool { return c.new == to.new })
		return j.schedules.coincideWith(o.cluster, writesOf(same))
	})
}

// areRandomOnTicks reports whether changes fall on the ticks of a timer but follow no pattern,
// as the random order of a map does.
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
		!most(changes[:len(gaps)], func(c fieldChange) bool { return areNearMedian(gapsByValue[c.new], 1.25) })
}

// detectTimedRollouts proves that a Pod template gets a new value on a timer, with no release or new configuration to
// explain it.
func detectTimedRollouts(writes []*pastWrite) *proof {
	writes = filter(writes, func(pw *pastWrite) bool {
		return !pw.by.isStock() && !pw.followsParentEdit && slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return e.isUnder("spec.template") })
	})
	period := periodOf(writes)
	if len(writes) < someTurns || period >= maintenancePeriod || !isSteady(gapsOf(writes)) {
		return nil
	}
	p := &proof{findingType: reports.Churn, turns: writes, writes: writes, cycle: tail(writes, 1), evidence: "its Pods are replaced at each tick of one timer, with no new image or configuration"}
	byPath := changesByPath(writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		if changes := byPath[path]; len(changes) >= someTurns && changes[0].isUnder("spec.template") {
			p.paths = append(p.paths, path)
		}
	}
	last := lastOf(writes)
	explained := most(writes, func(pw *pastWrite) bool {
		return pw.followsConfigChange || slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return imageFieldPattern.MatchString(e.path) })
	})
	if explained || len(p.paths) == 0 || period > minRotationPeriod || last.at.Sub(writes[0].at) < maxFiniteWork/5 || areScripted(writes) ||
		slices.ContainsFunc(writes, func(pw *pastWrite) bool { return pw.by.Actor != last.by.Actor }) {
		p.doubt = "rollouts on a schedule look the same"
	}
	return p
}
