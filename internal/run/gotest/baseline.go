package gotest

import (
	"fmt"

	"github.com/kubesettle/kubesettle/reports"
)

var baseline = flagOrEnv("baseline", "pass checks whose findings are all in this file, written by kubesettle report")

// Baseline loads the file that -kubesettle.baseline or KUBESETTLE_BASELINE names. It returns nil if neither is set.
func Baseline() (*reports.Baseline, error) {
	if baseline() == "" {
		return nil, nil
	}
	known, err := reports.LoadBaseline(fromModuleRoot(baseline()))
	if err != nil {
		return nil, fmt.Errorf("the baseline could not be read: %w", err)
	}
	return known, nil
}

// Passes reports whether a test should pass with these results: they converged, or the user's baseline file holds all their
// findings.
func Passes(verdict reports.Verdict, results ...*reports.Result) (bool, error) {
	known, err := Baseline()
	if known == nil {
		return err == nil && verdict == reports.Converged, err
	}
	return known.Filter(&reports.Suite{Results: results}).Verdict() == reports.Converged, nil
}
