package kubegen

import rbacv1 "k8s.io/api/rbac/v1"

// PolicyRule generates an RBAC rule for resources, and never one for non-resource URLs.
func (g Gen) PolicyRule() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         firstAndSubset(g, "get", "watch", "update"),
		APIGroups:     firstAndSubset(g, "", "apps"),
		Resources:     firstAndSubset(g, "pods", "deployments/status"),
		ResourceNames: subset(g, "alpha"),
	}
}

func (g Gen) role(role *rbacv1.Role) { role.Rules = upTo(g, 3, g.PolicyRule) }

func (g Gen) clusterRole(role *rbacv1.ClusterRole) {
	role.Rules = append(upTo(g, 2, g.PolicyRule), subset(g, rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}})...)
	role.AggregationRule = rarelySet(g, func() rbacv1.AggregationRule {
		return rbacv1.AggregationRule{ClusterRoleSelectors: oneOrTwo(g, g.LabelSelector)}
	})
}

func (g Gen) subjects() []rbacv1.Subject {
	return subset(g,
		rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: g.word(), Namespace: "alpha"},
		rbacv1.Subject{Kind: rbacv1.UserKind, Name: g.word(), APIGroup: oneOfOrZero(g, rbacv1.GroupName)},
		rbacv1.Subject{Kind: rbacv1.GroupKind, Name: g.word(), APIGroup: oneOfOrZero(g, rbacv1.GroupName)})
}

func (g Gen) roleBinding(binding *rbacv1.RoleBinding) {
	binding.RoleRef = rbacv1.RoleRef{Kind: oneOf(g, "Role", "ClusterRole"), Name: g.word(), APIGroup: oneOfOrZero(g, rbacv1.GroupName)}
	g.updateRoleBinding(binding)
}

func (g Gen) updateRoleBinding(binding *rbacv1.RoleBinding) { binding.Subjects = g.subjects() }

func (g Gen) clusterRoleBinding(binding *rbacv1.ClusterRoleBinding) {
	binding.RoleRef = rbacv1.RoleRef{Kind: "ClusterRole", Name: "generated", APIGroup: oneOfOrZero(g, rbacv1.GroupName)}
	binding.Subjects = g.subjects()
}
