package rbac

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Escalation describes a refused write of a role or a binding, which would grant permissions that the writer does not have.
type Escalation struct {
	// MissingPermission is one of the permissions that the writer lacks.
	MissingPermission authorizationv1.ResourceAttributes
	// Refusal is the API error to return to the writer.
	Refusal error
}

// CheckEscalation applies Kubernetes' privilege escalation check to a write of a role or a binding, and returns nil if
// the write is allowed. The sender must hold every permission that it grants, or else have the "escalate" or "bind"
// verb. old is nil for a create. urlName is the name in the request's URL, which is empty for a POST.
func (a Authorizer) CheckEscalation(sender authenticationv1.UserInfo, object, old client.Object, urlName string) *Escalation {
	bypass := authorizationv1.ResourceAttributes{Verb: "escalate", Group: rbacv1.GroupName, Namespace: object.GetNamespace(), Name: urlName}
	var resource string
	var rules []rbacv1.PolicyRule
	var bound *rbacv1.RoleRef
	switch object := object.(type) {
	case *rbacv1.Role:
		resource, rules = "roles", object.Rules
	case *rbacv1.ClusterRole:
		resource, rules = "clusterroles", object.Rules
	case *rbacv1.RoleBinding:
		resource, bound = "rolebindings", &object.RoleRef
	case *rbacv1.ClusterRoleBinding:
		resource, bound = "clusterrolebindings", &object.RoleRef
	default:
		return nil
	}
	bypass.Resource = resource
	if bound != nil {
		bypass.Verb, bypass.Resource, bypass.Name = "bind", strings.ToLower(bound.Kind)+"s", bound.Name
	}
	if old != nil && onlyGCFieldsChange(object, old) || a.Review(Access(sender, bypass)).Allowed {
		return nil
	}
	forbid := func(lacks authorizationv1.ResourceAttributes, reason error) *Escalation {
		return &Escalation{lacks, apierrors.NewForbidden(rbacv1.Resource(resource), object.GetName(), reason)}
	}
	if bound != nil {
		var err error
		if rules, err = a.rulesOf(*bound, object.GetNamespace()); err != nil {
			return &Escalation{bypass, missingRoleError(resource, bound.Name)}
		}
	}
	held, unresolved := a.Rules(sender, object.GetNamespace())
	if covered, lacking := validation.Covers(held, rules); !covered {
		return forbid(missingPermission(lacking[0], bypass), escalationError(sender, lacking, unresolved))
	}
	if covered, _ := validation.Covers(held, clusterAdminRules()); !covered && (hasAggregationRule(object) || hasAggregationRule(old)) {
		return forbid(bypass, errors.New("must have cluster-admin privileges to use the aggregationRule"))
	}
	return nil
}

// missingRoleError is kube-apiserver's error for a binding to a role that does not exist. Oddly,
// that error pairs the role's name with the binding's resource, such as "rolebindings".
func missingRoleError(resource, name string) error {
	return apierrors.NewNotFound(rbacv1.Resource(resource), name)
}

func hasAggregationRule(object client.Object) bool {
	role, ok := object.(*rbacv1.ClusterRole)
	return ok && role.AggregationRule != nil && len(role.AggregationRule.ClusterRoleSelectors) > 0
}

// onlyGCFieldsChange reports whether an update changes only the fields that the
// garbage collector writes: ownerReferences and finalizers.
func onlyGCFieldsChange(object, old client.Object) bool {
	rest := object.DeepCopyObject().(client.Object)
	rest.SetOwnerReferences(old.GetOwnerReferences())
	rest.SetFinalizers(old.GetFinalizers())
	rest.SetManagedFields(old.GetManagedFields())
	return equality.Semantic.DeepEqual(rest, old)
}

// missingPermission converts an RBAC rule that a writer tried to grant, but does not hold, into the permission to report as missing. The
// rule must have a single verb and at most one resource.
func missingPermission(rule rbacv1.PolicyRule, bypass authorizationv1.ResourceAttributes) authorizationv1.ResourceAttributes {
	if len(rule.Resources) == 0 {
		// The rule is for a non-resource URL. Report the "escalate" or "bind" permission instead, which would also allow the write.
		return bypass
	}
	return authorizationv1.ResourceAttributes{
		Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0], Name: strings.Join(rule.ResourceNames, ""), Namespace: bypass.Namespace,
	}
}

// escalationError builds kube-apiserver's error that lists the permissions which the sender lacks, with one line for each resource.
func escalationError(sender authenticationv1.UserInfo, lacking []rbacv1.PolicyRule, unresolved error) error {
	verbs := map[string][]string{}
	for _, rule := range lacking {
		target := fmt.Sprintf("APIGroups:%q, Resources:%q", rule.APIGroups, rule.Resources)
		if len(rule.NonResourceURLs) > 0 {
			target = fmt.Sprintf("NonResourceURLs:%q", rule.NonResourceURLs)
		} else if len(rule.ResourceNames) > 0 {
			target += fmt.Sprintf(", ResourceNames:%q", rule.ResourceNames)
		}
		verbs[target] = append(verbs[target], rule.Verbs...)
	}
	message := fmt.Sprintf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:", sender.Username, sender.Groups)
	for _, target := range slices.Sorted(maps.Keys(verbs)) {
		message += fmt.Sprintf("\n{%s, Verbs:%q}", target, verbs[target])
	}
	if unresolved != nil {
		message += fmt.Sprintf("; resolution errors: [%v]", unresolved)
	}
	return errors.New(message)
}
