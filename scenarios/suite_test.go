package scenarios_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/catalogue"
)

func TestThreeLoops(t *testing.T) { testLoops(t, scenarios.Loops()) }

func TestCatalogue(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	testLoops(t, catalogue.Loops())
}

func testLoops(t *testing.T, loops []scenarios.Loop) {
	for _, loop := range loops {
		inParallel(t, loop.Name+"/broken", func(t *testing.T) {
			skipInRealTime(t, loop.LongTimer)
			eachSeed(loop.Broken(), func(s harness.Scenario) {
				switch {
				case loop.Want.Finding == "":
					checkNote(t, harness.Check(t, s), loop.Want)
				case loop.Want.Warning:
					if result := harness.Check(t, s); len(result.Warnings) != 1 || result.Warnings[0].Type != loop.Want.Finding {
						t.Errorf("want one %s warning, got:\n%s", loop.Want.Finding, result)
					}
					s.Strict = true
					fallthrough
				default:
					checkFinding(t, run(t, s), loop.Want)
				}
			})
		})
		inParallel(t, loop.Name+"/fixed", func(t *testing.T) {
			skipInRealTime(t, loop.LongTimer)
			eachSeed(loop.Fixed(), func(s harness.Scenario) {
				if result := harness.Check(t, s); loop.Want.Finding == "" && hasNote(result, loop.Want) || len(result.Warnings) > 0 {
					t.Errorf("the fix has left a note or a warning:\n%s", result)
				}
			})
		})
		if loop.Trigger != nil {
			inParallel(t, loop.Name+"/untriggered", func(t *testing.T) {
				skipInRealTime(t, loop.LongTimer)
				converges(t, loop.Base(false))
			})
		}
	}
}

func checkFinding(t *testing.T, result *reports.Result, want scenarios.Want) {
	t.Helper()
	finding, report := onlyFinding(t, result, want.Finding), result.String()
	var problems []string
	if want.Kind != "" && finding.Object.Kind != want.Kind {
		problems = append(problems, "its object is not a "+want.Kind)
	}
	if want.Field != "" && !slices.ContainsFunc(finding.Fields, func(field string) bool { return isWithin(field, want.Field) }) {
		problems = append(problems, fmt.Sprintf("its fields %q lack %s", finding.Fields, want.Field))
	}
	for _, words := range want.Mentions {
		if !strings.Contains(report, words) {
			problems = append(problems, fmt.Sprintf("it does not mention %q", words))
		}
	}
	if len(problems) > 0 {
		t.Errorf("the finding is of the right type, but %s:\n%s", strings.Join(problems, ", and "), report)
	}
}

// isWithin reports whether field is the path outer or lies inside it, as spec.volumes[0] lies inside spec.
func isWithin(field, outer string) bool {
	rest, found := strings.CutPrefix(field, outer)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func checkNote(t *testing.T, result *reports.Result, want scenarios.Want) {
	t.Helper()
	if !hasNote(result, want) {
		t.Errorf("want a note that says %q, got:\n%s", want.Note, result)
	}
}

func hasNote(result *reports.Result, want scenarios.Want) bool {
	return slices.ContainsFunc(result.Notes, func(note string) bool { return strings.Contains(note, want.Note) })
}

func TestLookAlikes(t *testing.T) {
	for _, lookAlike := range catalogue.LookAlikes() {
		inParallel(t, lookAlike.Name, func(t *testing.T) {
			skipInRealTime(t, lookAlike.LongTimer)
			converges(t, lookAlike.Scenario)
		})
	}
}

func TestStrictFailsWastedCalls(t *testing.T) {
	for _, lookAlike := range catalogue.LookAlikes() {
		if lookAlike.Wasteful {
			inParallel(t, lookAlike.Name, func(t *testing.T) {
				lookAlike.Scenario.Strict = true
				onlyFinding(t, run(t, lookAlike.Scenario), reports.Futile)
			})
		}
	}
}

// Some loops come from the random iteration order of a Go map, which Scenario.Seed cannot control. A run catches such a loop
// only by chance, and this test measures how often.
func TestMapOrderCatchRate(t *testing.T) {
	if *mapRuns == 0 {
		t.Skip("give -map-runs=100 to measure it")
	}
	s := catalogue.MapOrder().Broken()
	s.SkipCause = true
	caught := 0
	for s.Seed = range uint64(*mapRuns) {
		if result := run(t, s); len(result.Findings) == 1 && result.Findings[0].Type == reports.Churn {
			caught++
		}
	}
	t.Logf("caught in %d of %d runs", caught, *mapRuns)
	if caught*100 < *mapRuns*99 {
		t.Error("want at least 99 in 100")
	}
}
