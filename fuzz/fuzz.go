// Package fuzz searches for the spec, the cluster and the schedule that make a
// controller loop. It starts from a scenario, and needs no further code:
//
//	func TestNoLoops(t *testing.T) { fuzz.Check(t, scenario()) }
//	func FuzzNoLoops(f *testing.F) { fuzz.Target(f, scenario()) }
//
// A failure is confirmed by a rerun, shrunk, reported as a difference from the
// scenario, and saved under testdata, from where every later test replays it.
// docs/fuzzing.md is the manual.
package fuzz

import (
	"context"
	"os"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/reports"
)

// Check replays the test's saved cases, and runs a bounded, seeded search. It
// fails t with the report unless the result is Converged. It searches less under
// -short, and stops well before the test's deadline.
func Check(t harness.TB, base harness.Scenario, options ...Option) *reports.Result {
	t.Helper()
	c, err := campaignFor(t, base, options)
	var result *reports.Result
	switch served := os.Getenv(gotest.HelperVariable); {
	case err != nil:
	case served != "" && served == c.name:
		err = c.serveAsHelper(context.Background()) // As a helper process, run cases for the main one. The test then ends as usual.
	case served != "":
		c.cases = new(0) // This process is a helper for another search of the test, so skip this one.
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

// Run searches, and returns one finding for each root cause, or else a Converged summary. The result is
// Inconclusive if too few cases were judged. If the unchanged scenario cannot be judged to its end, Run returns
// that run's result without searching.
//
// An error means that the search could not run. If ctx ends, a failure that has
// been confirmed is returned as far as it is shrunk. Without one, an
// Inconclusive summary may come with the error.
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
