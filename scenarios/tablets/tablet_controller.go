// Package tablets is an operator that restarts its Pods for ever when the
// namespace's default ServiceAccount lists image pull secrets. It makes the
// mistake reported in planetscale/vitess-operator issue 277.
package tablets

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tabletsv1 "github.com/kubesettle/kubesettle/scenarios/tablets/api/v1"
)

const (
	// PendingChangeAnnotation holds the change for which a Pod awaits a restart.
	PendingChangeAnnotation = "tablets.example.com/pending-change"

	minReadySeconds = 30
	resyncPeriod    = 5 * time.Minute
)

// TabletReconciler runs the Pods of each Tablet.
type TabletReconciler struct {
	client.Client
	Recorder events.EventRecorder
	// Fixed turns the bug off: a Pod's imagePullSecrets are then left alone, unless the Tablet lists its own.
	Fixed bool
}

// SetupWithManager registers the controller.
func (r *TabletReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&tabletsv1.Tablet{}).
		Owns(&corev1.Pod{}).
		Complete(r)
}

// Reconcile creates the Tablet's missing Pods. Once all Pods are available, it restarts an outdated one.
func (r *TabletReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	tablet := &tabletsv1.Tablet{}
	if err := r.Get(ctx, req.NamespacedName, tablet); err != nil || tablet.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var pods []*corev1.Pod
	for ordinal := range ptr.Deref(tablet.Spec.Replicas, 1) {
		pod, err := r.reconcilePod(ctx, tablet, ordinal)
		if err != nil {
			return ctrl.Result{}, err
		}
		pods = append(pods, pod)
	}
	if err := r.removeSurplus(ctx, tablet, pods); err != nil {
		return ctrl.Result{}, err
	}
	if err := r.updateStatus(ctx, tablet, pods); err != nil {
		return ctrl.Result{}, err
	}
	return r.rollOut(ctx, tablet, pods)
}

func (r *TabletReconciler) reconcilePod(ctx context.Context, tablet *tabletsv1.Tablet, ordinal int32) (*corev1.Pod, error) {
	desired, err := newPod(tablet, ordinal)
	if err != nil {
		return nil, err
	}
	live := &corev1.Pod{}
	if err := r.Get(ctx, client.ObjectKeyFromObject(desired), live); apierrors.IsNotFound(err) {
		return desired, r.Create(ctx, desired)
	} else if err != nil || live.DeletionTimestamp != nil {
		return live, err
	}

	change, err := r.pendingChange(live, desired)
	if err != nil || change == live.Annotations[PendingChangeAnnotation] {
		return live, err
	}
	delete(live.Annotations, PendingChangeAnnotation)
	if change != "" {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, PendingChangeAnnotation, change)
	}
	return live, r.Update(ctx, live)
}

// pendingChange returns a merge patch that would bring the live Pod to the desired state, or "" if none is needed.
// It applies the desired fields to a copy of the live Pod, so that the API server's defaults do not count.
func (r *TabletReconciler) pendingChange(live, desired *corev1.Pod) (string, error) {
	updated := live.DeepCopy()
	metav1.SetMetaDataAnnotation(&updated.ObjectMeta, specHashAnnotation, desired.Annotations[specHashAnnotation])
	if !r.Fixed || len(desired.Spec.ImagePullSecrets) > 0 {
		// The mistake: an empty desired list overwrites the pull secrets that admission copied from the ServiceAccount.
		updated.Spec.ImagePullSecrets = desired.Spec.ImagePullSecrets
	}
	if equality.Semantic.DeepEqual(live, updated) {
		return "", nil
	}
	patch, err := client.MergeFrom(live).Data(updated)
	return string(patch), err
}

func (r *TabletReconciler) removeSurplus(ctx context.Context, tablet *tabletsv1.Tablet, wanted []*corev1.Pod) error {
	var all corev1.PodList
	if err := r.List(ctx, &all, client.InNamespace(tablet.Namespace)); err != nil {
		return err
	}
	for _, pod := range all.Items {
		isWanted := slices.ContainsFunc(wanted, func(p *corev1.Pod) bool { return p.Name == pod.Name })
		if isWanted || pod.DeletionTimestamp != nil || !metav1.IsControlledBy(&pod, tablet) {
			continue
		}
		if err := r.Delete(ctx, &pod); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (r *TabletReconciler) updateStatus(ctx context.Context, tablet *tabletsv1.Tablet, pods []*corev1.Pod) error {
	before := tablet.Status.DeepCopy()
	tablet.Status.ObservedGeneration = tablet.Generation
	tablet.Status.PendingChanges = map[string]string{}
	condition := metav1.Condition{Type: "Available", Status: metav1.ConditionTrue, Reason: "PodsAvailable"}
	for _, pod := range pods {
		if change := pod.Annotations[PendingChangeAnnotation]; change != "" {
			tablet.Status.PendingChanges[pod.Name] = change
		}
		if !available(pod) {
			condition.Status, condition.Reason = metav1.ConditionFalse, "PodsStarting"
		}
	}
	meta.SetStatusCondition(&tablet.Status.Conditions, condition)
	if equality.Semantic.DeepEqual(before, &tablet.Status) {
		return nil
	}
	return r.Status().Update(ctx, tablet)
}

func (r *TabletReconciler) rollOut(ctx context.Context, tablet *tabletsv1.Tablet, pods []*corev1.Pod) (ctrl.Result, error) {
	for _, pod := range pods {
		if readyCondition(pod) == nil {
			return ctrl.Result{}, nil
		}
		if !available(pod) {
			// A second mistake, which only wastes reconciles: this is 30 ns, not 30 s.
			return ctrl.Result{RequeueAfter: minReadySeconds}, nil
		}
	}
	for _, pod := range pods {
		change := pod.Annotations[PendingChangeAnnotation]
		if change != "" && tablet.Spec.UpdateStrategy == tabletsv1.Immediate {
			r.Recorder.Eventf(tablet, pod, corev1.EventTypeNormal, "Restarting", "Delete", "Restarting Pod %s", pod.Name)
			return ctrl.Result{}, client.IgnoreNotFound(r.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
		}
	}
	r.Recorder.Eventf(tablet, nil, corev1.EventTypeNormal, "Synced", "Reconcile", "%d Pods are available", len(pods))
	return ctrl.Result{RequeueAfter: resyncPeriod}, nil
}
