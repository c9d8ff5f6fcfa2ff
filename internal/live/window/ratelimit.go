package window

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/reports"
)

// This file finds a hot loop over many objects. They wait in one queue, so each is written
// slowly, but the client never rests: its requests keep the even pace of its rate limit.
// Requests that come from a timer for each object bunch up, and leave pauses.

// minRequeueAfter is the shortest RequeueAfter that controllers commonly use for each of many objects.
// Timers that exceed the client's rate limit also keep it busy, but never fire earlier than this.
const minRequeueAfter = 5 * time.Second

type streakKey struct {
	by       *writer
	cluster  string
	resource schema.GroupResource
}

// streak is one writer's requests for one resource since its last pause.
type streak struct {
	since, last time.Time
	// gap is the usual time between two requests. exactShare and nearShare are the shares of the latest gaps that are
	// within a quarter of it, and within a factor of two.
	gap                   time.Duration
	exactShare, nearShare float64
}

func (j *Judge) extendStreak(o *objectHistory, pw *pastWrite) {
	if pw.by.isStock() {
		return
	}
	k := streakKey{pw.by, o.cluster, o.resource}
	s := j.streaks[k]
	if s == nil {
		clearIfFull(j.streaks)
		s = new(streak)
		j.streaks[k] = s
	}
	gap := pw.at.Sub(s.last)
	if s.last = pw.at; gap > minHeartbeatPeriod {
		*s = streak{since: pw.at, last: pw.at}
		return
	}
	if s.gap == 0 {
		s.gap, s.exactShare, s.nearShare = gap, 1, 1
	}
	const averagedGaps = 32 // the averages cover about this many gaps
	share := func(old, factor float64) float64 {
		if old -= old / averagedGaps; isWithinFactor(gap, s.gap, factor) {
			old += 1.0 / averagedGaps
		}
		return old
	}
	if s.exactShare, s.nearShare = share(s.exactShare, 1.25), share(s.nearShare, 2); s.nearShare < 0.65 || gap > max(3*s.gap, hotLoopInterval) {
		s.since = pw.at
	}
	s.gap += (gap - s.gap) / averagedGaps
}

// isRateLimited reports whether the requests are spaced too evenly to come from one timer for
// each object, with the given period. A rate limiter spaces them exactly. A client that
// only waits for each response is less even, so more objects are needed.
func (s *streak) isRateLimited(period time.Duration) bool {
	const even, few, many = 0.85, 4.5, 50
	objects := float64(period) / float64(s.gap)
	return s.gap > 0 && s.gap <= 2*hotLoopInterval && (s.exactShare >= even && objects >= few || s.nearShare >= even && objects >= many)
}

// isDefaultLimit recognises client-go's five requests a second, and controller-runtime's twenty.
func (s *streak) isDefaultLimit() bool {
	return isWithinFactor(s.gap, time.Second/5, 1.03) || isWithinFactor(s.gap, time.Second/20, 1.03)
}

// detectRateLimitedLoop proves that an object is one of many that a client rewrites in turn, as fast as it can.
func (j *Judge) detectRateLimitedLoop(o *objectHistory, l *writeLog) *proof {
	last := lastOf(l.writes)
	s := j.streaks[streakKey{last.by, o.cluster, o.resource}]
	if s == nil || last.at.Sub(s.since) < maxFiniteWork/5 {
		return nil
	}
	writes := filter(l.writes, func(pw *pastWrite) bool { return pw.by == last.by && !pw.at.Before(s.since) })
	// Count writes that come close together as one turn, since one reconcile may write twice.
	var turns []*pastWrite
	for i, pw := range writes {
		if i == 0 || pw.at.Sub(writes[i-1].at) >= minHeartbeatPeriod {
			turns = append(turns, pw)
		}
	}
	period := periodOf(turns)
	if len(turns) < someTurns || !s.isRateLimited(period) || !areNearMedian(gapsOf(turns), 2) || !haveNoOutsideCause(writes) {
		return nil
	}
	p := &proof{findingType: reports.Churn, turns: turns, writes: writes, cycle: tail(writes, 1)}
	p.evidence = fmt.Sprintf("its writer goes round many objects without a pause, %.0f times a second, as a rate limit makes a hot loop do", float64(time.Second)/float64(s.gap))

	// Look at the changed fields, which may show progress, or that this is no heartbeat.
	needed, isHeartbeat, progresses := 2*manyTurns, true, false
	byPath := changesByPath(writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		changes := byPath[path]
		if 2*len(changes) <= len(turns) {
			continue
		}
		switch p.paths, needed = append(p.paths, path), min(needed, manyTurns); {
		case oscillates(changes) && !replicaFieldPattern.MatchString(path) && !last.isScale:
			// Require about one change in each turn. Two would be a condition that each reconcile sets and then clears.
			if len(changes) <= len(turns) && 10*len(changes) >= 9*len(turns) {
				needed, p.oscillating, p.cycle = someTurns, true, tail(writes, 2)
			}
		case most(changes, func(c fieldChange) bool { return c.mayBeProgress }):
			progresses = true
		case !changes[0].isUnder("status") || strings.HasSuffix(path, ".lastTransitionTime"):
			isHeartbeat = false
		}
	}
	// Timers that are staggered on purpose are evenly spaced too, but their period is a round number.
	staggered := isWithinFactor(period, period.Round(time.Second), 1.01) && !s.isDefaultLimit()
	if period > minRequeueAfter*101/100 {
		staggered = isHeartbeat || isWithinFactor(period, period.Round(minRequeueAfter), 1.01)
	}
	switch {
	case progresses:
		p.doubt = "counts and measurements look the same"
	case staggered && !p.oscillating:
		p.doubt = "heartbeats that fill a rate limit look the same"
	case len(turns) < needed && len(writes) < maxKeptWrites && last.at.Sub(turns[0].at) < maxFiniteWork:
		p.doubt = tooFewTurns
	}
	return p
}
