package testrun

import (
	"fmt"

	"github.com/kubesettle/kubesettle/reports"
)

// T is the part of a test that a check reports to.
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

// Conclude saves the results, and fails the test with the report unless the
// verdict is Converged. Then it logs the report, which shows how far the run got.
func Conclude(t T, report fmt.Stringer, verdict reports.Verdict, results ...*reports.Result) {
	t.Helper()
	var unsaved error
	for _, result := range results {
		if err := Save(result); err != nil {
			unsaved = err
		}
	}
	// Ginkgo ends a spec at its first failure, so both go in one message.
	switch logger, logs := t.(interface{ Logf(string, ...any) }); {
	case unsaved != nil:
		t.Errorf("\n%s\n\nkubesettle: the result could not be saved: %v", report, unsaved)
	case verdict != reports.Converged:
		t.Errorf("\n%s", report)
	case logs:
		logger.Logf("\n%s", report)
	}
}
