package validation

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const selectorMismatchMessage = "`selector` does not match template `labels`"

// checkSelector validates a workload's selector, and requires it to match the Pod template's labels. It returns false if the
// selector cannot be parsed.
func checkSelector(spec fieldValidator, kind string, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) bool {
	p := spec.child("selector")
	if selector == nil {
		p.required("")
	} else if p.labelSelector(selector); len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		p.invalid(selector, "empty selector is invalid for "+kind)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		p.invalid(selector, "invalid label selector")
		return false
	}
	if !parsed.Matches(labels.Set(template.Labels)) {
		spec.child("template", "metadata", "labels").invalid(template.Labels, selectorMismatchMessage)
	}
	return true
}

// checkLongRunningTemplate validates the template of a workload whose Pods must have restartPolicy Always.
func checkLongRunningTemplate(p fieldValidator, kind string, template *corev1.PodTemplateSpec) {
	checkTemplate(p, template)
	oneOf(p.child("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if template.Spec.ActiveDeadlineSeconds != nil {
		p.child("spec", "activeDeadlineSeconds").forbidden("activeDeadlineSeconds in " + kind + " is not Supported")
	}
}

// statusCount is a status field that counts Pods, such as readyReplicas, with its value.
type statusCount struct {
	name  string
	value int32
}

func checkCounts(status fieldValidator, counts ...statusCount) {
	for _, c := range counts {
		nonNegative(status.child(c.name), c.value)
	}
}

// checkCountsWithin requires that no count is negative, and that no part, such as readyReplicas, exceeds the total.
func checkCountsWithin(status fieldValidator, total statusCount, parts ...statusCount) {
	checkCounts(status, total)
	checkCounts(status, parts...)
	for _, part := range parts {
		if part.value > total.value {
			status.child(part.name).invalid(part.value, "cannot be greater than status."+total.name)
		}
	}
}

func checkReplicaCounts(status fieldValidator, replicas, ready, available int32, others ...statusCount) {
	checkCountsWithin(status, statusCount{"replicas", replicas}, append(others, statusCount{"readyReplicas", ready}, statusCount{"availableReplicas", available})...)
	if available > ready {
		status.child("availableReplicas").invalid(available, "cannot be greater than readyReplicas")
	}
}

func checkCollisionCount(status fieldValidator, collisions, old *int32) {
	p := status.child("collisionCount")
	nilOrNonNegative(p, collisions)
	if updated := ptr.Deref(collisions, 0); old != nil && (collisions == nil || updated < *old) {
		p.invalid(updated, "cannot be decremented")
	}
}
