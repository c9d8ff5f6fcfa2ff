package reports

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Suite holds the results of several runs, such as the tests of a test suite, the shards of a fuzzing campaign, or one scenario on every
// platform.
type Suite struct {
	Results []*Result `json:"results"`
	// Known holds the results whose findings are all in a Baseline. They fail nothing.
	Known []*Result `json:"known,omitempty"`
}

// Verdict is the worst of the results' verdicts: Diverged, then Inconclusive. An
// empty suite is Inconclusive, so that running nothing cannot pass.
func (s *Suite) Verdict() Verdict { return verdictOf(s.runs()) }

// String gives the scenario-by-platform matrix, and then the report of each
// result that fails or has warnings.
func (s *Suite) String() string { return strings.TrimSuffix(string(renderText(s, false)), "\n") }

// run is one Result within a report, with the title and number under which the report shows it.
type run struct {
	*Result
	// Title names the run, as in "web on istio". No other run in the report has the same Title or Number.
	Title  string
	Number int
	Known  bool
}

func (r *Result) runs() []run { return (&Suite{Results: []*Result{r}}).runs() }

func (s *Suite) runs() []run {
	var runs []run
	taken := map[string]int{}
	for i, result := range slices.Concat(s.Results, s.Known) {
		if result == nil {
			continue
		}
		title := joinNonEmpty(" on ", result.scenario(), strings.Join(result.Platform, " + "))
		if taken[title]++; taken[title] > 1 {
			title = fmt.Sprintf("%s #%d", title, taken[title])
		}
		runs = append(runs, run{Result: result, Title: title, Number: len(runs) + 1, Known: i >= len(s.Results)})
	}
	return runs
}

func (r *Result) scenario() string { return cmp.Or(r.Name, "scenario") }

func (r *Result) platform() string { return cmp.Or(strings.Join(r.Platform, " + "), "stock") }

// runStatus ranks a run's outcome within a suite, from best to worst. It is finer than a verdict.
type runStatus int

const (
	statusConverged       runStatus = iota
	statusRefusedOptional           // admission rejected the workload, but only on a platform that the user did not ask for by name
	statusKnown
	statusRefused
	statusInconclusive
	statusDiverged
)

func (s runStatus) String() string {
	return [...]string{"converged", "refused", "known", "refused", "inconclusive", "diverged"}[s]
}

func (s runStatus) verdict() Verdict {
	return [...]Verdict{Converged, Converged, Converged, Inconclusive, Inconclusive, Diverged}[s]
}

func (r run) status() runStatus {
	switch {
	case r.Known:
		return statusKnown
	case r.Verdict == Converged:
		return statusConverged
	case r.Verdict == Diverged:
		return statusDiverged
	case r.Refused && r.Optional:
		return statusRefusedOptional
	case r.Refused:
		return statusRefused
	}
	return statusInconclusive
}

func (r run) fails() bool { return r.status().verdict() != Converged }

// displayVerdict returns the verdict that sets a run's colour in a report. A run that passes with warnings gets a special value, warning,
// which is not a real verdict.
func (r run) displayVerdict() Verdict {
	if !r.fails() && len(r.Warnings) > 0 {
		return warning
	}
	return r.status().verdict()
}

func byStatus(a, b run) int { return cmp.Compare(a.status(), b.status()) }

func verdictOf(runs []run) Verdict {
	if len(runs) == 0 {
		return Inconclusive
	}
	return slices.MaxFunc(runs, byStatus).status().verdict()
}

// banner returns the verdict in capitals, or "NO NEW FINDINGS" if the runs pass only because of a baseline.
func banner(runs []run) string {
	verdict := verdictOf(runs)
	if verdict == Converged && slices.ContainsFunc(runs, func(r run) bool { return r.Known }) {
		return "NO NEW FINDINGS"
	}
	return strings.ToUpper(string(verdict))
}

// statusCounts counts the runs by status, worst first.
func statusCounts(runs []run) string {
	if len(runs) == 0 {
		return "no results"
	}
	counts := map[runStatus]int{}
	var unfinished, warned int
	for _, r := range runs {
		counts[r.status()]++
		unfinished, warned = unfinished+boolToInt(r.unfinished()), warned+boolToInt(len(r.Warnings) > 0)
	}
	counts[statusRefused], counts[statusRefusedOptional] = counts[statusRefused]+counts[statusRefusedOptional], 0
	var parts []string
	for s := statusDiverged; s >= statusConverged; s-- {
		if counts[s] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[s], s))
		}
	}
	text := pluralize(len(runs), "run", "runs") + ": " + strings.Join(parts, ", ")
	if unfinished > 0 {
		text += fmt.Sprintf("; %d did not finish", unfinished)
	}
	if warned > 0 {
		text += fmt.Sprintf("; %d with warnings", warned)
	}
	return text
}

// section is a run that fails or has warnings, with the titles of the other runs that have the same findings.
type section struct {
	run
	otherTitles []string
}

// sections groups the runs that have the same findings, so that a loop on a
// dozen platforms is printed once. Failures come first.
func sections(runs []run) []section {
	var found []section
	first := map[string]int{}
	for _, r := range runs {
		if r.displayVerdict() == Converged {
			continue
		}
		key := r.groupKey()
		if i, ok := first[key]; ok && key != "" {
			found[i].otherTitles = append(found[i].otherTitles, r.Title)
			continue
		}
		first[key] = len(found)
		found = append(found, section{run: r})
	}
	slices.SortStableFunc(found, func(a, b section) int { return boolToInt(b.fails()) - boolToInt(a.fails()) })
	return found
}

// groupKey returns a key by which a report merges the runs of a scenario that have the same findings and the same Reason. It is
// empty if the run cannot be compared, as when a finding has no fingerprint.
func (r run) groupKey() string {
	var fingerprints []string
	for _, f := range r.findingsAndWarnings() {
		if f.Fingerprint == "" {
			return ""
		}
		fingerprints = append(fingerprints, fmt.Sprint(f.Fingerprint, f.Fields, f.Error))
	}
	if len(fingerprints) == 0 && r.Reason == "" {
		return ""
	}
	slices.Sort(fingerprints)
	return strings.Join(append(fingerprints, r.Name, wordWithDigit.ReplaceAllString(r.Reason, "*"), r.status().String()), "\n")
}

// wordWithDigit matches counts, times and hashes. They are ignored when comparing results' Reasons, so that two platforms that fail in the
// same way are reported together.
var wordWithDigit = regexp.MustCompile(`\w*\d[\w.]*`)

func (s section) heading() string {
	if len(s.otherTitles) == 0 {
		return s.Title
	}
	return s.Title + ", and likewise " + strings.Join(truncateList(s.otherTitles, 3), ", ")
}

func (s section) writeText(p *textPage) {
	if s.fails() {
		s.Result.writeText(p)
	} else {
		p.warnings(s.Result)
	}
}

func (s section) String() string { return strings.TrimSuffix(string(renderText(s, false)), "\n") }
