package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/reports"
)

// saveShards changes to a new folder, and saves results in its subfolders as go test does with KUBESETTLE_REPORTS.
func saveShards(t *testing.T) {
	t.Chdir(t.TempDir())
	loop := func(name, fingerprint string) *reports.Result {
		finding := reports.Finding{Type: reports.Churn, Object: reports.Object{Kind: "Pod", Name: name}, Fingerprint: fingerprint}
		return &reports.Result{Name: name, Verdict: reports.Diverged, Findings: []reports.Finding{finding}}
	}
	for folder, result := range map[string]*reports.Result{
		"shards/1": {Name: "calm", Verdict: reports.Converged},
		"shards/2": loop("old", "aaaa"),
		"new":      loop("new", "bbbb"),
		"stalled":  {Name: "stalled", Verdict: reports.Inconclusive, Reason: "the run stalled"},
	} {
		if err := result.Save(folder); err != nil {
			t.Fatal(err)
		}
	}
}

func expectReport(t *testing.T, args string, wantStatus int, wantText ...string) {
	t.Helper()
	var output strings.Builder
	status := execute(t.Context(), strings.Fields("report "+args), nil, &output, &output)
	if status != wantStatus {
		t.Errorf("report %s: exit status %d, want %d:\n%s", args, status, wantStatus, &output)
	}
	for _, text := range wantText {
		if !strings.Contains(output.String(), text) {
			t.Errorf("report %s does not say %q:\n%s", args, text, &output)
		}
	}
}

func TestReportExitsWithTheWorstVerdict(t *testing.T) {
	saveShards(t)
	expectReport(t, "shards/1", exitConverged, "CONVERGED  1 run")
	expectReport(t, "shards shards/2", exitDiverged, "2 runs: 1 diverged, 1 converged", "churn on Pod old")
	expectReport(t, "shards/1 stalled", exitInconclusive, "the run stalled")
	expectReport(t, "new stalled", exitDiverged)
}

func TestReportWritesEveryFormat(t *testing.T) {
	saveShards(t)
	expectReport(t, "shards --json out/json --junit out/junit --sarif out/sarif --markdown out/markdown --html out/html", exitDiverged)
	for format, want := range map[string]string{
		"json": `"verdict": "diverged"`, "junit": `failures="1"`, "sarif": `"ruleId": "churn"`, "markdown": "## kubesettle: diverged", "html": "<!DOCTYPE html>",
	} {
		if data, err := os.ReadFile(filepath.Join("out", format)); err != nil || !strings.Contains(string(data), want) {
			t.Errorf("%s lacks %s: %v\n%s", format, want, err, data)
		}
	}
	expectReport(t, "out/json new --json out/json", exitDiverged, "3 runs")
	expectReport(t, "out/json", exitDiverged, "3 runs")
}

func TestReportFailsOnlyOnNewFindings(t *testing.T) {
	saveShards(t)
	expectReport(t, "shards --write-baseline known.json", exitConverged, "Findings in it: 1")
	expectReport(t, "shards --baseline known.json", exitConverged, "NO NEW FINDINGS")
	expectReport(t, "shards new --baseline known.json", exitDiverged, "1 diverged, 1 known", "churn on Pod new")
	expectReport(t, "shards stalled --baseline known.json", exitInconclusive)
	expectReport(t, "shards/1 --baseline known.json", exitConverged, "remove them from known.json", "old: churn on Pod old (aaaa)")
}

func TestReportRefusesBadInputAndLosesNothing(t *testing.T) {
	saveShards(t)
	expectReport(t, "shards --write-baseline known.json --json all.json", exitConverged)
	if err := os.Mkdir("empty", 0o755); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"":                               "at least one file or folder",
		"shards missing":                 "missing: no such file",
		"shards empty":                   "empty: found no kubesettle results",
		"known.json":                     "not a kubesettle result",
		"shards --baseline all.json":     "not a baseline",
		"shards --baseline missing.json": "--baseline: missing.json: no such file",
		"shards --baseline known.json --write-baseline b":  "one or the other",
		"shards --baseline known.json --json ./known.json": "would overwrite the baseline",
		"all.json --html all.json":                         "would overwrite the results",
		"all.json --write-baseline all.json":               "would overwrite the results",
	} {
		expectReport(t, args, exitBadInput, want)
	}
	expectReport(t, "all.json --baseline known.json", exitConverged, "2 runs")
}

func TestReportGivesTheVerdictThoughAFileIsUnwritable(t *testing.T) {
	saveShards(t)
	expectReport(t, "shards --json all.json --html all.json/page.html", exitBadInput, "DIVERGED", "cannot write all.json/page.html")
	expectReport(t, "shards --write-baseline all.json/known.json", exitBadInput, "DIVERGED", "cannot write all.json/known.json")
}
