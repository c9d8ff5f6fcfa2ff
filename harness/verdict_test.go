package harness_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// requeueEvery returns a reconcile function that calls act and asks to be requeued after d.
func requeueEvery(d time.Duration, act reconcileFunc) reconcileFunc {
	return func(r widgetReconcile) error { r.result.RequeueAfter = d; return act(r) }
}

// due reports whether the given field of the Widget's status is unset, or holds a time that is at least d ago.
func (r widgetReconcile) due(field string, d time.Duration) bool {
	text, _ := r.status(field).(string)
	last, _ := time.Parse(time.RFC3339, text)
	return time.Since(last) >= d
}

func replacePod(r widgetReconcile) error {
	pod := &corev1.Pod{ObjectMeta: r.childMeta("pod"), Spec: podSpec()}
	if r.Get(r.ctx, client.ObjectKeyFromObject(pod), new(corev1.Pod)) == nil {
		return r.Delete(r.ctx, pod, client.GracePeriodSeconds(0))
	}
	return r.Create(r.ctx, pod)
}

func (r widgetReconcile) countConfigMaps() int {
	var list corev1.ConfigMapList
	_ = r.List(r.ctx, &list, client.InNamespace("shop"), client.UnsafeDisableDeepCopy) // the cache is synced by now
	return len(list.Items)
}

func TestLoops(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		operator harness.Candidate
		want     reports.FindingType
		says     string
	}{
		"a stamp that wakes itself, but only once a second has passed": {
			operator("op", func(r widgetReconcile) error { return r.setStatus("at", now()) }), reports.Churn, "status.at"},
		"a counter with no bound": {
			operator("op", func(r widgetReconcile) error { return r.setStatus("n", r.statusInt("n")+1) }), reports.Churn, "status.n"},
		"an hourly salt": {
			operator("op", requeueEvery(time.Hour, func(r widgetReconcile) error { return r.setConfig("salt", rand.String(8)) }), ignoreStatus), reports.Churn, "paced by a timer"},
		"a salt that only forced reconciles show": {
			operator("op", func(r widgetReconcile) error { return r.setConfig("salt", rand.String(8)) }, ignoreStatus), reports.Churn, "forced reconcile"},
		"a loop that begins after two hours": {
			operator("op", requeueEvery(time.Minute, func(r widgetReconcile) error {
				if time.Since(r.widget.GetCreationTimestamp().Time) < 2*time.Hour {
					return nil
				}
				return replacePod(r)
			})), reports.Recreate, "Pod shop/pod"},
		"a list that is appended to": {
			operator("op", func(r widgetReconcile) error {
				history, _ := r.status("history").([]any)
				return r.setStatus("history", append(history, "seen"))
			}), reports.Growth, "status.history"},
		"keys that never repeat": {
			operator("op", func(r widgetReconcile) error { return r.setConfig(rand.String(12), "x") }), reports.Growth, "data"},
		"objects named by the clock": {
			operator("op", requeueEvery(20*time.Minute, func(r widgetReconcile) error {
				return r.Create(r.ctx, &corev1.Secret{ObjectMeta: r.childMeta(fmt.Sprint("backup-", time.Now().UnixNano()))})
			})), reports.Growth, "Secret shop/backup-*"},
		"objects named by a count": {
			operator("op", requeueEvery(20*time.Minute, func(r widgetReconcile) error {
				return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("c-" + strconv.Itoa(r.countConfigMaps()))})
			}), ignoreStatus), reports.Growth, "ConfigMap shop/c-*"},
		"a tight loop of creates within one reconcile": {
			operator("op", func(r widgetReconcile) error {
				for {
					meta := r.childMeta("")
					meta.GenerateName = "s-"
					_ = r.Create(r.ctx, &corev1.Secret{ObjectMeta: meta})
				}
			}), reports.Growth, "Secret shop/s-*"},
		"a tight loop of updates within one reconcile": {
			operator("op", func(r widgetReconcile) error {
				for {
					_ = r.setStatus("word", rand.String(8))
				}
			}), reports.Churn, "status.word"},
		"an owner that does not exist": {
			operator("op", func(r widgetReconcile) error {
				meta := r.childMeta("orphan")
				meta.OwnerReferences[0].UID = "00000000-0000-0000-0000-000000000000"
				return client.IgnoreAlreadyExists(r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: meta}))
			}), reports.Recreate, "ownerReferences"},
		"wiping a stock controller's annotation": {
			operator("op", func(r widgetReconcile) error {
				return r.setDeployment(func(d *appsv1.Deployment) { d.Annotations = nil })
			}),
			reports.Fight, "deployment-controller"},
		"a template stamp, with all the rollouts that follow": {
			operator("op", func(r widgetReconcile) error {
				return r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Template.Annotations = map[string]string{"at": now()} })
			}), reports.Churn, "spec.template.metadata.annotations.at"},
		"wiping defaults": {
			operator("op", func(r widgetReconcile) error {
				return r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Template.Spec = podSpec() })
			}),
			reports.Futile, "API defaulting"},
		"an error that never clears": {
			operator("op", func(widgetReconcile) error { return errors.New("no luck") }), reports.Stuck, "no luck"},
		"a refusal that is swallowed": {
			operator("op", func(r widgetReconcile) error { _ = r.setConfig("bad key", "x"); return nil }), reports.Stuck, "bad key"},
		"failing on AlreadyExists": {
			operator("op", func(r widgetReconcile) error { return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("c")}) }), reports.Stuck, "IgnoreAlreadyExists"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario(test.operator)
			s.Limits.ChangesPerObject = 300 // a low limit, since each write of a growing object is slower than the last
			s.Strict = test.want == reports.Futile
			result := expect(t, s, reports.Diverged, test.says)
			if len(result.Findings) != 1 || result.Findings[0].Type != test.want {
				t.Errorf("want one %s finding", test.want)
			}
		})
	}
}

func scheduledJobs(r widgetReconcile) error {
	var jobs batchv1.JobList
	if err := r.List(r.ctx, &jobs); err != nil || !r.due("lastRun", 20*time.Minute) {
		return err
	}
	slices.SortFunc(jobs.Items, func(a, b batchv1.Job) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for i := 2; i < len(jobs.Items); i++ {
		if err := r.Delete(r.ctx, &jobs.Items[i], client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
			return err
		}
	}
	job := &batchv1.Job{ObjectMeta: r.childMeta(fmt.Sprint("run-", time.Now().Unix()))}
	job.Spec.Template.Spec = podSpec()
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return errors.Join(r.Create(r.ctx, job), r.setStatus("lastRun", now()))
}

func TestLookAlikes(t *testing.T) {
	t.Parallel()
	upTo := func(bound int64, act reconcileFunc) reconcileFunc {
		return func(r widgetReconcile) error {
			if r.statusInt("n") >= bound {
				return nil
			}
			return errors.Join(act(r), r.setStatus("n", r.statusInt("n")+1))
		}
	}
	for name, operator := range map[string]harness.Candidate{
		"a counter that stops at 400":                    operator("op", upTo(400, setsFixedConfig)),
		"a bounded number of recreates":                  operator("op", upTo(120, replacePod)),
		"bounded recreates, counted where nothing wakes": operator("op", requeueEvery(time.Minute, upTo(120, replacePod)), ignoreStatus),
		"a slow state machine": operator("op", requeueEvery(5*time.Minute, func(r widgetReconcile) error {
			return r.setConfig("stage", fmt.Sprint(min(time.Since(r.widget.GetCreationTimestamp().Time)/(5*time.Minute), 100).Nanoseconds()))
		})),
		"a heartbeat that wakes nothing": operator("op", requeueEvery(10*time.Second, func(r widgetReconcile) error { return r.setStatus("at", now()) }), ignoreStatus),
		"a heartbeat that minds the clock": operator("op", requeueEvery(10*time.Second, func(r widgetReconcile) error {
			if !r.due("at", 10*time.Second) {
				return nil
			}
			return r.setStatus("at", now())
		})),
		"a hot status while it waits for two minutes": operator("op", func(r widgetReconcile) error {
			if time.Since(r.widget.GetCreationTimestamp().Time) > 2*time.Minute {
				return r.setStatus("phase", "Ready")
			}
			return errors.Join(r.setStatus("phase", "Checking"), r.setStatus("phase", "Waiting"))
		}),
		"generated names up to a constant": operator("op", func(r widgetReconcile) error {
			if r.countConfigMaps() > 300 {
				return nil
			}
			meta := r.childMeta("")
			meta.GenerateName = "c-"
			return r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: meta})
		}),
		"Jobs on a schedule of its own": operator("op", requeueEvery(time.Minute, scheduledJobs)),
		"a terminal error":              operator("op", func(r widgetReconcile) error { return reconcile.TerminalError(r.setConfig("bad key", "x")) }),
		"a reconcile that sleeps":       operator("op", func(r widgetReconcile) error { time.Sleep(time.Minute); return setsFixedConfig(r) }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect(t, scenario(operator), reports.Converged)
		})
	}
}

func TestFindingsAreOnePerRootCause(t *testing.T) {
	t.Parallel()
	t.Run("one line, many objects", func(t *testing.T) {
		s := scenario(operator("op", func(r widgetReconcile) error { return r.setStatus("word", rand.String(8)) }))
		s.Objects, s.Limits.ChangesPerObject = append(s.Objects, widget("x"), widget("y")), 100
		if result := expect(t, s, reports.Diverged); len(result.Findings) != 1 || result.Findings[0].Others != 2 {
			t.Error("want one finding, with two others")
		}
	})
	t.Run("one controller acting for two objects", func(t *testing.T) {
		s := scenario(operator("op", requeueEvery(time.Minute, func(r widgetReconcile) error { return r.setConfig("owner", r.widget.GetName()) })))
		s.Objects = append(s.Objects, widget("x"))
		if result := expect(t, s, reports.Diverged, "fight over", "data.owner"); len(result.Findings) != 1 {
			t.Error("want one finding")
		}
	})
	t.Run("two mistakes in one reconcile", func(t *testing.T) {
		s := scenario(operator("op", func(r widgetReconcile) error {
			return errors.Join(replacePod(r), r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Template.Spec = podSpec() }))
		}))
		if result := expect(t, s, reports.Diverged, "recreate loop", "futile writes"); len(result.Findings) != 1 || len(result.Warnings) != 1 {
			t.Error("want a finding and a warning")
		}
	})
}

func TestEachStartMayChangeSomethingButNotRollOut(t *testing.T) {
	t.Parallel()
	perStart := func(act func(r widgetReconcile, fingerprint string) error) harness.Scenario {
		return scenario(harness.Reconciler("op", func(c client.Client) reconcile.Reconciler {
			fingerprint := rand.String(8)
			return reconciler(c, func(r widgetReconcile) error { return act(r, fingerprint) })
		}, harness.For(widget(""))))
	}
	expect(t, perStart(func(r widgetReconcile, f string) error { return r.setConfig("started", f) }), reports.Converged, "at every start")
	expect(t, perStart(func(r widgetReconcile, f string) error {
		return r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Template.Annotations = map[string]string{"started": f} })
	}), reports.Diverged, "churn on Deployment", "every start")
}

func TestInconclusive(t *testing.T) {
	t.Parallel()
	t.Run("a limit during real progress", func(t *testing.T) {
		s := scenario(operator("op", func(r widgetReconcile) error {
			n := r.countConfigMaps()
			return errors.Join(r.Create(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("c-" + strconv.Itoa(n))}), r.setStatus("made", int64(n)))
		}))
		s.Limits.Iterations = 200
		expect(t, s, reports.Inconclusive, "raise Limits.Iterations")
	})
	t.Run("nothing to reconcile", func(t *testing.T) {
		s := scenario(operator("op", setsFixedConfig))
		s.Objects = nil
		expect(t, s, reports.Inconclusive, "no candidate reconciled")
	})
	t.Run("a missing object", func(t *testing.T) {
		expect(t, scenario(operator("op", func(r widgetReconcile) error {
			return r.Get(r.ctx, client.ObjectKey{Namespace: "shop", Name: "licence"}, new(corev1.Secret))
		})), reports.Inconclusive, `"licence" not found`)
	})
	t.Run("a workload's missing ServiceAccount", func(t *testing.T) {
		expect(t, scenario(operator("op", func(r widgetReconcile) error {
			return r.setDeployment(func(d *appsv1.Deployment) { d.Spec.Template.Spec.ServiceAccountName = "runner" })
		})), reports.Inconclusive, `"runner" not found`)
	})
}

func TestStrictFailsWastedCalls(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error { return r.setStatus("phase", "Ready") }))
	expect(t, s, reports.Converged, "wastes a call")
	s.Strict = true
	expect(t, s, reports.Diverged, "Scenario.Strict")
}

func TestAHelperThatOmitsDefaultsIsOneWarning(t *testing.T) {
	t.Parallel()
	put := func(r widgetReconcile, name string) error {
		secret := &corev1.Secret{ObjectMeta: r.childMeta(name)}
		if !r.exists(secret.DeepCopy()) {
			return r.Create(r.ctx, secret)
		}
		return r.Update(r.ctx, secret)
	}
	expect(t, scenario(operator("op", func(r widgetReconcile) error { return putBoth(r, put) })), reports.Converged, "WARNING  futile writes to Secret shop/one and 1 other")
}

func putBoth(r widgetReconcile, put func(widgetReconcile, string) error) error {
	first := put(r, "one")
	return errors.Join(first, put(r, "two"))
}

func TestOneShortGapDoesNotEndTheWaitForASlowLoop(t *testing.T) {
	t.Parallel()
	var turn int
	var next time.Time
	s := scenario(operator("op", func(r widgetReconcile) error {
		if r.result.RequeueAfter = time.Until(next); r.result.RequeueAfter > 0 {
			return nil
		}
		r.result.RequeueAfter = 4 * time.Hour
		if turn++; turn == 7 {
			r.result.RequeueAfter = 10 * time.Minute
		}
		next = time.Now().Add(r.result.RequeueAfter)
		return r.setConfig("salt", rand.String(8))
	}, ignoreStatus))
	s.SkipCause = true
	expect(t, s, reports.Diverged, "data.salt")
}

func TestUpkeepMayChangeAFieldSeveralTimesInARow(t *testing.T) {
	t.Parallel()
	rollsEvery := func(period time.Duration) harness.Scenario {
		s := scenario(operator("op", func(r widgetReconcile) error {
			age := time.Since(r.widget.GetCreationTimestamp().Time)
			r.result.RequeueAfter = period - age%period
			var ready bool
			err := r.setDeployment(func(d *appsv1.Deployment) {
				certificate := map[string]string{"certificate": "serial-" + string(rune('a'+age/period%26))}
				ready = maps.Equal(d.Spec.Template.Annotations, certificate)
				d.Spec.Template.Annotations = certificate
			})
			return errors.Join(err, r.setStatus("ready", ready))
		}))
		s.SkipCause = true
		return s
	}
	expect(t, rollsEvery(16*time.Hour), reports.Converged)
	expect(t, rollsEvery(4*time.Hour), reports.Diverged)
}
