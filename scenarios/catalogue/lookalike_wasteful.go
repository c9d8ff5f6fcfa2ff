package catalogue

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness/platform"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// wastefulLookAlikes are correct operators that send a write in every reconcile, which changes nothing.
func wastefulLookAlikes() []LookAlike {
	return []LookAlike{unconditionalApply(), unconditionalStatus(), createEveryReconcile(), deleteEveryReconcile(), dryRunComparison()}
}

// unconditionalApply is an operator that sends a server-side apply in every reconcile, without comparing first.
func unconditionalApply() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		container := corev1ac.Container().WithName("app").WithImage(app.Spec.Image)
		deployment := appsv1ac.Deployment(app.Name, app.Namespace).WithSpec(appsv1ac.DeploymentSpec().
			WithSelector(metav1ac.LabelSelector().WithMatchLabels(labelsOf(app))).
			WithTemplate(corev1ac.PodTemplateSpec().WithLabels(labelsOf(app)).WithSpec(corev1ac.PodSpec().WithContainers(container))))
		return ctrl.Result{}, r.Apply(ctx, deployment, client.FieldOwner("apps"), client.ForceOwnership)
	}
	s := operator{Reconcile: reconcile, Watches: kinds(&appsv1.Deployment{})}.withSteps(deploymentAvailable(1))
	return LookAlike{Name: "unconditional-apply", Scenario: s, Wasteful: true}
}

// unconditionalStatus is an operator that ends every reconcile with a status update, even if nothing changed.
func unconditionalStatus() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		app.Status.ObservedGeneration = app.Generation
		meta.SetStatusCondition(&app.Status.Conditions, readyCondition(metav1.ConditionTrue, "Deployed"))
		return ctrl.Result{}, r.Status().Update(ctx, app)
	}
	return LookAlike{Name: "unconditional-status", Scenario: operator{Reconcile: reconcile}.withSteps(appReady()), Wasteful: true}
}

// createEveryReconcile is an operator that creates its ConfigMap in every reconcile, and ignores AlreadyExists.
func createEveryReconcile() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{}, client.IgnoreAlreadyExists(r.Create(ctx, newConfigMap(app)))
	}
	s := operator{Reconcile: reconcile, Owns: kinds(&corev1.ConfigMap{})}.withSteps(configured())
	return LookAlike{Name: "create-every-pass", Scenario: s, Wasteful: true}
}

// deleteEveryReconcile is an operator that deletes an obsolete Secret in every reconcile, and ignores NotFound.
func deleteEveryReconcile() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{}, client.IgnoreNotFound(r.Delete(ctx, &corev1.Secret{ObjectMeta: childOf(app)}))
	}
	s := operator{Reconcile: reconcile}.withSteps(fixture.ExpectCount("the old Secret is gone", 0, &corev1.SecretList{}))
	s.Objects = []client.Object{&corev1.Secret{ObjectMeta: fixture.Named("web")}, webApp()}
	return LookAlike{Name: "delete-every-pass", Scenario: s, Wasteful: true}
}

// dryRunComparison is an operator that uses a dry run to learn what an update would store after
// admission. It sends the real update only if that differs from the live Deployment.
func dryRunComparison() LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		return ctrl.Result{}, ensure(ctx, r, newDeployment(app), func(live *appsv1.Deployment) error {
			admitted := live.DeepCopy()
			admitted.Spec = newDeployment(app).Spec
			if err := r.Update(ctx, admitted, client.DryRunAll); err != nil || equality.Semantic.DeepEqual(admitted.Spec, live.Spec) {
				return err
			}
			return r.Update(ctx, admitted)
		})
	}
	s := operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.withSteps(deploymentAvailable(1))
	s.Platform = []platform.Behavior{platform.Autopilot()}
	return LookAlike{Name: "dry-run-comparison", Scenario: s}
}
