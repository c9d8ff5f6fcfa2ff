package validation

import policyv1 "k8s.io/api/policy/v1"

func checkDisruptionBudget(root fieldValidator, budget *policyv1.PodDisruptionBudget) {
	p, spec := root.child("spec"), &budget.Spec
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		p.invalid(spec, "minAvailable and maxUnavailable cannot be both set")
	}
	p.child("minAvailable").intOrPercentUpTo100(spec.MinAvailable)
	p.child("maxUnavailable").intOrPercentUpTo100(spec.MaxUnavailable)
	p.child("selector").labelSelector(spec.Selector)
	nilOrOneOf(p.child("unhealthyPodEvictionPolicy"), spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
}

func checkDisruptionBudgetStatus(root fieldValidator, budget, _ *policyv1.PodDisruptionBudget) {
	p, status := root.child("status"), &budget.Status
	p.child("conditions").conditions(status.Conditions)
	checkCounts(p, statusCount{"disruptionsAllowed", status.DisruptionsAllowed}, statusCount{"currentHealthy", status.CurrentHealthy},
		statusCount{"desiredHealthy", status.DesiredHealthy}, statusCount{"expectedPods", status.ExpectedPods})
}
