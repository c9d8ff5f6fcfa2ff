// Package secretsync is an operator that gives annotated Deployments a Secret.
// On GKE Autopilot 1.21, a single Update that it sends to a Deployment makes Kubernetes
// create ReplicaSets without end. That mechanism is inferred from the symptom reported
// in 1Password/onepassword-operator issue 81.
package secretsync

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	secretsyncv1 "github.com/kubesettle/kubesettle/scenarios/secretsync/api/v1"
	"github.com/kubesettle/kubesettle/scenarios/secretsync/oldapps"
)

const (
	// ItemAnnotation on a Deployment names the VaultItem that it needs.
	ItemAnnotation = "secretsync.example.com/item"
	// Finalizer holds a Deployment until its Secret is gone.
	Finalizer = "secretsync.example.com/secret"
)

// DeploymentReconciler keeps the Secret "<deployment>-vault" for each annotated Deployment.
type DeploymentReconciler struct {
	client.Client
	// Fixed selects the corrected operator, which changes finalizers by a merge patch and not by a full Update.
	Fixed bool

	deployments client.Client
}

// SetupWithManager registers the controller.
func (r *DeploymentReconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	if r.deployments, err = oldapps.NewClient(mgr); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&appsv1.Deployment{}).
		Watches(&secretsyncv1.VaultItem{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		Complete(r)
}

// Reconcile gives an annotated Deployment a finalizer and a Secret. It removes both when the annotation or the Deployment is deleted.
func (r *DeploymentReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	deployment := &oldapps.Deployment{}
	if err := r.deployments.Get(ctx, req.NamespacedName, deployment); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := deployment.DeepCopy()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name + "-vault"}}
	item := deployment.Annotations[ItemAnnotation]

	if item == "" || deployment.DeletionTimestamp != nil {
		if !controllerutil.RemoveFinalizer(deployment, Finalizer) {
			return ctrl.Result{}, nil
		}
		if err := r.Delete(ctx, secret); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{}, r.saveFinalizers(ctx, before, deployment)
	}
	if controllerutil.AddFinalizer(deployment, Finalizer) {
		if err := r.saveFinalizers(ctx, before, deployment); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, r.syncSecret(ctx, secret, item)
}

func (r *DeploymentReconciler) saveFinalizers(ctx context.Context, before, deployment *oldapps.Deployment) error {
	if r.Fixed {
		return r.deployments.Patch(ctx, deployment, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}
	// The mistake: this outdated Deployment type lacks newer fields, and a full Update erases them from the stored object.
	return r.deployments.Update(ctx, deployment)
}

func (r *DeploymentReconciler) syncSecret(ctx context.Context, secret *corev1.Secret, itemName string) error {
	item := &secretsyncv1.VaultItem{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: secret.Namespace, Name: itemName}, item); err != nil {
		return client.IgnoreNotFound(err)
	}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, secret, func() error {
		secret.Data = map[string][]byte{}
		for _, field := range item.Spec.Fields {
			// This example has no real vault, so the value is made up from the item's path and revision.
			secret.Data[field] = fmt.Appendf(nil, "%s/%s@%d", item.Spec.Path, field, ptr.Deref(item.Spec.Revision, 0))
		}
		return nil
	})
	return err
}

func (r *DeploymentReconciler) usersOf(ctx context.Context, item client.Object) []ctrl.Request {
	var deployments appsv1.DeploymentList
	if err := r.List(ctx, &deployments, client.InNamespace(item.GetNamespace())); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list Deployments")
	}
	var requests []ctrl.Request
	for _, deployment := range deployments.Items {
		if deployment.Annotations[ItemAnnotation] == item.GetName() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&deployment)})
		}
	}
	return requests
}
