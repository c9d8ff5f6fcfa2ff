package kubecontrollers

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

func aggregationController() controller.Controller {
	return &funcController{
		name:      "clusterrole-aggregation-controller",
		watches:   watches{clusterRoleKind: enqueueAll(clusterRoleKind)},
		syncFuncs: syncFuncs{clusterRoleKind: syncWithoutRequeue(aggregateRules)},
	}
}

func aggregateRules(writer controller.Client, role *rbacv1.ClusterRole) error {
	if role.AggregationRule == nil {
		return nil
	}
	others := slicesx.Filter(controller.List[*rbacv1.ClusterRole](writer, clusterRoleKind, ""), func(other *rbacv1.ClusterRole) bool { return other.Name != role.Name })
	var rules []rbacv1.PolicyRule
	for _, selector := range role.AggregationRule.ClusterRoleSelectors {
		for _, source := range slicesx.Filter(others, matchesSelector[*rbacv1.ClusterRole](&selector)) {
			for _, rule := range source.Rules {
				if !slices.ContainsFunc(rules, func(known rbacv1.PolicyRule) bool { return sameRule(known, rule) }) {
					rules = append(rules, rule)
				}
			}
		}
	}
	if slices.EqualFunc(rules, role.Rules, sameRule) {
		return nil
	}
	_, err := updateObject(writer, role, "its rules are those of the ClusterRoles that its aggregationRule selects", func(role *rbacv1.ClusterRole) { role.Rules = rules })
	return err
}

// sameRule reports whether two rules are equal. It avoids reflection for speed, because the many rules of the ClusterRoles admin, edit
// and view are aggregated at the start of every run.
func sameRule(a, b rbacv1.PolicyRule) bool {
	return slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Verbs, b.Verbs) && slices.Equal(a.APIGroups, b.APIGroups) &&
		slices.Equal(a.ResourceNames, b.ResourceNames) && slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
}
