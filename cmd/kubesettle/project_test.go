package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func chdirToNewProject(t *testing.T) {
	t.Helper()
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Skip("there is no go command:", err)
	}
	t.Setenv("GOCACHE", strings.TrimSpace(string(goCache)))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	sample := "apiVersion: example.com/%s\nkind: App\nmetadata: {name: web}\n"
	for path, text := range map[string]string{
		"PROJECT":                           "domain: example.com\n",
		"go.mod":                            "module example.com/shop\n",
		"cmd/main.go":                       "package main\n\nfunc main() {}\n",
		"config/default/kustomization.yaml": "namespace: shop-system\nnamePrefix: shop-\nresources: [manager.yaml]\n",
		"config/default/manager.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: manager}\n" +
			"spec: {template: {spec: {containers: [{name: manager, env: [{name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]}]}}}\n",
		"config/crd/bases/apps.yaml":        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: apps.example.com}\n",
		"config/samples/kustomization.yaml": "resources: [renamed.yaml]\n",
		"config/samples/v1.yaml":            fmt.Sprintf(sample, "v1"),
		"config/samples/v2.yaml":            fmt.Sprintf(sample, "v2"),
		"mine.yaml":                         "apiVersion: example.com/v1\nkind: App\nmetadata: {name: mine}\n",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		writeFile(t, path, text)
	}
}

func TestABareRunFindsTheProjectsParts(t *testing.T) {
	chdirToNewProject(t)
	t.Chdir("config")
	const installed = "shop-system/shop-manager shop-system/apps.example.com "
	for args, want := range map[string]string{"": installed + "shop-system/web", "-f ../mine.yaml": installed + "shop-system/mine"} {
		var flags scenarioFlags
		var said strings.Builder
		cmd := new(cobra.Command)
		flags.register(cmd)
		cmd.SetErr(&said)
		cmd.SetContext(t.Context())
		if err := cmd.ParseFlags(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		config, err := flags.loadOrDiscover(cmd, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, d := range config.Documents {
			got = append(got, d.Object.GetNamespace()+"/"+d.Object.GetName())
		}
		if strings.Join(got, " ") != want || exec.Command(config.Processes[0].Command[0]).Run() != nil {
			t.Errorf("with %q it loads %v, and runs %v", args, got, config.Processes[0].Command)
		}
		for _, choice := range []string{filepath.FromSlash("config/default"), "built from ./cmd"} {
			if !strings.Contains(said.String(), choice) || !strings.Contains(strings.Join(config.notes, "\n"), choice) {
				t.Errorf("it does not say %q:\n%s", choice, &said)
			}
		}
	}
}

func TestABareRunSaysWhyTheManagerDoesNotBuild(t *testing.T) {
	chdirToNewProject(t)
	writeFile(t, "cmd/main.go", "package main\n\nfunc main() { missing() }\n")
	expectBadInput(t, "run", "undefined: missing")
	if err := os.RemoveAll("cmd"); err != nil {
		t.Fatal(err)
	}
	expectBadInput(t, "run", "put the operator's command after --")
}

func TestABareRunOutsideAProjectAsksForTheOperator(t *testing.T) {
	t.Chdir(t.TempDir())
	expectBadInput(t, "run", "there is no operator to run")
}
