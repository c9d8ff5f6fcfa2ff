package window

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	// A controller that writes at least once every hotLoopInterval is taken to be writing as fast as it can. client-go's default rate limit
	// allows one request every 200 ms, and this adds a margin.
	hotLoopInterval = 250 * time.Millisecond
	// burstIdleTimeout is how long an object must go unwritten for a series of rapid writes to count as ended.
	burstIdleTimeout = 5 * time.Second
	// These are how many rapid writes in a row it takes to report a hot loop. The weaker the evidence, the more are needed: 50 if a field
	// flips between a few values, 100 if a field gets a new value each time, 300 if the audit log does not show what changed, and 1200 if the
	// changing field may be a progress counter.
	minOscillatingWrites, minNewValueWrites, minWritesWithoutBodies, minProgressWrites = 50, 100, 300, 1200
)

// burst counts the rapid writes that an object has had since the last pause in its writes.
type burst struct {
	since  time.Time
	writes int
	// newObjectWritesAtStart is the writer's newObjectWrites counter when the burst began. That counter rises as the writer creates, deletes
	// or first updates objects. A large rise means that it is busy elsewhere, so the burst may be only progress reports.
	newObjectWritesAtStart int
}

func (b *burst) extend(l *writeLog, pw *pastWrite) {
	recent := slicesx.Tail(l.writes, maxKeptWrites/2)
	slowed := len(recent) == maxKeptWrites/2 && pw.at.Sub(recent[0].at) >= maxKeptWrites/2*minHeartbeatPeriod
	if b.writes <= 0 || slowed || len(recent) > 0 && pw.at.Sub(l.lastTime()) > burstIdleTimeout {
		*b = burst{since: pw.at, newObjectWritesAtStart: pw.by.newObjectWrites}
	}
	b.writes++
}

// detectChurn looks for a single writer that keeps changing an object, with no outside event to explain the changes.
func (j *Judge) detectChurn(o *objectHistory, l *writeLog) *proof {
	if len(l.writes) < someTurns {
		return nil
	}
	if p := j.detectHotLoop(o, l); p != nil || o.resource == leases {
		return p
	}
	var unproven *proof
	for _, p := range []*proof{detectReorderOrRevert(l.writes), j.detectRateLimitedLoop(o, l), j.detectResyncFlips(o, l.writes), detectTimedRollouts(l.writes)} {
		if p != nil && p.doubt == "" {
			return p
		}
		unproven = cmp.Or(unproven, p)
	}
	return unproven
}

// detectHotLoop looks for an object that is written more than about once a second, for longer than legitimate work such as a rollout
// would take.
func (j *Judge) detectHotLoop(o *objectHistory, l *writeLog) *proof {
	b, last := l.burst, slicesx.Last(l.writes)
	if b.writes < minOscillatingWrites || last.by.isStock() {
		return nil
	}
	// Count only the writes from one IP address. Many agents may share a ServiceAccount, and would together look like one fast writer.
	writes := slicesx.Filter(slicesx.Tail(l.writes, b.writes), func(pw *pastWrite) bool { return pw.by.Client == last.by.Client && pw.by.Source == last.by.Source })
	lasted := last.at.Sub(b.since)
	gap := lasted / time.Duration(b.writes-1)
	if 4*len(writes) < 3*min(len(l.writes), b.writes) || gap >= minHeartbeatPeriod || mostFollowParentEdit(writes, func(pw *pastWrite) bool { return pw.followsParentEdit }) {
		return nil
	}
	p := &proof{findingType: reports.Churn, turns: writes, writes: writes, cycle: slicesx.Tail(writes, 1), count: b.writes, since: b.since}
	p.evidence = "it is written faster than any heartbeat, without a pause"
	needed, duration := minWritesWithoutBodies, maxFiniteWork
	if slicesx.Most(writes, func(pw *pastWrite) bool { return len(pw.edits) > 0 }) {
		needed = minProgressWrites
		byPath := changesByPath(writes)
		for _, path := range slices.Sorted(maps.Keys(byPath)) {
			changes := byPath[path]
			if 2*len(changes) <= len(writes) {
				continue
			}
			switch p.paths = append(p.paths, path); {
			case oscillates(changes) && !last.isScale:
				needed, duration, p.oscillating, p.cycle = minOscillatingWrites, maxFiniteWork/5, true, slicesx.Tail(writes, 2)
			case !slicesx.Most(changes, func(c fieldChange) bool { return c.mayBeProgress }):
				needed, duration = min(needed, minNewValueWrites), maxFiniteWork/5
			}
		}
		// An operator that reports its progress may write a new timestamp each time, which alone would look like a loop. So if most writes
		// also change a field that may be a progress counter, require more writes before reporting a loop.
		if needed == minNewValueWrites && slicesx.Most(writes, func(pw *pastWrite) bool {
			return slices.ContainsFunc(pw.edits, func(e fieldEdit) bool { return e.mayBeProgress })
		}) {
			needed, duration = minWritesWithoutBodies, maxFiniteWork
		}
	}
	switch {
	case o.resource == leases && gap > hotLoopInterval/2:
		return nil // leader election may renew a Lease this often
	case gap <= hotLoopInterval && b.writes >= needed && lasted >= time.Second:
	case lasted >= duration && areNearMedian(gapsOf(writes), 2):
	default:
		p.doubt = tooFewTurns
		return p
	}
	if needed > minOscillatingWrites && (20*(last.by.newObjectWrites-b.newObjectWritesAtStart) > b.writes && last.isStatus || j.hasBusyChildren(o, b.since)) {
		l.burst = burst{}
		return nil // not a loop: the writer is busy with many other objects, and is reporting its progress in this one
	}
	return p
}

// oscillates reports whether a field keeps coming back to the same few values.
func oscillates(changes []fieldChange) bool {
	values := mapSlice(changes, func(c fieldChange) uint64 { return c.new })
	slices.Sort(values)
	return 4*len(slices.Compact(values)) <= len(changes)
}

func (j *Judge) hasBusyChildren(parent *objectHistory, since time.Time) bool {
	children, active := 0, false
	for _, o := range j.objects {
		if o.lastSeen.After(since) && o != parent && o.cluster == parent.cluster && (parent.namespace == "" || o.namespace == parent.namespace) &&
			(o.owner.name == parent.name || isNamedAfter(o.name, parent.name)) {
			children, active = children+1, active || parent.lastSeen.Sub(o.lastSeen) < burstIdleTimeout
		}
	}
	return active && children >= someTurns
}

// detectReorderOrRevert looks for two patterns that are loops even at a slow pace. In one, the writes only reorder the items of a list
// or a string. In the other, a client changes a spec field and at once changes it back.
func detectReorderOrRevert(writes []*pastWrite) *proof {
	writes = slicesx.Filter(writes, func(pw *pastWrite) bool { return !pw.by.isStock() && len(pw.edits) > 0 })
	reordering := slicesx.Filter(writes, func(pw *pastWrite) bool {
		return slicesx.Count(pw.edits, func(e fieldEdit) bool { return e.reorders }) == len(pw.edits)
	})
	if len(reordering) >= someTurns && 2*len(reordering) > len(writes) && periodOf(reordering) < maintenancePeriod {
		last := slicesx.Last(reordering)
		return &proof{
			findingType: reports.Churn, paths: []string{last.edits[0].path}, turns: reordering, writes: reordering, cycle: []*pastWrite{last},
			oscillating: true, evidence: "only the order changes",
		}
	}
	var flips []*pastWrite
	var p proof
	for i := 1; i < len(writes); i++ {
		first, second := writes[i-1], writes[i]
		at := slices.IndexFunc(first.edits, func(e fieldEdit) bool {
			return e.isUnder("spec") && slices.ContainsFunc(second.edits, func(back fieldEdit) bool { return back.path == e.path && back.new == e.old })
		})
		thenPauses := i+1 == len(writes) || writes[i+1].at.Sub(second.at) > 4*second.at.Sub(first.at)
		if at >= 0 && thenPauses && first.by.Client == second.by.Client && second.at.Sub(first.at) < hotLoopInterval && !first.followsParentEdit && !second.followsParentEdit {
			flips, p.cycle, p.paths = append(flips, first), []*pastWrite{first, second}, []string{first.edits[at].path}
		}
	}
	if len(flips) < someTurns || periodOf(flips) >= maintenancePeriod {
		return nil
	}
	p.findingType, p.turns, p.writes, p.oscillating, p.evidence = reports.Churn, flips, writes, true, "each change is taken back at once"
	return &p
}
