package builtin

import rbacv1 "k8s.io/api/rbac/v1"

var roleBindingRules = rules[*rbacv1.RoleBinding]{
	defaults: func(binding *rbacv1.RoleBinding) { defaultBinding(&binding.RoleRef, binding.Subjects) },
}

var clusterRoleBindingRules = rules[*rbacv1.ClusterRoleBinding]{
	defaults: func(binding *rbacv1.ClusterRoleBinding) { defaultBinding(&binding.RoleRef, binding.Subjects) },
}

func defaultBinding(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	setIfZero(&role.APIGroup, rbacv1.GroupName)
	forEach(subjects, func(subject *rbacv1.Subject) {
		if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			setIfZero(&subject.APIGroup, rbacv1.GroupName)
		}
	})
}
