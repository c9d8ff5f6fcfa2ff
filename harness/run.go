package harness

import (
	"context"
	"fmt"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/run/stages"
	"github.com/kubesettle/kubesettle/reports"
)

// TB is the part of a test that [Check] needs. *testing.T and GinkgoT() satisfy it.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Check runs the scenario, and fails t with the report unless it converges. If the scenario cannot run, Check calls
// t.Fatalf. The candidates' log goes to the test's log, which go test shows on failure and with -v.
func Check(t TB, s Scenario) *reports.Result {
	t.Helper()
	result, log, err := run(context.Background(), s, callerOf(t))
	gotest.ShowLog(t, log)
	if err != nil {
		t.Fatalf("kubesettle: the scenario could not run: %v", err)
		return nil
	}
	gotest.Conclude(t, result, result.Verdict, result)
	return result
}

// Run runs the scenario. An error means that the scenario could not run, or that ctx ended; a loop is reported in the
// result. In a test, the candidates' log goes to the logger that was given to ctrl.SetLogger.
func Run(ctx context.Context, s Scenario) (*reports.Result, error) {
	return runObserved(ctx, s, stages.Observers{})
}

func runObserved(ctx context.Context, s Scenario, observers stages.Observers) (*reports.Result, error) {
	result, log, err := run(ctx, s, caller{test: gotest.Caller(), observers: observers})
	gotest.ForwardLog(log)
	return result, err
}

// caller describes who asked for a run: the test's name, for the command that reruns it, and where to report progress.
type caller struct {
	test string
	// progress, if set, is told what a run in real time is doing, since that can take minutes.
	progress  func(doing string)
	observers stages.Observers
}

func callerOf(t TB) caller {
	start := time.Now()
	return caller{test: gotest.Name(t), progress: func(doing string) {
		gotest.Logf(t, "kubesettle: %s: %s", time.Since(start).Round(time.Second), doing)
	}}
}

func init() {
	stages.Plan = func(s any) (*engine.Plan, error) { return s.(Scenario).plan() }
	stages.Run = func(ctx context.Context, s any, observers stages.Observers) (*reports.Result, error) {
		return runObserved(ctx, s.(Scenario), observers)
	}
}

func run(ctx context.Context, s Scenario, from caller) (result *reports.Result, log []string, err error) {
	s.Backend = Backend(gotest.Backend(string(s.Backend)))
	if s.Seed, err = gotest.Seed(s.Seed); err != nil {
		return nil, nil, err
	}
	plan, err := s.plan()
	if err != nil {
		return nil, nil, err
	}
	plan.Progress, plan.KeepWrites = from.observers.Progress, from.observers.Writes != nil
	if from.progress != nil && !plan.Virtual() {
		from.progress("starting the control plane, " + plan.Backend.Name)
		plan.Progress = from.progress
	}
	plan.Log, plan.Matrix = new(candidate.Log), from.observers.Matrix
	outcome, err := engine.Run(ctx, plan)
	// The plan is reused below for the reruns that look for a loop's cause. Those must not count as runs of the platform matrix.
	plan.Matrix = nil
	if err != nil {
		return nil, nil, err
	}
	if plan.KeepWrites {
		from.observers.Writes(outcome.Writes)
	}
	log = plan.Log.Lines(outcome.Start, outcome.Secrets.Excerpt)
	if result = stages.Result(ctx, plan, outcome, !s.SkipCause); ctx.Err() != nil {
		return nil, log, fmt.Errorf("the run was cut short: %w", ctx.Err())
	}
	result.Name, result.Unseen = s.Name, outcome.SameAsBase
	gotest.Label(result, from.test)
	return result, log, nil
}
