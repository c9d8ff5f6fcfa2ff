package main

import (
	"os/exec"
	"testing"
)

// This test runs kubesettle as a command, and imports none of its packages. If your go.mod cannot list kubesettle as a tool, use "go
// run github.com/kubesettle/kubesettle/cmd/kubesettle@latest run" instead.
func TestTheBinarySettles(t *testing.T) {
	run := exec.CommandContext(t.Context(), "go", "tool", "kubesettle", "run")
	run.Dir = ".."
	if report, err := run.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, report)
	}
}
