package registry

import (
	"context"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	registryv1 "github.com/kubesettle/kubesettle/scenarios/registry/api/v1"
)

// RegistryConfigReconciler fills in a RegistryConfig's defaults. It is correct: the mistake is in the operator that wipes them.
type RegistryConfigReconciler struct {
	client.Client
	// Period, if set, makes the reconciler poll at this interval and ignore update events.
	Period time.Duration
}

// SetupWithManager registers the controller.
func (r *RegistryConfigReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&registryv1.RegistryConfig{}).
		WithEventFilter(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return r.Period == 0 }}).
		Complete(r)
}

// Reconcile fills in the storage settings that are missing.
func (r *RegistryConfigReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	config := &registryv1.RegistryConfig{}
	if err := r.Get(ctx, req.NamespacedName, config); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if storage := &config.Spec.Storage; storage.ManagementState == "" {
		storage.ManagementState = registryv1.Managed
		if storage.EmptyDir == nil && storage.S3 == nil {
			storage.S3 = &registryv1.S3Storage{Bucket: config.Name + "-images"}
		}
		if err := r.Update(ctx, config); err != nil {
			return ctrl.Result{}, err
		}
	}
	if managed := config.Spec.Storage.ManagementState == registryv1.Managed; managed != config.Status.StorageManaged {
		config.Status.StorageManaged = managed
		if err := r.Status().Update(ctx, config); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: r.Period}, nil
}
