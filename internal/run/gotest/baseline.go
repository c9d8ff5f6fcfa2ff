package gotest

import (
	"fmt"

	"github.com/kubesettle/kubesettle/reports"
)

var baseline = flagOrEnv("baseline", "pass checks whose findings are all in this file, written by kubesettle report")

// Baseline returns the baseline that was asked for, or nil.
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

// Passes reports whether a check passes: it converged, or a baseline was asked
// for and holds all of its findings.
func Passes(verdict reports.Verdict, results ...*reports.Result) (bool, error) {
	known, err := Baseline()
	if known == nil {
		return err == nil && verdict == reports.Converged, err
	}
	return known.Filter(&reports.Suite{Results: results}).Verdict() == reports.Converged, nil
}
