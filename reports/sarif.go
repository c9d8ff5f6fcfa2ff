package reports

import (
	"cmp"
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
		Rules []sarifRule `json:"rules,omitempty"`
	}
	sarifRule struct {
		ID          string       `json:"id"`
		Description sarifMessage `json:"shortDescription"`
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
			} `json:"region,omitzero"`
		} `json:"physicalLocation"`
		Message sarifMessage `json:"message,omitzero"`
	}
)

func renderSARIF(r report) ([]byte, error) {
	runs := r.runs()
	out := sarifRun{Results: []sarifResult{}, Invocations: []sarifInvocation{sarifInvocationOf(runs)}}
	driver := &out.Tool.Driver
	driver.Name = toolName
	reported := map[string]bool{}
	for _, run := range runs {
		for _, f := range run.Findings {
			if run.Known || f.Fingerprint != "" && reported[f.Fingerprint] {
				continue
			}
			reported[f.Fingerprint] = true
			result := sarifResultOf(run, &f)
			out.Results = append(out.Results, result)
			if rule := (sarifRule{result.Rule, sarifText(f.Type.wording().meaning)}); !slices.Contains(driver.Rules, rule) {
				driver.Rules = append(driver.Rules, rule)
			}
		}
	}
	return encodeJSON(sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{out}})
}

// sarifInvocationOf keeps an inconclusive run, which has no findings, from looking clean.
func sarifInvocationOf(runs []run) sarifInvocation {
	var notifications []sarifNotification
	for _, r := range runs {
		if r.standing().verdict() == Inconclusive {
			notifications = append(notifications, sarifNotification{"error", sarifText(r.Title + " is inconclusive: " + r.Reason)})
		}
	}
	return sarifInvocation{Successful: len(runs) > 0 && len(notifications) == 0, Notifications: notifications}
}

func sarifResultOf(r run, f *Finding) sarifResult {
	lines := []string{r.headline(f) + " in " + r.Title + "."}
	for _, fact := range slices.Concat(f.subject(), f.advice(), code("Rerun", r.Rerun)) {
		lines = append(lines, fact.Label+": "+strings.Join(fact.Values, "; "))
	}
	result := sarifResult{Rule: printable(string(f.Type)), Level: "error", Message: sarifText(strings.Join(lines, "\n"))}
	if f.Fingerprint != "" {
		result.Fingerprints = map[string]string{toolName + "/v1": f.Fingerprint}
	}
	site := f.Site
	for _, w := range f.writes() {
		if w.Site.File != "" {
			site = cmp.Or(site, w.Site)
			related := sarifLocationOf(w.Site)
			related.ID, related.Message = len(result.Related)+1, sarifText(join(" ", w.Writer.String()+":", w.action(), w.Object.String()))
			result.Related = append(result.Related, related)
		}
	}
	result.Locations = []sarifLocation{sarifLocationOf(site)}
	return result
}

// sarifLocationOf puts a finding with no site, such as a binary's, at the
// project's root, since viewers drop a result that has no location.
func sarifLocationOf(site Site) sarifLocation {
	uri := url.URL{Path: cmp.Or(site.File, ".")}
	if len(site.File) > 2 && site.File[1:3] == ":/" {
		uri.Path = "/" + site.File // a Windows drive
	}
	if path.IsAbs(uri.Path) {
		uri.Scheme = "file"
	}
	var location sarifLocation
	location.Physical.Artifact.URI, location.Physical.Region.Line = uri.String(), max(site.Line, 0)
	return location
}

// sarifText escapes what SARIF reads as a placeholder or a link, even in plain text.
func sarifText(text string) sarifMessage {
	escape := strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")
	return sarifMessage{escape.Replace(strings.Join(printableLines(text), "\n"))}
}
