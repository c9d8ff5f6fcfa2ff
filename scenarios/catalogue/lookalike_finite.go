package catalogue

import (
	"context"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// finiteLookAlikes are correct operators that repeat a write, some of them many times, and then stop.
func finiteLookAlikes() []LookAlike {
	return []LookAlike{rollingUpdate(), fanOut(), stateMachine(), oneRecreate(), oneRevert(), acceptedAdmission(), idAtEachStart()}
}

const newImage = "example.com/web:2"

func upgradeImage() harness.Step {
	return harness.Edit(webApp(), func(app *v1.App) { app.Spec.Image = newImage })
}

// rollingUpdate is an operator whose Deployment replaces 50 Pods, one at a time, after the image is edited.
func rollingUpdate() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		deployment := newDeployment(app)
		deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0))}
		_, err := controllerutil.CreateOrUpdate(ctx, r, deployment, func() error {
			appContainer(&deployment.Spec.Template.Spec).Image = app.Spec.Image
			return nil
		})
		return ctrl.Result{}, err
	}
	upgraded := fixture.Expect("all 50 Pods have the new image", "web", func(d *appsv1.Deployment) bool {
		return appContainer(&d.Spec.Template.Spec).Image == newImage && d.Status.UpdatedReplicas == 50 && d.Status.Replicas == 50
	})
	s := operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.withSteps(upgradeImage(), upgraded)
	scenarios.With(func(app *v1.App) { app.Spec.Replicas = new(int32(50)) })(&s)
	return LookAlike{Name: "rolling-update", Scenario: s}
}

// fanOut creates 500 similar ConfigMaps under one owner, ten in each reconcile.
func fanOut() LookAlike {
	const shards, batch = 500, 10
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		var existing corev1.ConfigMapList
		if err := r.List(ctx, &existing, client.InNamespace(app.Namespace), client.MatchingLabels(labelsOf(app)), client.UnsafeDisableDeepCopy); err != nil {
			return ctrl.Result{}, err
		}
		for i := len(existing.Items); i < min(len(existing.Items)+batch, shards); i++ {
			shard := newConfigMap(app)
			shard.Name = fmt.Sprintf("%s-%d", app.Name, i)
			if err := r.Create(ctx, shard); client.IgnoreAlreadyExists(err) != nil {
				return ctrl.Result{}, err
			}
		}
		return ctrl.Result{}, nil
	}
	sharded := fixture.ExpectCount("every shard exists", shards, &corev1.ConfigMapList{}, client.HasLabels{"app"})
	return LookAlike{Name: "fan-out", Scenario: operator{Reconcile: reconcile, Owns: kinds(&corev1.ConfigMap{})}.withSteps(sharded)}
}

// stateMachine runs 100 migrations, one in each reconcile. Each reconcile's write triggers the next.
func stateMachine() LookAlike {
	const latest = 100
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if app.Status.SchemaVersion == latest {
			return ctrl.Result{}, markReady(ctx, r, app)
		}
		app.Status.SchemaVersion++
		return ctrl.Result{}, r.Status().Update(ctx, app)
	}
	return LookAlike{Name: "state-machine", Scenario: operator{Reconcile: reconcile}.withSteps(appReady())}
}

// oneRecreate is an operator that deletes and recreates its immutable ConfigMap, once for each edit of the App.
func oneRecreate() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		desired := newConfigMap(app)
		desired.Immutable = new(true)
		return ctrl.Result{}, ensure(ctx, r, desired, func(live *corev1.ConfigMap) error {
			if maps.Equal(live.Data, desired.Data) {
				return nil
			}
			return r.Delete(ctx, live, client.Preconditions{UID: &live.UID})
		})
	}
	replaced := fixture.Expect("the ConfigMap names the new image", "web", func(c *corev1.ConfigMap) bool { return c.Data["image"] == newImage })
	return LookAlike{Name: "one-recreate", Scenario: operator{Reconcile: reconcile, Owns: kinds(&corev1.ConfigMap{})}.withSteps(upgradeImage(), replaced)}
}

// oneRevert is an operator that undoes a user's edit of its ConfigMap, each of the three times that the edit is made.
func oneRevert() LookAlike {
	tamper := harness.Patch(&corev1.ConfigMap{ObjectMeta: fixture.Named("web")}, `{"data": {"image": "example.com/debug"}}`)
	s := operator{Reconcile: keepConfigMap, Owns: kinds(&corev1.ConfigMap{})}.withSteps(tamper, tamper, tamper, configured())
	return LookAlike{Name: "one-revert", Scenario: s}
}

// acceptedAdmission is an operator that clears its Deployment's resource requests and limits once. Autopilot fills them in again,
// so the operator records Autopilot's values in an annotation, and accepts them from then on.
func acceptedAdmission() LookAlike {
	const accepted = "catalogue.example.com/accepted-resources"
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{}, ensure(ctx, r, newDeployment(app), func(live *appsv1.Deployment) error {
			resources := func() *corev1.ResourceRequirements { return &appContainer(&live.Spec.Template.Spec).Resources }
			if live.Annotations[accepted] == resources().String() {
				return nil
			}
			*resources() = corev1.ResourceRequirements{}
			if err := r.Update(ctx, live); err != nil {
				return err
			}
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, accepted, resources().String())
			return r.Update(ctx, live)
		})
	}
	learnt := fixture.Expect("the admitted resources are noted", "web", func(d *appsv1.Deployment) bool {
		return strings.Contains(d.Annotations[accepted], "ephemeral-storage")
	})
	s := operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.withSteps(learnt, deploymentAvailable(1))
	s.Platform = []platform.Behavior{platform.Autopilot()}
	return LookAlike{Name: "accepted-admission", Scenario: s}
}

// idAtEachStart is an operator that annotates its App with a random ID, which is new each time the operator starts.
func idAtEachStart() LookAlike {
	const instance = "catalogue.example.com/operator-instance"
	s := appScenario(harness.Reconciler("apps", func(c client.Client) reconcile.Reconciler {
		identity := string(uuid.NewUUID())
		return reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			app := &v1.App{}
			if err := c.Get(ctx, req.NamespacedName, app); err != nil || app.Annotations[instance] == identity {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			metav1.SetMetaDataAnnotation(&app.ObjectMeta, instance, identity)
			return ctrl.Result{}, c.Update(ctx, app)
		})
	}, harness.For(&v1.App{})))
	s.Steps = []harness.Step{
		harness.Restart(), harness.Restart(),
		fixture.Expect("the App is marked", "web", func(app *v1.App) bool { return app.Annotations[instance] != "" }),
	}
	return LookAlike{Name: "fingerprint-at-start", Scenario: s}
}
