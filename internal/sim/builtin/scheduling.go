package builtin

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

var priorityClassRules = rules[*schedulingv1.PriorityClass]{
	defaults: func(c *schedulingv1.PriorityClass) { setIfNil(&c.PreemptionPolicy, corev1.PreemptLowerPriority) },
	// A PriorityClass's generation never rises.
	create: func(c *schedulingv1.PriorityClass) { c.Generation = 1 },
}

var podDisruptionBudgetRules = rules[*policyv1.PodDisruptionBudget]{
	spec:             accessorFor(func(b *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudgetSpec { return &b.Spec }),
	status:           accessorFor(func(b *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudgetStatus { return &b.Status }),
	tracksGeneration: true,
}
