package kubegen

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

func (g Gen) priorityClass(class *schedulingv1.PriorityClass) {
	class.Value = oneOf[int32](g, 0, 1000, -5)
	class.PreemptionPolicy = oneOfOrNil(g, corev1.PreemptLowerPriority, corev1.PreemptNever)
	g.updatePriorityClass(class)
}

func (g Gen) updatePriorityClass(class *schedulingv1.PriorityClass) {
	class.Description = zeroOr(g, g.word)
}

func (g Gen) runtimeClass(class *nodev1.RuntimeClass) {
	class.Handler = "sandbox"
	class.Overhead = oneOfOrNil(g, nodev1.Overhead{PodFixed: g.ResourceList()})
	class.Scheduling = oneOfOrNil(g, nodev1.Scheduling{NodeSelector: g.Labels(), Tolerations: upTo(g, 1, g.Toleration)})
}

func (g Gen) disruptionBudget(budget *policyv1.PodDisruptionBudget) {
	budget.Spec = policyv1.PodDisruptionBudgetSpec{
		Selector:                   optional(g, g.LabelSelector),
		UnhealthyPodEvictionPolicy: oneOfOrNil(g, policyv1.IfHealthyBudget, policyv1.AlwaysAllow),
	}
	*oneOf(g, &budget.Spec.MinAvailable, &budget.Spec.MaxUnavailable) = optional(g, g.intOrPercent)
}

func (g Gen) disruptionBudgetStatus(budget *policyv1.PodDisruptionBudget) {
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, ExpectedPods: g.count(), Conditions: g.conditions()}
}
