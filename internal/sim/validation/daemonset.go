package validation

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func checkDaemonSet(root fieldValidator, set *appsv1.DaemonSet) {
	p, spec := root.child("spec"), &set.Spec
	// For a missing or malformed selector, kube-apiserver gives a DaemonSet fewer errors than other workloads. So those two cases do not
	// go through checkSelector.
	if _, err := metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
		p.child("selector").labelSelector(spec.Selector)
	} else if spec.Selector == nil {
		p.child("template", "metadata", "labels").invalid(spec.Template.Labels, selectorMismatchMessage)
	} else {
		checkSelector(p, "daemonset", spec.Selector, &spec.Template)
	}
	checkLongRunningTemplate(p.child("template"), "DaemonSet", &spec.Template)
	nonNegative(p.child("minReadySeconds"), spec.MinReadySeconds)
	nilOrNonNegative(p.child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	strategy := spec.UpdateStrategy
	oneOf(p.child("updateStrategy"), strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType && strategy.RollingUpdate != nil {
		checkDaemonSetRollout(p.child("updateStrategy", "rollingUpdate"), strategy.RollingUpdate)
	}
}

func checkDaemonSetRollout(p fieldValidator, rolling *appsv1.RollingUpdateDaemonSet) {
	unavailable, surge := p.child("maxUnavailable").intOrPercentUpTo100(rolling.MaxUnavailable), p.child("maxSurge").intOrPercentUpTo100(rolling.MaxSurge)
	switch countSet(unavailable != 0, surge != 0) {
	case 0:
		p.child("maxUnavailable").required("cannot be 0 when maxSurge is 0")
	case 2:
		p.child("maxSurge").invalid(rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
	}
}

func checkDaemonSetUpdate(root fieldValidator, set, old *appsv1.DaemonSet) {
	root.child("spec", "selector").immutable(set.Spec.Selector, old.Spec.Selector)
}

func checkDaemonSetStatus(root fieldValidator, set, old *appsv1.DaemonSet) {
	p, status := root.child("status"), &set.Status
	nonNegative(p.child("observedGeneration"), status.ObservedGeneration)
	checkCounts(p, statusCount{"currentNumberScheduled", status.CurrentNumberScheduled}, statusCount{"numberMisscheduled", status.NumberMisscheduled},
		statusCount{"desiredNumberScheduled", status.DesiredNumberScheduled}, statusCount{"numberReady", status.NumberReady},
		statusCount{"updatedNumberScheduled", status.UpdatedNumberScheduled}, statusCount{"numberAvailable", status.NumberAvailable},
		statusCount{"numberUnavailable", status.NumberUnavailable})
	checkCollisionCount(p, status.CollisionCount, old.Status.CollisionCount)
}
