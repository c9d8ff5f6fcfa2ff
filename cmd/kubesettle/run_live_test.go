//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
)

func TestLiveBinariesAndScripts(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.KubectlProgram)
	kubectl, _ := binaries.Find(binaries.KubectlProgram)
	bin := t.TempDir()
	if output, err := exec.Command("go", "build", "-o", bin, scenariosFolder+"cmd/operator").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Setenv("PATH", strings.Join([]string{bin, filepath.Dir(kubectl), os.Getenv("PATH")}, string(os.PathListSeparator)))

	tests := map[string]func(*testing.T){}
	pair := func(name string, broken, fixed []string, says ...string) {
		tests[name+" loops"] = func(t *testing.T) { runOnRealClock(t, broken...).wantExit(exitDiverged, says...) }
		tests[name+" settles"] = func(t *testing.T) { runOnRealClock(t, fixed...).wantExit(exitConverged) }
	}
	operator := func(controller, folder, platform string, says ...string) {
		args := []string{"-f", scenariosFolder + folder + "/config", "--platform", platform, "--", "operator", "--controller", controller}
		pair(controller, args, append(slices.Clone(args), "--fixed"), says...)
	}
	operator("tablets", "tablets", "pull-secrets=regcred", "recreate loop on Pod", "Field  spec.imagePullSecrets")
	operator("secretsync", "secretsync", "autopilot-2021", "growth of ReplicaSet", "seccompProfile")
	operator("index-builder", "indexer", "autopilot", "recreate loop on Job", "resources")
	operator("index-server", "indexer", "autopilot", "futile writes to Deployment", "resources")
	pair("hosted-clusters", []string{"--scenario", scenariosFolder + "cmd/wiped-default.yaml"}, []string{
		"--scenario", writeScenarioFile(t, "{version: 1, processes: [{name: image-registry, command: [operator, --controller=image-registry]}]}"),
		"-f", scenariosFolder + "registry/config/crd/bases", "-f", scenariosFolder + "registry/config/samples",
		"--", "operator", "--controller=hosted-clusters", "--fixed",
	}, "fight", "spec.storage.managementState")
	// A shell script takes a while over each reconcile, so it is watched for longer.
	script := func(name string) []string {
		return []string{"--quiet-for", "5s", "--", scenariosFolder + "cmd/" + name}
	}
	pair("a script", script("looping.sh"), script("settling.sh"), "churn on ConfigMap default/settings", "data.synced")
	runConcurrently(t, tests)
}

func TestLiveProcessOnEnvtest(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram)
	runOnRealClock(t, leaderElectedTabletsArgs(t, "--backend", "envtest", "--require-condition", "Available")...).wantExit(exitConverged, "Available=True")
}
