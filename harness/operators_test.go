package harness_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// These tests cover mistakes and habits of real operators that the operators under scenarios/ do not have.

func (r widgetReconcile) job(name string) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: r.childMeta(name)}
	job.Spec.Template.Spec = podSpec()
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

func (r widgetReconcile) exists(object client.Object) bool {
	return r.Get(r.ctx, client.ObjectKeyFromObject(object), object) == nil
}

func (r widgetReconcile) createOrUpdate(object client.Object, edit func()) error {
	_, err := controllerutil.CreateOrUpdate(r.ctx, r, object, func() error { edit(); return nil })
	return err
}

func watchingAll(name string, act reconcileFunc) harness.Candidate {
	return operator(name, act, harness.For(widget("")), harness.Owns(&corev1.ConfigMap{}, &corev1.Pod{}, &corev1.Secret{},
		&corev1.Service{}, &appsv1.Deployment{}, &appsv1.StatefulSet{}, &batchv1.Job{}))
}

func appliesMode(manager, value string) reconcileFunc {
	return func(r widgetReconcile) error {
		config := corev1apply.ConfigMap("config", "shop").WithData(map[string]string{"mode": value})
		return r.Apply(r.ctx, config, client.FieldOwner(manager), client.ForceOwnership)
	}
}

func TestFurtherLoops(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	t.Parallel()
	for name, test := range map[string]struct {
		candidates []harness.Candidate
		finding    reports.FindingType
		says       string
	}{
		"a Job that its TTL removes": {oneOperator(func(r widgetReconcile) error {
			job := r.job("migrate")
			job.Spec.TTLSecondsAfterFinished = new(int32(100))
			return client.IgnoreAlreadyExists(r.Create(r.ctx, job))
		}), reports.Recreate, "ttl"},
		"a Job's template assigned again": {oneOperator(func(r widgetReconcile) error {
			job := r.job("migrate")
			return r.createOrUpdate(job, func() { job.Spec.Template = r.job("").Spec.Template })
		}), reports.Stuck, "spec.template"},
		"a Secret written as stringData": {oneOperator(func(r widgetReconcile) error {
			secret := &corev1.Secret{ObjectMeta: r.childMeta("login")}
			return r.createOrUpdate(secret, func() { secret.StringData = map[string]string{"user": "admin"} })
		}), reports.Futile, "stringData"},
		"a password drawn on every reconcile, and its checksum": {oneOperator(func(r widgetReconcile) error {
			secret, password := &corev1.Secret{ObjectMeta: r.childMeta("login")}, rand.String(16)
			if err := r.createOrUpdate(secret, func() { secret.Data = map[string][]byte{"password": []byte(password)} }); err != nil {
				return err
			}
			return r.setDeployment(func(d *appsv1.Deployment) {
				d.Spec.Template.Annotations = map[string]string{"checksum/secret": fmt.Sprintf("%x", password)}
			})
		}), reports.Churn, "Secret shop/login"},
		"a Service's whole spec": {oneOperator(func(r widgetReconcile) error {
			service := &corev1.Service{ObjectMeta: r.childMeta("web")}
			return r.createOrUpdate(service, func() {
				service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}}
			})
		}), reports.Futile, "Service shop/web"},
		"claim templates assigned again": {oneOperator(func(r widgetReconcile) error {
			set, labels := &appsv1.StatefulSet{ObjectMeta: r.childMeta("db")}, map[string]string{"app": "db"}
			return r.createOrUpdate(set, func() {
				if set.Spec.Selector == nil {
					set.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
					set.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec()}
				}
				set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
				}}}
			})
		}), reports.Futile, "volumeClaimTemplates"},
		"an owner appended on every reconcile": {oneOperator(func(r widgetReconcile) error {
			config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config")}
			return r.createOrUpdate(config, func() { config.OwnerReferences = append(config.OwnerReferences, r.childMeta("").OwnerReferences...) })
		}), reports.Futile, "ownerReferences"},
		"a finalizer added and removed": {oneOperator(func(r widgetReconcile) error {
			if !controllerutil.AddFinalizer(r.widget, "example.com/f") {
				controllerutil.RemoveFinalizer(r.widget, "example.com/f")
			}
			return r.Update(r.ctx, r.widget)
		}), reports.Churn, "finalizers"},
		"a status written through the main endpoint, and a stamp": {oneOperator(func(r widgetReconcile) error {
			if r.status("phase") == "Done" {
				return nil
			}
			r.widget.Object["status"] = map[string]any{"phase": "Done"}
			r.widget.SetAnnotations(map[string]string{"synced": time.Now().Format(time.RFC3339Nano)})
			return r.Update(r.ctx, r.widget)
		}), reports.Churn, "synced"},
		"deleting and creating on every reconcile, which nothing wakes": {[]harness.Candidate{operator("op", func(r widgetReconcile) error {
			_ = r.Delete(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("config")})
			return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("config")})
		}, ignoreStatus)}, reports.Recreate, "ConfigMap shop/config"},
		"a Job for every reconcile, which nothing wakes": {[]harness.Candidate{operator("op", func(r widgetReconcile) error {
			job := r.job("")
			job.GenerateName = "hook-"
			return r.Create(r.ctx, job)
		}, ignoreStatus)}, reports.Growth, "Job shop/hook-*"},
		"arguments joined from a map": {oneOperator(func(r widgetReconcile) error {
			return r.setConfig("flags", strings.Join(slices.Collect(maps.Keys(map[string]int{"-a": 1, "-b": 2, "-c": 3})), " "))
		}), reports.Churn, "sort"},
		"its own resourceVersion copied to status": {oneOperator(func(r widgetReconcile) error {
			return r.setStatus("seen", r.widget.GetResourceVersion())
		}), reports.Churn, "status.seen"},
		"a primary that flaps on a timer": {[]harness.Candidate{operator("op", requeueEvery(time.Minute, func(r widgetReconcile) error {
			return r.setStatus("primary", map[bool]string{true: "db-1", false: "db-0"}[r.status("primary") == "db-0"])
		}), ignoreStatus)}, reports.Churn, "status.primary"},
		"two appliers that force": {[]harness.Candidate{
			operator("a", requeueEvery(time.Minute, appliesMode("a", "fast"))), operator("b", requeueEvery(7*time.Minute, appliesMode("b", "safe"))),
		}, reports.Fight, "data.mode"},
		"two writers of one status, each with its own conditions": {[]harness.Candidate{
			operator("a", func(r widgetReconcile) error {
				return r.setStatus("conditions", []any{map[string]any{"type": "A", "status": "True"}})
			}),
			operator("b", func(r widgetReconcile) error {
				return r.setStatus("conditions", []any{map[string]any{"type": "B", "status": "True"}})
			}),
		}, reports.Fight, "status.conditions"},
		"a restart whenever the Deployment is ready": {oneOperator(func(r widgetReconcile) error {
			return r.setDeployment(func(d *appsv1.Deployment) {
				if d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedReplicas == 1 && d.Status.Replicas == 1 && d.Status.ReadyReplicas == 1 {
					d.Spec.Template.Annotations = map[string]string{"restartedAt": time.Now().Format(time.RFC3339Nano)}
				}
			})
		}), reports.Churn, "restartedAt"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(test.candidates...)
			s.SkipCause, s.Strict, s.Limits.ChangesPerObject = true, test.finding == reports.Futile, 150
			result := expect(t, s, reports.Diverged, test.says)
			if len(result.Findings) != 1 || result.Findings[0].Type != test.finding {
				t.Errorf("want one %s finding", test.finding)
			}
		})
	}
}

// oneOperator returns a single candidate, named "op", that watches every kind of child that these tests create.
func oneOperator(act reconcileFunc) []harness.Candidate {
	return []harness.Candidate{watchingAll("op", act)}
}

func TestFurtherLookAlikes(t *testing.T) {
	t.Parallel()
	elected := harness.WithManagerOptions(func(o *manager.Options) { o.LeaderElection, o.LeaderElectionID = true, "op" })
	for name, candidates := range map[string][]harness.Candidate{
		"a leader and a standby": {
			operator("a", setsFixedConfig, harness.For(widget("")), elected), operator("b", setsFixedConfig, harness.For(widget("")), elected),
		},
		"a setup that registers metrics": {harness.Manager("op", func(_ context.Context, mgr manager.Manager) error {
			for i := range 3 {
				metrics.Registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "widgets_" + strconv.Itoa(i)}))
			}
			if err := prometheus.Register(prometheus.NewCounter(prometheus.CounterOpts{Name: "widgets"})); err != nil {
				return err
			}
			return builder.ControllerManagedBy(mgr).For(widget("")).Complete(reconciler(mgr.GetClient(), setsFixedConfig))
		})},
		"a time-out on each reconcile": {operator("op", requeueEvery(5*time.Second, setsFixedConfig), harness.For(widget("")),
			harness.WithManagerOptions(func(o *manager.Options) { o.Controller.ReconciliationTimeout = time.Second }))},
		"hourly Jobs that are kept for a week": oneOperator(requeueEvery(time.Hour, func(r widgetReconcile) error {
			job := r.job(fmt.Sprint("backup-", time.Now().Truncate(time.Hour).Unix()))
			job.Spec.TTLSecondsAfterFinished = new(int32(7 * 24 * 3600))
			if r.exists(job) {
				return nil
			}
			return r.Create(r.ctx, job)
		})),
		"polling within a reconcile for a rollout": oneOperator(func(r widgetReconcile) error {
			if err := r.setDeployment(func(*appsv1.Deployment) {}); err != nil {
				return err
			}
			return wait.PollUntilContextTimeout(r.ctx, 2*time.Second, time.Minute, true, func(context.Context) (bool, error) {
				d := &appsv1.Deployment{ObjectMeta: r.childMeta("web")}
				return r.exists(d) && d.Status.ReadyReplicas == 1, nil
			})
		}),
		"a chain of Jobs, each deleted when done": oneOperator(func(r widgetReconcile) error {
			done, job := r.statusInt("done"), r.job("step")
			switch {
			case done == 12:
				return nil
			case !r.exists(job):
				return r.Create(r.ctx, job)
			case job.Status.Succeeded == 0 || job.DeletionTimestamp != nil:
				return nil
			}
			if err := r.Delete(r.ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
				return err
			}
			return r.setStatus("done", done+1)
		}),
		"a canary that grows every half hour": oneOperator(requeueEvery(30*time.Minute, func(r widgetReconcile) error {
			if !r.due("movedAt", 30*time.Minute) || r.statusInt("weight") == 10 {
				return nil
			}
			if err := r.setStatus("weight", r.statusInt("weight")+1); err != nil {
				return err
			}
			if err := r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(r.statusInt("weight"))) }); err != nil {
				return err
			}
			return r.setStatus("movedAt", now())
		})),
		"a status that tells the uptime and the next check": {operator("op", requeueEvery(10*time.Minute, func(r widgetReconcile) error {
			r.widget.Object["status"] = map[string]any{
				"message":   "up for " + time.Since(r.widget.GetCreationTimestamp().Time).Round(time.Second).String(),
				"nextCheck": time.Now().Add(time.Minute).Format(time.RFC1123), "load": float64(time.Now().Unix()%97) / 10,
				"conditions": []any{map[string]any{"type": "Ready", "status": "True", "lastHeartbeatTime": now()}},
			}
			return r.Status().Update(r.ctx, r.widget)
		}), ignoreStatus)},
		"create, and update if it exists": oneOperator(func(r widgetReconcile) error {
			config := &corev1.ConfigMap{ObjectMeta: r.childMeta("config"), Data: map[string]string{"key": "value"}}
			if err := r.Create(r.ctx, config.DeepCopy()); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return r.Update(r.ctx, config)
		}),
		"two appliers that agree": {operator("a", appliesMode("a", "fast")), operator("b", requeueEvery(20*time.Minute, appliesMode("b", "fast")))},
		"a patch that asks for what is there": oneOperator(func(r widgetReconcile) error {
			return r.Patch(r.ctx, r.widget, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"labels":{"a":"b","gone":null}}}`)))
		}),
		"a lock held as a Lease-like claim while it works": oneOperator(func(r widgetReconcile) error {
			if r.status("phase") == "Done" {
				return nil
			}
			lock := &corev1.ConfigMap{ObjectMeta: r.childMeta("lock")}
			if err := r.Create(r.ctx, lock); err != nil {
				return err
			}
			defer r.Delete(r.ctx, lock) //nolint:errcheck // if the delete failed, the next reconcile's create would report it
			return r.setStatus("phase", "Done")
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect(t, scenario(candidates...), reports.Converged)
		})
	}
}
