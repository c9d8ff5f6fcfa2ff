//go:build unix

package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kubesettle/kubesettle/cmd/kubesettle/internal/bundle"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/run/sandbox"
)

func TestMistakesExitWith2AndSayWhatToDo(t *testing.T) {
	const widget = "# a sample\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"
	for line, want := range map[string]string{
		"run":                                                "there is no operator to run",
		"run ./operator":                                     "and -- before the operator's command",
		"run --platforms eks -- true":                        "did you mean --platform?",
		"run --platform autopilto -- true":                   `did you mean "autopilot"?`,
		"run --quiet-for 0s -- true":                         "must be more than zero",
		"run --backend real -- true":                         "choose sim or envtest",
		"run -n Shop -- true":                                "cannot be a namespace",
		"run -f testdata/bundel.yaml -- true":                "did you mean testdata/bundle.yaml?",
		"run -f - -- true":                                   "standard input:2: creating Widget w",
		"run -e KUBECONFIG=config -- true":                   "could lead the binary to a real cluster",
		"run --workdir absent -- true":                       "absent, is not a folder",
		"run --require-condition Ready -- true":              "no CRD was loaded",
		"run -f testdata/bundle.yaml --deployment x -- true": "they have stamper-controller-manager/manager",
		"run --json a --html a -- true":                      "both write to a",
		"run -- ./absent":                                    "there is no such file",
		"run -- ./main.go":                                   "try chmod +x",
		"run -- main.go":                                     "did you mean ./main.go?",
		"run -- true {{prot}}":                               "did you mean {{port}}?",
		"fuzz --shard 5/4 -- true":                           "from 1 to the count",
	} {
		t.Run(line, func(t *testing.T) {
			args := strings.Fields(line)
			executeOnRealClock(t.Context(), t, args[0], widget, args[1:]...).wantExit(exitBadInput, want)
		})
	}
}

func TestWorkersShareAWebhookPortOnlyInNetworksOfTheirOwn(t *testing.T) {
	got := executeOnRealClock(t.Context(), t, "fuzz", "", "--workers", "2", "--webhook-port", "9443", "--", "true")
	if sandbox.Probe().Namespaces {
		got.wantExit(exitInconclusive, "never called the API server")
	} else {
		got.wantExit(exitBadInput, "cannot share one webhook port")
	}
}

func TestShardComesFromFlagsOrTheJobsIndex(t *testing.T) {
	for _, c := range []struct {
		flags         fuzzFlags
		index         string
		number, count int // both are 0 if an error is expected
	}{
		{fuzzFlags{}, "", 1, 1},
		{fuzzFlags{shard: "3/8"}, "0", 3, 8},
		{fuzzFlags{shards: 8}, "0", 1, 8},
		{fuzzFlags{shards: 8}, "7", 8, 8},
		{fuzzFlags{shards: 8}, "8", 0, 0},
		{fuzzFlags{shards: 8}, "", 0, 0},
	} {
		if number, count, err := c.flags.chosenShard(c.index); number != c.number || count != c.count || (err != nil) != (c.count == 0) {
			t.Errorf("%+v with index %q: got %d/%d, %v", c.flags, c.index, number, count, err)
		}
	}
}

func TestSuggestedAllowanceCanBePastedIntoAScenario(t *testing.T) {
	got := allowanceInYAML(`harness.Allowance{Finding: reports.Churn, Kind: "Secret", Name: "Web", Field: "data", Reason: "..."}`)
	if want := `allow: [{finding: churn, kind: "Secret", name: "Web", field: "data", reason: "..."}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOperatorsDeploymentIsToldFromOthers(t *testing.T) {
	deployment := func(name, container string) string {
		return "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + "}, spec: {template: {spec: {containers: [{name: " + container + "}]}}}}\n"
	}
	web, first, second := deployment("web", "nginx"), deployment("a-operator", "a"), deployment("b-operator", "b")
	for _, c := range []struct {
		manifests, binary, want string
		tied                    int
	}{
		{web, "bin/op", "/", 0},
		{web + first, "bin/op", "a-operator/a", 0},
		{first + second, "bin/op", "/", 2},
		{deployment("x-manager", "x-manager-controller") + deployment("x-manager-webhook", "x-manager-webhook"), "bin/controller", "x-manager/x-manager-controller", 0},
		{first + second, "bin/b", "b-operator/b", 0},
	} {
		documents, err := manifest.Read("bundle", strings.NewReader(c.manifests))
		if err != nil {
			t.Fatal(err)
		}
		if got, tied, err := bundle.FindOperator(documents, c.binary, ""); err != nil || got.String() != c.want || len(tied) != c.tied {
			t.Errorf("%s in\n%sgot %s, %v, %v", c.binary, c.manifests, got, tied, err)
		}
	}
}

func TestManualCoversEveryCommandAndFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range newRootCommand().Commands() {
		if !strings.Contains(string(manual), "`"+cmd.CommandPath()) {
			t.Errorf("docs/cli.md lacks %s", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(string(manual), "`--"+flag.Name) {
				t.Errorf("docs/cli.md lacks --%s of %s", flag.Name, cmd.Name())
			}
		})
		if status := execute(t.Context(), []string{cmd.Name(), "--help"}, nil, io.Discard, io.Discard); status != 0 {
			t.Errorf("%s --help exits with %d", cmd.Name(), status)
		}
	}
}
