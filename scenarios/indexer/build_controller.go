package indexer

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
)

// BuildReconciler runs the Job that builds each index.
type BuildReconciler struct {
	client.Client
	// Fixed selects the corrected reconciler, which detects changes by a hash of the Pod template that it sent, not by the live resources.
	Fixed bool
}

// SetupWithManager registers the controller.
func (r *BuildReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		Named("build").
		For(&indexerv1.Indexer{}).
		Owns(&batchv1.Job{}).
		Complete(r)
}

// Reconcile creates the Indexer's Job. It deletes a Job whose Pod template is outdated, since the template is immutable.
func (r *BuildReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	indexer := &indexerv1.Indexer{}
	if err := r.Get(ctx, req.NamespacedName, indexer); err != nil || indexer.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	template, err := newTemplate(indexer, "build")
	if err != nil {
		return ctrl.Result{}, err
	}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	desired := &batchv1.Job{ObjectMeta: childMeta(indexer, "-build"), Spec: batchv1.JobSpec{Template: template}}

	live := &batchv1.Job{}
	if err := r.Get(ctx, client.ObjectKeyFromObject(desired), live); apierrors.IsNotFound(err) {
		return ctrl.Result{}, r.Create(ctx, desired)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if sameHash(live.Spec.Template, template) && (r.Fixed || sameResources(live.Spec.Template, template)) {
		return ctrl.Result{}, nil
	}
	err = r.Delete(ctx, live, client.Preconditions{UID: &live.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	return ctrl.Result{}, client.IgnoreNotFound(err)
}
