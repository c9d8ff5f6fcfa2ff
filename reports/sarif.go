package reports

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/url"
	"path"
	"slices"
	"strings"
)

// The parts of SARIF 2.1.0 that code scanning reads.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		Results     []sarifResult     `json:"results"`
	}
	sarifDriver struct {
		Name  string      `json:"name"`
		Rules []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID          string       `json:"id"`
		Summary     sarifMessage `json:"shortDescription"`
		Description sarifMessage `json:"fullDescription"`
		Help        sarifMessage `json:"help"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level   string       `json:"level"`
		Message sarifMessage `json:"message"`
	}
	sarifResult struct {
		Rule         string            `json:"ruleId"`
		Level        string            `json:"level"`
		Message      sarifMessage      `json:"message"`
		Locations    []sarifLocation   `json:"locations"`
		Related      []sarifLocation   `json:"relatedLocations,omitempty"`
		Fingerprints map[string]string `json:"partialFingerprints,omitempty"`
	}
	sarifMessage struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		ID       int `json:"id,omitempty"`
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				Line int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
		Message sarifMessage `json:"message,omitzero"`
	}
)

func renderSARIF(r report) ([]byte, error) {
	runs := r.runs()
	out := sarifRun{Results: []sarifResult{}, Invocations: []sarifInvocation{sarifInvocationOf(runs)}}
	driver := &out.Tool.Driver
	driver.Name, driver.Rules = toolName, []sarifRule{}
	reported := map[string]bool{}
	add := func(r run, findings []Finding, level string) {
		for _, f := range findings {
			if f.Fingerprint != "" && reported[f.alertID()] {
				continue
			}
			reported[f.alertID()] = true
			out.Results = append(out.Results, sarifResultOf(r, &f, level))
			if rule := sarifRuleOf(f.Type); !slices.Contains(driver.Rules, rule) {
				driver.Rules = append(driver.Rules, rule)
			}
		}
	}
	// Add the errors before the warnings, since only a finding's first occurrence is kept. The same finding may be a warning in one run,
	// and an error in another that sets Scenario.Strict.
	for _, run := range runs {
		if !run.Known {
			add(run, run.Findings, "error")
		}
	}
	for _, run := range runs {
		add(run, run.Warnings, "warning")
	}
	return encodeJSON(sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{out}})
}

// alertID identifies a finding as a GitHub code scanning alert. If the finding has an error message, the ID includes a hash of that
// error, since findings with different errors can have the same Fingerprint.
func (f *Finding) alertID() string {
	if f.Error == "" {
		return f.Fingerprint
	}
	return fmt.Sprintf("%s%08x", f.Fingerprint, crc32.ChecksumIEEE([]byte(f.Error)))
}

func sarifRuleOf(t FindingType) sarifRule {
	meaning := t.wording().meaning
	return sarifRule{
		ID: printable(string(t)), Summary: sarifText(meaning),
		Description: sarifText(meaning + " Once its inputs stop changing, a controller should reach the state that they ask for, and stop writing."),
		Help: sarifText(meaning + " The alert names the field, the writers and, where the run shows it, the fix. Its Rerun command repeats the run. " +
			"If the behaviour is intended, add an allowance to the scenario."),
	}
}

// sarifInvocationOf returns SARIF's "invocation" record, with a warning for each run that is inconclusive or did not finish. It marks the
// invocation as failed only if every run was inconclusive, because GitHub rejects the whole file when the invocation failed.
func sarifInvocationOf(runs []run) (invocation sarifInvocation) {
	for _, r := range runs {
		var problem string
		switch {
		case r.unfinished():
			problem = " did not finish: "
		case r.status().verdict() == Inconclusive:
			problem = " is inconclusive: "
		}
		if problem != "" {
			invocation.Notifications = append(invocation.Notifications, sarifNotification{"warning", sarifText(r.Title + problem + r.Reason)})
		}
		invocation.Successful = invocation.Successful || r.Verdict != Inconclusive || len(r.findingsAndWarnings()) > 0
	}
	return invocation
}

func sarifResultOf(r run, f *Finding, level string) sarifResult {
	lines := []string{r.headline(f) + " in " + r.Title + "."}
	for _, fact := range slices.Concat(f.factsBeforeCycle(), f.factsAfterCycle(), codeFacts("Rerun", r.Rerun)) {
		lines = append(lines, fact.Label+": "+strings.Join(fact.Values, "; "))
	}
	result := sarifResult{Rule: printable(string(f.Type)), Level: level, Message: sarifText(strings.Join(lines, "\n"))}
	if f.Fingerprint != "" {
		// Set primaryLocationLineHash, the only fingerprint that GitHub reads. Otherwise GitHub
		// computes one that changes with the text near the line.
		result.Fingerprints = map[string]string{toolName + "/v1": f.Fingerprint, "primaryLocationLineHash": f.alertID() + ":1"}
	}
	site := cmp.Or(f.Source, f.Site)
	for _, w := range f.startAndCycle() {
		if w.Site.File != "" {
			site = cmp.Or(site, w.Site)
			related := sarifLocationOf(r.Root, w.Site)
			related.ID, related.Message = len(result.Related)+1, sarifText(joinNonEmpty(" ", w.Writer.String()+":", w.action(), w.Object.String()))
			result.Related = append(result.Related, related)
		}
	}
	result.Locations = []sarifLocation{sarifLocationOf(r.Root, site)}
	return result
}

// sarifLocationOf converts a source line to a SARIF location. It makes a relative path start at the repository's root, as GitHub expects. A
// finding with no file gets the root folder as its location, since SARIF viewers drop a result that has none.
func sarifLocationOf(root string, site Site) sarifLocation {
	uri := url.URL{Path: cmp.Or(site.File, ".")}
	if len(site.File) > 2 && site.File[1:3] == ":/" {
		uri.Path = "/" + site.File // a URI's path needs a slash before a Windows drive, as in /C:/src
	}
	if path.IsAbs(uri.Path) {
		uri.Scheme = "file"
	} else {
		uri.Path = path.Join(root, uri.Path)
	}
	var location sarifLocation
	location.Physical.Artifact.URI, location.Physical.Region.Line = uri.String(), max(site.Line, 1)
	return location
}

// sarifText escapes what SARIF reads as a placeholder or a link, even in plain text.
func sarifText(text string) sarifMessage {
	escape := strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")
	return sarifMessage{escape.Replace(strings.Join(printableLines(text), "\n"))}
}
