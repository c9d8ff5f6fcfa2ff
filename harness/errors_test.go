package harness_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
)

type unregistered struct{ corev1.ConfigMap }

func TestAScenarioThatCannotRunNamesCauseAndRemedy(t *testing.T) {
	t.Parallel()
	crd, err := os.ReadFile("testdata/crds/widgets.yaml")
	if err != nil {
		t.Fatal(err)
	}
	file := func(content string) []string {
		path := filepath.Join(t.TempDir(), "crd.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{path}
	}
	setup := func(f func() error) []harness.Candidate {
		return []harness.Candidate{harness.Manager("op", func(context.Context, manager.Manager) error { return f() })}
	}
	for name, test := range map[string]struct {
		spoil func(*harness.Scenario)
		says  []string
	}{
		"no candidate":       {func(s *harness.Scenario) { s.Candidates = nil }, []string{"no candidate", "Scenario.Candidates"}},
		"an empty candidate": {func(s *harness.Scenario) { s.Candidates = []harness.Candidate{{}} }, []string{"harness.Manager"}},
		"one name twice":     {func(s *harness.Scenario) { s.Candidates = append(s.Candidates, s.Candidates[0]) }, []string{`two candidates are named "op"`}},
		"a missing CRD file": {func(s *harness.Scenario) { s.CRDs = []string{"nowhere"} }, []string{"Scenario.CRDs", "nowhere", "to fix it"}},
		"broken YAML":        {func(s *harness.Scenario) { s.CRDs = file("kind: [") }, []string{"crd.yaml", "to fix it"}},
		"no CRD in the file": {func(s *harness.Scenario) { s.CRDs = file("{apiVersion: v1, kind: Secret, metadata: {name: s}}") }, []string{"Scenario.Manifests"}},
		"an invalid CRD": {func(s *harness.Scenario) {
			s.CRDs = file(strings.Replace(string(crd), "type: integer", "type: whole", 1))
		},
			[]string{"crd.yaml:1", "whole", "to fix it"}},
		"an object with no CRD":  {func(s *harness.Scenario) { s.CRDs = nil }, []string{"Scenario.Objects[0]", "Scenario.CRDs"}},
		"a watch with no CRD":    {func(s *harness.Scenario) { s.CRDs, s.Objects = nil, nil }, []string{`candidate "op"`, "Widget", "Scenario.CRDs"}},
		"an unregistered object": {func(s *harness.Scenario) { s.Objects = []client.Object{&unregistered{}} }, []string{"unregistered", "Scenario.Scheme"}},
		"an unregistered watch": {func(s *harness.Scenario) {
			s.Candidates[0] = operator("op", setsFixedConfig, harness.For(&unregistered{}))
		},
			[]string{"unregistered", "Scenario.Scheme"}},
		"a nil object": {func(s *harness.Scenario) { s.Objects = []client.Object{(*corev1.Pod)(nil)} }, []string{"Scenario.Objects[0] is nil"}},
		"a refused object": {func(s *harness.Scenario) {
			s.Objects = append(s.Objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "empty"}})
		}, []string{"Scenario.Objects[1]", "spec.containers", "correct the object"}},
		"a failing setup":    {func(s *harness.Scenario) { s.Candidates = setup(func() error { return errors.New("no licence") }) }, []string{"no licence", "to fix it"}},
		"a panicking setup":  {func(s *harness.Scenario) { s.Candidates = setup(func() error { panic("oops") }) }, []string{"errors_test.go", "oops"}},
		"a failing step":     {func(s *harness.Scenario) { s.Steps = []harness.Step{harness.Patch(widget("absent"), "{}")} }, []string{"step 1, patch Widget shop/absent", "not found"}},
		"an unknown name":    {func(s *harness.Scenario) { s.Steps = []harness.Step{harness.Restart("other")} }, []string{`no candidate is named "other"`}},
		"no scope":           {func(s *harness.Scenario) { s.Allow = []harness.Allowance{{Name: "*", Reason: "all"}} }, []string{"no scope"}},
		"no reason":          {func(s *harness.Scenario) { s.Allow = []harness.Allowance{{Kind: "Pod"}} }, []string{"no Reason"}},
		"a negative limit":   {func(s *harness.Scenario) { s.Limits.ForcedPasses = -1 }, []string{"negative"}},
		"an unknown backend": {func(s *harness.Scenario) { s.Backend = "kind" }, []string{`no backend "kind"`}},
		"a panicking rival": {func(s *harness.Scenario) {
			s.Platform = []platform.Behavior{platform.Writer("rival", func(*corev1.ConfigMap) { panic("oops") })}
		}, []string{"rival", "oops"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario(operator("op", setsFixedConfig))
			test.spoil(&s)
			result, err := harness.Run(t.Context(), s)
			if err == nil {
				t.Fatalf("it ran:\n%s", result)
			}
			t.Log(err)
			mustSay(t, err.Error(), test.says...)
		})
	}
}

type recordingT struct{ errors, fatals []string }

func (*recordingT) Helper()      {}
func (*recordingT) Name() string { return "TestShop/a+b" }

func (r *recordingT) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func (r *recordingT) Fatalf(format string, args ...any) {
	r.fatals = append(r.fatals, fmt.Sprintf(format, args...))
}

func TestCheckFailsTheTestUnlessConverged(t *testing.T) {
	t.Parallel()
	var converged, diverged, broken recordingT
	harness.Check(&converged, scenario(operator("op", setsFixedConfig)))
	harness.Check(&diverged, scenario(operator("op", replacePod)))
	harness.Check(&broken, scenario())
	if len(converged.errors)+len(converged.fatals) != 0 || len(diverged.errors) != 1 || len(broken.fatals) != 1 {
		t.Fatalf("converged: %v, diverged: %v, broken: %v", converged, diverged, broken)
	}
	mustSay(t, diverged.errors[0], "DIVERGED", `go test ./harness -run 'TestShop$/a\+b$' -kubesettle.seed=0`)
}
