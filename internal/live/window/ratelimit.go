package window

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

// This file finds a hot loop that is spread over many objects. The objects share one work queue, so each is written only now and then.
// The sign of the loop is that the client's requests never pause, and are evenly spaced by its rate limiter. A healthy controller with
// one timer for each object sends its requests in clusters, with pauses between.

// minRequeueAfter is the shortest RequeueAfter that a healthy controller with many objects is assumed to use. It helps to tell a hot loop
// from a healthy controller whose many timers use up its client's rate limit.
const minRequeueAfter = 5 * time.Second

type streakKey struct {
	by       *writer
	cluster  string
	resource schema.GroupResource
}

// streak describes the spacing of one client's writes to one resource, such as all Deployments, since the client last paused.
type streak struct {
	since, last time.Time
	// gap is a moving average of the time between two requests. exactShare is the fraction of recent intervals that were within 25% of
	// gap, and nearShare is the fraction that were within a factor of two.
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
	const averagedGaps = 32 // the moving averages cover about this many intervals between requests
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

// isRateLimited reports whether the client's writes are spaced so evenly that it must be sending as fast as it can. A separate timer for
// each object would give uneven gaps. The parameter period is the time between two writes to the same object.
func (s *streak) isRateLimited(period time.Duration) bool {
	const even, few, many = 0.85, 4.5, 50
	objects := float64(period) / float64(s.gap)
	// Nearly equal gaps, as from a rate limiter, are enough evidence if the client writes about 5 objects or more. Roughly equal gaps,
	// as from a client that waits for each response, are enough only with 50 objects or more.
	return s.gap > 0 && s.gap <= 2*hotLoopInterval && (s.exactShare >= even && objects >= few || s.nearShare >= even && objects >= many)
}

// isDefaultLimit reports whether the requests come at a default client rate limit: client-go's 5 a second, or controller-runtime's 20.
func (s *streak) isDefaultLimit() bool {
	return isWithinFactor(s.gap, time.Second/5, 1.03) || isWithinFactor(s.gap, time.Second/20, 1.03)
}

// detectRateLimitedLoop looks for a hot loop spread over many objects, including o: a client rewrites them one after another, as fast
// as its rate limit allows.
func (j *Judge) detectRateLimitedLoop(o *objectHistory, l *writeLog) *proof {
	last := slicesx.Last(l.writes)
	s := j.streaks[streakKey{last.by, o.cluster, o.resource}]
	if s == nil || last.at.Sub(s.since) < maxFiniteWork/5 {
		return nil
	}
	writes := slicesx.Filter(l.writes, func(pw *pastWrite) bool { return pw.by == last.by && !pw.at.Before(s.since) })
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
	p := &proof{findingType: reports.Churn, turns: turns, writes: writes, cycle: slicesx.Tail(writes, 1)}
	p.evidence = fmt.Sprintf("its writer goes round many objects without a pause, %.0f times a second, as a rate limit makes a hot loop do", float64(time.Second)/float64(s.gap))

	// Look at which fields keep changing. That decides how many turns are needed to report a loop, and whether the writes may be harmless,
	// as a rising counter or a heartbeat in the status is.
	needed, isHeartbeat, progresses := 2*manyTurns, true, false
	byPath := changesByPath(writes)
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		changes := byPath[path]
		if 2*len(changes) <= len(turns) {
			continue
		}
		switch p.paths, needed = append(p.paths, path), min(needed, manyTurns); {
		case oscillates(changes) && !replicaFieldPattern.MatchString(path) && !last.isScale:
			// This field keeps returning to an earlier value. That is strong evidence of a loop only if it changes about once per
			// reconcile. A field that changes twice may be a condition such as Reconciling, which each reconcile sets and then clears.
			if len(changes) <= len(turns) && 10*len(changes) >= 9*len(turns) {
				needed, p.oscillating, p.cycle = someTurns, true, slicesx.Tail(writes, 2)
			}
		case slicesx.Most(changes, func(c fieldChange) bool { return c.mayBeProgress }):
			progresses = true
		case !changes[0].isUnder("status") || strings.HasSuffix(path, ".lastTransitionTime"):
			// A heartbeat changes only the status, and never a lastTransitionTime.
			isHeartbeat = false
		}
	}
	// A healthy controller that spreads its objects' timers out also sends evenly spaced requests. It can be recognised because each
	// object is then rewritten at a round interval, such as 30 s.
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
