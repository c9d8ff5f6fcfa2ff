//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/scenarios/indexer"
	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/registry"
	registryv1 "github.com/kubesettle/kubesettle/scenarios/registry/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/secretsync"
	secretsyncv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
	tabletoperator "github.com/kubesettle/kubesettle/scenarios/tablets"
	tabletsv1 "github.com/kubesettle/kubesettle/scenarios/tablets/api/v1"
)

// TestLiveAuditAndWatch checks that audit and watch find four loops on a real control plane, and none once the operators are fixed.
// Each operator runs in a "-full" namespace, whose audit events have bodies, and in a "-meta" one, whose events have only metadata.
func TestLiveAuditAndWatch(t *testing.T) {
	c := startRealCluster(t)
	// Without -short, Pods take 12s to start, which makes the Pod recreate loop a slow one. The test also lasts long enough for a
	// CronJob to run.
	startUp, rounds := 100*time.Millisecond, 13
	if !testing.Short() {
		startUp, rounds = 12*time.Second, 65
	}
	c.startFakeKubelet(startUp)
	c.imitateAutopilot()
	loopNamespaces, fixedNamespaces := []string{"loops-full", "loops-meta"}, []string{"fixed-full", "fixed-meta"}
	for _, folder := range []string{"tablets", "secretsync", "indexer", "registry"} {
		documents, err := manifest.Load(scenariosFolder + folder + "/config/crd/bases")
		c.create("", documents, err)
	}
	for _, namespace := range slices.Concat(loopNamespaces, fixedNamespaces) {
		c.createFromYAML("", "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace)
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}}
		c.await("the default ServiceAccount", func() error {
			return c.admin.Patch(t.Context(), account, mergePatch(`{"imagePullSecrets":[{"name":"regcred"}]}`))
		})
	}
	c.createFromYAML("fixed-full", viewerRBAC)

	onLoops := c.startWatch("-n", "loops-full")
	onFixed := c.startWatch("-n", "fixed-full")
	asViewer := c.startWatch("-n", "fixed-full", "--as", "viewer")
	for _, namespace := range slices.Concat(loopNamespaces, fixedNamespaces) {
		c.createFromYAML(namespace, sampleResources, secretsync.ItemAnnotation)
	}
	c.startOperators(loopNamespaces, false)
	c.startOperators(fixedNamespaces, true)
	var round atomic.Int64
	for _, namespace := range fixedNamespaces {
		c.startHealthyWriters(namespace, &round)
	}

	c.await("the healthy writers", func() error {
		return errorUnless(round.Load() >= int64(rounds*len(fixedNamespaces)), "they are still at work")
	})
	c.await("watch to name four loops", func() error {
		return errorUnless(strings.Count(onLoops.stderr.String(), "loop: ") >= 4, onLoops.stderr.String())
	})
	in := func(namespace string) func(string) bool { return func(other string) bool { return other == namespace } }
	for _, namespace := range loopNamespaces {
		c.await("four loops in the audit log", func() error {
			got := c.audit(in(namespace))
			return errorUnless(strings.Contains(got.stdout, "4 of 4"), got.stdout)
		})
	}
	watched := onLoops.stop()
	onFixed.stop().wantExit(exitConverged, "no loop in this window of")
	asViewer.stop().wantExit(exitConverged, "kinds watched in the namespace fixed-full: 2", "you may not list and watch these kinds")

	operators := []string{"tablets", "index-builder", "secretsync", "hosted-clusters", "image-registry"}
	everywhere := slices.Concat(operators, []string{"4 of 4", "recreate loop on Pod loops-", "/tablet-0", "recreate loop on Job", "growth of ReplicaSet", "fight over", "about every"})
	fields := []string{
		"Field  spec.imagePullSecrets\n", "ServiceAccount admission  + spec.imagePullSecrets", "Field  spec.storage.managementState\n",
		"Field  spec.template.spec.containers[name=build].resources", "Field  spec.template.spec.securityContext.seccompProfile",
		"leave spec.storage.managementState to ",
	}
	metadataOnly, full := c.audit(in("loops-meta")), c.audit(in("loops-full"))
	metadataOnly.wantExit(exitDiverged, everywhere...).wantOutput("webhook warden.example.com changes what is sent", "fight over registryconfigs")
	full.wantExit(exitDiverged, everywhere...).wantOutput(fields...).wantOutput("webhook warden.example.com  + spec.template.spec.securityContext", "that update drops")
	watched.wantExit(exitDiverged, everywhere...).wantOutput(fields...)
	healthy := c.audit(func(namespace string) bool { return !slices.Contains(loopNamespaces, namespace) }).wantExit(exitConverged, "no loop in this window of")
	t.Log(metadataOnly.stdout, full.stdout, watched.stderr, watched.stdout, healthy.stdout)

	verbs, activeFixedOperators := map[string]int{}, map[string]bool{}
	for _, line := range c.auditLines() {
		if namespace := rawjson.Text(line, "objectRef", "namespace"); slices.Contains(fixedNamespaces, namespace) && rawjson.Text(line, "verb") != "list" && rawjson.Text(line, "verb") != "watch" {
			activeFixedOperators[namespace+" "+rawjson.Text(line, "userAgent")] = true
		}
		if strings.HasPrefix(rawjson.Text(line, "userAgent"), "kubesettle/") {
			verb := rawjson.Text(line, "verb")
			if verb == "get" && rawjson.Get(line, "objectRef") == nil {
				verb = "discover"
			}
			verbs[verb]++
		}
	}
	for _, namespace := range fixedNamespaces {
		for _, operator := range operators {
			if !activeFixedOperators[namespace+" "+operator+"/v1"] {
				t.Errorf("the fixed %s did nothing in %s", operator, namespace)
			}
		}
	}
	if len(verbs) != 3 || verbs["list"] == 0 || verbs["watch"] == 0 || verbs["discover"] == 0 {
		t.Errorf("the audit log has these requests of watch: %v", verbs)
	}
}

const sampleResources = `
{apiVersion: tablets.example.com/v1, kind: Tablet, metadata: {name: tablet}, spec: {image: "example.com/tablet:1"}}
---
{apiVersion: indexer.example.com/v1, kind: Indexer, metadata: {name: products}, spec: {image: "example.com/indexer:1"}}
---
{apiVersion: registry.example.com/v1, kind: HostedCluster, metadata: {name: guest}, spec: {infrastructure: None}}
---
{apiVersion: secretsync.example.com/v1, kind: VaultItem, metadata: {name: database}, spec: {path: shop/database}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {%s: database}}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "example.com/web:1"}]}}}}`

const viewerRBAC = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: viewer}, rules: [{apiGroups: [""], resources: [pods, secrets], verbs: [list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: viewer}, subjects: [{kind: User, name: viewer}], roleRef: {kind: Role, name: viewer}}`

const healthyWorkloads = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {selector: {matchLabels: {app: shop}},
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: "app:0"}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {podManagementPolicy: Parallel, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: "app:0"}]}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: report}, spec: {schedule: "* * * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: crashing}, spec: {selector: {app: crashing}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: crashing, labels: {app: crashing}}, spec: {containers: [{name: app, image: app}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: autoscaler-status}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}}`

func errorUnless(holds bool, text string) error {
	if holds {
		return nil
	}
	return errors.New(text)
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

func (c *realCluster) startOperators(namespaces []string, fixed bool) {
	scheme := runtime.NewScheme()
	apis := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, tabletsv1.AddToScheme, secretsyncv1.AddToScheme, indexerv1.AddToScheme, registryv1.AddToScheme)
	c.must(apis.AddToScheme(scheme))
	for name, setup := range map[string]func(ctrl.Manager) error{
		"tablets": func(m ctrl.Manager) error {
			return (&tabletoperator.TabletReconciler{Client: m.GetClient(), Recorder: m.GetEventRecorder("tablets"), Fixed: fixed}).SetupWithManager(m)
		},
		"secretsync": func(m ctrl.Manager) error {
			return (&secretsync.DeploymentReconciler{Client: m.GetClient(), Fixed: fixed}).SetupWithManager(m)
		},
		"index-builder": func(m ctrl.Manager) error {
			return (&indexer.BuildReconciler{Client: m.GetClient(), Fixed: fixed}).SetupWithManager(m)
		},
		"hosted-clusters": func(m ctrl.Manager) error {
			return (&registry.HostedClusterReconciler{Client: m.GetClient(), Fixed: fixed}).SetupWithManager(m)
		},
		"image-registry": func(m ctrl.Manager) error {
			return (&registry.RegistryConfigReconciler{Client: m.GetClient()}).SetupWithManager(m)
		},
	} {
		c.startOperator(name, scheme, namespaces, setup)
	}
}

// startHealthyWriters makes repeated writes that must not be reported as loops, such as Lease renewals, rollouts and scaling. Each
// round takes a second, and adds one to rounds.
func (c *realCluster) startHealthyWriters(namespace string, rounds *atomic.Int64) {
	c.createFromYAML(namespace, healthyWorkloads)
	ctx, named := c.t.Context(), func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
	kubelet, pipeline, autoscaler, runner := c.client("kubelet"), c.client("pipeline"), c.client("autoscaler"), c.client("runner")
	job := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "job", Image: "job"}}}
	c.running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			now, image := time.Now().UTC(), mergePatch(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:%d"}]}}}}`, i)
			worker := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "worker-"}, Spec: job}
			err := errors.Join(
				autoscaler.Patch(ctx, &coordinationv1.Lease{ObjectMeta: named("leader")}, mergePatch(`{"spec":{"renewTime":%q}}`, now.Format(metav1.RFC3339Micro))),
				autoscaler.Patch(ctx, &corev1.ConfigMap{ObjectMeta: named("autoscaler-status")}, mergePatch(`{"data":{"status":"healthy at %s"}}`, now)),
				autoscaler.SubResource("scale").Update(ctx, &appsv1.Deployment{ObjectMeta: named("shop")},
					client.WithSubResourceBody(&autoscalingv1.Scale{ObjectMeta: named("shop"), Spec: autoscalingv1.ScaleSpec{Replicas: int32(1 + i%2)}})),
				kubelet.Status().Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}},
					mergePatch(`{"status":{"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":%q}]}}`, now.Format(time.RFC3339))),
				kubelet.Status().Patch(ctx, &corev1.Pod{ObjectMeta: named("crashing")}, mergePatch(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, []string{"True", "False"}[i%2])),
				pipeline.Patch(ctx, &corev1.Secret{ObjectMeta: named("token")}, mergePatch(`{"stringData":{"token":"value-%d"}}`, i)),
				pipeline.Patch(ctx, &appsv1.StatefulSet{ObjectMeta: named("db")}, image),
				runner.Create(ctx, worker),
			)
			if i%4 == 0 {
				err = errors.Join(err, pipeline.Patch(ctx, &appsv1.Deployment{ObjectMeta: named("shop")}, image),
					runner.Create(ctx, &batchv1.Job{ObjectMeta: named(fmt.Sprint("test-", i)), Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(1)), Template: corev1.PodTemplateSpec{Spec: job}}}))
			}
			time.Sleep(time.Second)
			if err = errors.Join(err, runner.Delete(ctx, worker)); err != nil && ctx.Err() == nil {
				c.t.Error(err)
			}
			rounds.Add(1)
		}
	})
}

// audit runs `kubesettle audit` on the cluster's audit log, keeping only the events of namespaces for which include is true.
func (c *realCluster) audit(include func(namespace string) bool) invocation {
	lines := slices.DeleteFunc(c.auditLines(), func(line []byte) bool { return !include(rawjson.Text(line, "objectRef", "namespace")) })
	return executeWithStdin(c.t, string(slices.Concat(lines...)), "audit", "-")
}

func (c *realCluster) auditLines() [][]byte {
	log, err := os.ReadFile(c.auditLog)
	c.must(err)
	return slices.Collect(bytes.Lines(log))
}

// runningWatch is a `kubesettle watch` command in progress. stop ends it as Ctrl-C would.
type runningWatch struct {
	stderr sharedBuffer
	stop   func() invocation
}

type sharedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *sharedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *sharedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// startWatch starts `kubesettle watch`, and returns once the command has printed that it is watching.
func (c *realCluster) startWatch(args ...string) *runningWatch {
	ctx, interrupt := context.WithCancel(c.t.Context())
	var stdout strings.Builder
	w, status := new(runningWatch), make(chan int, 1)
	c.running.Go(func() {
		status <- execute(ctx, append([]string{"watch", "--kubeconfig", c.Kubeconfig}, args...), nil, &stdout, &w.stderr)
	})
	w.stop = func() invocation {
		interrupt()
		ended := <-status
		return invocation{t: c.t, status: ended, stdout: stdout.String(), stderr: w.stderr.String()}
	}
	c.await("watch to begin", func() error { return errorUnless(w.stderr.String() != "", "it says nothing") })
	return w
}
