package engine

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// Faults are injected for at least this many times Faults.CacheLag, so that several reconciles see stale data.
	cacheLagMultiple = 20
	// heldHeartbeats is the length of a heartbeat test, in heartbeat intervals. The test withholds a controller's watch events: if its writes
	// go on, they come from a timer and are no loop.
	heldHeartbeats = 3
)

// settle carries out one step of the scenario. It makes the step's change, lets the step's waiting time pass, and runs the cluster until
// the writes stop. Then it checks that they stay stopped.
func (r *run) settle(change func() error, wait time.Duration) error {
	r.loopsIfConfirmed, r.heartbeatsOnTime = 0, r.plan.noDelays
	r.host.Pace.BeginStep()
	r.timerSkips.beginStep()
	r.host.Pace.DelayTimersEarly.Store(r.plan.DelayTimersEarly)
	if err := r.changeWithFaults(change); err != nil {
		return err
	}
	if err := r.runFor(wait); err != nil {
		return err
	}
	// Before forcing reconciles, wait until nothing has changed for a third of Limits.Horizon, which by default is
	// enough for an hourly timer to fire. The wait for the whole of Limits.Horizon comes later.
	if err := r.awaitQuiet(max(r.limits.Horizon/3, r.timing.minQuiet)); err != nil {
		return err
	}
	if err := r.checkSettledStep(); err != nil {
		return err
	}
	r.slowedLoopEnded = r.slowedLoopEnded || r.loopsIfConfirmed > r.status.KnownLoopUpdates
	return r.beginPeriod(trace.Settled, 0)
}

// tryToUnsettle tries to make a settled cluster change again: it forces reconciles, restarts the candidates and lets time pass.
//
// In a matrix, sameAsBase reports whether the candidates see the same cluster as in the first run, which has already passed these checks.
// If they do after one round of forced reconciles, tryToUnsettle skips the rest and returns errSameAsBase.
func (r *run) tryToUnsettle(sameAsBase func() bool) error {
	if err := r.forceReconciles(sameAsBase); err != nil {
		return err
	}
	for _, period := range []func() error{r.restartRounds, r.waitOutHorizon, r.testHeartbeats} {
		if err := period(); err != nil {
			return err
		}
	}
	return nil
}

// beginPeriod records that the run enters a phase, such as forcing reconciles or restarting the candidates, or starts another round of
// that phase. It returns errRunOver if the run now has its verdict.
func (r *run) beginPeriod(period trace.Period, round int) error {
	r.period = period
	r.reportPeriod(period)
	return r.tellJudge(trace.Mark{Time: time.Now(), Period: period, Round: round, Step: r.step})
}

func (r *run) tellJudge(event trace.Event) error {
	r.trace(event)
	if r.status = r.judge.Status(); r.status.Over {
		return errRunOver
	}
	r.setPace()
	return nil
}

// changeWithFaults makes a step's change to the cluster. If the scenario asks for faults, such as conflicts or stale caches, it injects
// them during the change and for a while after. Loops are looked for only once the faults have stopped.
func (r *run) changeWithFaults(change func() error) error {
	faults := r.plan.Faults
	if faults != (candidate.FaultBudget{}) {
		if err := r.beginPeriod(trace.Disturbed, 0); err != nil {
			return err
		}
		r.host.Faults.Set(faults, r.plan.Seed+uint64(r.host.Pace.StepNumber.Load()))
		if err := change(); err != nil {
			return err
		}
		if _, err := r.await(max(r.timing.faults, cacheLagMultiple*faults.CacheLag), func() bool { return r.status.TooManyChanges }); err != nil {
			return err
		}
		r.host.Faults.Set(candidate.FaultBudget{}, 0)
		change = r.awaitReady
	}
	if err := r.beginPeriod(trace.Settling, 0); err != nil {
		return err
	}
	return change()
}

// awaitQuiet runs the cluster until nothing has changed for the given time.
func (r *run) awaitQuiet(silence time.Duration) error {
	return r.awaitQuietTimed(r.stopwatch(r.limits.Timeout), silence)
}

func (r *run) awaitQuietTimed(watch *stopwatch, silence time.Duration) error {
	vacancies := r.status.TimesAllGone
	for {
		starting, err := r.awaitBinaries()
		if err != nil {
			return err
		}
		now, changed := time.Now(), later(later(watch.start, starting), r.judge.Status().LastChange)
		until := r.quietAt(changed, silence)
		r.skipTimers(until)
		hanging := func(s candidate.State) bool {
			return !s.ReconcilingSince.IsZero() && now.Sub(s.ReconcilingSince) > silence/2
		}
		if err := watch.check(changed); err != nil {
			return err
		}
		switch {
		case !now.Before(until) && !r.anyInstance(hanging):
			return nil
		case !now.Before(until):
			until = now.Add(silence / 2)
		case r.status.TimesAllGone > vacancies && r.scheduler.Virtual():
			// A candidate keeps creating objects, such as Jobs, and all of them have now been deleted. Force a reconcile to learn whether this is
			// a schedule or a loop: a schedule waits for its timer, while a loop creates another object at once.
			vacancies = r.status.TimesAllGone
			if err := r.forceRound(r.newTouchTargets(), 0); err != nil {
				return err
			}
			continue
		}
		if err := r.tick(until); err != nil {
			return err
		}
	}
}

// waitOutHorizon runs the cluster until nothing has changed for Limits.Horizon. In virtual time it waits longer, up to Limits.Timeout, if
// another change may come: a requeue is pending, or a write has been repeating at growing intervals.
func (r *run) waitOutHorizon() error {
	if err := r.beginPeriod(trace.Waiting, 0); err != nil {
		return err
	}
	watch := r.stopwatch(r.limits.Timeout)
	for {
		if err := r.awaitQuietTimed(watch, r.limits.Horizon); err != nil || !r.scheduler.Virtual() || r.plan.DelayTimersEarly {
			return err
		}
		left := time.Until(r.judge.ChangesExpectedUntil(watch.start.Add(r.limits.Timeout)))
		if left <= 0 {
			return nil
		}
		changed := r.status.LastChange
		if _, err := r.await(left, func() bool { return !r.status.LastChange.Equal(changed) }); err != nil {
			return err
		}
	}
}

// testHeartbeats checks that periodic writes, such as of a timestamp in a status, come from a timer. If that is still in doubt,
// it holds back the candidate's watch events for a while. Writes that then stop were a loop, in which each write's own watch
// event triggered the next write.
func (r *run) testHeartbeats() error {
	candidates, period := r.judge.HeartbeatsToTest()
	if len(candidates) == 0 || r.plan.DelayTimersEarly {
		return nil
	}
	if err := r.beginPeriod(trace.Holding, 0); err != nil {
		return err
	}
	// Make the candidates' timers fire on time during the test. A heartbeat whose timer was delayed would look as if it had stopped when the
	// watch events were withheld.
	r.heartbeatsOnTime = true
	r.setPace()
	r.host.Pace.HoldEvents(candidates)
	err := r.runFor(heldHeartbeats * period)
	r.host.Pace.HoldEvents(nil)
	if err != nil {
		return err
	}
	if err := r.beginPeriod(trace.Waiting, 0); err != nil {
		return err
	}
	return r.awaitQuiet(max(heldHeartbeats*period, r.timing.minQuiet))
}

// restartRounds restarts every candidate. It restarts them again, up to three times in all, for as long as each restart changes something.
func (r *run) restartRounds() error {
	for round := 0; !r.plan.NoRestart && (round == 0 || r.status.RestartAgain); round++ {
		if err := r.beginPeriod(trace.Restarting, round); err != nil {
			return err
		}
		if err := r.restart(func(p candidate.Program) (candidate.Program, bool) { return p, true }); err != nil {
			return err
		}
		if err := r.awaitQuiet(r.timing.minQuiet); err != nil {
			return err
		}
	}
	return nil
}
