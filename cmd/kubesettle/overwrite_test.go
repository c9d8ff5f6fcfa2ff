package main

import (
	"os"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/reports"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

func expectBadInput(t *testing.T, args, want string) {
	t.Helper()
	var output strings.Builder
	if status := execute(t.Context(), strings.Fields(args), nil, &output, &output); status != exitBadInput || !strings.Contains(output.String(), want) {
		t.Errorf("%s: status %d, want %d and %q:\n%s", args, status, exitBadInput, want, &output)
	}
}

func TestNoOutputOverwritesAnInputOrAnotherOutput(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string]string{
		"app.yaml":  "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kubesettle}\n",
		"s.yaml":    "version: 1\nprocesses: [{command: [./op.sh]}]\n",
		"acme.yaml": "name: acme\n",
		"op.sh":     "#!/bin/sh\n",
	}
	for path, text := range files {
		writeFile(t, path, text)
	}
	if err := os.Symlink(".", "here"); err != nil {
		t.Skip(err)
	}
	for args, want := range map[string]string{
		"run -f app.yaml --json here/app.yaml -- ./op.sh":     "--json would overwrite the input here/app.yaml",
		"fuzz -f . --html app.yaml -- ./op.sh":                "--html would overwrite the manifests in app.yaml",
		"run --scenario s.yaml --log s.yaml":                  "--log would overwrite the input s.yaml",
		"run --scenario s.yaml --log op.sh":                   "--log would overwrite the input op.sh",
		"run --json out --html ./here/out -- ./op.sh":         "--json and --html both write to",
		"run --json kubesettle.log -- ./op.sh":                "--json and --log both write to",
		"run --platform acme.yaml --log acme.yaml -- ./op.sh": "would overwrite the YAML in acme.yaml",
		"run --json - --sarif - -- ./op.sh":                   "--json and --sarif both write to",
		"run --junit here -- ./op.sh":                         "here is a folder",
	} {
		expectBadInput(t, args, want)
	}
	for path, want := range files {
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s now holds %s", path, got)
		}
	}
}

func TestAFailedCommandLeavesNoOldPass(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, args := range []string{"run -f missing.yaml OUT -- true", "run --bogus OUT -- true", "fuzz --seed x OUT", "report missing OUT"} {
		for _, file := range fileFormats {
			if err := (&reports.Result{Verdict: reports.Converged}).WriteFile("old", file.format); err != nil {
				t.Fatal(err)
			}
			expectBadInput(t, strings.Replace(args, "OUT", "--"+string(file.format)+" old", 1), "error:")
			if got, _ := os.ReadFile("old"); !strings.Contains(string(got), "ended before it wrote this report") {
				t.Errorf("%s leaves this %s: %.300s", args, file.format, got)
			}
		}
	}
	writeFile(t, "notes.md", "mine")
	expectBadInput(t, "run --bogus --markdown=notes.md", "error:")
	if got, _ := os.ReadFile("notes.md"); string(got) != "mine" {
		t.Errorf("a file that is no report now holds %s", got)
	}
}
