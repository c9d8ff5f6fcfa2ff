package validation

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func checkRole(root fieldValidator, role *rbacv1.Role) {
	checkPolicyRules(root.child("rules"), role.Rules, true)
}

func checkClusterRole(root fieldValidator, role *rbacv1.ClusterRole) {
	checkPolicyRules(root.child("rules"), role.Rules, false)
	if role.AggregationRule == nil {
		return
	}
	p, selectors := root.child("aggregationRule", "clusterRoleSelectors"), role.AggregationRule.ClusterRoleSelectors
	if len(selectors) == 0 {
		p.required("at least one clusterRoleSelector required if aggregationRule is non-nil")
	}
	for i := range selectors {
		p.index(i).labelSelector(&selectors[i])
		if _, err := metav1.LabelSelectorAsSelector(&selectors[i]); err != nil {
			p.index(i).invalid(selectors[i], "invalid label selector.")
		}
	}
}

func checkPolicyRules(p fieldValidator, rules []rbacv1.PolicyRule, namespaced bool) {
	for i, rule := range rules {
		at := p.index(i)
		if len(rule.Verbs) == 0 {
			at.child("verbs").required("verbs must contain at least one value")
		}
		if urls := rule.NonResourceURLs; len(urls) > 0 {
			if namespaced {
				at.child("nonResourceURLs").invalid(urls, "namespaced rules cannot apply to non-resource URLs")
			}
			if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
				at.child("nonResourceURLs").invalid(urls, "rules cannot apply to both regular resources and non-resource URLs")
			}
			continue
		}
		if len(rule.APIGroups) == 0 {
			at.child("apiGroups").required("resource rules must supply at least one api group")
		}
		if len(rule.Resources) == 0 {
			at.child("resources").required("resource rules must supply at least one resource")
		}
	}
}

func checkRoleBinding(root fieldValidator, binding *rbacv1.RoleBinding) {
	checkRoleRef(root.child("roleRef"), binding.RoleRef, "Role", "ClusterRole")
	checkSubjects(root.child("subjects"), binding.Subjects, true)
}

func checkClusterRoleBinding(root fieldValidator, binding *rbacv1.ClusterRoleBinding) {
	checkRoleRef(root.child("roleRef"), binding.RoleRef, "ClusterRole")
	checkSubjects(root.child("subjects"), binding.Subjects, false)
}

func checkRoleRef(p fieldValidator, ref rbacv1.RoleRef, kinds ...string) {
	oneOf(p.child("apiGroup"), ref.APIGroup, rbacv1.GroupName)
	oneOf(p.child("kind"), ref.Kind, kinds...)
	p.child("name").requiredFormat(ref.Name, content.IsPathSegmentName)
}

func checkSubjects(p fieldValidator, subjects []rbacv1.Subject, namespaced bool) {
	for i, subject := range subjects {
		at := p.index(i)
		at.child("name").requireValue(subject.Name)
		oneOf(at.child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			at.child("name").optionalFormat(subject.Name, dnsSubdomain)
			oneOf(at.child("apiGroup"), subject.APIGroup, "")
			if !namespaced {
				at.child("namespace").requireValue(subject.Namespace)
			}
		case rbacv1.UserKind, rbacv1.GroupKind:
			oneOf(at.child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		}
	}
}

func checkRoleBindingUpdate(root fieldValidator, binding, old *rbacv1.RoleBinding) {
	checkSameRole(root, binding.RoleRef, old.RoleRef)
}

func checkClusterRoleBindingUpdate(root fieldValidator, binding, old *rbacv1.ClusterRoleBinding) {
	checkSameRole(root, binding.RoleRef, old.RoleRef)
}

func checkSameRole(root fieldValidator, ref, old rbacv1.RoleRef) {
	if ref != old {
		root.child("roleRef").invalid(ref, "cannot change roleRef")
	}
}
