// Package stages lets package fuzz and the command call the parts of harness.Run one by one: loading a scenario, running
// it, and explaining the outcome. They can then use the engine's Plan and Outcome without either becoming public API.
package stages

import (
	"context"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/judge/explain"
	"github.com/kubesettle/kubesettle/internal/run/cause"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// Plan validates and loads a harness.Scenario, ignoring kubesettle's `go test` flags. Package harness assigns this variable, since only
// that package can read a Scenario's unexported fields.
var Plan func(scenario any) (*engine.Plan, error)

// Observers let a caller follow a run in more detail than its result gives. Any field may be nil.
type Observers struct {
	// Progress is told what the run is doing, whenever that changes.
	Progress func(doing string)
	// Writes is called once the run has ended, with all of its writes.
	Writes func([]*trace.Write)
	// Matrix is shared by the runs of one scenario on several platforms. If the operator sees the same cluster as in the first run, a
	// later run skips the slow checks, such as restarts and waiting for the horizon.
	Matrix *engine.Matrix
}

// Run is harness.Run with observers. Package harness sets it, because importing harness from here would be a cycle.
var Run func(ctx context.Context, scenario any, observers Observers) (*reports.Result, error)

// Result turns the engine's outcome into the result that users see. If prove is set, it first reruns the
// plan to find each loop's cause.
func Result(ctx context.Context, plan *engine.Plan, outcome *engine.Outcome, prove bool) *reports.Result {
	var causes []judge.Cause
	// On the real clock, the reruns would take too long.
	if prove && plan.Virtual() {
		causes = cause.Search(ctx, plan, outcome)
	}
	return explain.Result(plan.ReportFacts(outcome), causes)
}
