package rbac

import (
	"cmp"
	"fmt"
	"iter"
	"path"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

var (
	roleKind               = schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}
	clusterRoleKind        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	roleBindingKind        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
	clusterRoleBindingKind = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}
)

// Authorizer decides what a user may do, from the cluster's stored RBAC roles and bindings.
type Authorizer struct {
	Reader controller.Reader
	// Accounts holds the ServiceAccount of each controller under test, by the controller's name.
	Accounts map[string]Account
}

// Review answers a SubjectAccessReview. A controller under test that has no roles bound to it is allowed every verb except "use". No API
// request needs "use", and granting it would give the controller all of OpenShift's SecurityContextConstraints.
func (a Authorizer) Review(spec authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	requested, namespace := requestedRule(spec)
	subject := authenticationv1.UserInfo{Username: spec.User, Groups: spec.Groups}
	if isAdministrator(subject) || a.isUnrestrictedAccount(subject) && requested.Verbs[0] != "use" {
		return authorizationv1.SubjectAccessReviewStatus{Allowed: true}
	}
	var missing []error
	for binding := range a.bindingsFor(subject, namespace) {
		rules, err := a.rulesOf(binding.role, binding.namespace)
		if err != nil {
			missing = append(missing, err)
		} else if covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{requested}); covered {
			return authorizationv1.SubjectAccessReviewStatus{Allowed: true, Reason: "RBAC: allowed by " + binding.String()}
		}
	}
	if len(missing) > 0 {
		return authorizationv1.SubjectAccessReviewStatus{Reason: "RBAC: " + utilerrors.NewAggregate(missing).Error()}
	}
	return authorizationv1.SubjectAccessReviewStatus{}
}

// Access builds the SubjectAccessReview that asks whether a user may do something to a resource.
func Access(subject authenticationv1.UserInfo, access authorizationv1.ResourceAttributes) authorizationv1.SubjectAccessReviewSpec {
	return authorizationv1.SubjectAccessReviewSpec{User: subject.Username, Groups: subject.Groups, ResourceAttributes: &access}
}

// requestedRule returns the narrowest RBAC rule that allows what a review asks, and the namespace it must apply in.
func requestedRule(spec authorizationv1.SubjectAccessReviewSpec) (rule rbacv1.PolicyRule, namespace string) {
	access := spec.ResourceAttributes
	if access == nil {
		other := cmp.Or(spec.NonResourceAttributes, &authorizationv1.NonResourceAttributes{})
		return rbacv1.PolicyRule{Verbs: []string{other.Verb}, NonResourceURLs: []string{other.Path}}, ""
	}
	rule = rbacv1.PolicyRule{Verbs: []string{access.Verb}, APIGroups: []string{access.Group}, Resources: []string{path.Join(access.Resource, access.Subresource)}}
	if access.Name != "" {
		rule.ResourceNames = []string{access.Name}
	}
	return rule, access.Namespace
}

func isAdministrator(subject authenticationv1.UserInfo) bool {
	return slices.Contains(subject.Groups, user.SystemPrivilegedGroup)
}

// isUnrestrictedAccount reports whether a user is the ServiceAccount of a controller under test for which RBAC is not enforced.
func (a Authorizer) isUnrestrictedAccount(subject authenticationv1.UserInfo) bool {
	for _, account := range a.Accounts {
		if serviceaccount.MatchesUsername(account.Namespace, account.Name, subject.Username) {
			return !account.Enforced
		}
	}
	return false
}

// Rules returns the rules of all the roles that apply to a user in a namespace. The error names any bound roles that do not exist.
func (a Authorizer) Rules(subject authenticationv1.UserInfo, namespace string) ([]rbacv1.PolicyRule, error) {
	if a.isUnrestrictedAccount(subject) {
		return clusterAdminRules(), nil
	}
	var all []rbacv1.PolicyRule
	var missing []error
	for binding := range a.bindingsFor(subject, namespace) {
		rules, err := a.rulesOf(binding.role, binding.namespace)
		all, missing = append(all, rules...), append(missing, err)
	}
	return all, utilerrors.NewAggregate(missing)
}

// clusterAdminRules returns the rules of the cluster-admin role, which allow everything.
func clusterAdminRules() []rbacv1.PolicyRule {
	all := []string{"*"}
	return []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
}

// matchedBinding is a RoleBinding or ClusterRoleBinding, with the subject in it
// that matches some user. namespace is empty for a ClusterRoleBinding.
type matchedBinding struct {
	namespace, name string
	role            rbacv1.RoleRef
	subject         rbacv1.Subject
}

func (g matchedBinding) String() string {
	kind, subject := clusterRoleBindingKind.Kind, g.subject.Name
	if g.namespace != "" {
		kind = roleBindingKind.Kind
	}
	if g.subject.Kind == rbacv1.ServiceAccountKind {
		subject += "/" + cmp.Or(g.subject.Namespace, g.namespace)
	}
	return fmt.Sprintf("%s %q of %s %q to %s %q", kind, path.Join(g.name, g.namespace), g.role.Kind, g.role.Name, g.subject.Kind, subject)
}

func (a Authorizer) bindingsFor(subject authenticationv1.UserInfo, namespace string) iter.Seq[matchedBinding] {
	return func(yield func(matchedBinding) bool) {
		yieldIfMatches := func(g matchedBinding, subjects []rbacv1.Subject) bool {
			for _, g.subject = range subjects {
				if subjectMatches(g.subject, g.namespace, subject) {
					return yield(g)
				}
			}
			return true
		}
		for _, binding := range controller.List[*rbacv1.ClusterRoleBinding](a.Reader, clusterRoleBindingKind, "") {
			if !yieldIfMatches(matchedBinding{name: binding.Name, role: binding.RoleRef}, binding.Subjects) {
				return
			}
		}
		if namespace == "" {
			return
		}
		for _, binding := range controller.List[*rbacv1.RoleBinding](a.Reader, roleBindingKind, namespace) {
			if !yieldIfMatches(matchedBinding{namespace: namespace, name: binding.Name, role: binding.RoleRef}, binding.Subjects) {
				return
			}
		}
	}
}

// subjectMatches reports whether a binding's subject is the user or one of the user's groups. namespace is the binding's namespace.
func subjectMatches(subject rbacv1.Subject, namespace string, info authenticationv1.UserInfo) bool {
	switch subject.Kind {
	case rbacv1.UserKind:
		return subject.Name == info.Username
	case rbacv1.GroupKind:
		return slices.Contains(info.Groups, subject.Name)
	case rbacv1.ServiceAccountKind:
		return serviceaccount.MatchesUsername(cmp.Or(subject.Namespace, namespace), subject.Name, info.Username)
	}
	return false
}

func (a Authorizer) rulesOf(role rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, error) {
	if role.Kind == roleKind.Kind {
		if found, ok := a.Reader.Get(roleKind, namespace, role.Name).(*rbacv1.Role); ok {
			return found.Rules, nil
		}
		return nil, apierrors.NewNotFound(rbacv1.Resource("role"), role.Name)
	}
	if found, ok := a.Reader.Get(clusterRoleKind, "", role.Name).(*rbacv1.ClusterRole); ok {
		return found.Rules, nil
	}
	return nil, apierrors.NewNotFound(rbacv1.Resource("clusterrole"), role.Name)
}
