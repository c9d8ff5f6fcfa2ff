package policies

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// Static returns a plugin that enforces the given ValidatingAdmissionPolicies and MutatingAdmissionPolicies, without storing
// them in the cluster. objects holds the policies and their bindings, typed or unstructured, in any API version. A policy
// with no binding applies to every request that it matches. Parameter objects are read from the cluster.
func Static(objects []client.Object) (admission.Plugin, error) {
	set := policySet{}
	for _, object := range objects {
		if err := set.add(object); err != nil {
			return nil, err
		}
	}
	checks, validatingErr := set.validatingPolicies()
	edits, mutatingErr := set.mutatingPolicies()
	if err := errors.Join(validatingErr, mutatingErr); err != nil {
		return nil, err
	}
	if len(checks)+len(edits) == 0 {
		return nil, fmt.Errorf("found no %s or %s", validatingPolicyKind, mutatingPolicyKind)
	}
	return &staticPolicyPlugin{checks, edits}, nil
}

type staticPolicyPlugin struct {
	validating []boundValidatingPolicy
	mutating   []boundMutatingPolicy
}

func (*staticPolicyPlugin) Name() string { return "CEL policy admission" }

func (p *staticPolicyPlugin) Handles(request *admission.Request) bool {
	return slices.ContainsFunc(p.validating, func(c boundValidatingPolicy) bool { return rulesMatch(request, c.policy.Spec.MatchConstraints) }) ||
		slices.ContainsFunc(p.mutating, func(e boundMutatingPolicy) bool { return rulesMatch(request, e.policy.Spec.MatchConstraints) })
}

func (p *staticPolicyPlugin) Mutate(ctx context.Context, request *admission.Request) error {
	return mutate(ctx, request, p.mutating)
}

func (p *staticPolicyPlugin) Validate(ctx context.Context, request *admission.Request) error {
	return validate(ctx, request, p.validating)
}

// policySet holds admission policies and bindings as their v1 Go types. Each key is a kind and a quoted name.
type policySet map[string]client.Object

func (m policySet) add(object client.Object) error {
	given, err := apiutil.GVKForObject(object, scheme.Scheme)
	if err != nil {
		return fmt.Errorf("%q is not an admission policy or binding: %w", object.GetName(), err)
	}
	key := fmt.Sprintf("%s %q", given.Kind, object.GetName())
	kinds := []string{validatingPolicyKind, validatingBindingKind, mutatingPolicyKind, mutatingBindingKind}
	switch {
	case given.Group != registrationv1.GroupName || !slices.Contains(kinds, given.Kind):
		return fmt.Errorf("%s is not an admission policy or binding: put parameters among the scenario's objects", key)
	case object.GetName() == "":
		return fmt.Errorf("a %s has no metadata.name", given.Kind)
	case m[key] != nil:
		return fmt.Errorf("%s is given twice", key)
	}
	// Convert to the v1 type by copying the fields, which are the same in every API version of these kinds.
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	typed, err := scheme.Scheme.New(registrationv1.SchemeGroupVersion.WithKind(given.Kind))
	if err != nil {
		return err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, typed, true); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	m[key] = typed.(client.Object)
	return nil
}

// objectsOfType returns the set's objects whose Go type is T, sorted by name.
func objectsOfType[T client.Object](m policySet) (objects []T) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if object, ok := m[key].(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// bindingsOf groups the set's bindings by the name of their policy. A policy that has no binding gets defaultBinding.
func bindingsOf[Policy, Binding client.Object](m policySet, policyName func(Binding) string, defaultBinding Binding) (map[string][]Binding, error) {
	groups := map[string][]Binding{}
	for _, policy := range objectsOfType[Policy](m) {
		groups[policy.GetName()] = nil
	}
	for _, binding := range objectsOfType[Binding](m) {
		name := policyName(binding)
		if _, ok := groups[name]; !ok {
			return nil, fmt.Errorf("binding %q is for policy %q, which is not given", binding.GetName(), name)
		}
		groups[name] = append(groups[name], binding)
	}
	for name, group := range groups {
		if group == nil {
			groups[name] = []Binding{defaultBinding}
		}
	}
	return groups, nil
}

func (m policySet) validatingPolicies() (checks []boundValidatingPolicy, err error) {
	type binding = registrationv1.ValidatingAdmissionPolicyBinding
	denying := &binding{}
	denying.Spec.ValidationActions = []registrationv1.ValidationAction{registrationv1.Deny}
	bindings, err := bindingsOf[*registrationv1.ValidatingAdmissionPolicy](m, func(b *binding) string { return b.Spec.PolicyName }, denying)
	if err != nil {
		return nil, err
	}
	for _, policy := range objectsOfType[*registrationv1.ValidatingAdmissionPolicy](m) {
		if err := errors.Join(checkConstraints(policy.Spec.MatchConstraints), dynamicadmission.Compiled(policy.Spec, compileValidating).problem); err != nil {
			return nil, fmt.Errorf("%s %q: %w", validatingPolicyKind, policy.Name, err)
		}
		for _, b := range bindings[policy.Name] {
			if err := errors.Join(checkActions(b.Spec.ValidationActions), checkMatchResources(field.NewPath("spec", "matchResources"), b.Spec.MatchResources)); err != nil {
				return nil, fmt.Errorf("%s %q: %w", validatingBindingKind, b.Name, err)
			}
			checks = append(checks, boundValidatingPolicy{policy, b})
		}
	}
	return checks, nil
}

func (m policySet) mutatingPolicies() (edits []boundMutatingPolicy, err error) {
	type binding = registrationv1.MutatingAdmissionPolicyBinding
	bindings, err := bindingsOf[*registrationv1.MutatingAdmissionPolicy](m, func(b *binding) string { return b.Spec.PolicyName }, &binding{})
	if err != nil {
		return nil, err
	}
	for _, policy := range objectsOfType[*registrationv1.MutatingAdmissionPolicy](m) {
		program := dynamicadmission.Compiled(policy.Spec, compileMutating)
		if err := errors.Join(checkConstraints(policy.Spec.MatchConstraints), program.problem); err != nil {
			return nil, fmt.Errorf("%s %q: %w", mutatingPolicyKind, policy.Name, err)
		}
		for _, b := range bindings[policy.Name] {
			if err := checkMatchResources(field.NewPath("spec", "matchResources"), b.Spec.MatchResources); err != nil {
				return nil, fmt.Errorf("%s %q: %w", mutatingBindingKind, b.Name, err)
			}
			edits = append(edits, boundMutatingPolicy{policy, b, program})
		}
	}
	return edits, nil
}
