package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Suite is the results of several runs: a test suite's, a fuzzing campaign's
// shards, or one scenario's on every platform.
type Suite struct {
	Results []*Result `json:"results"`
	// Known holds the results whose findings are all in a Baseline. They fail nothing.
	Known []*Result `json:"known,omitempty"`
}

// Verdict is the worst of the results' verdicts: Diverged, then Inconclusive. An
// empty suite is Inconclusive, so that running nothing cannot pass.
func (s *Suite) Verdict() Verdict { return verdictOf(s.runs()) }

// String gives the scenario-by-platform matrix, and then the report of each
// result that did not converge.
func (s *Suite) String() string { return strings.TrimSuffix(string(renderText(s, false)), "\n") }

// run is a result in its place in a report.
type run struct {
	*Result
	// Title is unique in the report, and so is Number.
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
		title := join(" on ", result.scenario(), strings.Join(result.Platform, " + "))
		if taken[title]++; taken[title] > 1 {
			title = fmt.Sprintf("%s #%d", title, taken[title])
		}
		runs = append(runs, run{Result: result, Title: title, Number: len(runs) + 1, Known: i >= len(s.Results)})
	}
	return runs
}

func (r *Result) scenario() string { return cmp.Or(r.Name, "scenario") }

func (r *Result) platform() string { return cmp.Or(strings.Join(r.Platform, " + "), "stock") }

// standing is a verdict as a suite tells them apart, from best to worst.
type standing int

const (
	standsConverged standing = iota
	standsKnown
	standsRefused
	standsInconclusive
	standsDiverged
)

func (s standing) String() string {
	return [...]string{"converged", "known", "refused", "inconclusive", "diverged"}[s]
}

func (s standing) verdict() Verdict {
	return [...]Verdict{Converged, Converged, Inconclusive, Inconclusive, Diverged}[s]
}

func (r run) standing() standing {
	switch {
	case r.Known:
		return standsKnown
	case r.Verdict == Converged:
		return standsConverged
	case r.Verdict == Diverged:
		return standsDiverged
	case r.Refused:
		return standsRefused
	}
	return standsInconclusive
}

func (r run) fails() bool { return r.standing().verdict() != Converged }

func byStanding(a, b run) int { return cmp.Compare(a.standing(), b.standing()) }

func verdictOf(runs []run) Verdict {
	if len(runs) == 0 {
		return Inconclusive
	}
	return slices.MaxFunc(runs, byStanding).standing().verdict()
}

// banner is the verdict in capitals. It does not call known loops converged.
func banner(runs []run) string {
	verdict := verdictOf(runs)
	if verdict == Converged && slices.ContainsFunc(runs, func(r run) bool { return r.Known }) {
		return "NO NEW FINDINGS"
	}
	return strings.ToUpper(string(verdict))
}

// tally counts the runs by standing, worst first.
func tally(runs []run) string {
	if len(runs) == 0 {
		return "no results"
	}
	counts := map[standing]int{}
	for _, r := range runs {
		counts[r.standing()]++
	}
	var parts []string
	for s := standsDiverged; s >= standsConverged; s-- {
		if counts[s] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[s], s))
		}
	}
	return count(len(runs), "run", "runs") + ": " + strings.Join(parts, ", ")
}

// failure is a run that fails, and the others with the very same findings.
type failure struct {
	run
	alike []string
}

// failures keeps a loop that shows on a dozen platforms from being told a dozen times.
func failures(runs []run) []failure {
	var found []failure
	first := map[string]int{}
	for _, r := range runs {
		if !r.fails() {
			continue
		}
		key := r.identity()
		if i, ok := first[key]; ok && key != "" {
			found[i].alike = append(found[i].alike, r.Title)
			continue
		}
		first[key] = len(found)
		found = append(found, failure{run: r})
	}
	return found
}

// identity is the same for two runs of a scenario with the same findings, and
// empty where there is no telling.
func (r *Result) identity() string {
	var fingerprints []string
	for _, f := range r.Findings {
		fingerprints = append(fingerprints, f.Fingerprint)
	}
	if len(fingerprints) == 0 || slices.Contains(fingerprints, "") {
		return ""
	}
	slices.Sort(fingerprints)
	return r.Name + "\n" + strings.Join(fingerprints, "\n")
}

func (f failure) heading() string {
	if len(f.alike) == 0 {
		return f.Title
	}
	return f.Title + ", and likewise " + strings.Join(abridge(f.alike, 3), ", ")
}
