package main

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
)

// kubectlRunner runs the real kubectl against `kubesettle serve`, and checks whether it fails and what it prints.
type kubectlRunner struct {
	t                          *testing.T
	path, kubeconfig, cacheDir string
}

func newKubectl(t *testing.T, s runningServer) kubectlRunner {
	path, err := binaries.Find(binaries.KubectlProgram)
	if err != nil {
		t.Fatal(err)
	}
	return kubectlRunner{t, path, s.kubeconfig, t.TempDir()}
}

func (k kubectlRunner) run(stdin, line string, succeeds bool, want string) {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), 3*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, k.path, append([]string{"--kubeconfig", k.kubeconfig, "--cache-dir", k.cacheDir}, strings.Fields(line)...)...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if (err == nil) != succeeds || !strings.Contains(string(output), want) {
		k.t.Fatalf("kubectl %s ended with %v; want %q in:\n%s", line, err, want, output)
	}
}

func (k kubectlRunner) prints(line, want string) {
	k.t.Helper()
	k.run("", line, true, want)
}

func TestLiveServeToKubectl(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.KubectlProgram)
	k := newKubectl(t, startServe(t, "", "-f", "../../scenarios/secretsync/config/crd/bases", "-n", "shop"))
	const item = "{apiVersion: secretsync.example.com/v1, kind: VaultItem, metadata: {name: db}, spec: {path: db}}"
	for _, manifest := range []string{servedDeployment, "---\n" + item} {
		k.run(strings.Replace(manifest, "metadata: {", "metadata: {colour: x, ", 1), "apply -f -", false, `unknown field "metadata.colour"`)
		k.run(manifest, "apply -f -", true, "created")
		k.run(manifest, "apply -f -", true, "unchanged")
	}
	k.prints("rollout status deployment/web", "successfully rolled out")
	k.prints("get vaultitems -o jsonpath={.items[0].spec.fields}", `["password"]`)
	k.prints("get pods -l app=web", "Running")
	k.prints("explain deployment.spec.replicas", "FIELD: replicas <integer>")
	k.prints("explain vaultitem.spec.path", "Path locates the item")
	k.prints("logs deployment/web", "")

	second := strings.Replace(servedDeployment, "web:1", "web:2", 1)
	k.run(second, "apply --server-side -f -", true, "serverside-applied")
	k.prints("rollout status deployment/web", "successfully rolled out")
	k.prints("scale deployment/web --replicas=3", "scaled")
	k.run(second, "apply --server-side --field-manager=other -f -", false, ".spec.replicas")
	k.prints(`patch deployment web -p {"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:3"}]}}}}`, "patched")
	k.prints(`patch vaultitem db --type=merge -p {"spec":{"revision":2}}`, "patched")
	k.prints(`patch vaultitem db --type=json -p [{"op":"remove","path":"/spec/revision"}]`, "patched")
	k.prints("rollout status deployment/web", "successfully rolled out")
	k.prints("wait --for=condition=Available deployment/web", "condition met")
	k.prints("describe deployment web", "3 desired | 3 updated | 3 total | 3 available")
	k.prints("rollout undo deployment/web", "rolled back")

	k.prints("delete deployment web --cascade=foreground", "deleted")
	k.prints("get replicasets,pods", "No resources found")
	k.prints("delete namespace shop", "deleted")
	k.run("", "get vaultitem db", false, "NotFound")
	k.run("", "get nodes --token=guess", false, "You must be logged in")
}

func TestLiveServeToControllerManager(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.KubectlProgram, binaries.ControllerManagerProgram)
	s := startServe(t, servedDeployment, "-f", "-", "--controllers", nodeControllers)
	k := newKubectl(t, s)
	k.prints("get replicasets", "No resources found")
	manager, err := binaries.StartControllerManager(s.kubeconfig, binaries.ControllerManagerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := manager.Stop(); err != nil || t.Failed() {
			t.Errorf("%v\n%s", err, manager.Output())
		}
	}()
	k.prints("rollout status deployment/web", "successfully rolled out")
	k.prints("set image deployment/web web=web:2", "image updated")
	k.prints("rollout status deployment/web", "successfully rolled out")
	k.prints("get replicasets -o jsonpath={.items[*].metadata.managedFields[0].manager}", "kube-controller-manager kube-controller-manager")
	k.prints("expose deployment web", "exposed")
	k.prints("wait endpoints/web --for=create --for=jsonpath={.subsets[0].addresses[1].ip} --timeout=2m", "condition met")
	k.prints("delete deployment web --cascade=foreground", "deleted")
	k.prints("get replicasets,pods", "No resources found")
	if _, notes := s.stop(); strings.Contains(notes, "not simulated") {
		t.Errorf("kube-controller-manager needed more than is simulated:\n%s", notes)
	}
}
