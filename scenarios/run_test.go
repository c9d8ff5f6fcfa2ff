package scenarios_test

import (
	"cmp"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

var (
	seeds   = flag.Uint64("seeds", 1, "run each loop, twin and look-alike with this many seeds")
	repeat  = flag.Int("repeat", 3, "run each of the three loops this many times with one seed")
	mapRuns = flag.Int("map-runs", 0, "measure over this many runs how often the two-key map is caught")
	update  = flag.Bool("update", false, "rewrite the golden reports")
)

// setting returns the value of the flag -kubesettle.NAME, or else of the environment variable KUBESETTLE_NAME.
func setting(name string) string {
	return cmp.Or(flag.Lookup("kubesettle."+name).Value.String(), os.Getenv("KUBESETTLE_"+strings.ToUpper(name)))
}

func onEnvtest() bool { return setting("backend") == "envtest" }

// inParallel runs a subtest in parallel. On envtest it runs it serially, because each subtest there starts its own kube-apiserver and etcd.
func inParallel(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		if !onEnvtest() {
			t.Parallel()
		}
		test(t)
	})
}

func skipInRealTime(t *testing.T, longTimer bool) {
	t.Helper()
	if longTimer && onEnvtest() {
		t.Skip("needs a long timer, and envtest runs in real time")
	}
}

// expectingFailure ignores Errorf, so that harness.Check can return a diverged result without failing the test.
type expectingFailure struct{ *testing.T }

func (expectingFailure) Errorf(string, ...any) {}

func run(t *testing.T, s harness.Scenario) *reports.Result {
	t.Helper()
	s.Start = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC) // fixed, since the golden reports show times
	return harness.Check(expectingFailure{t}, s)
}

func eachSeed(s harness.Scenario, test func(harness.Scenario)) {
	for s.Seed = range *seeds {
		test(s)
	}
}

// converges fails the test unless the scenario converges on every seed.
func converges(t *testing.T, s harness.Scenario) {
	t.Helper()
	eachSeed(s, func(s harness.Scenario) { harness.Check(t, s) })
}

func onlyFinding(t *testing.T, result *reports.Result, want reports.FindingType) reports.Finding {
	t.Helper()
	if result.Verdict != reports.Diverged || len(result.Findings) != 1 || result.Findings[0].Type != want {
		t.Fatalf("want one %s finding, got:\n%s", want, result)
	}
	return result.Findings[0]
}
