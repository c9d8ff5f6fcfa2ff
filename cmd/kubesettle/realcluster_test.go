//go:build unix

package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

// realCluster is a real control plane that keeps an audit log, with bodies only for the namespaces that end in "-full".
type realCluster struct {
	*binaries.ControlPlane
	t        *testing.T
	auditLog string
	admin    client.Client
	running  sync.WaitGroup
}

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: RequestResponse, namespaces: [loops-full, fixed-full], verbs: [create, update, patch, delete]}
  - {level: Metadata}`

func startRealCluster(t *testing.T) *realCluster {
	binaries.SkipUnlessLive(t, binaries.APIServerProgram, binaries.EtcdProgram, binaries.ControllerManagerProgram)
	ctrl.SetLogger(logr.Discard())
	dir := t.TempDir()
	c := &realCluster{t: t, auditLog: filepath.Join(dir, "audit.log")}
	c.must(os.WriteFile(filepath.Join(dir, "policy.yaml"), []byte(auditPolicy), 0o600))
	c.ControlPlane = binaries.StartForTest(t, binaries.Options{Flags: map[string]string{
		"audit-policy-file": filepath.Join(dir, "policy.yaml"), "audit-log-path": c.auditLog, "audit-log-maxsize": "4000",
	}})
	t.Cleanup(c.running.Wait)
	_, err := c.StartControllerManager(binaries.ControllerManagerOptions{
		Controllers: strings.Fields("deployment replicaset statefulset job cronjob garbagecollector serviceaccount endpoint endpointslice ttl-after-finished"),
		Flags:       map[string]string{"use-service-account-credentials": "true", "kube-api-qps": "20", "kube-api-burst": "30"},
	})
	c.must(err)
	c.admin = c.client("kubectl")
	return c
}

func (c *realCluster) must(err error) {
	if c.t.Helper(); err != nil {
		c.t.Fatal(err)
	}
}

// configFor returns a config that impersonates a ServiceAccount named after the program, with a matching user agent.
func (c *realCluster) configFor(program string) *rest.Config {
	config := rest.CopyConfig(c.Config)
	config.UserAgent, config.WarningHandler = program+"/v1", rest.NoWarnings{}
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:ops:" + program, Groups: []string{"system:masters"}}
	return config
}

func (c *realCluster) client(program string) client.Client {
	made, err := client.New(c.configFor(program), client.Options{})
	c.must(err)
	return made
}

// await polls until done returns nil. Its time-out is long, so that only a real failure reaches it.
func (c *realCluster) await(what string, done func() error) {
	c.t.Helper()
	var last error
	if wait.PollUntilContextTimeout(c.t.Context(), time.Second/2, 5*time.Minute, true, func(context.Context) (bool, error) {
		last = done()
		return last == nil, nil
	}) != nil {
		c.t.Fatalf("waiting for %s: %v", what, last)
	}
}

// create creates the documents in the namespace; err is the error from loading them. It retries, since a new CRD or a namespace's
// default ServiceAccount takes a moment to appear.
func (c *realCluster) create(namespace string, documents []manifest.Document, err error) {
	c.t.Helper()
	c.must(err)
	for _, document := range documents {
		document.Object.SetNamespace(namespace)
		c.await(document.Source, func() error { return c.admin.Create(c.t.Context(), document.Object.DeepCopy()) })
	}
}

func (c *realCluster) createFromYAML(namespace, yaml string, args ...any) {
	c.t.Helper()
	documents, err := manifest.Read("test", strings.NewReader(fmt.Sprintf(yaml, args...)))
	c.create(namespace, documents, err)
}

// startOperator starts a manager that watches the namespaces. It is limited to 10 requests a second, so that a looping operator does
// not starve the rest of the test of CPU.
func (c *realCluster) startOperator(name string, scheme *runtime.Scheme, namespaces []string, setup func(ctrl.Manager) error) {
	connection, scope := c.configFor(name), map[string]ctrlcache.Config{}
	connection.QPS, connection.Burst = 10, 10
	for _, namespace := range namespaces {
		scope[namespace] = ctrlcache.Config{}
	}
	mgr, err := ctrl.NewManager(connection, ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: ctrlcache.Options{DefaultNamespaces: scope}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	c.must(err)
	c.must(setup(mgr))
	c.running.Go(func() { _ = mgr.Start(c.t.Context()) })
}

// startFakeKubelet stands in for the scheduler and the kubelet. It binds each new Pod to a Node, waits for the duration startUp, and marks
// the Pod Ready. The Ready condition is backdated by a minute.
func (c *realCluster) startFakeKubelet(startUp time.Duration) {
	ctx := c.t.Context()
	kubelet, scheduler := kubernetes.NewForConfigOrDie(c.configFor("kubelet")).CoreV1(), kubernetes.NewForConfigOrDie(c.configFor("kube-scheduler")).CoreV1()
	c.createFromYAML("", "{apiVersion: v1, kind: Node, metadata: {name: a}}")
	// API errors are ignored here, since most only mean that the Pod is already deleted. A serious error still fails the test later,
	// because the expected loop does not appear.
	start := func(pod *corev1.Pod) {
		_ = scheduler.Pods(pod.Namespace).Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: "a"}}, metav1.CreateOptions{})
		phase := corev1.PodRunning
		if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
			phase = corev1.PodSucceeded
		}
		time.AfterFunc(startUp, func() {
			status := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"phase":%q,"podIP":"10.1.0.1","conditions":[{"type":"Ready","status":"True","lastTransitionTime":%q}]}}`,
				pod.UID, phase, time.Now().Add(-time.Minute).UTC().Format(time.RFC3339))
			_, _ = kubelet.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, status, metav1.PatchOptions{}, "status")
		})
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(kubelet.RESTClient(), "pods", "", fields.Everything()), ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(pod any) { go start(pod.(*corev1.Pod)) },
			UpdateFunc: func(_, changed any) {
				if pod := changed.(*corev1.Pod); pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0 {
					_ = kubelet.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
				}
			},
		},
	})
	c.running.Go(func() { informer.RunWithContext(ctx) })
}

// imitateAutopilot serves a mutating webhook like GKE Autopilot's. It adds a seccomp profile to new Deployments and ReplicaSets, and a
// CPU request to new Jobs.
func (c *realCluster) imitateAutopilot() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		patch := `[{"op":"add","path":"/spec/template/spec/securityContext/seccompProfile","value":{"type":"RuntimeDefault"}}]`
		if review.Request.Kind.Kind == "Job" {
			patch = `[{"op":"add","path":"/spec/template/spec/containers/0/resources/requests","value":{"cpu":"500m"}}]`
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
		_ = json.NewEncoder(w).Encode(review)
	}))
	c.t.Cleanup(server.Close)
	authority, _ := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	c.createFromYAML("", `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: warden}, webhooks: [{
  name: warden.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
  rules: [{operations: [CREATE], apiGroups: [apps, batch], apiVersions: [v1], resources: [deployments, replicasets, jobs]}]}]}`, server.URL, authority)
}
