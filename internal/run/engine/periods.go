package engine

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// Faults are injected for at least this many times Faults.CacheLag, so that several reconciles see stale data.
	cacheLagMultiple = 20
	// To test that a timer drives a controller's heartbeat, the controller gets no watch events for heldHeartbeats intervals of that
	// heartbeat. It passes the test if its writes go on.
	heldHeartbeats = 3
)

// settle carries out one step of the scenario. It calls change, runs the cluster for the duration wait, and waits for the writes to stop.
// Then it checks that they stay stopped.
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
// In a matrix, those checks are redundant on a platform that makes no difference to the candidates, since the matrix's first run passed
// them. sameAsBase reports that case. If it is true after one round of forced reconciles, tryToUnsettle returns errSameAsBase.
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

// changeWithFaults makes a step's change to the cluster while the scenario's faults, if any, are injected. The search for loops starts
// only after the faults have stopped.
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
			// A candidate keeps creating objects, such as Jobs, and the only one left has just been deleted. Force a reconcile to tell a
			// schedule from a loop: a schedule waits for its timer, while a loop recreates the object at once.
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

// waitOutHorizon runs the cluster until nothing has changed for Limits.Horizon. In virtual time it then also waits for
// requeues that are due within Limits.Timeout, and for repeated writes that are slowing down but have not stopped.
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
	// To save real time, the harness may have been firing the candidates' timers late. Stop that before withholding their watch events, or
	// a late heartbeat would look as if it had stopped for lack of events.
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
