package kubecontrollers

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// These reasons of a Deployment's Progressing condition tell a later sync what state the rollout is in.
const (
	rolloutDone     = "NewReplicaSetAvailable"
	rolloutPaused   = "DeploymentPaused"
	rolloutTimedOut = "ProgressDeadlineExceeded"
)

// saveStatus writes the Deployment's status and revision annotation, if either changed. Both go through the status
// subresource, because an ordinary update of an annotation would raise the Deployment's generation.
func (r *deploymentSync) saveStatus(stored *appsv1.Deployment) error {
	d := r.deployment
	if semanticEqual(&d.Status, &stored.Status) && d.Annotations[revisionAnnotation] == stored.Annotations[revisionAnnotation] {
		return nil
	}
	usual := fmt.Sprintf("revision %s has %d of %d replicas, and %d are available", d.Annotations[revisionAnnotation], d.Status.UpdatedReplicas, r.replicas, d.Status.AvailableReplicas)
	_, err := r.writer.UpdateSubresource(d, "status", cmp.Or(r.statusReason, usual))
	return client.IgnoreNotFound(err)
}

// setCounts sums the ReplicaSets' replica counts into the status, and sets the Available condition.
func (r *deploymentSync) setCounts() {
	status, all := &r.deployment.Status, r.allReplicaSets()
	status.ObservedGeneration = r.deployment.Generation
	status.Replicas = sumReplicas(all, func(set *appsv1.ReplicaSet) int32 { return set.Status.Replicas })
	status.ReadyReplicas = sumReplicas(all, func(set *appsv1.ReplicaSet) int32 { return set.Status.ReadyReplicas })
	status.AvailableReplicas = sumReplicas(all, availableReplicasOf)
	status.UnavailableReplicas = max(sumReplicas(all, replicasOf)-status.AvailableReplicas, 0)
	status.UpdatedReplicas = 0
	if r.current != nil {
		status.UpdatedReplicas = r.current.Status.Replicas
	}
	if status.AvailableReplicas >= r.replicas-r.maxUnavailable() {
		r.setCondition(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		r.setCondition(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
}

// setProgress calls setCounts, and also sets the Progressing and ReplicaFailure conditions.
func (r *deploymentSync) setProgress() {
	before := r.deployment.Status
	r.setCounts()
	r.copyReplicaFailure()
	after := &r.deployment.Status
	subject := fmt.Sprintf("Deployment %q", r.deployment.Name)
	if r.current != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.current.Name)
	}
	switch {
	case !r.hasDeadline():
		r.dropCondition(appsv1.DeploymentProgressing)
	case r.progressReason() == rolloutDone && after.Replicas == after.UpdatedReplicas:
		// The rollout has finished. Pods that come or go afterwards do not change the Progressing condition.
	case r.complete():
		r.setProgressing(corev1.ConditionTrue, rolloutDone, subject+" has successfully progressed.")
	case madeProgress(&before, after):
		message := subject + " is progressing."
		r.setProgressing(corev1.ConditionTrue, "ReplicaSetUpdated", message)
		condition := r.condition(appsv1.DeploymentProgressing)
		condition.LastUpdateTime, condition.Message = apiNow(), message
	case r.awaitsProgress() && r.untilDeadline() <= 0:
		r.setProgressing(corev1.ConditionFalse, rolloutTimedOut, subject+" has timed out progressing.")
		r.statusReason = "no progress within progressDeadlineSeconds"
	}
}

func madeProgress(before, after *appsv1.DeploymentStatus) bool {
	return after.UpdatedReplicas > before.UpdatedReplicas ||
		after.Replicas-after.UpdatedReplicas < before.Replicas-before.UpdatedReplicas ||
		after.ReadyReplicas > before.ReadyReplicas ||
		after.AvailableReplicas > before.AvailableReplicas
}

func (r *deploymentSync) complete() bool {
	status := &r.deployment.Status
	return status.UpdatedReplicas == r.replicas && status.Replicas == r.replicas && status.AvailableReplicas == r.replicas
}

// copyReplicaFailure copies a ReplicaSet's ReplicaFailure condition to the
// Deployment, preferring the current ReplicaSet's.
func (r *deploymentSync) copyReplicaFailure() {
	for _, set := range slices.Backward(r.allReplicaSets()) {
		if i := slices.IndexFunc(set.Status.Conditions, isReplicaFailure); i >= 0 {
			failure := set.Status.Conditions[i]
			r.setCondition(appsv1.DeploymentReplicaFailure, failure.Status, failure.Reason, failure.Message)
			return
		}
	}
	r.dropCondition(appsv1.DeploymentReplicaFailure)
}

// setPausedCondition records a pause or a resume in the Progressing condition. The progress deadline does not run during a
// pause, and starts again on resume.
func (r *deploymentSync) setPausedCondition() {
	switch reason := r.progressReason(); {
	case reason == rolloutTimedOut:
	case r.deployment.Spec.Paused:
		r.setProgressing(corev1.ConditionUnknown, rolloutPaused, "Deployment is paused")
	case reason == rolloutPaused:
		r.setProgressing(corev1.ConditionUnknown, "DeploymentResumed", "Deployment is resumed")
	}
}

func (r *deploymentSync) hasDeadline() bool {
	return ptr.Deref(r.deployment.Spec.ProgressDeadlineSeconds, math.MaxInt32) != math.MaxInt32
}

func (r *deploymentSync) awaitsProgress() bool {
	return r.hasDeadline() && !slices.Contains([]string{"", rolloutDone, rolloutPaused, rolloutTimedOut}, r.progressReason())
}

// untilDeadline returns the time left until progressDeadlineSeconds. The result is 0 or less if the deadline has passed or
// does not apply. It adds a second, because the condition's time is rounded down to whole seconds.
func (r *deploymentSync) untilDeadline() time.Duration {
	if !r.awaitsProgress() {
		return 0
	}
	last := r.condition(appsv1.DeploymentProgressing).LastUpdateTime
	return time.Until(last.Add(seconds(*r.deployment.Spec.ProgressDeadlineSeconds) + time.Second))
}

func (r *deploymentSync) progressReason() string {
	if condition := r.condition(appsv1.DeploymentProgressing); condition != nil {
		return condition.Reason
	}
	return ""
}

func (r *deploymentSync) setProgressing(status corev1.ConditionStatus, reason, message string) {
	if r.hasDeadline() {
		r.setCondition(appsv1.DeploymentProgressing, status, reason, message)
	}
}

func (r *deploymentSync) condition(kind appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	conditions := r.deployment.Status.Conditions
	if i := slices.IndexFunc(conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

// setCondition sets a condition of the Deployment, and moves it to the end of the list. It does nothing if the condition already has this
// status and reason, even if the message differs.
func (r *deploymentSync) setCondition(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	now := apiNow()
	next := appsv1.DeploymentCondition{Type: kind, Status: status, Reason: reason, Message: message, LastUpdateTime: now, LastTransitionTime: now}
	if last := r.condition(kind); last != nil && last.Status == status {
		if last.Reason == reason {
			return
		}
		next.LastTransitionTime = last.LastTransitionTime
	}
	r.dropCondition(kind)
	r.deployment.Status.Conditions = append(r.deployment.Status.Conditions, next)
}

func (r *deploymentSync) dropCondition(kind appsv1.DeploymentConditionType) {
	status := &r.deployment.Status
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind })
}
