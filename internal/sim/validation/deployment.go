package validation

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func checkDeployment(root fieldValidator, deployment *appsv1.Deployment) {
	p, spec := root.child("spec"), &deployment.Spec
	nilOrNonNegative(p.child("replicas"), spec.Replicas)
	if checkSelector(p, "deployment", spec.Selector, &spec.Template) {
		checkLongRunningTemplate(p.child("template"), "ReplicaSet", &spec.Template)
	}
	checkDeploymentStrategy(p.child("strategy"), spec.Strategy)
	nonNegative(p.child("minReadySeconds"), spec.MinReadySeconds)
	nilOrNonNegative(p.child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	nilOrNonNegative(p.child("progressDeadlineSeconds"), spec.ProgressDeadlineSeconds)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil && *deadline <= spec.MinReadySeconds {
		p.child("progressDeadlineSeconds").invalid(*deadline, "must be greater than minReadySeconds")
	}
}

func checkDeploymentStrategy(p fieldValidator, strategy appsv1.DeploymentStrategy) {
	at, rolling := p.child("rollingUpdate"), strategy.RollingUpdate
	oneOf(p, strategy.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType)
	switch {
	case rolling == nil:
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		at.forbidden("may not be specified when strategy `type` is 'Recreate'")
	case strategy.Type == appsv1.RollingUpdateDeploymentStrategyType:
		unavailable, surge := at.child("maxUnavailable").intOrPercentUpTo100(rolling.MaxUnavailable), at.child("maxSurge").intOrPercent(rolling.MaxSurge)
		if unavailable == 0 && surge == 0 {
			at.child("maxUnavailable").invalid(rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
		}
	}
}

func checkDeploymentUpdate(root fieldValidator, deployment, old *appsv1.Deployment) {
	root.child("spec", "selector").immutable(deployment.Spec.Selector, old.Spec.Selector)
}

func checkDeploymentStatus(root fieldValidator, deployment, old *appsv1.Deployment) {
	p, status := root.child("status"), &deployment.Status
	nonNegative(p.child("observedGeneration"), status.ObservedGeneration)
	nonNegative(p.child("unavailableReplicas"), status.UnavailableReplicas)
	checkReplicaCounts(p, status.Replicas, status.ReadyReplicas, status.AvailableReplicas, statusCount{"updatedReplicas", status.UpdatedReplicas})
	checkCollisionCount(p, status.CollisionCount, old.Status.CollisionCount)
}

func checkReplicaSet(root fieldValidator, set *appsv1.ReplicaSet) {
	p, spec := root.child("spec"), &set.Spec
	nilOrNonNegative(p.child("replicas"), spec.Replicas)
	nonNegative(p.child("minReadySeconds"), spec.MinReadySeconds)
	if checkSelector(p, "deployment", spec.Selector, &spec.Template) {
		checkLongRunningTemplate(p.child("template"), "ReplicaSet", &spec.Template)
	}
}

func checkReplicaSetUpdate(root fieldValidator, set, old *appsv1.ReplicaSet) {
	root.child("spec", "selector").immutable(set.Spec.Selector, old.Spec.Selector)
}

func checkReplicaSetStatus(root fieldValidator, set, _ *appsv1.ReplicaSet) {
	p, status := root.child("status"), &set.Status
	nonNegative(p.child("observedGeneration"), status.ObservedGeneration)
	checkReplicaCounts(p, status.Replicas, status.ReadyReplicas, status.AvailableReplicas, statusCount{"fullyLabeledReplicas", status.FullyLabeledReplicas})
}

func checkReplicationController(root fieldValidator, controller *corev1.ReplicationController) {
	p, spec := root.child("spec"), &controller.Spec
	nilOrNonNegative(p.child("replicas"), spec.Replicas)
	nonNegative(p.child("minReadySeconds"), spec.MinReadySeconds)
	if len(spec.Selector) == 0 {
		p.child("selector").required("")
	}
	if spec.Template == nil {
		p.child("template").required("")
		return
	}
	if !labels.SelectorFromValidatedSet(spec.Selector).Matches(labels.Set(spec.Template.Labels)) {
		p.child("template", "metadata", "labels").invalid(spec.Template.Labels, selectorMismatchMessage)
	}
	checkLongRunningTemplate(p.child("template"), "ReplicationController", spec.Template)
}

func checkReplicationControllerStatus(root fieldValidator, controller, _ *corev1.ReplicationController) {
	p, status := root.child("status"), &controller.Status
	nonNegative(p.child("observedGeneration"), status.ObservedGeneration)
	checkReplicaCounts(p, status.Replicas, status.ReadyReplicas, status.AvailableReplicas, statusCount{"fullyLabeledReplicas", status.FullyLabeledReplicas})
}
