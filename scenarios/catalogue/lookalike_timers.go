package catalogue

import (
	"context"
	"errors"
	"maps"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// timerLookAlikes are correct operators that a timer keeps busy.
func timerLookAlikes() []LookAlike {
	return []LookAlike{
		leaseElection(), configMapElection(), heartbeat(), periodicRequeue(), hotRequeue(),
		boundedCronJob(), certificateRotation(), endlessEvents(), endlessAccessReviews(),
	}
}

func keepConfigMap(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
	desired := newConfigMap(app)
	return ctrl.Result{}, ensure(ctx, r, desired, func(live *corev1.ConfigMap) error {
		if maps.Equal(live.Data, desired.Data) {
			return nil
		}
		live.Data = desired.Data
		return r.Update(ctx, live)
	})
}

func markReady(ctx context.Context, r reconciler, app *v1.App) error {
	if !meta.SetStatusCondition(&app.Status.Conditions, readyCondition(metav1.ConditionTrue, "Deployed")) {
		return nil
	}
	return r.Status().Update(ctx, app)
}

// heartbeat is an operator that writes the time to its App's status every minute. A predicate stops that write from triggering a reconcile.
func heartbeat() LookAlike {
	beat := func(c client.Client) reconcile.Func {
		return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			app := &v1.App{}
			if err := c.Get(ctx, req.NamespacedName, app); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			app.Status.LastSyncTime = new(metav1.Now())
			return ctrl.Result{RequeueAfter: time.Minute}, c.Status().Update(ctx, app)
		}
	}
	s := appScenario(harness.Manager("apps", func(_ context.Context, mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).
			For(&v1.App{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(beat(mgr.GetClient()))
	}))
	s.Steps = []harness.Step{fixture.Expect("the last beat is recent", "web", func(app *v1.App) bool {
		return app.Status.LastSyncTime != nil && time.Since(app.Status.LastSyncTime.Time) < 2*time.Minute
	})}
	return LookAlike{Name: "heartbeat", Scenario: s}
}

// periodicRequeue is an operator that requeues every 30 seconds, and finds nothing to do.
func periodicRequeue() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{RequeueAfter: 30 * time.Second}, ensure(ctx, r, newConfigMap(app), nil)
	}
	return LookAlike{Name: "periodic-requeue", Scenario: operator{Reconcile: reconcile}.withSteps(configured())}
}

// hotRequeue is an operator that requeues after 30 ns, over and over, until its Pod has run for 30 s.
func hotRequeue() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		warm := false
		err := ensure(ctx, r, newPod(app), func(live *corev1.Pod) error {
			warm = live.Status.StartTime != nil && time.Since(live.Status.StartTime.Time) >= 30*time.Second
			return nil
		})
		if err != nil || !warm {
			return ctrl.Result{RequeueAfter: 30 * time.Nanosecond}, err
		}
		return ctrl.Result{}, markReady(ctx, r, app)
	}
	return LookAlike{Name: "hot-requeue", Scenario: operator{Reconcile: reconcile}.withSteps(appReady()), LongTimer: true}
}

// boundedCronJob is an operator whose CronJob creates a Job, and deletes an old one, every ten minutes.
func boundedCronJob() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		backup := &batchv1.CronJob{ObjectMeta: childOf(app), Spec: batchv1.CronJobSpec{Schedule: "*/10 * * * *", SuccessfulJobsHistoryLimit: new(int32(2))}}
		backup.Spec.JobTemplate.Spec.Template = newTemplate(app)
		backup.Spec.JobTemplate.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		return ctrl.Result{}, ensure(ctx, r, backup, nil)
	}
	backedUp := fixture.Expect("a backup succeeded lately", "web", func(backup *batchv1.CronJob) bool {
		return backup.Status.LastSuccessfulTime != nil && time.Since(backup.Status.LastSuccessfulTime.Time) < 20*time.Minute
	})
	return LookAlike{Name: "bounded-cron-job", Scenario: operator{Reconcile: reconcile, Owns: kinds(&batchv1.CronJob{})}.withSteps(backedUp), LongTimer: true}
}

// certificateRotation renews a short-lived certificate. Its writes look just like
// those of a loop, so the scenario allows them in Scenario.Allow.
func certificateRotation() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		secret := &corev1.Secret{ObjectMeta: childOf(app)}
		_, err := controllerutil.CreateOrUpdate(ctx, r, secret, func() (err error) {
			if dueForRenewal(secret) {
				secret.Data, err = newCA(15 * time.Minute)
			}
			return err
		})
		return ctrl.Result{RequeueAfter: time.Minute}, err
	}
	s := operator{Reconcile: reconcile, Owns: kinds(&corev1.Secret{})}.withSteps(certificateValid())
	s.Allow = []harness.Allowance{{Finding: reports.Churn, Kind: "Secret", Name: "web", Field: "data", Reason: "the certificate lasts 15 minutes"}}
	return LookAlike{Name: "certificate-rotation", Scenario: s, LongTimer: true}
}

// endlessEvents is an operator that creates a core/v1 Event and an events.k8s.io Event every five minutes.
func endlessEvents() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		named := metav1.ObjectMeta{Namespace: app.Namespace, GenerateName: app.Name + "-"}
		about := corev1.ObjectReference{APIVersion: v1.GroupVersion.String(), Kind: "App", Namespace: app.Namespace, Name: app.Name}
		return ctrl.Result{RequeueAfter: 5 * time.Minute}, errors.Join(
			markReady(ctx, r, app),
			r.Create(ctx, &corev1.Event{ObjectMeta: named, InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: "Synced"}),
			r.Create(ctx, &eventsv1.Event{
				ObjectMeta: named, Regarding: about, Type: corev1.EventTypeNormal, Reason: "Synced", Action: "Reconcile",
				EventTime: metav1.NowMicro(), ReportingController: "catalogue.example.com/apps", ReportingInstance: "apps-0",
			}))
	}
	return LookAlike{Name: "endless-events", Scenario: operator{Reconcile: reconcile}.withSteps(appReady())}
}

// endlessAccessReviews is an operator that creates a SelfSubjectAccessReview every five minutes.
func endlessAccessReviews() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Namespace: app.Namespace, Verb: "create", Resource: "configmaps"}
		err := r.Create(ctx, review)
		if review.Status.Allowed {
			err = ensure(ctx, r, newConfigMap(app), nil)
		}
		return ctrl.Result{RequeueAfter: 5 * time.Minute}, err
	}
	return LookAlike{Name: "endless-access-reviews", Scenario: operator{Reconcile: reconcile}.withSteps(configured())}
}
