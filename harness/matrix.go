package harness

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

// Matrix runs the scenario as it is, and then once on each of the given platforms, or on all of [platform.All] if none is given. The
// suite's String method prints the verdict for each platform.
//
// A platform may refuse the workload, as OpenShift refuses a Pod with a fixed user ID. A refusal fails the suite only if the caller passed
// that platform explicitly.
//
// If a platform changes nothing that the candidates see, its run skips most checks, since they would only repeat the first run.
func Matrix(ctx context.Context, s Scenario, platforms ...platform.Behavior) (*reports.Suite, error) {
	suite, log, err := matrix(ctx, s, platforms, caller{test: gotest.Caller()})
	gotest.ForwardLog(log)
	return suite, err
}

// CheckMatrix runs [Matrix], logs it, and fails t unless the suite converges.
func CheckMatrix(t TB, s Scenario, platforms ...platform.Behavior) *reports.Suite {
	t.Helper()
	suite, log, err := matrix(context.Background(), s, platforms, callerOf(t))
	gotest.ShowLog(t, log)
	if err != nil {
		t.Fatalf("kubesettle: the scenario could not run: %v", err)
		return nil
	}
	gotest.Conclude(t, suite, suite.Verdict(), suite.Results...)
	return suite
}

// matrix implements [Matrix], and also returns what the candidates logged in one run: the first that fails, or else the
// run with no added platform.
func matrix(ctx context.Context, s Scenario, platforms []platform.Behavior, from caller) (*reports.Suite, []string, error) {
	optional := len(platforms) == 0
	if optional {
		platforms = platform.All()
	}
	from.observers.Matrix = new(engine.Matrix)
	base, log, err := run(ctx, s, from)
	if err != nil {
		return nil, nil, err
	}
	platforms = slices.DeleteFunc(slices.Clone(platforms), func(b platform.Behavior) bool { return slices.Contains(base.Platform, b.String()) })
	cells, logs := make([]*reports.Result, len(platforms)), make([][]string, len(platforms))
	runCell := func(i int) (err error) {
		cell := s
		cell.Platform = append(slices.Clone(s.Platform), platforms[i])
		if cells[i], logs[i], err = run(ctx, cell, from); engine.IsRefusedObject(err) {
			cells[i] = &reports.Result{
				Name: base.Name, Verdict: reports.Inconclusive, Refused: true, Reason: "the platform refuses an object of the scenario\n" + err.Error(),
				Seed: base.Seed, Backend: base.Backend, Platform: append(slices.Clone(base.Platform), platforms[i].String()),
			}
		} else if err != nil {
			return fmt.Errorf("on %s: %w", platforms[i], err)
		}
		cells[i].Optional = optional
		return nil
	}
	// If every candidate is a binary, run several platforms at once. Two runs may then fail because their binaries want
	// the same port, so a run that returns an error is repeated below, alone.
	if base.Backend == string(Simulator) && slicesx.All(s.Candidates, func(c Candidate) bool { return c.program.External }) {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i := range cells {
			group.Go(func() error { return runCell(i) })
		}
		_ = group.Wait()
	}
	for i, cell := range cells {
		if cell == nil {
			if err := runCell(i); err != nil {
				return nil, nil, err
			}
		}
	}
	fails := func(r *reports.Result) bool { return r.Verdict != reports.Converged && (!r.Refused || !r.Optional) }
	if i := slices.IndexFunc(cells, fails); i >= 0 && !fails(base) {
		log = append([]string{"on " + platforms[i].String()}, logs[i]...)
	}
	return &reports.Suite{Results: append([]*reports.Result{base}, cells...)}, log, nil
}
