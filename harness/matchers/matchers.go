// Package matchers has Gomega matchers for scenarios and their results:
//
//	Expect(scenario).To(Converge())
//	Expect(scenario).To(HaveFinding(reports.Recreate, "spec.imagePullSecrets"))
//
// Each takes a [harness.Scenario], which it runs, or a [reports.Result] or
// [reports.Suite]. Results are saved as [harness.Check] saves them, and the
// failure message is the text report. An inconclusive result proves nothing
// either way, so it fails NotTo as well as To.
//
// The package does not import Ginkgo, and works as well with gomega.NewWithT.
package matchers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/gomega/types"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// Converge succeeds if the writes stop, and stay stopped. As with
// [harness.Check], findings in the file that KUBESETTLE_BASELINE names do not count.
func Converge() types.GomegaMatcher {
	return &matcher{expectation: "converge", predicate: func(o outcome) (bool, error) {
		return gotest.Passes(o.Verdict(), o.Results...)
	}}
}

// HaveFinding succeeds if there is a finding of this type that has all of the fields. A field
// is a path as reports print it, and also covers the fields below it. List items may be left
// out: "spec.containers.resources" covers the resources of every container.
func HaveFinding(findingType reports.FindingType, fields ...string) types.GomegaMatcher {
	expectation := fmt.Sprintf("have a finding of type %s", findingType)
	if len(fields) > 0 {
		expectation += " on " + strings.Join(fields, " and ")
	}
	matches := func(f reports.Finding) bool {
		return f.Type == findingType && slicesx.All(fields, func(field string) bool { return hasField(f, field) })
	}
	m := &matcher{expectation: expectation, predicate: func(o outcome) (bool, error) {
		return slices.ContainsFunc(o.Results, func(r *reports.Result) bool { return slices.ContainsFunc(r.Findings, matches) }), nil
	}}
	switch {
	case !slices.Contains(judge.FindingTypes, findingType):
		m.argumentErr = fmt.Errorf("%q is not a type of finding; the types are %v", findingType, judge.FindingTypes)
	case slices.Contains(fields, ""):
		m.argumentErr = fmt.Errorf("a field is empty; to match any, write HaveFinding(%q)", findingType)
	}
	return m
}

func hasField(f reports.Finding, field string) bool {
	return slices.ContainsFunc(f.Fields, func(path string) bool {
		return fieldpath.Within(path, field) || fieldpath.Within(fieldpath.WithoutItems(path), field)
	})
}

// matcher checks one expectation about a run's results.
type matcher struct {
	expectation string
	predicate   func(outcome) (bool, error)
	// argumentErr is what was wrong with the matcher's arguments.
	argumentErr error
	// report is the text report from the last call of Match. The failure message reuses it, since running the scenario again might give
	// another result.
	report string
}

// Match returns an error, and not just false, if the arguments are bad, the scenario cannot run, or the verdict is inconclusive.
// Returning false would make a NotTo assertion pass.
func (m *matcher) Match(actual any) (bool, error) {
	if m.argumentErr != nil {
		return false, fmt.Errorf("kubesettle: %w", m.argumentErr)
	}
	o, err := outcomeOf(actual)
	if err != nil {
		return false, fmt.Errorf("kubesettle: %w", err)
	}
	m.report = o.report
	holds, err := m.predicate(o)
	if err = errors.Join(err, gotest.Save(o.Results...)); err != nil {
		return false, fmt.Errorf("%s\n\nkubesettle: %w", o.report, err)
	}
	if o.Verdict() == reports.Inconclusive {
		return false, fmt.Errorf("the run does not show whether the scenario would %s:\n\n%s", m.expectation, o.report)
	}
	return holds, nil
}

func (m *matcher) FailureMessage(any) string {
	return fmt.Sprintf("Expected the scenario to %s:\n\n%s", m.expectation, m.report)
}

func (m *matcher) NegatedFailureMessage(any) string {
	return fmt.Sprintf("Expected the scenario not to %s:\n\n%s", m.expectation, m.report)
}
