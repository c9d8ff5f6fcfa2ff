package catalogue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
)

// In these loops, the reconciler computes something different each time, although its inputs are the same.

// transitionTime is an operator that sets a condition's lastTransitionTime in every reconcile. Times
// are stored in whole seconds, so the loop shows only when reconciles are over a second apart.
func transitionTime() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		ready := readyCondition(metav1.ConditionTrue, "Deployed")
		if r.Fixed {
			meta.SetStatusCondition(&app.Status.Conditions, ready)
		} else {
			ready.LastTransitionTime = metav1.Now()
			app.Status.Conditions = []metav1.Condition{ready}
		}
		return ctrl.Result{}, r.Status().Update(ctx, app)
	}
	return scenarios.Loop{
		Name:   "transition-time",
		Report: "knative/serving#1181, devfile/devworkspace-operator#1095",
		Base:   operator{Reconcile: reconcile}.scenario,
		Done:   appReady(),
		Want:   scenarios.Want{Finding: reports.Churn, Kind: "App", Field: "status.conditions[type=Ready].lastTransitionTime"},
	}
}

// phaseReset sets status.phase to Reconciling and back in each reconcile, which triggers the next.
func phaseReset() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		setPhase := func(phase string) error {
			patch := client.MergeFrom(app.DeepCopy())
			app.Status.Phase, app.Status.ObservedGeneration = phase, app.Generation
			return r.Status().Patch(ctx, app, patch)
		}
		if !r.Fixed || app.Status.ObservedGeneration != app.Generation {
			if err := setPhase("Reconciling"); err != nil {
				return ctrl.Result{}, err
			}
		}
		if err := ensure(ctx, r, newConfigMap(app), nil); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, setPhase("Available")
	}
	return scenarios.Loop{
		Name:   "phase-reset",
		Report: "nebius/soperator#1894",
		Base:   operator{Reconcile: reconcile}.scenario,
		Done:   phaseIs("Available"),
		Want:   scenarios.Want{Finding: reports.Churn, Kind: "App", Field: "status.phase"},
	}
}

// MapOrder is an operator that builds volume mounts by ranging over a map, so their order is random. With
// two keys, Go reverses the usual order only one time in eight, so most reconciles change nothing.
func MapOrder() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		var volumes []corev1.Volume
		for _, name := range slices.Sorted(maps.Keys(app.Spec.Scratch)) {
			volumes = append(volumes, emptyDir(name))
		}
		var mounts []corev1.VolumeMount
		for name, path := range app.Spec.Scratch {
			mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path})
		}
		if r.Fixed {
			slices.SortFunc(mounts, func(a, b corev1.VolumeMount) int { return cmp.Compare(a.Name, b.Name) })
		}
		deployment := newDeployment(app)
		_, err := controllerutil.CreateOrUpdate(ctx, r, deployment, func() error {
			deployment.Spec.Template.Spec.Volumes = volumes
			appContainer(&deployment.Spec.Template.Spec).VolumeMounts = mounts
			return nil
		})
		return ctrl.Result{}, err
	}
	return scenarios.Loop{
		Name:    "map-order",
		Report:  "redhat-developer/rhdh-operator#2785",
		Base:    operator{Reconcile: reconcile, Owns: kinds(&appsv1.Deployment{})}.scenario,
		Trigger: scenarios.With(func(app *v1.App) { app.Spec.Scratch = map[string]string{"cache": "/cache", "logs": "/logs"} }),
		Done:    deploymentAvailable(1),
		Want:    scenarios.Want{Finding: reports.Churn, Kind: "Deployment", Field: "spec.template.spec.containers[name=app].volumeMounts"},
	}
}

// newCAEveryReconcile is an operator that generates a new CA in each hourly reconcile, even if its Secret holds a valid one.
func newCAEveryReconcile() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		secret := &corev1.Secret{ObjectMeta: childOf(app)}
		_, err := controllerutil.CreateOrUpdate(ctx, r, secret, func() (err error) {
			if !r.Fixed || dueForRenewal(secret) {
				secret.Data, err = newCA(365 * 24 * time.Hour)
			}
			return err
		})
		return ctrl.Result{RequeueAfter: time.Hour}, err
	}
	return scenarios.Loop{
		Name:      "new-ca-every-pass",
		Report:    "kyma-project/kyma#12531",
		Base:      operator{Reconcile: reconcile}.scenario,
		Done:      certificateValid(),
		Want:      scenarios.Want{Finding: reports.Churn, Kind: "Secret", Field: "data[ca.crt]"},
		LongTimer: true,
	}
}

// timestampedConfigMap is an operator that keeps rewriting a time in a ConfigMap. That resembles renewing a leader
// election lock, which kubesettle ignores. This ConfigMap is not such a lock, so it must be reported as a loop.
func timestampedConfigMap() scenarios.Loop {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		config := newConfigMap(app)
		_, err := controllerutil.CreateOrUpdate(ctx, r, config, func() error {
			if !r.Fixed {
				metav1.SetMetaDataAnnotation(&config.ObjectMeta, "catalogue.example.com/rendered-at", time.Now().Format(time.RFC3339))
			}
			return nil
		})
		return ctrl.Result{RequeueAfter: time.Minute}, err
	}
	return scenarios.Loop{
		Name:      "timestamped-config-map",
		Base:      operator{Reconcile: reconcile}.scenario,
		Done:      configured(),
		Want:      scenarios.Want{Finding: reports.Churn, Kind: "ConfigMap", Field: "metadata.annotations[catalogue.example.com/rendered-at]"},
		LongTimer: true,
	}
}
