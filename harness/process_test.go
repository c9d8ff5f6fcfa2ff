//go:build unix

package harness_test

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
)

// This test covers only the errors of harness.Process. The tests that run real operator binaries are in cmd/kubesettle.
func TestProcessSaysWhyItCannotRun(t *testing.T) {
	with := harness.WithProcessOptions
	var log strings.Builder
	for want, c := range map[string]harness.Candidate{
		"it has no command":                 harness.Process("op", nil),
		"is not of the form NAME=value":     harness.Process("op", []string{"true"}, with(harness.ProcessOptions{Env: []string{"DEBUG"}})),
		"are options of Reconciler":         harness.Process("op", []string{"true"}, harness.For(widget(""))),
		"Answer is for candidates in this":  harness.Process("op", []string{"true"}, harness.Answer("db:80", http.NotFoundHandler())),
		"WithManagerOptions is an option":   harness.Process("op", []string{"true"}, harness.WithManagerOptions(func(*manager.Options) {})),
		"has no Deployment default/manager": harness.Process("op", []string{"true"}, with(harness.ProcessOptions{Deployment: types.NamespacedName{Name: "manager"}})),
		"exit status 3\nits last lines:\n  in shop": harness.Process("op", []string{"sh", "-c", `echo "in $NAMESPACE"; exit 3`},
			with(harness.ProcessOptions{Namespace: "shop", Env: []string{"NAMESPACE={{namespace}}"}, Log: &log})),
	} {
		if _, err := harness.Run(t.Context(), scenario(c)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if log.String() != "in shop\n" {
		t.Errorf("the log has %q", log.String())
	}
}
