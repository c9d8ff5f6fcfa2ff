package reports

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// Baseline lists the findings that a team already knows of, so that only new ones fail.
type Baseline struct {
	Findings []KnownFinding `json:"findings"`
}

// KnownFinding is an entry of a Baseline. In each run it excuses one finding with the same Fingerprint. If the entry lists Fields,
// the finding may involve no other field. If the entry has an Error, the finding's Error must be the same.
type KnownFinding struct {
	Fingerprint string   `json:"fingerprint"`
	Scenario    string   `json:"scenario,omitempty"`
	Summary     string   `json:"summary,omitempty"`
	Fields      []string `json:"fields,omitempty"`
	Error       string   `json:"error,omitempty"`
}

func (k KnownFinding) covers(f KnownFinding) bool {
	unknown := func(field string) bool {
		return !slices.ContainsFunc(k.Fields, func(known string) bool {
			return fieldpath.Within(fieldpath.WithoutItems(field), fieldpath.WithoutItems(known))
		})
	}
	return f.Fingerprint != "" && k.Fingerprint == f.Fingerprint && (k.Error == "" || k.Error == f.Error) &&
		(len(k.Fields) == 0 || !slices.ContainsFunc(f.Fields, unknown))
}

func (f *Finding) baselineEntry(scenario string) KnownFinding {
	return KnownFinding{f.Fingerprint, scenario, f.title(), f.Fields, f.Error}
}

// String describes the entry on one line.
func (k KnownFinding) String() string {
	return printable(joinNonEmpty(" ", joinNonEmpty(": ", k.Scenario, k.Summary), parenthesize(k.Fingerprint)))
}

// Baseline lists each of the suite's findings once, in an order that keeps diffs small.
func (s *Suite) Baseline() *Baseline {
	inOrder := func(a, b KnownFinding) int {
		return cmp.Or(cmp.Compare(a.Scenario, b.Scenario), cmp.Compare(a.Fingerprint, b.Fingerprint), cmp.Compare(a.Summary, b.Summary),
			slices.Compare(a.Fields, b.Fields), cmp.Compare(a.Error, b.Error))
	}
	runs := slices.Clone(s.runs())
	slices.SortFunc(runs, func(a, b run) int {
		return slices.CompareFunc(entriesFor(a.Name, a.Findings), entriesFor(b.Name, b.Findings), inOrder)
	})
	baseline := &Baseline{Findings: []KnownFinding{}}
	for _, r := range runs {
		baseline.Findings = append(baseline.Findings, entriesFor(r.Name, baseline.newFindings(r.Findings))...)
	}
	slices.SortFunc(baseline.Findings, inOrder)
	return baseline
}

func entriesFor(scenario string, findings []Finding) (entries []KnownFinding) {
	for _, f := range findings {
		if f.Fingerprint != "" {
			entries = append(entries, f.baselineEntry(scenario))
		}
	}
	return entries
}

// newFindings returns the findings of one run that the baseline does not cover. Each baseline entry excuses only one finding, because two
// different loops can share a fingerprint, as when both write through one helper function.
func (b *Baseline) newFindings(findings []Finding) []Finding {
	unused, findings := slices.Clone(b.Findings), slices.Clone(findings)
	// First match each entry to a finding on the object that the entry names. Then let the remaining entries match findings on any object.
	for _, anyObject := range []bool{false, true} {
		findings = slices.DeleteFunc(findings, func(f Finding) bool {
			found := f.baselineEntry("")
			i := slices.IndexFunc(unused, func(k KnownFinding) bool { return k.covers(found) && (anyObject || k.Summary == found.Summary) })
			if i >= 0 {
				unused = slices.Delete(unused, i, i+1)
			}
			return i >= 0
		})
	}
	return findings
}

// Filter returns a copy of s without the findings that are in the baseline. If the baseline has all the findings of a Diverged result, that
// result moves to Suite.Known. The exception is a run that did not finish, whose result becomes Inconclusive.
func (b *Baseline) Filter(s *Suite) *Suite {
	filtered := &Suite{}
	for _, r := range s.runs() {
		fresh := b.newFindings(r.Findings)
		switch known := len(r.Findings) - len(fresh); {
		case known == 0:
			filtered.Results = append(filtered.Results, r.Result)
		case len(fresh) == 0 && r.Verdict == Diverged && r.Reason == "":
			filtered.Known = append(filtered.Known, r.Result)
		default:
			rest := *r.Result
			if rest.Findings = fresh; len(fresh) == 0 {
				rest.Verdict = Inconclusive
			}
			rest.Notes = append(slices.Clone(r.Notes), pluralize(known, "more finding is", "more findings are")+" in the baseline")
			filtered.Results = append(filtered.Results, &rest)
		}
	}
	return filtered
}

// Stale returns the baseline's entries that match no finding in s. If s covers every scenario, those findings have been fixed and the
// entries can be removed. Pass the original suite, since [Baseline.Filter] removes the findings that match.
func (b *Baseline) Stale(s *Suite) []KnownFinding {
	return slices.DeleteFunc(slices.Clone(b.Findings), func(k KnownFinding) bool {
		return slices.ContainsFunc(s.runs(), func(r run) bool {
			return slices.ContainsFunc(r.Findings, func(f Finding) bool { return k.covers(f.baselineEntry("")) })
		})
	})
}

// WriteFile atomically replaces the file at path with the baseline as JSON.
func (b *Baseline) WriteFile(path string) error {
	data, err := encodeJSON(struct {
		Version  int            `json:"version"`
		Findings []KnownFinding `json:"findings"`
	}{version, append([]KnownFinding{}, b.Findings...)})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data, fileMode)
}

// LoadBaseline reads a file that Baseline.WriteFile wrote.
func LoadBaseline(path string) (*Baseline, error) {
	values, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Baseline
		Verdict Verdict `json:"verdict"`
	}
	if err := unmarshalVersioned(values[0], &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(values) > 1 || file.Verdict != "" || file.Findings == nil {
		return nil, fmt.Errorf(`%s: not a baseline: expected one object with "findings" and no "verdict"`, path)
	}
	if i := slices.IndexFunc(file.Findings, func(k KnownFinding) bool { return k.Fingerprint == "" }); i >= 0 {
		return nil, fmt.Errorf(`%s: finding %d has no "fingerprint"`, path, i+1)
	}
	return &file.Baseline, nil
}
