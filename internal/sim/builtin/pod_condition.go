package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// SetPodCondition adds or replaces a condition. It keeps lastTransitionTime unless the status changes.
func SetPodCondition(status *corev1.PodStatus, condition corev1.PodCondition) {
	i := slices.IndexFunc(status.Conditions, func(other corev1.PodCondition) bool { return other.Type == condition.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if last := status.Conditions[i]; last.Status == condition.Status {
		condition.LastTransitionTime = last.LastTransitionTime
	}
	status.Conditions[i] = condition
}
