package conformance_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/envtest"
	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/scenarios"
)

// The subtests share one real control plane, and each uses objects that the earlier ones created.
func TestLiveBackend(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram, binaries.ControllerManagerProgram)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Cleanup(func() { checkBackendFolderEmpty(t, temporary) })
	p := startTestBackend(t, func(options apiserver.Options) (engine.ControlPlane, error) { return envtest.Start(options) })

	t.Run("its trace is the simulator's", p.checkSameTrace)
	t.Run("changes after a webhook are attributed", p.checkSidecarStages)
	t.Run("webhooks read back as they were written", p.checkWebhooksReadBack)
	t.Run("the platform answers for itself", p.checkPlatform)
	t.Run("a touch is an event and no change", p.checkTouch)
	t.Run("real controllers are attributed", p.checkRealControllers)
	t.Run("a namespace's deletion is attributed", p.checkNamespaceDeletion)
}

func checkBackendFolderEmpty(t *testing.T, folder string) {
	t.Helper()
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("%s was left behind", left[0].Name())
	}
}

func (p *testBackend) checkWebhooksReadBack(t *testing.T) {
	ctx, hooks := t.Context(), p.typed.AdmissionregistrationV1().MutatingWebhookConfigurations()
	list, err := hooks.List(ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) != 1 || len(list.Items[0].Webhooks[0].MatchConditions) > 0 {
		t.Fatalf("want the operator's configuration alone, with no match conditions; got %v, %v", list, err)
	}
	events, err := hooks.Watch(ctx, metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer events.Stop()
	watched, _ := (<-events.ResultChan()).Object.(*registrationv1.MutatingWebhookConfiguration)
	if watched == nil || !cmp.Equal(watched.Webhooks, list.Items[0].Webhooks) {
		t.Errorf("a watch shows %v, and a list %v", watched, list.Items[0])
	}

	definition := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com"}}
	patch := `{"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"],
		"clientConfig": {"service": {"namespace": "system", "name": "webhooks"}}}}}}`
	if err := p.Patch(ctx, definition, client.RawPatch(types.MergePatchType, []byte(patch))); err != nil {
		t.Fatal(err)
	}
	want := &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "system", Name: "webhooks", Port: new(int32(443))}}
	if difference := cmp.Diff(want, definition.Spec.Conversion.Webhook.ClientConfig); difference != "" {
		t.Errorf("the conversion webhook reads back differently (-want +got):\n%s", difference)
	}
}

func (p *testBackend) checkPlatform(t *testing.T) {
	if version, err := p.typed.Discovery().ServerVersion(); err != nil || version.GitVersion != "v1.33.1-platform" {
		t.Errorf("the version is %v (%v), want the platform's", version, err)
	}
	if log, err := p.typed.CoreV1().Pods("shop").GetLogs("meshed", &corev1.PodLogOptions{Container: "app"}).DoRaw(t.Context()); string(log) != "a line" {
		t.Errorf("the log is %q (%v), want the scripted one", log, err)
	}
	err := p.Create(t.Context(), objectFromYAML(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.extra.example.com},
		spec: {group: extra.example.com, version: v1, service: {namespace: shop, name: extra}, groupPriorityMinimum: 1, versionPriority: 1}}`))
	if _, notes := p.recorded(); !apierrors.IsForbidden(err) || !strings.Contains(strings.Join(notes, "\n"), "APIService v1.extra.example.com") {
		t.Errorf("want an aggregated API to be refused with a note; got %v and %q", err, notes)
	}
}

func (p *testBackend) checkTouch(t *testing.T) {
	for _, object := range []client.Object{
		objectFromYAML(`{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: shop, name: a}}`),
		objectFromYAML(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: labelled}}`),
	} {
		for range 2 {
			before := object.DeepCopyObject().(client.Object)
			errBefore := p.Get(t.Context(), client.ObjectKeyFromObject(object), before)
			p.plane.Touch(trace.KeyOf(object))
			if err := errors.Join(errBefore, p.Get(t.Context(), client.ObjectKeyFromObject(object), object)); err != nil {
				t.Fatal(err)
			}
			changes := fieldpath.Diff(fieldpath.Fields(before), fieldpath.Fields(object))
			if object.GetResourceVersion() == before.GetResourceVersion() || object.GetGeneration() != before.GetGeneration() || len(changes) > 0 {
				t.Errorf("a touch took %v to %v", before, object)
			}
			if writes, _ := p.recorded(); slices.ContainsFunc(writes, func(w *trace.Write) bool { return strconv.FormatUint(w.Revision, 10) == object.GetResourceVersion() }) {
				t.Error("the touch is in the trace")
			}
		}
	}
}

func (p *testBackend) checkNamespaceDeletion(t *testing.T) {
	if err := p.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"Secret", "Widget", "Namespace"} {
		if w := p.waitForWrite(t, "the removal of a "+kind, func(w *trace.Write) bool { return w.Removed() && w.Key.Kind.Kind == kind }); w.Actor.Name != "namespace-controller" {
			t.Errorf("%s was removed by %q, want the namespace-controller", w.Key, w.Actor.Name)
		}
	}
}

// setup-envtest ships no kube-controller-manager, so most users run the real API server with simulated controllers.
func TestLiveBackendWithStandIns(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram)
	assets := t.TempDir()
	for _, program := range []binaries.Program{binaries.APIServerProgram, binaries.EtcdProgram} {
		path, _ := binaries.Find(program) // SkipUnlessLive has already found the program.
		if err := os.Symlink(path, filepath.Join(assets, string(program))); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	s := scenarios.Autopilot2021().Broken()
	s.Backend = harness.Envtest
	result, err := harness.Run(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	want := scenarios.Autopilot2021().Want
	if len(result.Findings) != 1 || result.Findings[0].Type != want.Finding || !strings.Contains(result.String(), "kube-controller-manager is not installed") {
		t.Errorf("want one %s finding, and a note on the stand-ins; got:\n%s", want.Finding, result)
	}
}

const killedProcessVariable = "KUBESETTLE_TEST_VICTIM"

func TestLiveBackendDiesWithAKilledTest(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram, binaries.ControllerManagerProgram)
	if os.Getenv(killedProcessVariable) != "" {
		plane := binaries.StartForTest(t, binaries.Options{})
		if _, err := plane.StartControllerManager(binaries.ControllerManagerOptions{}); err != nil {
			t.Fatal(err)
		}
		fmt.Println(strings.Trim(fmt.Sprint(plane.Processes()), "[]"))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	temporary := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), killedProcessVariable+"=1", "TMPDIR="+temporary)
	_, errInput := child.StdinPipe()
	output, errOutput := child.StdoutPipe()
	if err := errors.Join(errInput, errOutput, child.Start()); err != nil {
		t.Fatal(err)
	}
	var pids [3]int
	_, err := fmt.Fscanln(bufio.NewReader(output), &pids[0], &pids[1], &pids[2])
	if err = errors.Join(err, child.Process.Kill()); err != nil || slices.Contains(pids[:], 0) {
		t.Fatalf("the processes are %v: %v", pids, err)
	}
	_ = child.Wait() // The error only says that the process was killed.
	err = wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		left, err := os.ReadDir(temporary)
		return len(left) == 0 && !slices.ContainsFunc(pids[:], processIsAlive), err
	})
	if err != nil {
		t.Errorf("one of the processes %v, or a file, outlived the test: %v", pids, err)
		checkBackendFolderEmpty(t, temporary)
	}
}

// processIsAlive reports whether a process is alive. A zombie counts as dead, since a
// container may have no init process to reap it.
func processIsAlive(pid int) bool {
	process, err := os.FindProcess(pid)
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && process.Signal(syscall.Signal(0)) == nil && !strings.Contains(string(status), ") Z ")
}
