// Package gotest ties runs to `go test`: its flags and environment variables,
// the command that reruns a test, and the folder that results are saved in.
package gotest

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/internal/judge/explain"
	"github.com/kubesettle/kubesettle/reports"
)

// Each flag can also be set by an environment variable. That is needed for `go test ./...`,
// where a -kubesettle flag would fail every package that does not import kubesettle.
var (
	seed          = flagOrEnv("seed", "run every scenario with this seed")
	backend       = flagOrEnv("backend", "run every scenario on this control plane: sim or envtest")
	reportsFolder = flagOrEnv("reports", "save the result of each check in this folder")
)

func flagOrEnv(name, usage string) func() string {
	variable, value := "KUBESETTLE_"+strings.ToUpper(name), new(string)
	if testing.Testing() {
		flag.StringVar(value, "kubesettle."+name, "", usage+" (or set "+variable+")")
	}
	return func() string { return cmp.Or(*value, os.Getenv(variable)) }
}

// UnsetOverrides unsets KUBESETTLE_SEED and KUBESETTLE_BACKEND, which would otherwise override every run's
// seed and backend. It is for a program that has its own flags for those settings.
func UnsetOverrides() error {
	return errors.Join(os.Unsetenv("KUBESETTLE_SEED"), os.Unsetenv("KUBESETTLE_BACKEND"))
}

// Seed returns the seed that -kubesettle.seed or KUBESETTLE_SEED sets, or else the given one.
func Seed(given uint64) (uint64, error) {
	if seed() == "" {
		return given, nil
	}
	n, err := strconv.ParseUint(seed(), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("-kubesettle.seed or KUBESETTLE_SEED is %q, and must be a whole number from 0", seed())
	}
	return n, nil
}

// Backend returns the backend that -kubesettle.backend or KUBESETTLE_BACKEND sets, or else the given one.
func Backend(given string) string {
	return cmp.Or(backend(), given)
}

// HelperVariable names the environment variable that marks a fuzzer's worker process, which is
// a copy of the test binary. Its value says which fuzzing search the worker runs cases for.
const HelperVariable = "KUBESETTLE_FUZZ_HELPER"

// Save writes results to the folder that -kubesettle.reports or KUBESETTLE_REPORTS names, if any. It does nothing in the fuzzer's
// worker processes.
func Save(results ...*reports.Result) (unsaved error) {
	if reportsFolder() == "" || os.Getenv(HelperVariable) != "" {
		return nil
	}
	for _, result := range results {
		if err := result.Save(fromModuleRoot(reportsFolder())); err != nil {
			unsaved = fmt.Errorf("the result could not be saved: %w", err)
		}
	}
	return unsaved
}

// fromModuleRoot resolves a relative path from the module's root, so that it means the same
// file in every package's tests.
func fromModuleRoot(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(explain.ModuleRoot(), path)
}

var testFunction = regexp.MustCompile(`\.((Test|Fuzz|Example)[^./]*)(\.|$)`)

// Caller returns the name of the Ginkgo spec or test function that is on the stack, or "".
func Caller() string {
	var counters [64]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(2, counters[:])])
	var name string
	var stack []runtime.Frame
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		stack = append(stack, frame)
		if match := testFunction.FindStringSubmatch(frame.Function); match != nil && strings.HasSuffix(frame.File, "_test.go") {
			name = match[1]
		}
	}
	return cmp.Or(specNameOf(stack), name)
}

// Label adds to a result the command that reruns the test, and a source location for each finding.
// If the result has no name, it gets the test's name.
func Label(result *reports.Result, test string) {
	if test == "" {
		return
	}
	result.Name = cmp.Or(result.Name, test)
	Locate(result, testLines)
	result.Rerun = fmt.Sprintf("go test %s %s -kubesettle.seed=%d", packageFolder(), selectorFlag(test), result.Seed)
	if result.Backend == "envtest" {
		result.Rerun += " -kubesettle.backend=envtest"
	}
}

func packageFolder() string {
	dir, _ := os.Getwd()
	relative, err := filepath.Rel(explain.ModuleRoot(), dir)
	if err != nil || relative == "." {
		return "."
	}
	return "./" + filepath.ToSlash(relative)
}

// selectorFlag returns the go test flag that selects one test by name: -run for a Go test, or -ginkgo.focus for a Ginkgo spec.
func selectorFlag(test string) string {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	if top, _, _ := strings.Cut(test, "/"); strings.Contains(test, " ") || !testFunction.MatchString("."+top) {
		return "-ginkgo.focus " + quote(regexp.QuoteMeta(test))
	}
	return "-run " + quote(Pattern(test, ""))
}

// Pattern turns a Go test's name into a regular expression for -run. For example, Pattern("TestA/b", "^") is "^TestA$/^b$". Pass "" as the
// second argument to leave out the "^" anchors.
func Pattern(test, start string) string {
	parts := strings.Split(test, "/")
	for i, part := range parts {
		parts[i] = start + regexp.QuoteMeta(part) + "$"
	}
	return strings.Join(parts, "/")
}
