package harness_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/reports"
)

// The rules that detect loops are tested in internal/judge, on recorded writes and events. The tests in this file check that a whole run
// records what those rules need.

// onService returns a scenario whose candidate is a client-go program that calls act for each watch event of a Service.
func onService(act func(context.Context, kubernetes.Interface, *corev1.Service)) harness.Scenario {
	s := annotator(nil)
	s.Candidates = []harness.Candidate{harness.Func("op", func(ctx context.Context, config *rest.Config) error {
		clients := kubernetes.NewForConfigOrDie(config)
		seen := make(chan *corev1.Service, 1000)
		queue := func(object any) { seen <- object.(*corev1.Service) }
		factory := informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace("shop"))
		if _, err := factory.Core().V1().Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: queue, UpdateFunc: func(_, object any) { queue(object) },
		}); err != nil {
			return err
		}
		factory.Start(ctx.Done())
		for {
			select {
			case service := <-seen:
				act(ctx, clients, service.DeepCopy())
			case <-ctx.Done():
				return nil
			}
		}
	})}
	return s
}

func keepValue(value func(*corev1.Service) string) harness.Scenario {
	return onService(func(ctx context.Context, clients kubernetes.Interface, service *corev1.Service) {
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "copy"}, Data: map[string]string{"value": value(service)}}
		if _, err := clients.CoreV1().ConfigMaps("shop").Update(ctx, config, metav1.UpdateOptions{}); err != nil {
			_, _ = clients.CoreV1().ConfigMaps("shop").Create(ctx, config, metav1.CreateOptions{})
		}
	})
}

func TestTheHarnessDoesNotCauseALoopByTouchingWhatIsCopied(t *testing.T) {
	t.Parallel()
	expect(t, keepValue(func(s *corev1.Service) string { return s.ResourceVersion }), reports.Converged)
	expect(t, keepValue(func(*corev1.Service) string { return rand.String(8) }), reports.Diverged, "data.value")
}

func TestALateAnswerToItsOwnEventIsNoHeartbeat(t *testing.T) {
	t.Parallel()
	stamp := func(ctx context.Context, clients kubernetes.Interface, service *corev1.Service) {
		service.Status.Conditions = []metav1.Condition{{Type: "Seen", Status: "True", Reason: "Seen", LastTransitionTime: metav1.Now()}}
		service.ResourceVersion = ""
		_, _ = clients.CoreV1().Services("shop").UpdateStatus(ctx, service, metav1.UpdateOptions{})
	}
	late := onService(func(ctx context.Context, clients kubernetes.Interface, service *corev1.Service) {
		time.Sleep(2 * time.Minute)
		stamp(ctx, clients, service)
	})
	report := expect(t, late, reports.Diverged, "churn on Service shop/web", "each write wakes").String()
	if strings.Contains(report, "timer") || strings.Contains(report, "heartbeat") {
		t.Error("the report takes the late answer for a timer's heartbeat")
	}

	ticking := annotator(nil)
	ticking.Candidates = []harness.Candidate{harness.Func("op", func(ctx context.Context, config *rest.Config) error {
		clients := kubernetes.NewForConfigOrDie(config)
		for ; ctx.Err() == nil; time.Sleep(time.Minute) {
			if service, err := clients.CoreV1().Services("shop").Get(ctx, "web", metav1.GetOptions{}); err == nil {
				stamp(ctx, clients, service)
			}
		}
		return nil
	})}
	expect(t, ticking, reports.Converged, "heartbeat")
}

func TestALateTimerInventsNoFlap(t *testing.T) {
	t.Parallel()
	agent := operator("agent", requeueEvery(15*time.Second, func(r widgetReconcile) error { return r.setStatus("seen", now()) }), ignoreStatus)
	monitor := operator("monitor", requeueEvery(5*time.Second, func(r widgetReconcile) error {
		if r.status("seen") != nil && r.due("seen", 20*time.Second) && r.status("failover") == nil {
			return r.setStatus("failover", "done")
		}
		return nil
	}))
	s := scenario(agent, monitor)
	s.Limits.Horizon = 30 * time.Minute
	s.Steps = []harness.Step{harness.Assert("nothing has failed over", func(ctx context.Context, c client.Client) error {
		r := widgetReconcile{widget: widget("w")}
		if err := c.Get(ctx, client.ObjectKeyFromObject(r.widget), r.widget); err != nil || r.status("failover") == nil {
			return err
		}
		return errors.New("it has")
	})}
	expect(t, s, reports.Converged)
}

func TestSlowingALoopDownDoesNotEndIt(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", requeueEvery(10*time.Second, func(r widgetReconcile) error {
		pod := &corev1.Pod{ObjectMeta: r.childMeta("db"), Spec: podSpec()}
		if !r.exists(pod) {
			return r.Create(r.ctx, pod)
		}
		ready := len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
		if !ready && pod.DeletionTimestamp == nil && time.Since(pod.CreationTimestamp.Time) > time.Minute {
			return r.Delete(r.ctx, pod)
		}
		return nil
	})))
	s.Platform, s.SkipCause = []platform.Behavior{platform.KubeletSlow(2 * time.Minute)}, true
	expect(t, s, reports.Diverged, "recreate loop on Pod")
}

func TestATimerThatTurnsHotIsNoHeartbeat(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error {
		if r.result.RequeueAfter = time.Minute; time.Since(r.widget.GetCreationTimestamp().Time) > 2*time.Hour {
			r.result.RequeueAfter = 100 * time.Millisecond
		}
		return r.setStatus("at", time.Now().Format(time.RFC3339Nano))
	}, ignoreStatus))
	s.SkipCause, s.Limits.ChangesPerObject = true, 100
	expect(t, s, reports.Diverged, "status.at")
}

func TestATickerThatQueuesReconcilesIsAHeartbeat(t *testing.T) {
	t.Parallel()
	s := scenario(harness.Manager("op", func(ctx context.Context, mgr manager.Manager) error {
		ticks := make(chan event.GenericEvent)
		go func() {
			for tick := time.Tick(5 * time.Second); ctx.Err() == nil; <-tick {
				select {
				case ticks <- event.GenericEvent{Object: widget("w")}:
				case <-ctx.Done():
				}
			}
		}()
		return builder.ControllerManagedBy(mgr).Named("op").WatchesRawSource(source.Channel(ticks, &handler.EnqueueRequestForObject{})).
			Complete(reconciler(mgr.GetClient(), func(r widgetReconcile) error { return r.setStatus("at", now()) }))
	}))
	s.Limits.Horizon = 30 * time.Minute
	expect(t, s, reports.Converged, "heartbeat")
}

func TestAPendingRequeueIsFollowed(t *testing.T) {
	t.Parallel()
	expect(t, scenario(operator("op", requeueEvery(8*time.Hour, func(r widgetReconcile) error {
		if time.Since(r.widget.GetCreationTimestamp().Time) < 8*time.Hour {
			return nil
		}
		return r.setStatus("word", rand.String(8))
	}))), reports.Diverged, "status.word")
}

func TestAJobIsScheduledOnlyIfItWaitsForItsTime(t *testing.T) {
	t.Parallel()
	runs := func(due func(widgetReconcile) bool) harness.Scenario {
		s := scenario(operator("op", requeueEvery(5*time.Minute, func(r widgetReconcile) error {
			var jobs batchv1.JobList
			if err := r.List(r.ctx, &jobs); err != nil || len(jobs.Items) > 0 || !due(r) {
				return err
			}
			job := r.job("")
			job.GenerateName, job.Spec.TTLSecondsAfterFinished = "run-", new(int32(60))
			return errors.Join(r.Create(r.ctx, job), r.setStatus("lastRun", now()))
		}), ignoreStatus))
		s.SkipCause = true
		return s
	}
	expect(t, runs(func(r widgetReconcile) bool { return r.due("lastRun", 20*time.Minute) }), reports.Converged, "on a schedule")
	expect(t, runs(func(widgetReconcile) bool { return true }), reports.Diverged, "spec.ttlSecondsAfterFinished")
}

func TestEventsThatPileUpAreGrowth(t *testing.T) {
	t.Parallel()
	announces := func(gap time.Duration) harness.Scenario {
		return scenario(operator("op", requeueEvery(gap, func(r widgetReconcile) error {
			return r.Create(r.ctx, &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: "shop", GenerateName: "w-"},
				InvolvedObject: corev1.ObjectReference{Kind: "Widget", Namespace: "shop", Name: "w"},
			})
		})))
	}
	expect(t, announces(time.Second), reports.Diverged, "growth of Event shop/w-*")
	expect(t, announces(time.Minute), reports.Converged)
}

func TestABaselineHidesNothingNew(t *testing.T) {
	t.Parallel()
	churns := func(keys ...string) harness.Scenario {
		return scenario(operator("op", requeueEvery(time.Hour, func(r widgetReconcile) error {
			config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
			return r.createOrUpdate(config, func() {
				config.Data = map[string]string{}
				for _, key := range keys {
					config.Data[key] = now()
				}
			})
		}), ignoreStatus))
	}
	fails := func(message string) harness.Scenario {
		return scenario(operator("op", func(widgetReconcile) error { return fmt.Errorf("%s, attempt %d", message, rand.Intn(100)) }))
	}
	salts := func(r widgetReconcile) error { return r.setConfig("salt", rand.String(12)) }
	alsoStamps := func(r widgetReconcile) error { return errors.Join(salts(r), r.setStatus("at", now())) }
	then := func(s harness.Scenario, steps ...harness.Step) harness.Scenario { s.Steps = steps; return s }
	broken := harness.Do("break", func(context.Context, client.Client) error { return errors.New("it cannot") })
	asserts := func(message string) harness.Scenario {
		return then(scenario(operator("op", setsFixedConfig)), harness.Assert("ready", func(context.Context, client.Client) error {
			return fmt.Errorf("%s after %d tries", message, rand.Intn(100))
		}))
	}
	for name, test := range map[string]struct {
		known, later harness.Scenario
		want         reports.Verdict
	}{
		"the same loop":           {churns("a"), churns("a"), reports.Converged},
		"another field":           {churns("a"), churns("a", "b"), reports.Diverged},
		"a status beside it":      {scenario(operator("op", salts)), scenario(operator("op", alsoStamps)), reports.Diverged},
		"a later assertion":       {churns("a"), then(churns("a"), assertNever), reports.Diverged},
		"a run that is cut short": {churns("a"), then(churns("a"), broken), reports.Inconclusive},
		"the same assertion":      {asserts("no label"), asserts("no label"), reports.Converged},
		"it fails in another way": {asserts("no label"), asserts("no Deployment"), reports.Diverged},
		"the same error":          {fails("no quorum"), fails("no quorum"), reports.Converged},
		"another error":           {fails("no quorum"), fails("bad template"), reports.Diverged},
	} {
		t.Run(name, func(t *testing.T) {
			suite := func(s harness.Scenario) *reports.Suite {
				s.SkipCause = true
				return &reports.Suite{Results: []*reports.Result{mustRun(t, s)}}
			}
			if later := suite(test.known).Baseline().Filter(suite(test.later)); later.Verdict() != test.want {
				t.Errorf("want %s, got:\n%s", test.want, later)
			}
		})
	}
}

func TestAdviceFollowsFromTheEvidence(t *testing.T) {
	t.Parallel()
	clash := scenario(operator("op", func(r widgetReconcile) error {
		return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("taken"), Data: map[string]string{"port": "1"}})
	}))
	clash.Objects = append(clash.Objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "taken"}})
	for name, test := range map[string]struct {
		scenario    harness.Scenario
		says, never string
	}{
		"another's object is in the way": {clash, "differs in data.port", "IgnoreAlreadyExists"},
		"a claim cannot change": {scenario(operator("op", func(r widgetReconcile) error {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: r.childMeta("data")}
			return r.createOrUpdate(claim, func() {
				claim.Spec.AccessModes = append(claim.Spec.AccessModes[:0:0], corev1.ReadWriteOnce)
				if claim.UID != "" {
					claim.Spec.AccessModes[0] = corev1.ReadWriteMany
				}
				claim.Spec.Resources.Requests = corev1.ResourceList{"storage": resource.MustParse("1Gi")}
			})
		})), "keep the live value", "delete"},
		"the status goes to the wrong endpoint": {scenario(operator("op", func(r widgetReconcile) error {
			r.widget.Object["status"] = map[string]any{"phase": "Ready"}
			return r.Update(r.ctx, r.widget)
		})), "Status().Update", "WARNING"},
		"the CRD has no such subresource": {scenario(operator("op", func(r widgetReconcile) error {
			return r.SubResource("scale").Update(r.ctx, r.widget)
		})), "has no scale subresource", "IgnoreNotFound"},
		"an object records its own version": {scenario(operator("op", func(r widgetReconcile) error {
			config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
			return r.createOrUpdate(config, func() { config.Data = map[string]string{"seen": config.ResourceVersion} })
		})), "own generation or resourceVersion", "in every reconcile"},
		"an object is retired by its age": {scenario(operator("op", requeueEvery(10*time.Minute, func(r widgetReconcile) error {
			config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
			if !r.exists(config) {
				return r.Create(r.ctx, config)
			}
			if time.Since(config.CreationTimestamp.Time) < time.Hour {
				return nil
			}
			return r.Delete(r.ctx, config)
		}))), "Allowance{Finding: reports.Recreate", "Fix"},
		"a rollout's history is no leak": {scenario(operator("op", requeueEvery(3*time.Hour, func(r widgetReconcile) error {
			return r.setDeployment(func(d *appsv1.Deployment) {
				d.Spec.Template.Annotations = map[string]string{"at": time.Now().Truncate(3 * time.Hour).Format(time.RFC3339)}
			})
		}))), "keeps making another ReplicaSet", "leak"},
		"two candidates each want their value": {scenario(watchingAll("a", appliesMode("a", "fast")), watchingAll("b", func(r widgetReconcile) error {
			return r.setConfig("mode", "slow")
		})), "let only one of the two write it", "leave data.mode"},
		"an error says nothing of its cure": {scenario(operator("op", func(widgetReconcile) error { return errors.New("no luck") })), "no luck", "Fix"},
		"each object is built differently": {scenario(operator("op", func(r widgetReconcile) error {
			config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config"), Data: map[string]string{"at": now()}}
			if r.exists(config.DeepCopy()) {
				return r.Delete(r.ctx, config)
			}
			return r.Create(r.ctx, config)
		})), "different data.at", "admission"},
	} {
		t.Run(name, func(t *testing.T) {
			test.scenario.SkipCause = true
			if report := expect(t, test.scenario, reports.Diverged, test.says).String(); strings.Contains(report, test.never) {
				t.Errorf("it says %q", test.never)
			}
		})
	}
}

func TestACauseSearchThatCannotFinishSaysSo(t *testing.T) {
	t.Parallel()
	var starts int
	s := scenario(operator("op", replacePod), harness.Func("once", func(ctx context.Context, _ *rest.Config) error {
		if starts++; starts > 2 {
			return errors.New("it starts only twice")
		}
		<-ctx.Done()
		return nil
	}))
	expect(t, s, reports.Diverged, "an experiment could not run")
}

func TestPodsThatNoSelectorMatchesAreGrowth(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error { return r.setDeployment(func(*appsv1.Deployment) {}) }))
	s.Platform, s.SkipCause = []platform.Behavior{platform.Writer("stripper", func(pod *corev1.Pod) { pod.Labels = nil })}, true
	expect(t, s, reports.Diverged, "growth of Pod")
}

func TestTimeStartsNearTodayAndIsRecorded(t *testing.T) {
	t.Parallel()
	var seen time.Time
	before := time.Now()
	result := mustRun(t, scenario(operator("op", func(r widgetReconcile) error { seen = r.widget.GetCreationTimestamp().Time; return nil })))
	if !seen.Equal(result.Start) || seen.Before(before) || time.Until(seen) > time.Hour {
		t.Errorf("the run began at %s, the result says %s, and it is %s", seen, result.Start, before)
	}
}

func TestLargeObjectsTakeBoundedMemory(t *testing.T) {
	blob := strings.Repeat("x", 900<<10)
	var peak uint64
	measure := func() {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		peak = max(peak, stats.HeapAlloc)
	}
	s := scenario(operator("op", func(r widgetReconcile) error {
		measure()
		config := &corev1.ConfigMap{ObjectMeta: r.childMeta(""), Data: map[string]string{"release": blob + now()}}
		config.GenerateName = "release-"
		return r.Create(r.ctx, config)
	}))
	s.SkipCause = true
	if expect(t, s, reports.Diverged, "growth of ConfigMap"); peak > 1<<30 {
		t.Errorf("the heap reached %d MiB", peak>>20)
	}
}

func TestWorkThatIsCountedMayReuseOneName(t *testing.T) {
	t.Parallel()
	expect(t, scenario(watchingAll("op", func(r widgetReconcile) error {
		job, shard := r.job("reindex"), fmt.Sprint(r.statusInt("done"))
		switch exists := r.exists(job); {
		case !exists && r.statusInt("done") < 90:
			job.Spec.Template.Spec.Containers[0].Args = []string{"--shard", shard}
			return client.IgnoreAlreadyExists(r.Create(r.ctx, job))
		case exists && job.Spec.Template.Spec.Containers[0].Args[1] != shard:
			return client.IgnoreNotFound(r.Delete(r.ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		case job.Status.Succeeded > 0:
			return r.setStatus("done", r.statusInt("done")+1)
		}
		return nil
	})), reports.Converged, "Job (180)")
}

func TestAFalseThatIsOmittedGetsAdviceOnOmitempty(t *testing.T) {
	t.Parallel()
	crd, err := os.ReadFile("testdata/crds/widgets.yaml")
	if err != nil {
		t.Fatal(err)
	}
	s := scenario(operator("op", func(r widgetReconcile) error {
		r.widget.Object["spec"] = map[string]any{}
		return r.Update(r.ctx, r.widget)
	}))
	s.CRDs = []string{filepath.Join(t.TempDir(), "widgets.yaml")}
	defaulted := strings.Replace(string(crd), "replicas: {type: integer, minimum: 0}", "upgrade: {type: boolean, default: true}", 1)
	if err := os.WriteFile(s.CRDs[0], []byte(defaulted), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, s, reports.Diverged, "spec.upgrade", "omitempty")
}
