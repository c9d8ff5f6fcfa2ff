package main

import (
	"testing"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

// The example workflow must have the three permissions that GitHub's page "Uploading a SARIF file to GitHub" requires in a private
// repository.
func TestTheExampleWorkflowMayUploadSARIF(t *testing.T) {
	workflow, err := manifest.DecodeFile("../../examples/site-operator/.github/workflows/kubesettle.yml")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"security-events": "write", "actions": "read", "contents": "read"} {
		if got := workflow[0].Field("jobs").Field("report").Field("permissions").Field(name).Value(); got != want {
			t.Errorf("%s is %v, want %s", name, got, want)
		}
	}
}
