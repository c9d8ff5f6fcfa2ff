package reports

import (
	"encoding/json"
	"testing"
)

// These tests check what GitHub's code scanning needs. The sources are its page "SARIF support for code scanning", and
// fingerprints.ts and upload-lib.ts of github/codeql-action.

func sarifOf(t *testing.T, results ...*Result) sarifRun {
	t.Helper()
	var log sarifLog
	must(t, json.Unmarshal([]byte(render(t, &Suite{Results: results}, SARIF)), &log))
	return log.Runs[0]
}

func TestAnInconclusiveRunLosesNoOtherRunsAlerts(t *testing.T) {
	for _, other := range []*Result{fightResult(), convergedResult()} {
		if got := sarifOf(t, stalledResult(), other).Invocations[0]; !got.Successful || len(got.Notifications) != 1 {
			t.Errorf("beside a run that %s: %+v", other.Verdict, got)
		}
	}
	if sarifOf(t, stalledResult()).Invocations[0].Successful {
		t.Error("an upload that judged nothing would close every alert")
	}
}

func TestAnAlertsIdentityIsItsFindings(t *testing.T) {
	r := recreateResult(1)
	moved, other := r.Findings[0], r.Findings[0]
	moved.Site.Line++
	other.Fingerprint = "0ther"
	identity := func(f Finding) string {
		r.Findings[0] = f
		return sarifOf(t, r).Results[0].Fingerprints["primaryLocationLineHash"]
	}
	if first := identity(r.Findings[0]); first == "" || first != identity(moved) || first == identity(other) {
		t.Errorf("it is %q, on another line %q, and for another finding %q", first, identity(moved), identity(other))
	}
}

func TestAnAlertIsAtALineFromTheRepositorysRoot(t *testing.T) {
	r := recreateResult(1)
	r.Root, r.Findings[0].Site.Line = "operator", 71
	for want, source := range map[string]Site{"operator/controllers/tablet_controller.go": {}, "deploy/app.yaml": {File: "../deploy/app.yaml", Line: 71}} {
		r.Findings[0].Source = source
		if got := sarifOf(t, r).Results[0].Locations[0].Physical; got.Artifact.URI != want || got.Region.Line != 71 {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestEveryRuleHasTheTextsThatGitHubRequires(t *testing.T) {
	rules := sarifOf(t, fightResult(), unmetResult()).Tool.Driver.Rules
	for _, rule := range rules {
		if rule.Summary.Text == "" || rule.Help.Text == "" || rule.Description.Text == "" || len(rule.Description.Text) > 1000 {
			t.Errorf("got %+v", rule)
		}
	}
	if len(rules) != 3 {
		t.Errorf("got %d rules", len(rules))
	}
}

func TestTwoErrorsOfOneFunctionAreTwoAlerts(t *testing.T) {
	stuck := func(message string) *Result {
		return &Result{Verdict: Diverged, Findings: []Finding{{Type: Stuck, Fingerprint: "aaaa", Error: message}}}
	}
	got := sarifOf(t, stuck("no quota"), stuck("bad image")).Results
	if len(got) != 2 || got[0].Fingerprints["primaryLocationLineHash"] == got[1].Fingerprints["primaryLocationLineHash"] {
		t.Errorf("got %+v", got)
	}
}
