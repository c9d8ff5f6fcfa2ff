package catalogue

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness"
	v1 "github.com/kubesettle/kubesettle/scenarios/catalogue/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/internal/fixture"
)

// recoveringLookAlikes are correct operators whose reconciles fail for a while, from injected faults or a missing Secret.
func recoveringLookAlikes() []LookAlike {
	return []LookAlike{
		underFaults("conflicts", harness.Faults{Conflicts: 5}),
		underFaults("server-errors", harness.Faults{ServerErrors: 5}),
		underFaults("cache-lag", harness.Faults{CacheLag: 2 * time.Second}),
		underFaults("restarts", harness.Faults{Restarts: 3}),
		LateDependency(),
	}
}

// underFaults is a correct operator under injected faults. It returns every error, so its reconcile is retried.
func underFaults(name string, faults harness.Faults) LookAlike {
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if _, err := keepConfigMap(ctx, r, app); err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, markReady(ctx, r, app)
	}
	s := operator{Reconcile: reconcile, Owns: kinds(&corev1.ConfigMap{})}.withSteps(configured(), appReady())
	s.Faults = faults
	return LookAlike{Name: name, Scenario: s}
}

// LateDependency is an operator whose every reconcile fails, until a later step creates the Secret that it reads.
func LateDependency() LookAlike {
	license := &corev1.Secret{ObjectMeta: fixture.Named("license")}
	reconcile := func(ctx context.Context, r reconciler, app *v1.App) (ctrl.Result, error) {
		if err := r.Get(ctx, client.ObjectKeyFromObject(license), &corev1.Secret{}); err != nil {
			return ctrl.Result{}, fmt.Errorf("reading the license: %w", err)
		}
		return ctrl.Result{}, markReady(ctx, r, app)
	}
	return LookAlike{Name: "late-dependency", Scenario: operator{Reconcile: reconcile}.withSteps(harness.Apply(license), appReady())}
}
