package scenariofile

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/reports"
)

const version1 = "testdata/v1/scenario.yaml"

func TestVersion1StillOpens(t *testing.T) {
	got, err := Load(version1)
	if err != nil {
		t.Fatal(err)
	}
	var upgrades []Process
	if err := buildSteps(got, &upgrades); err != nil {
		t.Fatal(err)
	}
	if len(got.Documents) != 2 || len(got.Steps) != 10 {
		t.Errorf("got %d objects and %d steps, want 2 and 10", len(got.Documents), len(got.Steps))
	}
	got.Documents, got.Steps, got.Processes = nil, nil, append(got.Processes, upgrades...)
	dir := filepath.Dir(version1)
	want := &File{
		Name: "everything", Namespace: "shop", Platforms: []string{"pull-secrets=regcred", "all"}, Seed: 7, Strict: true, Backend: "envtest",
		Processes: []Process{
			{"manager", []string{filepath.Join(dir, "bin/manager"), "--probe=:{{port}}"}, map[string]string{"MODE": "fast"}, filepath.Join(dir, "work"), "none", 9443, nil, nil},
			{Name: "rival", Command: []string{"python3", "rival.py"}, Workdir: dir},
			{Name: "manager", Command: []string{filepath.Join(dir, "bin/manager-2")}, Workdir: dir},
		},
		Require: []Condition{{"Ready", "", "", "Ready", "True"}, {"Widget/first:Degraded=False", "Widget", "first", "Degraded", "False"}},
		Allow:   []harness.Allowance{{Finding: reports.Churn, Kind: "Secret", Namespace: "shop", Name: "tls-*", Field: "data", Reason: "it rotates"}},
		Limits:  harness.Limits{Horizon: 20 * time.Second, Timeout: 2 * time.Minute, Iterations: 1000, ChangesPerObject: 100, ForcedPasses: 10},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Condition{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// buildSteps builds every step of a scenario file. For each step that upgrades the operator, it appends the new version's Process to
// upgrades.
func buildSteps(f *File, upgrades *[]Process) error {
	for _, step := range f.Steps {
		_, err := step(StepContext{Documents: f.Documents, Candidate: func(p Process) (harness.Candidate, error) {
			*upgrades = append(*upgrades, p)
			return harness.Candidate{}, nil
		}})
		if err != nil {
			return err
		}
	}
	return nil
}

func TestMistakesNameTheirLineAndCause(t *testing.T) {
	const v1 = "version: 1\n"
	for text, want := range map[string]string{
		"":                                  "s.yaml: the scenario is empty",
		"name: x":                           `s.yaml:1: a scenario needs the key "version: 1"`,
		"version: 2\nnovelty: true":         "s.yaml:1: the scenario has version 2",
		"apiVersion: v1\nkind: Pod":         "give it to -f",
		v1 + "---\n" + v1:                   "s.yaml:3: a scenario is one document",
		v1 + "platform: [eks]":              `s.yaml:2: unknown key "platform" in the document; did you mean "platforms"?`,
		v1 + "platforms:\n- autopilto":      `s.yaml:3: unknown platform "autopilto"; did you mean "autopilot"?`,
		v1 + "manifests: [absent]":          "s.yaml:2: ./absent: no such file",
		v1 + "limits: {timeout: 30}":        "s.yaml:2: limits.timeout is invalid: 30 is not a positive time with a unit",
		v1 + "processes: [{name: a}]":       "s.yaml:2: a process needs a command",
		v1 + "steps:\n- {}":                 "s.yaml:3: a step has exactly one of",
		v1 + "steps:\n- patch:":             "s.yaml:3: patch is empty",
		v1 + "steps:\n- delete: {kind: X}":  "s.yaml:3: the step needs the kind and the name",
		v1 + "allow: [{reason: all}]":       "s.yaml:2: the allowance has no scope",
		v1 + "allow: [{kind: Pod}]":         "s.yaml:2: the allowance has no reason",
		v1 + "requireConditions: [Ready=1]": `s.yaml:2: the condition "Ready=1" is not of the form`,

		v1 + "processes:\n- command: [a]\n- command: [b/a]": `s.yaml:4: two processes are named "a"`,
		v1 + "allow: [{finding: chrun, reason: r}]":         `s.yaml:2: finding cannot be "chrun"; did you mean "churn"?`,
		v1 + "steps:\n- assert: {kind: Deploymnt, name: a}": `s.yaml:3: unknown kind "Deploymnt"; did you mean "Deployment"?`,
	} {
		f, err := reader{".", manifest.Load, platform.Parse}.read("s.yaml", strings.NewReader(text))
		if err == nil {
			err = buildSteps(f, new([]Process))
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestFieldsMatchAsASubset(t *testing.T) {
	object := parse(t, `{spec: {replicas: 3, ports: [{name: a, port: 1}, {name: b, port: 2}]}, data: {key: hunter22}}`)
	for fields, want := range map[string]string{
		`{spec: {replicas: 3, ports: [{name: b}], paused: null}}`: "",
		`{spec: {replicas: "3"}}`:                                 `spec.replicas is 3, and not "3"`,
		`{spec: {ports: [{name: a, port: 2}]}}`:                   "none of the 2 items of spec.ports matches item 1 of the assertion",
		`{spec: {ports: []}}`:                                     "spec.ports is not empty",
		`{status: {phase: Done}}`:                                 `status.phase is absent, and not "Done"`,
	} {
		if err := checkSubset(parse(t, fields), object, "", false); (err == nil) != (want == "") || err != nil && err.Error() != want {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
	if err := checkSubset(parse(t, `{data: {key: other}}`), object, "", true); err == nil || err.Error() != "data.key differs" {
		t.Errorf("for a Secret, got %v", err)
	}
}

func TestConditionSaysWhatItFound(t *testing.T) {
	object := &unstructured.Unstructured{Object: parse(t,
		`{kind: Widget, metadata: {namespace: shop, name: w}, status: {conditions: [{type: Ready, status: "False", reason: NoLicense}]}}`)}
	for text, want := range map[string]string{
		"Ready":                 "Widget shop/w has Ready=False: NoLicense",
		"condition=ready=false": "",
		"Synced":                "Widget shop/w has no condition Synced",
	} {
		condition, err := ParseCondition(text)
		if err == nil {
			err = condition.checkObject(object)
		}
		if (err == nil) != (want == "") || err != nil && err.Error() != want {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func parse(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

// FuzzRead checks that no scenario file makes the parser panic, and that every error starts with the file's name.
func FuzzRead(f *testing.F) {
	sample, err := os.ReadFile(version1)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`{"version": 1, "steps": [null, {"apply": [[]]}, {"upgrade": {"name": "a"}}], "processes": [null], "allow": [null]}`))
	f.Add([]byte("version: 1\nobjects: &a [{apiVersion: v1, kind: List, items: []}]\nsteps: [{apply: *a}, {wait: ~}]\nmanifests: [~]"))
	offline := reader{
		dir:           ".",
		loadManifests: func(...string) ([]manifest.Document, error) { return manifest.Load("testdata/v1/crd.yaml") },
		parsePlatform: func(string) (platform.Behavior, error) { return platform.Behavior{}, nil },
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := offline.read("fuzzed.yaml", bytes.NewReader(data))
		if err == nil {
			err = buildSteps(file, new([]Process))
		}
		if err != nil && !strings.HasPrefix(err.Error(), "fuzzed.yaml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
