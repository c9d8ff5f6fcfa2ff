package reports

import (
	"strings"
	"testing"
	"time"
)

func warnedResult() *Result {
	r := convergedResult()
	r.Warnings = fightResult().Findings[1:]
	r.Warnings[0].Remedy = "compare only what you set"
	return r
}

func assertContains(t *testing.T, r report, format Format, texts ...string) {
	t.Helper()
	got := render(t, r, format)
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%s lacks %q:\n%.3000s", format, text, got)
		}
	}
}

func TestAWarningIsAFullFindingThatFailsNothing(t *testing.T) {
	golden(t, "warned.txt", warnedResult().String()+"\n")
	other, known := warnedResult(), growthResult()
	other.Platform, known.Warnings = []string{"autopilot"}, other.Warnings
	calm := &Result{Name: "calm", Verdict: Converged}
	suite := &Suite{Results: []*Result{warnedResult(), other, calm}}
	for _, r := range []report{warnedResult(), suite, &Suite{Known: []*Result{known}}} {
		for format := range renderers {
			assertContains(t, r, format, other.Warnings[0].Remedy, other.Warnings[0].Fields[0])
		}
		assertContains(t, r, JUnit, `failures="0" errors="0"`)
		assertContains(t, r, SARIF, `"level": "warning"`, `"executionSuccessful": true`)
		assertContains(t, r, HTML, `class="badge warning"`)
	}
	assertContains(t, suite, Text, "CONVERGED  3 runs: 3 converged; 2 with warnings", "converged, 1 warning", "and likewise")
}

func TestEveryFormatSaysThatARunDidNotFinish(t *testing.T) {
	r, whole := fightResult(), fightResult()
	r.Reason, r.Start = "x509: certificate has expired", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, report := range []report{r, &Suite{Results: []*Result{whole, r}}} {
		for _, format := range []Format{Text, JUnit, SARIF, Markdown, HTML} {
			assertContains(t, report, format, "did not finish", r.Reason)
		}
	}
	assertContains(t, r, Text, "began at 2026-01-02T03:04:05Z")
}

func TestARefusalInAnOptionalCellFailsNothing(t *testing.T) {
	optional := refusedResult()
	optional.Optional = true
	suite := &Suite{Results: []*Result{convergedResult(), optional}}
	assertContains(t, suite, Text, "CONVERGED  2 runs: 1 refused, 1 converged", "refuses the workload")
	assertContains(t, suite, JUnit, `failures="0" errors="0" skipped="1"`)
}
