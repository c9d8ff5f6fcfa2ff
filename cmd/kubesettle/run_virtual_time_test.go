//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/internal/run/sandbox"
)

func skipUnlessFullSandbox(t *testing.T) {
	if features := sandbox.Probe(); features != (sandbox.Features{Namespaces: true, InterceptsConnects: true, Clock: true}) {
		t.Skipf("this system has only %+v", features)
	}
}

func TestInVirtualTime(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	t.Parallel()
	skipUnlessFullSandbox(t)
	runConcurrently(t, map[string]func(*testing.T){
		"a loop has its field, line and cause":      recreateLoopIsExplained,
		"ReplicaSet growth has its cause":           replicaSetGrowthIsExplained,
		"two binaries fight":                        twoProcessesFightInVirtualTime,
		"a binary that keeps failing does not pass": lastErrorIsNotTruncated,
		"a binary must see the custom resources":    unseenResourcesDoNotPass,
		"a file of its image is asked for":          missingImageFileIsInconclusive,
		"a leader converges, and leads again":       leaderConvergesInVirtualTime,
		"a late timer is not blamed on the binary":  onlyItsOwnCrashFails,
		"a binary has its Pod's files and hooks":    runsAsItsPod,
		"stubs answer what it tries to reach":       stubsAnswer,
		"an application's Lease is no election":     applicationLeaseIsNotLeaderElection,
		"a terminating binary can still write":      writesAfterSIGTERM,
		"a binary reaches only what a flag allows":  reachesOnlyWhatIsAllowed,
	})
}

func tabletsArgs(t *testing.T, flags ...string) []string {
	return append([]string{"-f", scenariosFolder + "tablets/config", "--platform", "pull-secrets=regcred", "--", testBinary(t), asOperator, "--controller=tablets"}, flags...)
}

func recreateLoopIsExplained(t *testing.T) {
	runInVirtualTime(t, tabletsArgs(t)...).wantExit(exitDiverged, "recreate loop on Pod", "spec.imagePullSecrets", "tablet_controller.go:", "converges without pull-secrets=regcred")
}

func replicaSetGrowthIsExplained(t *testing.T) {
	runInVirtualTime(t, replicaSetGrowthArgs(t, "--platform", "autopilot-2021")...).wantExit(exitDiverged, "growth of ReplicaSet", "converges without autopilot-2021")
}

func twoProcessesFightInVirtualTime(t *testing.T) {
	runInVirtualTime(t, "--scenario", writeScenarioFile(t, `
version: 1
manifests: [HERE/../../scenarios/registry/config/crd/bases, HERE/../../scenarios/registry/config/samples]
processes:
  - {name: hosted-clusters, command: [SELF, be-operator, --controller=hosted-clusters]}
  - {name: image-registry, command: [SELF, be-operator, --controller=image-registry]}
`)).wantExit(exitDiverged, "fight", "spec.storage.managementState", "_controller.go:")
}

func lastErrorIsNotTruncated(t *testing.T) {
	message := strings.Repeat("cannot sync: ", 30) + "the licence has expired"
	if run := runInVirtualTime(t, "--scenario", writeScriptedScenario(t, "", "save done", "fail "+message)).wantOutput("the licence has expired", "with --mount, a stub"); run.status == exitConverged {
		t.Errorf("it converged:\n%s", run.stdout)
	}
}

func unseenResourcesDoNotPass(t *testing.T) {
	given := func(namespace string) string {
		return `objects:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: apps.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: App, plural: apps}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  - {apiVersion: example.com/v1, kind: App, metadata: {name: web, labels: {shard: a}, namespace: ` + namespace + "}}\n"
	}
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, given("default"), "save lock")).wantExit(exitInconclusive, "never asked for your custom resources, such as App default/web")
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, given("shop"), "save lock", "list App")).wantExit(exitInconclusive, "never saw App shop/web", "only in namespace default")
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, given("default"), "save web-lock", "list App shard=b")).wantExit(exitInconclusive, "never saw App default/web", "with the labels shard=b")
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, given("default"), "save webhook-lock", "list App")).wantExit(exitInconclusive, "wrote nothing that mentions", "App default/web")
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, given("default")+"steps: [{assert: {kind: ConfigMap, name: all}}]", "list App", "save all")).wantExit(exitConverged)
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, given("default"), "list App shard=a", "save web-config")).wantExit(exitConverged)
}

func missingImageFileIsInconclusive(t *testing.T) {
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, "", "save done", "fail open /app/pod.yaml: no such file or directory")).wantExit(exitInconclusive, "--mount PATH:/app/pod.yaml")
}

func leaderConvergesInVirtualTime(t *testing.T) {
	run := runInVirtualTime(t, tabletsArgs(t, "--fixed", "--leader-elect")...).wantExit(exitConverged, "Available=True", "of cluster time")
	if starts := strings.Count(run.log, "Starting workers"); starts < 2 {
		t.Errorf("it led %d times:\n%s", starts, run.log)
	}
}

// writeScriptedScenario writes a scenario file whose operator follows a script: each time it starts, it carries out the given steps, such
// as "sleep 10m" and "crash". extraYAML is appended to the file.
func writeScriptedScenario(t *testing.T, extraYAML string, steps ...string) string {
	return writeScenarioFile(t, fmt.Sprintf("version: 1\nprocesses: [{name: script, command: [SELF, %s, '%s']}]\n%s", asScript, strings.Join(steps, "', '"), extraYAML))
}

func TestABinarysLoopOnAnHourlyTimerIsFound(t *testing.T) {
	t.Parallel()
	skipUnlessFullSandbox(t)
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, "", "flip 1h")).wantExit(exitDiverged, "ConfigMap default/flipped", "script_test.go:")
}

func onlyItsOwnCrashFails(t *testing.T) {
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, "", "save done", "resync 30s", "crash")).wantExit(exitConverged)
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, "", "save done", "sleep 10m", "crash")).wantExit(exitBadInput, "ended early, with exit status 4")
}

func runsAsItsPod(t *testing.T) {
	run := runInVirtualTime(t, "--scenario", writeScenarioFile(t, `
version: 1
namespace: system
manifests: [HERE/testdata/pod.yaml]
processes: [{command: [SELF]}]
steps:
  - patch: {kind: Secret, name: licence, merge: {stringData: {edition: gold}}}
  - assert: {kind: Pod, name: sample-0, fields: {metadata: {labels: {stamp: given}}}}
`)).wantExit(exitConverged)
	for _, want := range []string{"in cluster, in system", "/etc/licence/edition holds 4 bytes", "/etc/licence/edition holds 5 bytes"} {
		if !strings.Contains(run.log, want) {
			t.Errorf("the log lacks %q:\n%s", want, run.log)
		}
	}
}

func stubsAnswer(t *testing.T) {
	const pod = "objects: [{apiVersion: v1, kind: Pod, metadata: {name: db-0}, spec: {containers: [{name: db, image: db}]}}]\n"
	steps := []string{"sleep 30s", "get https://vault.test/v1/keys", "get http://vault.test:443/other", "get http://POD:8008/", "get http://store.test:2379/", "exec db-0 dbctl status", "save done"}
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, pod, steps...)).wantOutput(`{address: "vault.test:443", replies:`, `{address: "*.default.pod:8008"`, `{exec: "dbctl status"`)

	run := runInVirtualTime(t, "--scenario", writeScriptedScenario(t, pod+`stubs:
  - {address: "vault.test:443", replies: [{method: POST, body: wrong}, {path: /v1/*, body: {keys: [a]}}]}
  - {address: "*.pod:8008", replies: [{status: 503, body: starting}]}
  - {address: "store.test:*", command: [SELF, be-script, "count :2379"]}
  - {exec: "dbctl *", stdout: healthy}
  - {pod: "*-0", labels: {role: primary}}
steps: [{assert: {kind: Pod, name: db-0, fields: {metadata: {labels: {role: primary}}}}}]
`, steps...)).wantExit(exitConverged, `{method: GET, path: "/other"`)
	// The stub for store.test runs a program that numbers the calls it gets. The operator calls it once at each start, so "call 2" shows
	// that the program kept running when the operator was restarted.
	for _, want := range []string{`200 {"keys":["a"]}`, "503 starting", "200 call 1", "200 call 2", "healthy"} {
		if !strings.Contains(run.log, want) {
			t.Errorf("the log lacks %q:\n%s", want, run.log)
		}
	}
}

func applicationLeaseIsNotLeaderElection(t *testing.T) {
	for _, clock := range []string{"realClock: false", "realClock: true\nlimits: {quietFor: 1s, timeout: 3m}"} {
		runInVirtualTime(t, "--scenario", writeScriptedScenario(t, clock+`
objects: [{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: app}, spec: {holderIdentity: app-0, leaseDurationSeconds: 3600}}]
steps: [{assert: {kind: Lease, name: app, fields: {metadata: {annotations: {seen: "yes"}}, spec: {holderIdentity: app-0}}}}]
`, "save done", "annotate app", "annotate app")).wantExit(exitConverged)
	}
}

func writesAfterSIGTERM(t *testing.T) {
	runInVirtualTime(t, "--scenario", writeScriptedScenario(t, "steps: [{assert: {kind: ConfigMap, name: goodbye}}]", "save hello", "await SIGTERM", "sleep 5s", "save goodbye", "exit now")).wantExit(exitConverged)
}

func reachesOnlyWhatIsAllowed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go serveRequestCount(listener)
	file := writeScriptedScenario(t, "", "get http://"+listener.Addr().String(), "save done")
	if run := runInVirtualTime(t, "--scenario", file).wantOutput("tried to reach localhost:"); !strings.Contains(run.log, "connection refused") || strings.Contains(run.log, "call 1") {
		t.Errorf("it was not refused:\n%s", run.log)
	}
	if run := runInVirtualTime(t, "--scenario", file, "--allow-network", listener.Addr().String()).wantExit(exitConverged); !strings.Contains(run.log, "200 call 1") {
		t.Errorf("it was not let through:\n%s", run.log)
	}
}

func TestABinaryFindsNoPlantedCredential(t *testing.T) {
	skipUnlessFullSandbox(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("CLOUD_PROFILE", "planted variable")
	for name, text := range map[string]string{".cloud": "planted file", "named": "mounted file"} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run := runOnRealClock(t, "--mount", filepath.Join(home, "named")+":/opt/app/settings", "--", "sh", "-c", "env; cat ~/.cloud "+home+"/.cloud /opt/app/settings; exit 7").wantExit(exitBadInput, "mounted file")
	if strings.Contains(run.log, "planted") {
		t.Errorf("it found a credential:\n%s", run.log)
	}
}
