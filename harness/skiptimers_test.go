package harness_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// snapshots returns a scenario whose operator creates a ConfigMap once every period, like a scheduled backup. The operator keeps the latest
// two, and any for which keep returns true, and deletes the rest. The last argument is extra work to do in every reconcile.
func snapshots(period time.Duration, keep func(made time.Time) bool, also reconcileFunc) harness.Scenario {
	s := scenario(operator("op", func(r widgetReconcile) error {
		slot := time.Now().Truncate(period)
		r.result.RequeueAfter = time.Until(slot.Add(period))
		var all corev1.ConfigMapList
		if err := r.List(r.ctx, &all, client.HasLabels{"snapshot"}); err != nil {
			return err
		}
		for _, old := range all.Items {
			if made := old.CreationTimestamp.Time; made.Before(slot.Add(-period)) && !keep(made) {
				_ = r.Delete(r.ctx, &old)
			}
		}
		snapshot := &corev1.ConfigMap{ObjectMeta: r.childMeta(fmt.Sprint("snapshot-", slot.Unix()))}
		snapshot.Labels = map[string]string{"snapshot": ""}
		return errors.Join(client.IgnoreAlreadyExists(r.Create(r.ctx, snapshot)), also(r))
	}, ignoreStatus))
	s.SkipCause = true
	return s
}

func keepNone(time.Time) bool { return false }

func doNothing(widgetReconcile) error { return nil }

func TestMostRunsOfAFrequentScheduleAreSkipped(t *testing.T) {
	t.Parallel()
	result := expect(t, snapshots(time.Minute, keepNone, doNothing), reports.Converged, "on a schedule")
	if writes := result.Progress.Wrote[0].Writes; writes > 100 {
		t.Errorf("%d snapshots were made or deleted, of 490 in four hours", writes)
	}

	jobs := map[string]bool{}
	s := scenario(operator("op", func(r widgetReconcile) error {
		var all batchv1.JobList
		err := r.List(r.ctx, &all)
		for _, job := range all.Items {
			jobs[job.Name] = true
		}
		r.result.RequeueAfter = 8 * time.Minute
		return err
	}))
	template := corev1.PodTemplateSpec{Spec: podSpec()}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	s.Objects = append(s.Objects, &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "backup"}, Spec: batchv1.CronJobSpec{
		Schedule: "* * * * *", SuccessfulJobsHistoryLimit: new(int32(10)), JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}},
	}})
	if expect(t, s, reports.Converged); len(jobs) < 12 || len(jobs) > 50 {
		t.Errorf("the CronJob made %d Jobs, of 245 in four hours", len(jobs))
	}
}

func TestSkippingRunsHidesNoLeak(t *testing.T) {
	t.Parallel()
	s := snapshots(5*time.Minute, func(made time.Time) bool { return made.Minute() == 0 && made.Hour()%2 == 0 }, doNothing)
	s.Start = time.Date(2026, 1, 1, 0, 20, 0, 0, time.UTC)
	s.Limits.Timeout = 8 * time.Hour
	if result := mustRun(t, s); result.Verdict == reports.Converged {
		t.Errorf("a snapshot is kept every two hours, for ever:\n%s", result)
	}
}

func TestSkippingRunsInventsNoFailure(t *testing.T) {
	t.Parallel()
	var last time.Time
	s := snapshots(time.Minute, keepNone, func(r widgetReconcile) error {
		late := !last.IsZero() && time.Since(last) > 5*time.Minute
		if last = time.Now(); late {
			return r.setConfig("missed", "yes")
		}
		return nil
	})
	s.Steps = []harness.Step{harness.Assert("no run was missed", func(ctx context.Context, c client.Client) error {
		if c.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "config"}, new(corev1.ConfigMap)) == nil {
			return errors.New("one was")
		}
		return nil
	})}
	expect(t, s, reports.Converged)
}

// To save time, the harness delays the timer of an operator that polls an unchanging cluster. It must not delay this operator's timer,
// because its poll fails every minute.
func TestAPollThatFailsIsFollowedOnTime(t *testing.T) {
	t.Parallel()
	// This variable makes the test fail if the timer is delayed. The harness would then rerun the scenario to confirm the error. The rerun's
	// clock would start before the time saved here, so every reconcile would return nil.
	var last time.Time
	expect(t, scenario(operator("op", requeueEvery(time.Minute, func(widgetReconcile) error {
		if time.Since(last) < time.Minute {
			return nil
		}
		last = time.Now()
		return errors.New("no quorum")
	}), ignoreStatus)), reports.Diverged, "no quorum")
}

func TestPollsAreSkippedOnlyWhileNothingChanges(t *testing.T) {
	t.Parallel()
	polls := func(act reconcileFunc) harness.Scenario {
		s := scenario(operator("op", requeueEvery(30*time.Second, act), ignoreStatus))
		s.SkipCause = true
		return s
	}
	if passes := expect(t, polls(setsFixedConfig), reports.Converged).Progress.Passes; passes > 250 {
		t.Errorf("%d reconciles ran, of 550", passes)
	}
	for name, test := range map[string]struct {
		due    func(time.Time) bool
		writes int
	}{
		"in one minute of each hour": {func(now time.Time) bool { return now.Minute() == 37 }, 5},
		"once, on the hour":          {func(now time.Time) bool { return now.Minute() == 0 && now.Hour() == 3 }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := polls(func(r widgetReconcile) error {
				if !test.due(time.Now()) || time.Now().Hour() > 4 {
					return nil
				}
				return r.setConfig("hour", time.Now().Format("15"))
			})
			s.Start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
			expect(t, s, reports.Converged, fmt.Sprintf("ConfigMap (%d)", test.writes))
		})
	}
}

func TestRunsThatAreCountedAreNotSkipped(t *testing.T) {
	t.Parallel()
	expect(t, snapshots(time.Minute, keepNone, func(r widgetReconcile) error {
		if slot := time.Now().Truncate(time.Minute).Format(time.RFC3339); r.status("last") != slot {
			if err := errors.Join(r.setStatus("runs", r.statusInt("runs")+1), r.setStatus("last", slot)); err != nil {
				return err
			}
		}
		if r.statusInt("runs") < 150 {
			return nil
		}
		return errors.New("the index is full")
	}), reports.Diverged, "the index is full")
}

// The operator names each Job after the current minute, which looks like a harmless schedule. But it creates a new Job as soon as the
// previous one is gone, so the run must report a loop.
func TestARerunLoopWithChangingNamesEndsTheRun(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	t.Parallel()
	for advice, ttl := range map[string]*int32{"when its TTL removes it": new(int32(0)), "once you have deleted it": nil} {
		const enough = 500
		var made int
		s := scenario(operator("op", func(r widgetReconcile) error {
			slot := time.Now().Truncate(time.Minute)
			r.result.RequeueAfter = time.Until(slot.Add(time.Minute))
			var all batchv1.JobList
			if err := r.List(r.ctx, &all); err != nil || made > enough {
				return err
			}
			for _, job := range all.Items {
				if ttl == nil && job.Status.CompletionTime != nil {
					_ = r.Delete(r.ctx, &job, client.PropagationPolicy(metav1.DeletePropagationBackground))
				}
			}
			job := &batchv1.Job{ObjectMeta: r.childMeta(fmt.Sprint("backup-", slot.Unix()))}
			job.Annotations = map[string]string{"due": slot.Format(time.RFC3339)}
			job.Spec = batchv1.JobSpec{TTLSecondsAfterFinished: ttl, Template: corev1.PodTemplateSpec{Spec: podSpec()}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			if len(all.Items) > 0 {
				return nil
			}
			made++
			return client.IgnoreAlreadyExists(r.Create(r.ctx, job))
		}, harness.For(widget("")), harness.Owns(&batchv1.Job{})))
		s.SkipCause = true
		if result := expect(t, s, reports.Diverged, "recreate loop on Job", advice); result.Reason != "" || made > enough {
			t.Errorf("the run went on for %d Jobs", made)
		}
	}
}
