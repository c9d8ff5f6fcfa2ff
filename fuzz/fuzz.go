// Package fuzz varies a scenario's specs, platforms and timing, in search of a case that makes a controller loop. It needs no code
// besides the scenario:
//
//	func TestNoLoops(t *testing.T) { fuzz.Check(t, scenario()) }
//	func FuzzNoLoops(f *testing.F) { fuzz.Target(f, scenario()) }
//
// A failing case is confirmed by a rerun, shrunk, and reported as a difference from the scenario. It is also saved under testdata, so
// that later runs of the test replay it. docs/fuzzing.md is the manual.
package fuzz

import (
	"context"
	"os"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/reports"
)

// Check fuzzes the scenario in an ordinary test, and fails t with the report unless the result is Converged. It first replays the failing
// cases that earlier runs saved, and then tries a limited number of new variations, chosen from a seed. Under go test -short it tries fewer
// variations. It stops well before the test's deadline.
func Check(t harness.TB, base harness.Scenario, options ...Option) *reports.Result {
	t.Helper()
	c, err := campaignFor(t, base, options)
	var result *reports.Result
	switch served := os.Getenv(gotest.HelperVariable); {
	case err != nil:
	case served != "" && served == c.name:
		err = c.serveAsHelper(context.Background()) // This process is a copy of the test binary, started to run cases for the main one.
	case served != "":
		// This process is a worker: a copy of the test binary that runs cases in parallel. It was started for another fuzz.Check call in
		// the same test, so this call must generate no cases.
		c.cases = new(0)
		fallthrough
	default:
		result, err = c.run(context.Background())
	}
	if err != nil {
		t.Fatalf("kubesettle: the search could not run: %v", err)
		return nil
	}
	if c.failsWithoutSearch() && c.rerun == nil && result.Rerun != "" {
		result.Rerun += " -kubesettle.fuzz.cases=0"
	}
	gotest.ShowLog(t, c.log())
	gotest.Conclude(t, result, result.Verdict, result)
	return result
}

// Run fuzzes the scenario. The result has one finding for each root cause, and is Converged if there is none. It is Inconclusive if too
// few cases could be judged. Run first tries the scenario unchanged. If even that cannot be fully judged, Run returns its result at once.
//
// An error means that the search could not run. If ctx ends after a failure has been confirmed, Run returns that failure, even if
// shrinking is unfinished. If ctx ends before that, Run may return an Inconclusive result along with the error.
func Run(ctx context.Context, base harness.Scenario, options ...Option) (*reports.Result, error) {
	s, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	c, err := newCampaign(base, s, gotest.Caller())
	if err != nil {
		return nil, err
	}
	return c.run(ctx)
}
