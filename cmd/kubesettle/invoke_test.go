package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const scenariosFolder = "../../scenarios/"

// invocation is the exit status and output of a finished kubesettle command.
type invocation struct {
	t                   *testing.T
	status              int
	stdout, stderr, log string
}

// executeOnRealClock runs a kubesettle subcommand with --real-clock. Its long --timeout allows for slow machines, and args may
// override it.
func executeOnRealClock(ctx context.Context, t *testing.T, command, stdin string, args ...string) invocation {
	t.Helper()
	return executeWithLog(ctx, t, command, stdin, append([]string{"--real-clock", "--timeout", "3m", "--quiet-for", "2s"}, args...))
}

// runInVirtualTime runs `kubesettle run` with its defaults, so the operator runs in virtual time.
func runInVirtualTime(t *testing.T, args ...string) invocation {
	t.Helper()
	return executeWithLog(t.Context(), t, "run", "", args)
}

func executeWithLog(ctx context.Context, t *testing.T, command, stdin string, args []string) invocation {
	t.Helper()
	var stdout, stderr bytes.Buffer
	logPath := filepath.Join(t.TempDir(), "operator.log")
	args = slices.Concat([]string{command, "--log", logPath}, args)
	status := execute(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	log, _ := os.ReadFile(logPath) // the file does not exist if the operator printed nothing
	return invocation{t, status, stdout.String(), stderr.String(), string(log)}
}

func runOnRealClock(t *testing.T, args ...string) invocation {
	t.Helper()
	return executeOnRealClock(t.Context(), t, "run", "", args...)
}

func (i invocation) wantExit(status int, phrases ...string) invocation {
	i.t.Helper()
	output := i.stdout + i.stderr
	if i.status != status {
		i.t.Fatalf("the exit status is %d, want %d:\n%s\nlog:\n%s", i.status, status, output, i.log)
	}
	return i.wantOutput(phrases...)
}

func (i invocation) wantOutput(phrases ...string) invocation {
	i.t.Helper()
	output := i.stdout + i.stderr
	for _, words := range phrases {
		if !strings.Contains(output, words) {
			i.t.Errorf("it does not say %q:\n%s", words, output)
		}
	}
	return i
}

// runConcurrently starts all the subtests at once. They mostly wait, so t.Parallel, which runs only a few at a time, would be slower.
func runConcurrently(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func testBinary(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// writeScenarioFile writes text to a temporary file and returns its path. SELF in the text becomes the test binary, and HERE this
// package's folder.
func writeScenarioFile(t *testing.T, text string) string {
	t.Helper()
	here, err := os.Getwd()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	text = strings.NewReplacer("SELF", testBinary(t), "HERE", here).Replace(text)
	if err != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
		t.Fatal("cannot write", path)
	}
	return path
}
