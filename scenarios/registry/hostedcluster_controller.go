// Package registry has two operators that fight: one keeps wiping a default in a RegistryConfig,
// and the other keeps putting it back. The first makes the mistake that was fixed in
// openshift/hypershift pull request 1794.
package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	registryv1 "github.com/kubesettle/kubesettle/scenarios/registry/api/v1"
)

// HostedClusterReconciler configures the image registry of each HostedCluster.
type HostedClusterReconciler struct {
	client.Client
	// Fixed selects the corrected operator, which assigns spec.storage only if emptyDir is unset, and so keeps its managementState.
	Fixed bool
	// Observe, if set, is told what each reconcile did to the RegistryConfig.
	Observe func(controllerutil.OperationResult)
}

// SetupWithManager registers the controller.
func (r *HostedClusterReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&registryv1.HostedCluster{}).
		Owns(&registryv1.RegistryConfig{}).
		Complete(r)
}

// Reconcile creates or updates the cluster's RegistryConfig.
func (r *HostedClusterReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	cluster := &registryv1.HostedCluster{}
	if err := r.Get(ctx, req.NamespacedName, cluster); err != nil || cluster.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	config := &registryv1.RegistryConfig{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
	result, err := controllerutil.CreateOrUpdate(ctx, r.Client, config, func() error {
		r.configure(&config.Spec, cluster.Spec)
		return ctrl.SetControllerReference(cluster, config, r.Scheme())
	})
	if err == nil && r.Observe != nil {
		r.Observe(result)
	}
	return ctrl.Result{}, err
}

func (r *HostedClusterReconciler) configure(config *registryv1.RegistryConfigSpec, cluster registryv1.HostedClusterSpec) {
	config.Proxy = cluster.Proxy
	config.Replicas = 1
	if cluster.HighlyAvailable {
		config.Replicas = 2
	}
	if cluster.Infrastructure != registryv1.None || r.Fixed && config.Storage.EmptyDir != nil {
		return
	}
	// The mistake: assigning the whole struct wipes storage.managementState, which the registry's operator then sets again.
	config.Storage = registryv1.Storage{EmptyDir: &registryv1.EmptyDirStorage{}}
}
