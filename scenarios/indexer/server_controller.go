package indexer

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	indexerv1 "github.com/kubesettle/kubesettle/scenarios/indexer/api/v1"
)

// ServerReconciler runs the Deployment that serves each index.
type ServerReconciler struct {
	client.Client
	// Fixed turns the bug off. The reconciler then compares only the Pod template's hash, and ignores the live container's resources.
	Fixed bool
}

// SetupWithManager registers the controller.
func (r *ServerReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		Named("server").
		For(&indexerv1.Indexer{}).
		Owns(&appsv1.Deployment{}).
		Complete(r)
}

// Reconcile creates the Indexer's Deployment, or patches it if its Pod template differs from the desired one.
func (r *ServerReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	indexer := &indexerv1.Indexer{}
	if err := r.Get(ctx, req.NamespacedName, indexer); err != nil || indexer.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	template, err := newTemplate(indexer, "serve")
	if err != nil {
		return ctrl.Result{}, err
	}
	desired := &appsv1.Deployment{ObjectMeta: childMeta(indexer, "-server"), Spec: appsv1.DeploymentSpec{
		Replicas: indexer.Spec.InitialReplicas,
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: template,
	}}

	live := &appsv1.Deployment{}
	if err := r.Get(ctx, client.ObjectKeyFromObject(desired), live); apierrors.IsNotFound(err) {
		return ctrl.Result{}, r.Create(ctx, desired)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	patch := client.MergeFrom(live.DeepCopy())
	switch {
	case !sameHash(live.Spec.Template, template):
		live.Spec.Template = template
	case !r.Fixed && !sameResources(live.Spec.Template, template):
		live.Spec.Template.Spec.Containers[0].Resources = template.Spec.Containers[0].Resources
	default:
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, r.Patch(ctx, live, patch)
}
