//go:build unix

package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

func TestRun(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	t.Parallel()
	runConcurrently(t, map[string]func(*testing.T){
		"a fight between two processes diverges":      twoProcessesFight,
		"a leader converges, and again after restart": leaderConverges,
		"a binary that never leads is inconclusive":   neverLeads,
		"forced reconciles show a futile write":       forcedReconcilesShowFutileWrite,
		"the matrix has a cell for each platform":     matrixHasEveryCell,
		"fuzz reports a loop":                         fuzzFindsTheLoop,
		"webhooks are routed or skipped":              webhooksAreRouted,
		"a binary that never calls is inconclusive":   neverCallsAPIServer,
		"a binary has the surroundings of its Pod":    hasPodEnvironment,
		"a known failure gets its remedy":             failsAtStart,
		"an interrupt leaves nothing behind":          isInterrupted,
	})
}

func twoProcessesFight(t *testing.T) {
	file, junit := writeScenarioFile(t, `
version: 1
manifests: [HERE/../../scenarios/registry/config/crd/bases, HERE/../../scenarios/registry/config/samples]
processes:
  - {name: hosted-clusters, command: [SELF, be-operator, --controller=hosted-clusters]}
  - {name: image-registry, command: [SELF, be-operator, --controller=image-registry]}
`), filepath.Join(t.TempDir(), "junit.xml")
	run := runOnRealClock(t, "--scenario", file, "--json", "-", "--junit", junit, "-e", "API_TOKEN=swordfish", "-e", "APP_NAME=it's so").wantExit(exitDiverged)
	var result reports.Result
	if err := json.Unmarshal([]byte(run.stdout), &result); err != nil {
		t.Fatal(err)
	}
	if f := result.Findings; len(f) != 1 || f[0].Type != reports.Fight || !slices.Contains(f[0].Fields, "spec.storage.managementState") {
		t.Errorf("want one fight over managementState, got:\n%s", &result)
	}
	if want := `kubesettle run -e API_TOKEN -e 'APP_NAME=it'\''s so' --quiet-for 2s --real-clock --scenario ` + file + " --timeout 3m0s"; result.Rerun != want {
		t.Errorf("the rerun command is\n%s\nwant\n%s", result.Rerun, want)
	}
	if saved, _ := os.ReadFile(junit); !strings.Contains(string(saved), "<failure") || !strings.Contains(run.log, "[image-registry] ") {
		t.Errorf("want a failure in the JUnit file and named lines in the log, got:\n%s\n%s", saved, run.log)
	}
}

// The operator's patch changes nothing, and so causes no watch event. Only a forced reconcile makes the operator repeat it.
func forcedReconcilesShowFutileWrite(t *testing.T) {
	runOnRealClock(t, "-f", scenariosFolder+"indexer/config", "--platform", "autopilot", "--", testBinary(t), asOperator, "--controller=index-server").
		wantExit(exitDiverged, "futile writes to Deployment shop/products-server", "allow: [{finding: futile,")
}

// replicaSetGrowthArgs returns the arguments to run the secretsync operator, whose ReplicaSets multiply on the platform
// autopilot-2021. Of the example loops it is the quickest to detect, since Kubernetes' own controllers keep it going.
func replicaSetGrowthArgs(t *testing.T, flags ...string) []string {
	return slices.Concat([]string{"-f", scenariosFolder + "secretsync/config"}, flags, []string{"--", testBinary(t), asOperator, "--controller=secretsync"})
}

func matrixHasEveryCell(t *testing.T) {
	run := runOnRealClock(t, replicaSetGrowthArgs(t, "--platform", "autopilot-2021", "--platform", "all", "--json", "-")...).wantExit(exitDiverged, "autopilot-2021 + istio")
	var suite reports.Suite
	if err := json.Unmarshal([]byte(run.stdout), &suite); err != nil || len(suite.Results) != 1+len(platform.All()) {
		t.Fatalf("got %d results, %v", len(suite.Results), err)
	}
	for i, cell := range platform.All() {
		if rerun := suite.Results[1+i].Rerun; !strings.Contains(rerun, "--platform "+cell.String()+" --") || strings.Contains(rerun, "--platform all") {
			t.Errorf("the cell of %s is rerun by: %s", cell, rerun)
		}
	}
}

func fuzzFindsTheLoop(t *testing.T) {
	args := replicaSetGrowthArgs(t, "--platform", "autopilot-2021", "--cases", "1", "--keep-going=false", "--shard", "1/2", "--save-in", t.TempDir())
	executeOnRealClock(t.Context(), t, "fuzz", "", args...).wantExit(exitDiverged, "growth of ReplicaSet", " kubesettle fuzz -")
}

func leaderElectedTabletsArgs(t *testing.T, flags ...string) []string {
	return slices.Concat([]string{"-f", scenariosFolder + "tablets/config"}, flags,
		[]string{"--", testBinary(t), asOperator, "--controller=tablets", "--fixed", "--leader-elect", "--health-probe-bind-address=127.0.0.1:{{port}}"})
}

// leaderConverges checks that an operator with leader election converges, which needs the downward API to give it its namespace.
// The run must also wait for the custom resource to become Available, which takes 30 seconds after its Pod is ready.
func leaderConverges(t *testing.T) {
	run := runOnRealClock(t, leaderElectedTabletsArgs(t, "--platform", "pull-secrets=regcred", "--require-condition", "Available")...).
		wantExit(exitConverged, "Available=True", "quiet for 2s, and longer timers were not seen", "forcing reconciles")
	if starts := strings.Count(run.log, "Starting workers"); starts != 2 {
		t.Errorf("it led %d times, want 2:\n%s", starts, run.log)
	}
}

func neverLeads(t *testing.T) {
	const held = `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: tablets-system, name: tablets},
		spec: {holderIdentity: other, leaseDurationSeconds: 3600}}`
	// Retry with a longer timeout, since on a slow machine the operator may not reach its leader election in 4s.
	for _, timeout := range []string{"4s", "30s"} {
		run := executeOnRealClock(t.Context(), t, "run", strings.ReplaceAll(held, "\t", ""), leaderElectedTabletsArgs(t, "-f", "-", "--timeout", timeout)...).wantExit(exitInconclusive)
		if strings.Contains(run.stdout, "has not won its leader election, for leases tablets-system/tablets") {
			return
		}
		t.Log(run.stdout)
	}
	t.Error("it does not blame the election")
}

func webhooksAreRouted(t *testing.T) {
	runOnRealClock(t, "--scenario", writeScenarioFile(t, `
version: 1
namespace: system
manifests: [HERE/testdata/bundle.yaml]
processes:
  - command: [SELF, be-stamper, "{{webhook-port}}"]
steps:
  - assert: {kind: ConfigMap, name: made, fields: {metadata: {labels: {stamp: given}}}}
  - delete: {kind: ConfigMap, name: settings}
  - assert: {kind: ConfigMap, name: settings, absent: true}
`)).wantExit(exitConverged, "webhook elsewhere.example.com was skipped", "Issuer.cert-manager.io objects were left out")
}

// stubbornShellScript is hard to clean up after: it ignores SIGTERM, starts a child and creates a temporary file. It prints the paths
// of its home, that file and its kubeconfig, so that a test can check that they are removed.
const stubbornShellScript = `trap '' TERM; sh -c 'sleep 600; :' "$HOME" & echo "$HOME $(mktemp) $KUBECONFIG"; touch "$0/started"; wait`

func neverCallsAPIServer(t *testing.T) {
	runOnRealClock(t, "--", "true").wantExit(exitInconclusive, "never called the API server")
	run := runOnRealClock(t, "--timeout", "3s", "--", "sh", "-c", stubbornShellScript, t.TempDir()).wantExit(exitInconclusive, "sh has not called the API server after 3s")
	expectNothingLeftBehind(t, run.log)
}

func isInterrupted(t *testing.T) {
	folder := t.TempDir()
	started := filepath.Join(folder, "started")
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		defer interrupt()
		for _, err := os.Stat(started); err != nil && ctx.Err() == nil; _, err = os.Stat(started) {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	expectNothingLeftBehind(t, executeOnRealClock(ctx, t, "run", "", "--workdir", folder, "--", "sh", "-c", stubbornShellScript, folder).wantExit(exitInterrupted).log)
}

func expectNothingLeftBehind(t *testing.T, log string) {
	t.Helper()
	words := strings.Fields(log)
	if len(words) < 3 {
		t.Fatalf("want a folder and two files in the log, got %q", log)
	}
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, process := range processes {
		if command, _ := os.ReadFile(process); strings.Contains(string(command), words[0]) {
			t.Errorf("%q is still running", command)
		}
	}
	for _, path := range words[:3] {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is still there", path)
		}
	}
}

func hasPodEnvironment(t *testing.T) {
	const script = `
		echo "pod=$POD_NAME cpus=$CPUS memory=$MEBIBYTES mode=$SET_MODE level=$LEVEL address=$ADDRESS password=$PASSWORD"
		echo "folder=$(basename "$(pwd)") namespace=$1 certificates=$(ls "$2" | xargs)"
		[ "$3" = "$4" ] && [ "$3" != "$5" ] && [ "$KUBECONFIG" = "$HOME/.kube/config" ] && echo "ports and home are right"
		exit 7`
	run := runOnRealClock(t, "-f", "testdata/bundle.yaml", "--env", "LEVEL=debug", "--workdir", "testdata", "--",
		"sh", "-c", script, "sh", "{{namespace}}", "{{cert-dir}}", "{{port:a}}", "{{port:a}}", "{{port}}").
		wantExit(exitBadInput, "exit status 7", "pod=stamper-controller-manager-",
			"cpus=2 memory=128 mode=fast level=debug address=stamper.system.svc $(APP) $(UNKNOWN) password=<redacted>",
			"folder=testdata namespace=system certificates=ca.crt tls.crt tls.key", "ports and home are right")
	if !strings.Contains(run.log, "password=<redacted>") || strings.Contains(run.log, "correct-horse") {
		t.Errorf("want the Secret's value hidden in the log:\n%s", run.log)
	}
}

func failsAtStart(t *testing.T) {
	const script = `echo "open /var/run/secrets/kubernetes.io/serviceaccount/namespace: no such file or directory"; seq 100; exit 1`
	runOnRealClock(t, "--", "sh", "-c", script).wantExit(exitBadInput, "serviceaccount/namespace: no such file", "  100\n", "turn leader election off")
}
