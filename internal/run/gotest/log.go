package gotest

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Logf writes to the test's log, if t has a Logf method. go test shows that log on failure and with -v.
func Logf(t T, format string, args ...any) {
	t.Helper()
	if logger, ok := t.(interface{ Logf(string, ...any) }); ok {
		logger.Logf(format, args...)
	}
}

// ShowLog puts what the candidates logged in the test's log.
func ShowLog(t T, lines []string) {
	t.Helper()
	if len(lines) > 0 {
		Logf(t, "the candidates logged:\n%s", strings.Join(lines, "\n"))
	}
}

// ForwardLog sends what the candidates logged to the logger of ctrl.SetLogger, for
// callers that have no testing.T. Ginkgo suites direct that logger to the spec's output.
func ForwardLog(lines []string) {
	if !testing.Testing() {
		return
	}
	for _, line := range lines {
		log.Log.Info(line)
	}
}
