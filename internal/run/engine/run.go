package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/isolation"
	"github.com/kubesettle/kubesettle/internal/run/scheduler"
	"github.com/kubesettle/kubesettle/internal/run/virtualtime"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
	"github.com/kubesettle/kubesettle/reports"
)

// errRunOver is returned up the call stack to stop a run that already has its verdict. It is not a failure.
var errRunOver = errors.New("the run is over")

// errCandidate is wrapped by the error of a candidate that has failed.
var errCandidate = errors.New("candidate")

// Outcome is the result of a run: its verdict and findings, and the limits and times with which it ran.
type Outcome struct {
	*judge.Outcome
	Limits  Limits
	Start   time.Time
	Elapsed time.Duration
	// Leaked is whether a candidate left goroutines behind.
	Leaked bool
	// Secrets are the credentials that a report of the run must hide.
	Secrets *redact.Secrets
	// Writes are all of the run's writes, in order, if Plan.KeepWrites is set.
	Writes []*trace.Write
	// SameAsBase is true if, in every step, the candidates saw the same cluster on this platform as in the matrix's first run. Such a run
	// skips the slow checks, such as waiting for the horizon.
	SameAsBase bool
}

// run is the state of one Run. One goroutine drives it.
type run struct {
	plan    *Plan
	limits  Limits
	timing  timing
	scheme  schemeLoan
	control *virtualtime.Control
	ctx     context.Context

	judge *judge.Judge
	// status is a copy of what the loop detector, package judge, knows of the run so far. tick and tellJudge refresh it.
	status             judge.Status
	trace              trace.Sink
	secrets            *redact.Secrets
	plane              ControlPlane
	clusterControllers *controller.Runner
	scheduler          *scheduler.Scheduler
	host               *candidate.Host
	client             client.Client
	// instances is replaced as a whole, never modified, since webhook calls read it concurrently.
	instances atomic.Pointer[[]*candidate.Instance]
	recording atomic.Bool
	// usedPlatformFiles holds the name of each platform.File whose webhooks or controllers have made or changed a write. The report points
	// out any platform.File that is missing here, since its rules may name the wrong kinds or namespaces.
	usedPlatformFiles sync.Map
	keptMu            sync.Mutex
	keptWrites        []*trace.Write // for Outcome.Writes

	step   string
	period trace.Period
	inputs []trace.Key // the objects that the scenario wrote, which are touched to force reconciles
	// loopsIfConfirmed is the value that status.KnownLoopUpdates will reach if the suspected loop is confirmed. It is set when the run
	// starts to delay that loop's reconciles to save time, and is 0 until then. If the step ends below this value, the loop has stopped.
	loopsIfConfirmed int
	// slowedLoopEnded is whether a suspected loop stopped while the run was delaying its reconciles to save time. The delay may be what
	// stopped it, so the run is repeated without delays.
	slowedLoopEnded bool
	// heartbeatsOnTime is set when heartbeat timers must fire on time for the rest of the step. Otherwise the run may
	// fire them late, to save real time.
	heartbeatsOnTime bool
	// changedDuringDelay is whether the cluster changed while the run was delaying a heartbeat to save time. A controller may have
	// reacted to the late heartbeat.
	changedDuringDelay bool
	timerSkips         timerSkips
	load               machineLoad
	platformFailure    atomic.Pointer[error] // the error or panic of a user's admission function, as in platform.Mutator

	viewRecorder      *viewRecorder // nil unless the run is one of several on different platforms: see Matrix
	workCheck         *workCheck
	touchForcing      atomic.Pointer[touchForcing]
	assertionTimedOut bool // an assertion has been retried for all of Limits.Timeout, so later ones are not retried
	lastProgress      string
}

// Run runs the plan. An error means that the plan could not be run; a loop is no error, and is reported in the outcome.
func Run(ctx context.Context, plan *Plan) (*Outcome, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ballast()
	r := &run{plan: plan, timing: plan.realClockTiming(), scheme: plan.borrowScheme(), secrets: new(redact.Secrets), viewRecorder: plan.newViewRecorder(), workCheck: plan.newWorkCheck()}
	reached := virtualtime.LatestTime()
	outcome, err := r.run(ctx)
	// If a candidate blocked, it may be waiting on a ticker that an earlier run left in a package variable. Each run sets the virtual clock
	// back, so that ticker's next tick is hours away. Try again, with the clock starting where the earlier run ended.
	if err == nil && outcome.Doubt != nil && outcome.Doubt.Grounds == trace.Stalled && plan.Virtual() && !plan.ownClock() && !plan.clockContinued && reached.After(plan.Start) {
		later := *plan
		later.Start, later.clockContinued = reached, true
		if again, err := Run(ctx, &later); err == nil && (again.Doubt == nil || again.Doubt.Grounds != trace.Stalled) {
			return again, nil
		}
	}
	// To save real time, kubesettle fires the candidates' frequent timers late. Run again with the timers on time if that may have changed
	// the result: a binary crashed, a suspected loop stopped, or an assertion or a reconcile failed after a late heartbeat.
	crashed := r.host != nil && r.host.Pace.FailedAfterDelay.Load()
	mayComeFromDelay := func(f *judge.Finding) bool { return f.Type == reports.Unmet || f.Type == reports.Stuck }
	if !plan.noDelays && (crashed || err == nil && (r.slowedLoopEnded || r.changedDuringDelay && slices.ContainsFunc(outcome.Findings, mayComeFromDelay))) {
		again := *plan
		again.noDelays = true
		return Run(ctx, &again)
	}
	if err == nil && r.timerSkips.everSkipped && slices.ContainsFunc(outcome.Findings, mayComeFromDelay) {
		again := *plan
		again.noSkippedTimers = true
		return Run(ctx, &again)
	}
	// In a matrix, a run skips slow checks, such as waiting for the horizon, as long as its platform makes no difference to the candidates.
	// If the run then fails, repeat it with nothing skipped. The skipping may have caused the failure, and the report needs those checks.
	if r.viewRecorder != nil && r.viewRecorder.shortenedSteps > 0 && (err != nil || outcome.Verdict() != reports.Converged) {
		whole := *plan
		whole.Matrix = nil
		return Run(ctx, &whole)
	}
	if err != nil {
		return nil, r.secrets.ScrubError(err)
	}
	plan.Matrix.keepBase(r.viewRecorder, outcome)
	outcome.SameAsBase = r.viewRecorder != nil && r.viewRecorder.shortenedSteps > 0 && r.viewRecorder.shortenedSteps == len(r.viewRecorder.views)
	r.keptMu.Lock()
	defer r.keptMu.Unlock()
	outcome.Writes = slices.Clip(r.keptWrites)
	return outcome, nil
}

func (r *run) run(ctx context.Context) (*Outcome, error) {
	release, err := isolation.Guard()
	if err != nil {
		return nil, err
	}
	r.secrets.Learn(r.plan.startingObjects()...)
	if r.plan.Virtual() {
		r.timing = virtualTiming
	}
	r.limits = r.plan.limits(r.timing)
	r.judge = judge.New(r.judgeConfig())
	r.trace = r.judge.Observe
	if r.plan.Virtual() {
		return r.inVirtualTime(ctx, release)
	}
	defer release()
	var result runResult
	r.control, r.ctx = new(virtualtime.Control), ctx
	err = virtualtime.Guard(func() { r.execute(func(e runResult) { result = e }) })
	return result.outcome, errors.Join(err, result.err)
}

func (p *Plan) startingObjects() (objects []client.Object) {
	for _, object := range p.Objects {
		objects = append(objects, object.Unstructured)
	}
	return objects
}

type runResult struct {
	outcome *Outcome
	err     error
}

func (r *run) inVirtualTime(ctx context.Context, release func()) (*Outcome, error) {
	var result atomic.Pointer[runResult]
	inBubble := virtualtime.Run
	if r.plan.ownClock() {
		inBubble = virtualtime.RunInOwnBubble
	}
	leaked, err := inBubble(ctx, r.limits.Stall, func(control *virtualtime.Control) {
		// Keep the context's values but not its Done channel: a goroutine that waited on a channel made outside virtual
		// time would stop the clock.
		r.control, r.ctx = control, context.WithoutCancel(ctx)
		time.Sleep(time.Until(r.plan.Start))
		r.execute(func(e runResult) { result.Store(&e) })
	})
	if err == nil && !leaked {
		r.scheme.giveBack()
	}
	stall, stalled := errors.AsType[*virtualtime.StallError](err)
	// A run hides the user's kubeconfig from the candidates, and release undoes that. After a stall, keep the kubeconfig hidden, since
	// the stuck goroutine may resume and load it.
	if !stalled {
		release()
	}
	switch e := result.Load(); {
	case err != nil && !stalled:
		return nil, err
	// The run produced a result. If virtual time also got stuck, that was later, while the candidates were being stopped.
	case e != nil && !errors.Is(e.err, context.Canceled):
		if e.outcome != nil {
			e.outcome.Leaked = leaked
		}
		return e.outcome, e.err
	case !stalled:
		return nil, e.err
	}
	r.recording.Store(false) // the stalled goroutine may still resume and write
	r.trace(stallDoubt(stall))
	return &Outcome{Outcome: r.judge.Outcome(), Limits: r.limits, Start: r.plan.Start, Secrets: r.secrets}, nil
}

// ownClock reports whether the run gets its own virtual clock, and so can run in parallel with others. Runs normally share a clock, because
// Go crashes if a timer or channel in a package variable is used under two different clocks. That cannot happen if every candidate is a
// binary, so such a run always gets its own clock.
func (p *Plan) ownClock() bool {
	return p.OwnClock || slicesx.All(p.Candidates, func(c candidate.Program) bool { return c.External })
}

func stallDoubt(stall *virtualtime.StallError) trace.Doubt {
	doubt := trace.Doubt{Grounds: trace.ClockStopped}
	doubt.Origin.Site, doubt.Text = candidate.DescribeStall(stall)
	return doubt
}

// execute runs the plan and calls report with the result. It reports before it stops the candidates, since they may hang while stopping.
func (r *run) execute(report func(runResult)) {
	start := time.Now()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	r.ctx = ctx
	if err := r.buildCluster(); err != nil {
		report(runResult{err: err})
		return
	}
	defer r.plane.Close()
	defer r.host.Close()
	defer r.stopAll()

	err := r.runSteps()
	r.recording.Store(false)
	if err != nil && !errors.Is(err, errRunOver) {
		// If there are findings from before the error, still report them, with the error as the reason that the run did not finish.
		doubt := trace.Doubt{Grounds: trace.StepFailed, Text: err.Error()}
		if errors.Is(err, errCandidate) {
			doubt.Grounds = trace.NotStarted
		}
		if r.trace(doubt); len(r.judge.Outcome().Findings) == 0 || r.platformFailure.Load() != nil || r.control.Abandoned() || r.ctx.Err() != nil {
			report(runResult{err: err})
			return
		}
	}
	judged := r.judge.Outcome()
	if judged.Doubt != nil {
		judged.Doubt.Output = r.lastOutput(judged)
	}
	report(runResult{outcome: &Outcome{Outcome: judged, Limits: r.limits, Start: start, Elapsed: time.Since(start), Secrets: r.secrets}})
}

func (r *run) runSteps() error {
	if err := r.settle(r.populate, 0); err != nil {
		return err
	}
	for i, step := range r.plan.Steps {
		r.step = fmt.Sprintf("step %d, %s", i+1, step.Name)
		if step.changesInputs() {
			if err := r.settle(func() error { return r.takeStep(step) }, step.Wait); err != nil {
				return err
			}
		}
		if err := r.checkStep(step); err != nil {
			return err
		}
	}
	r.noteUnusedPlatformFiles()
	if doubt := r.workCheck.inconclusiveReason(&r.host.RequestedScopes); doubt != nil {
		r.trace(*doubt)
	}
	return r.beginPeriod(trace.Finished, 0)
}

// tick lets one watch event, reconcile or built-in controller run, or waits for one until the deadline. It returns an
// error if the run was cancelled, has failed or is over.
func (r *run) tick(deadline time.Time) error {
	start := time.Now()
	r.scheduler.Step(deadline)
	r.control.Beat()
	switch {
	case r.control.Abandoned():
		return context.Canceled
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	case r.platformFailure.Load() != nil:
		return *r.platformFailure.Load()
	}
	if err := r.measureLoad(start); err != nil {
		return err
	}
	if err := r.superviseInstances(); err != nil {
		return err
	}
	if r.status = r.judge.Status(); r.status.Over {
		return errRunOver
	}
	r.setPace()
	return nil
}

// await runs the cluster until done returns true or longest has passed. It reports whether done returned true.
func (r *run) await(longest time.Duration, done func() bool) (bool, error) {
	deadline := time.Now().Add(longest)
	for r.scheduler.WaitUntilIdle(); !done(); r.scheduler.WaitUntilIdle() {
		if !time.Now().Before(deadline) {
			return false, nil
		}
		if err := r.tick(deadline); err != nil {
			return false, err
		}
	}
	return true, nil
}

// runFor runs the cluster for the given time.
func (r *run) runFor(d time.Duration) error {
	_, err := r.await(d, func() bool { return false })
	return err
}
