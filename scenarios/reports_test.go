package scenarios_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/catalogue"
)

func mainLoops() []scenarios.Loop {
	return []scenarios.Loop{scenarios.PullSecrets(), scenarios.Autopilot2021(), scenarios.WipedDefault()}
}

// With -v, TestDemo prints the reports of the three main loops. `make demo` runs it.
func TestDemo(t *testing.T) {
	for _, loop := range mainLoops() {
		t.Run(loop.Name, func(t *testing.T) {
			skipInRealTime(t, loop.LongTimer)
			result := run(t, loop.Broken())
			checkFinding(t, result, loop.Want)
			if testing.Verbose() {
				fmt.Printf("\nAfter %s:\n\n%s\n", loop.Report, result)
			}
		})
	}
}

func catalogueLoop(t *testing.T, name string) scenarios.Loop {
	t.Helper()
	loops := catalogue.Loops()
	i := slices.IndexFunc(loops, func(loop scenarios.Loop) bool { return loop.Name == name })
	if i < 0 {
		t.Fatalf("the catalogue has no loop named %s", name)
	}
	return loops[i]
}

// TestReports compares the text report for each type of finding, and for the other two verdicts, with its golden file.
func TestReports(t *testing.T) {
	if setting("seed") != "" || onEnvtest() {
		t.Skip("the golden reports are those of the simulator with its default seed")
	}
	unmet := blockedRollout()
	scenarios.Then(scenarios.PullSecrets().Done)(&unmet)
	// For an inconclusive run, take an operator that needs a Secret, and drop the step that creates the Secret.
	inconclusive := catalogue.LateDependency().Scenario
	inconclusive.Steps = nil

	for _, test := range []struct {
		outcome  string
		scenario harness.Scenario
	}{
		{"recreate", scenarios.PullSecrets().Broken()},
		{"growth", scenarios.Autopilot2021().Broken()},
		{"fight", scenarios.WipedDefault().Broken()},
		{"futile", scenarios.WipedSchemaDefault().Broken()},
		{"churn", catalogueLoop(t, "transition-time").Broken()},
		{"stuck", catalogueLoop(t, "immutable-field").Broken()},
		{"unmet", unmet},
		{"converged", scenarios.PullSecrets().Fixed()},
		{"inconclusive", inconclusive},
	} {
		inParallel(t, test.outcome, func(t *testing.T) {
			result := run(t, test.scenario)
			if string(result.Verdict) != test.outcome {
				onlyFinding(t, result, reports.FindingType(test.outcome))
			}
			checkGolden(t, filepath.Join("testdata", test.outcome+".golden"), result.String())
		})
	}
}

func checkGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(string(want), got); diff != "" {
		t.Errorf("the report differs from %s (-want +got); accept it with -update:\n%s", path, diff)
	}
}

func TestOneSeedGivesOneReport(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	if onEnvtest() {
		t.Skip("a seed does not fix the schedule of a real control plane")
	}
	for _, loop := range mainLoops() {
		inParallel(t, loop.Name, func(t *testing.T) {
			s := loop.Broken()
			s.Seed = 7
			first := run(t, s).String()
			for i := 2; i <= *repeat; i++ {
				if diff := gocmp.Diff(first, run(t, s).String()); diff != "" {
					t.Fatalf("run %d differs from the first (-first +this):\n%s", i, diff)
				}
			}
		})
	}
}
