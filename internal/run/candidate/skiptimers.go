package candidate

import (
	"slices"
	"sync"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// TimerSkipper speeds up a run by postponing a controller's short timers to the next quarter of an hour, once the reconciles that they
// trigger keep doing the same thing. An operator that creates a Job every minute then creates one every 15 minutes. Work that is due on the
// hour still happens on time.
type TimerSkipper struct {
	mu        sync.Mutex
	until     time.Time
	schedules []trace.Origin
	allTimers bool
	skipped   bool
}

// Set chooses which controllers' timers are postponed, to speed up the run, from now until the given time. A zero time turns that off. Each
// entry of schedules selects the timers of one controller for one reconciled object. allTimers selects all of the candidates' timers.
func (t *TimerSkipper) Set(until time.Time, schedules []trace.Origin, allTimers bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until, t.schedules, t.allTimers = until, schedules, allTimers
}

// TakeSkipped reports whether a timer has been postponed since the last call.
func (t *TimerSkipper) TakeSkipped() (skipped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	skipped, t.skipped = t.skipped, false
	return skipped
}

// Postponed returns when a controller's timer for the object named by subject may fire, given when it was set and when it
// is due. It returns due itself if the timer is not postponed.
func (t *TimerSkipper) Postponed(actor trace.Actor, subject string, set, due time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	quarter := due.Truncate(MaxGap)
	if !due.Before(t.until) || due.Sub(set) > MaxGap/2 || due.Sub(quarter) < time.Second {
		return due
	}
	isThisTimer := func(o trace.Origin) bool { return o.Actor == actor && o.Subject == subject }
	if (!t.allTimers || actor.Role != trace.Candidate) && !slices.ContainsFunc(t.schedules, isThisTimer) {
		return due
	}
	t.skipped = true
	return slices.MinFunc([]time.Time{quarter.Add(MaxGap), t.until}, time.Time.Compare)
}
