package gotest

import (
	"errors"
	"fmt"

	"github.com/kubesettle/kubesettle/reports"
)

// T is the part of testing.T that a check needs to report its result.
type T interface {
	Helper()
	Errorf(format string, args ...any)
}

// Name returns the test's name, or "".
func Name(t T) string {
	if named, ok := t.(interface{ Name() string }); ok {
		return named.Name()
	}
	return Caller()
}

// Conclude saves the results, and passes or fails the test. The test passes if the runs converged, or if all their findings are in the
// baseline. The report is printed either way, so that the user can see what was checked.
func Conclude(t T, report fmt.Stringer, verdict reports.Verdict, results ...*reports.Result) {
	t.Helper()
	passes, err := Passes(verdict, results...)
	err = errors.Join(err, Save(results...))
	// Put the report and the error in one message, since Ginkgo ends a spec at its first failure.
	switch logger, logs := t.(interface{ Logf(string, ...any) }); {
	case err != nil:
		t.Errorf("\n%s\n\nkubesettle: %v", report, err)
	case !passes:
		t.Errorf("\n%s", report)
	case logs && verdict != reports.Converged:
		logger.Logf("\n%s\n\nkubesettle: passed, since every finding is in the baseline", report)
	case logs:
		logger.Logf("\n%s", report)
	}
}
