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

// Set chooses which timers are postponed from now until the given time. A zero time turns postponing off. If allTimers is true, every
// candidate's timers are postponed. So are the timers of each controller and reconciled object that the schedules argument lists.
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

// Postponed returns the time at which a controller's timer may fire, which is the due time unless the timer is postponed. The subject
// argument names the reconciled object, and the set argument is when the timer was started.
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
