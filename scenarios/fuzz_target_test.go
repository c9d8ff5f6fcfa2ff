package scenarios_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

var (
	fuzzBroken = flag.Bool("fuzz-broken", false, "give the fuzz targets the mistakes, and not their fixed twins")
	fuzzTime   = flag.Duration("fuzz-time", 0, "let go test -fuzz look for each of the three loops for this long")
)

func FuzzPullSecrets(f *testing.F) { fuzzLoop(f, scenarios.PullSecrets()) }

func FuzzAutopilot(f *testing.F) { fuzzLoop(f, scenarios.Autopilot2021()) }

func FuzzWipedDefault(f *testing.F) { fuzzLoop(f, scenarios.WipedDefault()) }

func fuzzLoop(f *testing.F, loop scenarios.Loop) {
	if onEnvtest() {
		f.Skip("Go gives an input ten seconds, and envtest runs in real time")
	}
	var options []fuzz.Option
	if *fuzzBroken {
		options = extraPlatforms(loop)
	}
	fuzz.Target(f, loop.Base(!*fuzzBroken), options...)
}

// This test checks that Go's own fuzzer finds the three main loops. It needs a test binary built with -fuzz, which `make
// fuzz` provides. It runs that binary again as go test -fuzz would, in an empty folder and with an empty corpus.
func TestGoFuzzRediscovers(t *testing.T) {
	if *fuzzTime == 0 {
		t.Skip("run make fuzz")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for target, loop := range map[string]string{"FuzzPullSecrets": "pull-secrets", "FuzzAutopilot": "autopilot-2021", "FuzzWipedDefault": "wiped-default"} {
		t.Run(target, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), self, "-test.run=^$", "-test.fuzz=^"+target+"$", "-test.fuzztime="+fuzzTime.String(),
				"-test.fuzzcachedir="+t.TempDir(), "-test.parallel="+flag.Lookup("test.parallel").Value.String(), "-fuzz-broken")
			command.Dir = t.TempDir()
			if err := os.Symlink(filepath.Dir(fixture.Path("loop.go")), filepath.Join(command.Dir, "scenarios")); err != nil {
				t.Fatal(err)
			}
			output, err := command.CombinedOutput()
			if err == nil || strings.Contains(string(output), "not built with coverage") {
				t.Fatalf("want a failure, found with coverage guidance:\n%s", output)
			}
			saved, _ := filepath.Glob(filepath.Join(command.Dir, "testdata", "kubesettle", target, "*.yaml"))
			if len(saved) != 1 {
				t.Fatalf("want one saved case, got %q:\n%s", saved, output)
			}
			content, _ := os.ReadFile(saved[0])
			if want := "case:\n  " + strings.ReplaceAll(minimalCases[loop], "\n", "\n  ") + "\n"; !strings.HasSuffix(string(content), want) {
				t.Errorf("want %s\ngot %s\n%s", want, content, output)
			}
			if counts := regexp.MustCompile(`elapsed: \w+, execs: \d+`).FindAll(output, -1); counts != nil {
				t.Logf("found at %s", counts[len(counts)-1])
			}
		})
	}
}
