package engine

import (
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// On the real clock, a busy machine makes controllers react late, and that silence must not be taken for a settled cluster. The run
// estimates the machine's load from how long its calls of Scheduler.Step take, and waits longer when they are slow.
const (
	// wakeupsPerReaction is how many times a controller is assumed to wait for a CPU before it reacts to a change. For example, if one such
	// wait has recently taken 300 ms, the run allows 3 s for a reaction.
	wakeupsPerReaction = 10
	// latenessMemory is how long the machine counts as busy after one slow pass through the run's event loop (Scheduler.Step).
	latenessMemory = 10 * time.Second
	maxLateness    = 3 * time.Second
	// If a simulated controller has a timer due soon, such as the kubelet's timer to finish a Job's Pod, the cluster has not settled yet.
	// "Soon" means within maxSimulatedTimer of the last change. The run waits for that timer, plus simulatedTimerMargin.
	maxSimulatedTimer    = 5 * time.Second
	simulatedTimerMargin = 100 * time.Millisecond
)

// realControlPlane is a ControlPlane that runs real programs, such as kube-apiserver and kube-controller-manager.
type realControlPlane interface {
	// Runs reports whether the control plane runs the named built-in controller itself.
	Runs(controller string) bool
	// Reaction is how long the real controllers may currently take to react to a change.
	Reaction() time.Duration
	// Warming returns the last time at which a real controller was starting or filling a cache, and so could not react to changes.
	Warming() time.Time
	// Err returns an error if the control plane has failed.
	Err() error
}

// missingFrom returns the simulated controllers that are needed because the control plane does not run the real ones.
func missingFrom(plane ControlPlane, controllers []controller.Controller) []controller.Controller {
	realPlane, ok := plane.(realControlPlane)
	return slices.DeleteFunc(controllers, func(c controller.Controller) bool { return ok && realPlane.Runs(c.Name()) })
}

// machineLoad estimates how busy the machine has been, so that a run on the real clock can wait longer. It stays zero in virtual time.
type machineLoad struct {
	// lateness is the duration of the slowest recent pass through the run's event loop (Scheduler.Step). lateAt is when that pass ended.
	lateness time.Duration
	lateAt   time.Time
	// reaction is how long any controller may currently take to react to a change.
	reaction time.Duration
	// lost is the extra time that the run has taken because the machine was busy.
	lost time.Duration
}

// measureLoad updates the estimate of how busy the machine is, from how long the call of Scheduler.Step that began at start took. It
// returns an error if a real control plane has failed.
func (r *run) measureLoad(start time.Time) error {
	if r.scheduler.Virtual() {
		return nil
	}
	l, now := &r.load, time.Now()
	took := now.Sub(start)
	if took >= l.lateness || now.Sub(l.lateAt) > max(latenessMemory, l.reaction) {
		l.lateness, l.lateAt = min(took, maxLateness), now
	}
	l.reaction = wakeupsPerReaction * l.lateness
	realPlane, ok := r.plane.(realControlPlane)
	if ok {
		l.reaction = max(l.reaction, realPlane.Reaction())
	}
	if l.reaction > r.timing.minQuiet {
		l.lost += time.Duration(float64(took) * (1 - float64(r.timing.minQuiet)/float64(l.reaction)))
	}
	if ok {
		return realPlane.Err()
	}
	return nil
}

// quietAt returns when the cluster will count as settled if nothing more changes: normally at lastChange plus silence. On
// the real clock it is later if the machine is busy or a controller has work pending.
func (r *run) quietAt(lastChange time.Time, silence time.Duration) time.Time {
	// kube-controller-manager's controllers cannot react while they are starting, so count the cluster as quiet only from when they are all
	// ready. Stop waiting for them after timing.startup, since a controller's cache may never sync.
	if realPlane, ok := r.plane.(realControlPlane); ok {
		if warming := realPlane.Warming(); warming.Sub(lastChange) < r.timing.startup {
			lastChange = later(lastChange, warming)
		}
	}
	until := lastChange.Add(max(silence, r.load.reaction))
	if r.scheduler.Virtual() {
		return until
	}
	if due, waits := r.clusterControllers.Due(); waits && due.Sub(lastChange) <= maxSimulatedTimer {
		return later(until, later(due, time.Now()).Add(simulatedTimerMargin))
	}
	return until
}

// stopwatch enforces the time limit on one phase of a run, such as the wait for the writes to stop. The limit comes from Limits.Timeout,
// and delays caused by a busy machine do not count. expiries is how many times the limit has run out.
type stopwatch struct {
	run      *run
	start    time.Time
	lost     time.Duration
	limit    time.Duration
	expiries int
}

func (r *run) stopwatch(limit time.Duration) *stopwatch {
	return &stopwatch{run: r, start: time.Now(), lost: r.load.lost, limit: limit}
}

// timeoutsAllowed returns how many times Limits.Timeout may expire before a run that is still making progress is ended. A timeout that the
// user set expires once. The default timeout is short, to report loops soon, so it is renewed to let a large rollout finish.
func (r *run) timeoutsAllowed() int {
	if r.plan.Limits.Timeout != 0 {
		return 1
	}
	return r.timing.maxTimeouts
}

func (s *stopwatch) spentAt(moment time.Time) time.Duration {
	return moment.Sub(s.start) - (s.run.load.lost - s.lost)
}

// check tells the loop detector (the judge) if the cluster was still changing when the time limit expired. If the judge then ends the run,
// check returns errRunOver. Otherwise the time limit is renewed.
func (s *stopwatch) check(lastChange time.Time) error {
	r := s.run
	if s.spentAt(lastChange) < time.Duration(s.expiries+1)*s.limit {
		return nil
	}
	s.expiries++
	idle := r.scheduler.Virtual() && time.Since(r.status.LastWork) > s.limit
	err := r.tellJudge(trace.Deadline{Time: time.Now(), Limit: trace.Timeout, Final: s.expiries >= r.timeoutsAllowed() || idle})
	if err != nil {
		r.limits.Timeout *= time.Duration(s.expiries) // the report quotes Limits.Timeout, so include every extension that the run was given
	}
	return err
}

// awaitStepCode keeps the cluster running while a step's function, such as one passed to harness.Do, runs. It reports whether done() became
// true within stepTimeout, not counting delays caused by a busy machine.
func (r *run) awaitStepCode(done func() bool) (bool, error) {
	s := r.stopwatch(r.stepTimeout())
	for left := s.limit; left > 0; left = s.limit - s.spentAt(time.Now()) {
		if finished, err := r.await(left, done); finished || err != nil {
			return finished, err
		}
	}
	return false, nil
}

// stepTimeout is how long the function of a step, such as that of harness.Do or harness.Assert, may take.
func (r *run) stepTimeout() time.Duration {
	if r.scheduler.Virtual() {
		return r.limits.Timeout
	}
	return time.Duration(r.timeoutsAllowed()) * r.limits.Timeout
}
