package engine

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
)

// skipPollsAfter is how long periodic reconciles must have changed nothing before most of them are skipped. It is over an
// hour, so that an operator which acts at a certain minute of each hour has done so by then.
const skipPollsAfter = time.Hour + 5*time.Minute

// timerSkips records whether the run has skipped timers to save time, and whether the cluster changed afterwards.
type timerSkips struct {
	stepStart time.Time
	// skippedAt is when a timer was first skipped in this step. changedAfterSkip is whether the cluster has changed since.
	skippedAt        time.Time
	changedAfterSkip bool
	// everSkipped is whether a timer was skipped in any step of the run.
	everSkipped bool
}

func (t *timerSkips) beginStep() {
	t.stepStart, t.skippedAt, t.changedAfterSkip = time.Now(), time.Time{}, false
}

// skipTimers saves time by skipping most firings of two sorts of timer: those that have long been creating objects on a schedule,
// and those that poll a cluster in which nothing changes. Skipping ends shortly before quietAt, when the step would count as
// settled. It also ends for the rest of the step once anything else changes, and pauses while reconciles fail.
func (r *run) skipTimers(quietAt time.Time) {
	t, status := &r.timerSkips, r.status
	if r.host.TimerSkipper.TakeSkipped() && t.skippedAt.IsZero() {
		t.skippedAt, t.everSkipped = time.Now(), true
	}
	if !t.skippedAt.IsZero() && !status.LastChange.Before(t.skippedAt) {
		t.changedAfterSkip = true
	}
	// Skip nothing while a counter in a status is rising, since the controller may act when it reaches a limit.
	counting := time.Since(status.LastCount) < candidate.MaxGap
	if t.changedAfterSkip || status.Troubled || counting || r.plan.noDelays || r.plan.noSkippedTimers || !r.scheduler.Virtual() {
		quietAt = time.Time{}
	}
	// Skip no polling timers while a controller writes a heartbeat, since other controllers may rely on it. Skip none
	// during a reported or allowed loop either, since setPace slows that down instead.
	polls := !status.Beating && !status.Routine && time.Since(later(status.LastChange, t.stepStart)) > skipPollsAfter
	r.host.TimerSkipper.Set(quietAt.Add(-r.timing.minQuiet).Truncate(time.Minute), status.Followed, polls)
}
