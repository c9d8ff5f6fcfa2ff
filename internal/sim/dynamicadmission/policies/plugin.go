// Package policies evaluates CEL admission policies with k8s.io/apiserver's own
// compilers and patchers.
package policies

import (
	"context"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// New returns the plugin that enforces the cluster's stored
// ValidatingAdmissionPolicies.
func New() admission.Plugin { return storedPolicyPlugin{} }

type storedPolicyPlugin struct{}

func (storedPolicyPlugin) Name() string { return "ValidatingAdmissionPolicy admission" }

func (storedPolicyPlugin) Handles(request *admission.Request) bool {
	return slices.ContainsFunc(storedValidatingPolicies(request), func(p boundValidatingPolicy) bool { return rulesMatch(request, p.policy.Spec.MatchConstraints) })
}

func (storedPolicyPlugin) Validate(ctx context.Context, request *admission.Request) error {
	return validate(ctx, request, storedValidatingPolicies(request))
}

func storedValidatingPolicies(request *admission.Request) (bound []boundValidatingPolicy) {
	policies := dynamicadmission.Stored[*registrationv1.ValidatingAdmissionPolicy](request, validatingPolicyKind)
	if len(policies) == 0 {
		return nil
	}
	bindings := dynamicadmission.Stored[*registrationv1.ValidatingAdmissionPolicyBinding](request, validatingBindingKind)
	for _, policy := range policies {
		for _, binding := range bindings {
			if binding.Spec.PolicyName == policy.Name {
				bound = append(bound, boundValidatingPolicy{policy, binding})
			}
		}
	}
	return bound
}
