package engine

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
)

// skipPollsAfter is how long the cluster must stay unchanged before the run starts to skip periodic reconciles, to save real time.
// It is over an hour, so that an operator which acts once an hour has had its chance.
const skipPollsAfter = time.Hour + 5*time.Minute

// timerSkips records whether the run has saved time by not firing some of the candidates' periodic timers, and whether
// the cluster changed afterwards.
type timerSkips struct {
	stepStart time.Time
	// skippedAt is when the run first skipped a candidate's timer in this step of the scenario. changedAfterSkip is whether the cluster
	// has changed since.
	skippedAt        time.Time
	changedAfterSkip bool
	// everSkipped is whether the run has skipped a candidate's periodic timer, to save real time, in any step of the scenario.
	everSkipped bool
}

func (t *timerSkips) beginStep() {
	t.stepStart, t.skippedAt, t.changedAfterSkip = time.Now(), time.Time{}, false
}

// skipTimers saves real time by skipping most firings of two sorts of timer: those that have long been creating objects on a schedule,
// and those that poll a cluster in which nothing changes.
//
// Skipping ends shortly before quietAt, the time at which the step would count as settled. It pauses while reconciles fail. If the
// cluster changes after a skip, nothing more is skipped in that step.
func (r *run) skipTimers(quietAt time.Time) {
	t, status := &r.timerSkips, r.status
	if r.host.TimerSkipper.TakeSkipped() && t.skippedAt.IsZero() {
		t.skippedAt, t.everSkipped = time.Now(), true
	}
	if !t.skippedAt.IsZero() && !status.LastChange.Before(t.skippedAt) {
		t.changedAfterSkip = true
	}
	// Skip no timers while a counter in a status, such as a retry count, is rising. The controller may act
	// when the counter reaches a limit.
	counting := time.Since(status.LastCounterHeartbeat) < candidate.MaxGap
	if t.changedAfterSkip || status.ErrorSinceChange || counting || r.plan.noDelays || r.plan.noSkippedTimers || !r.scheduler.Virtual() {
		quietAt = time.Time{}
	}
	// Decide whether periodic reconciles that change nothing may be skipped. They may not while a controller writes a heartbeat, since
	// other controllers may rely on it. Nor may they during a reported or allowed loop, because setPace slows such a loop down instead.
	polls := !status.HasHeartbeat && !status.OnlyKnownLoops && time.Since(later(status.LastChange, t.stepStart)) > skipPollsAfter
	r.host.TimerSkipper.Set(quietAt.Add(-r.timing.minQuiet).Truncate(time.Minute), status.SkippableSchedules, polls)
}
