//go:build unix

package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

const acmeKey = "k9Zr2LmQ7xTb"

// acmeWebhook stands for a company's in-house admission webhook, which no built-in platform resembles.
type acmeWebhook struct{ updates atomic.Int32 }

func (w *acmeWebhook) Handle(_ context.Context, request admission.Request) admission.Response {
	var d appsv1.Deployment
	if err := json.Unmarshal(request.Object.Raw, &d); err != nil {
		return admission.Errored(400, err)
	}
	if request.Operation == "UPDATE" {
		w.updates.Add(1)
	}
	metav1.SetMetaDataLabel(&d.ObjectMeta, "acme.example/service", d.Namespace+"."+d.Name)
	if !metav1.HasAnnotation(d.ObjectMeta, "acme.example/id") {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, "acme.example/id", "id-"+rand.String(8))
	}
	spec := &d.Spec.Template.Spec
	if spec.Containers[0].Resources.Limits == nil {
		spec.Containers[0].Resources.Limits = corev1.ResourceList{"hugepages-2Mi": resource.MustParse("6Mi"), "memory": resource.MustParse("321Mi")}
	}
	if len(spec.Containers) == 1 {
		spec.Containers = append(spec.Containers, corev1.Container{Name: "meter", Image: "acme.example/meter:3", Env: []corev1.EnvVar{{Name: "LICENSE_KEY", Value: acmeKey}}})
	}
	changed, _ := json.Marshal(d)
	return admission.PatchResponseFromRaw(request.Object.Raw, changed)
}

func TestLiveLearn(t *testing.T) {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram)
	folder := t.TempDir()
	auditLog, policy := filepath.Join(folder, "audit.log"), filepath.Join(folder, "policy.yaml")
	const rules = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: None, users: ['system:apiserver']}, {level: RequestResponse}]"
	if err := os.WriteFile(policy, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	plane := binaries.StartForTest(t, binaries.Options{Flags: map[string]string{"audit-policy-file": policy, "audit-log-path": auditLog}})
	c, err := client.New(plane.Config, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	until := func(what string, done func() bool) {
		t.Helper()
		if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
			t.Fatal("waited in vain for", what)
		}
	}
	create := func(object client.Object) {
		t.Helper()
		until("a create of "+object.GetName(), func() bool { return c.Create(t.Context(), object) == nil })
	}

	acme := new(acmeWebhook)
	server := httptest.NewTLSServer(&admission.Webhook{Handler: acme})
	defer server.Close()
	create(&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "acme"}, Webhooks: []registrationv1.MutatingWebhook{{
		Name: "sizer.acme.example", SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
		ClientConfig: registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{"CREATE", "UPDATE"},
			Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
		}},
	}}})
	create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "default"}})
	config := scenariosFolder + "indexer/config"
	documents, err := manifest.Load(config+"/crd", config+"/samples")
	if err != nil {
		t.Fatal(err)
	}
	for _, document := range documents {
		create(document.Object)
	}

	// Run the operator against the real API server until the audit log shows it sending a needless patch.
	operator := []string{testBinary(t), asOperator, "--controller=index-server"}
	process := exec.Command(operator[0], operator[1:]...)
	process.Env = []string{"KUBECONFIG=" + plane.Kubeconfig}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	stop := func() { _, _ = process.Process.Kill(), process.Wait() }
	defer stop()
	until("a futile patch", func() bool { return acme.updates.Load() > 0 })
	until("the log of it", func() bool {
		return slices.ContainsFunc(auditEvents(t, auditLog), func(e auditv1.Event) bool { return e.Verb == "patch" && e.ResponseStatus.Code == 200 })
	})
	stop()

	scenario := slices.Concat([]string{"-f", config, "--"}, operator)
	byLog, byDryRuns := filepath.Join(folder, "by-log.yaml"), filepath.Join(folder, "by-dry-runs.yaml")
	learnFrom(t, "", auditLog, "-o", byLog).wantExit(exitConverged, "webhook sizer.acme.example changes Deployment in shop, on create and update")
	executeWithLog(t.Context(), t, "learn", "", append([]string{"--kubeconfig", plane.Kubeconfig, "-o", byDryRuns, "--quiet-for", "2s"}, scenario...)).
		wantExit(exitConverged, `dry runs will go to context "kubesettle-control-plane"`, "webhook sizer.acme.example changes Deployment in shop, on create and update")

	sent := map[string]int{}
	for _, e := range auditEvents(t, auditLog) {
		if strings.HasPrefix(e.UserAgent, "kubesettle-learn") && e.Verb != "get" && e.Verb != "list" {
			if sent[e.Verb]++; !strings.Contains(e.RequestURI, "dryRun=All") {
				t.Errorf("learn sent %s %s", e.Verb, e.RequestURI)
			}
		}
	}
	if sent["create"] == 0 || sent["update"] == 0 {
		t.Errorf("the server's log has these dry runs: %v", sent)
	}

	tests := map[string]func(*testing.T){}
	for _, file := range []string{byLog, byDryRuns} {
		text, _ := os.ReadFile(file)
		if t.Logf("%s", text); strings.Contains(string(text), acmeKey) || strings.Count(string(text), "  - name: webhook") != strings.Count(string(text), "kinds:") {
			t.Errorf("%s has the key, or a rule that is not the webhook's", file)
		}
		args := append([]string{"--platform", file}, scenario...)
		tests[filepath.Base(file)] = func(t *testing.T) {
			runInVirtualTime(t, args...).wantExit(exitDiverged, "futile writes to Deployment", "resources.limits", "webhook sizer.acme.example", "converges without "+file)
		}
		if !testing.Short() {
			tests[filepath.Base(file)+" fixed"] = func(t *testing.T) {
				runInVirtualTime(t, append(slices.Clip(args), "--fixed")...).wantExit(exitConverged)
			}
		}
	}
	runConcurrently(t, tests)
}

func auditEvents(t *testing.T, path string) (events []auditv1.Event) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if e := (auditv1.Event{}); json.Unmarshal([]byte(line), &e) == nil {
			events = append(events, e)
		}
	}
	return events
}
