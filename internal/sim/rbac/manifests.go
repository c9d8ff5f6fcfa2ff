package rbac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

// Candidate holds the facts about a controller under test that help to find its ServiceAccount in the manifests.
type Candidate struct {
	Name string
	// Account and Deployment are the controller's ServiceAccount and Deployment. Each is empty unless the user named it.
	Account, Deployment types.NamespacedName
	// IsOnlyCandidate is whether the scenario has no other controller under test.
	IsOnlyCandidate bool
}

// Manifests indexes the roles, bindings and workloads among a scenario's
// starting objects, to infer which ServiceAccount an operator runs as.
type Manifests struct {
	// roles maps each Role and ClusterRole to its rules. The key of a ClusterRole has no namespace.
	roles map[types.NamespacedName][]rbacv1.PolicyRule
	// bindings maps each ServiceAccount to the bindings that have it as a subject. ClusterRoleBindings are held as RoleBindings too.
	bindings    map[types.NamespacedName][]*rbacv1.RoleBinding
	deployments []*appsv1.Deployment
	// crdGroups are the API groups of the scenario's CRDs.
	crdGroups []string
	// workloadAccounts are the ServiceAccount names in the specs of objects other than Deployments,
	// such as Jobs and custom resources. Those accounts are probably not the operator's.
	workloadAccounts []string
}

// ReadManifests collects the RBAC objects and workloads among a scenario's objects.
// It ignores malformed objects, which the API server will refuse later.
func ReadManifests(objects []*unstructured.Unstructured) *Manifests {
	m := &Manifests{roles: map[types.NamespacedName][]rbacv1.PolicyRule{}, bindings: map[types.NamespacedName][]*rbacv1.RoleBinding{}}
	for _, object := range objects {
		switch kind := object.GroupVersionKind().GroupKind(); {
		case kind == roleKind || kind == clusterRoleKind:
			m.roles[roleKey(kind.Kind, object.GetNamespace(), object.GetName())] = toTyped[rbacv1.Role](object).Rules
		case kind == roleBindingKind || kind == clusterRoleBindingKind:
			m.addBinding(toTyped[rbacv1.RoleBinding](object))
		case kind.Kind == "CustomResourceDefinition":
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			m.crdGroups = append(m.crdGroups, group)
		case kind.Group == appsv1.GroupName && kind.Kind == "Deployment":
			m.deployments = append(m.deployments, toTyped[appsv1.Deployment](object))
		default:
			m.addWorkloadAccounts(object.Object["spec"], false)
		}
	}
	return m
}

func toTyped[T any](object *unstructured.Unstructured) *T {
	typed := new(T)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil {
		return new(T)
	}
	return typed
}

func inNamespace(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
}

func roleKey(kind, namespace, name string) types.NamespacedName {
	if kind == clusterRoleKind.Kind {
		return types.NamespacedName{Name: name}
	}
	return inNamespace(namespace, name)
}

func (m *Manifests) addBinding(binding *rbacv1.RoleBinding) {
	for _, subject := range binding.Subjects {
		account := inNamespace(cmp.Or(subject.Namespace, binding.Namespace), subject.Name)
		if namespace, name, err := serviceaccount.SplitUsername(subject.Name); err == nil {
			account = inNamespace(namespace, name)
		} else if subject.Kind != rbacv1.ServiceAccountKind {
			continue
		}
		m.bindings[account] = append(m.bindings[account], binding)
	}
}

// addWorkloadAccounts searches a spec for ServiceAccount names, in fields such as
// serviceAccountName or serviceAccount.name. isAccount is whether value is within such a field.
func (m *Manifests) addWorkloadAccounts(value any, isAccount bool) {
	switch value := value.(type) {
	case string:
		if isAccount {
			m.workloadAccounts = append(m.workloadAccounts, value)
		}
	case []any:
		for _, item := range value {
			m.addWorkloadAccounts(item, isAccount)
		}
	case map[string]any:
		for field, member := range value {
			m.addWorkloadAccounts(member, isAccount && field == "name" || strings.Contains(strings.ToLower(field), "serviceaccount"))
		}
	}
}

// AccountOf returns the ServiceAccount that a controller under test runs as. If the
// account had to be inferred, why explains the choice to the user.
func (m *Manifests) AccountOf(c Candidate) (account Account, why string) {
	key, why := m.inferAccount(c)
	if key.Name == "" {
		return defaultAccount(c.Name), ""
	}
	_, bound := m.rulesOf(key)
	return Account{Namespace: key.Namespace, Name: key.Name, Enforced: bound && m.BindingWithoutNamespace(key.Namespace, key.Name) == ""}, why
}

// BindingWithoutNamespace returns the name of a RoleBinding that is for the given ServiceAccount and has no namespace, or "" if there
// is none. kustomize or kubectl -n would fill in that namespace at install time. Without it, the account's permissions are unknown.
func (m *Manifests) BindingWithoutNamespace(namespace, name string) string {
	for _, binding := range m.bindings[inNamespace(namespace, name)] {
		if binding.Kind == roleBindingKind.Kind && binding.Namespace == "" && namespace != metav1.NamespaceDefault {
			return binding.Name
		}
	}
	return ""
}

// inferAccount finds the ServiceAccount of a controller under test, trying the strongest evidence first. If the evidence
// is ambiguous it returns an empty name, because a wrong account would deny the operator nearly everything.
func (m *Manifests) inferAccount(c Candidate) (account types.NamespacedName, why string) {
	if c.Account.Name != "" {
		return c.Account, ""
	}
	for _, deployment := range m.deployments {
		if inNamespace(deployment.Namespace, deployment.Name) == c.Deployment {
			return accountOf(deployment), ""
		}
	}
	name := accountName(c.Name)
	hasCandidateName := func(account types.NamespacedName) bool { return account.Name == name }
	usedByDeployment := func(account types.NamespacedName, test func(*appsv1.Deployment) bool) bool {
		return slices.ContainsFunc(m.deployments, func(d *appsv1.Deployment) bool { return accountOf(d) == account && test(d) })
	}
	clues := []struct {
		why   string
		shows func(types.NamespacedName) bool
	}{
		{"it has the candidate's name", func(a types.NamespacedName) bool { return hasCandidateName(a) && m.canWatchCRDGroups(a) }},
		{fmt.Sprintf("Deployment %s uses it", name), func(a types.NamespacedName) bool {
			return m.canWatchCRDGroups(a) && usedByDeployment(a, func(d *appsv1.Deployment) bool { return d.Name == name })
		}},
		{"the manager's Deployment uses it", func(a types.NamespacedName) bool {
			return c.IsOnlyCandidate && m.canWatchCRDGroups(a) && usedByDeployment(a, looksLikeOperator)
		}},
		{"it is the only one whose roles suit an operator", func(a types.NamespacedName) bool {
			return c.IsOnlyCandidate && m.canWatchCRDGroups(a) && (len(m.crdGroups) > 0 || !usedByDeployment(a, func(*appsv1.Deployment) bool { return true }))
		}},
		{"it has the candidate's name", func(a types.NamespacedName) bool {
			return hasCandidateName(a) && !usedByDeployment(a, func(d *appsv1.Deployment) bool { return !looksLikeOperator(d) })
		}},
	}
	for _, clue := range clues {
		matching := slices.DeleteFunc(slices.Collect(maps.Keys(m.bindings)), func(a types.NamespacedName) bool {
			return !clue.shows(a) || slices.Contains(m.workloadAccounts, a.Name) && !usedByDeployment(a, looksLikeOperator)
		})
		if len(matching) == 1 {
			return matching[0], clue.why
		}
		if len(matching) > 1 {
			break
		}
	}
	return types.NamespacedName{}, ""
}

func accountOf(deployment *appsv1.Deployment) types.NamespacedName {
	pod := deployment.Spec.Template.Spec
	return inNamespace(deployment.Namespace, cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default"))
}

// looksLikeOperator recognises an operator's Deployment by the names that kubebuilder and Helm charts usually give it.
func looksLikeOperator(deployment *appsv1.Deployment) bool {
	template := deployment.Spec.Template
	return labels.Set(template.Labels).Has("control-plane") || strings.HasSuffix(deployment.Name, "operator") || strings.HasSuffix(deployment.Name, "controller") ||
		slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool { return c.Name == "manager" })
}

// canWatchCRDGroups reports whether an account may list or watch something in the API groups of the
// scenario's CRDs, as an operator must. It is true if the scenario has no CRDs.
func (m *Manifests) canWatchCRDGroups(account types.NamespacedName) bool {
	rules, _ := m.rulesOf(account)
	hasAny := func(list []string, wanted ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(wanted, item) })
	}
	return len(m.crdGroups) == 0 || slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return hasAny(rule.APIGroups, m.crdGroups...) && hasAny(rule.Verbs, "list", "watch")
	})
}

// rulesOf returns the rules that are bound to an account, and whether any of its bound roles exists.
func (m *Manifests) rulesOf(account types.NamespacedName) (all []rbacv1.PolicyRule, bound bool) {
	for _, binding := range m.bindings[account] {
		key := roleKey(binding.RoleRef.Kind, binding.Namespace, binding.RoleRef.Name)
		rules, given := m.roles[key]
		if !given {
			rules, given = defaultRules(key)
		}
		all, bound = append(all, rules...), bound || given
	}
	return all, bound
}
