package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// boundValidatingPolicy is a ValidatingAdmissionPolicy together with one of its bindings.
type boundValidatingPolicy struct {
	policy  *registrationv1.ValidatingAdmissionPolicy
	binding *registrationv1.ValidatingAdmissionPolicyBinding
}

var codeOfReason = map[metav1.StatusReason]int32{
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
}

// validate runs every policy, so that all warnings are collected, and returns the first denial.
func validate(ctx context.Context, request *admission.Request, policies []boundValidatingPolicy) error {
	var first error
	for _, p := range policies {
		first = cmp.Or(first, p.enforce(ctx, request))
	}
	return first
}

func (p boundValidatingPolicy) enforce(ctx context.Context, request *admission.Request) error {
	failures, err := p.evaluate(ctx, request)
	if err != nil && !dynamicadmission.FailsOpen(p.policy.Spec.FailurePolicy) {
		return p.deny(request, "failed to configure binding: "+err.Error(), "")
	}
	actions := p.binding.Spec.ValidationActions
	if slices.Contains(actions, registrationv1.Warn) {
		for _, failure := range failures {
			dynamicadmission.Warn(request, fmt.Sprintf("Validation failed for %s: %s", p, failure.Message))
		}
	}
	if len(failures) > 0 && slices.Contains(actions, registrationv1.Deny) {
		return p.deny(request, failures[0].Message, failures[0].Reason)
	}
	return nil
}

func (p boundValidatingPolicy) evaluate(ctx context.Context, request *admission.Request) (failures []validating.PolicyDecision, err error) {
	version, ok := match(request, p.policy.Spec.MatchConstraints, p.binding.Spec.MatchResources)
	if !ok {
		return nil, nil
	}
	params, err := paramsOf(request, p.policy.Spec.ParamKind, p.binding.Spec.ParamRef)
	if err != nil {
		return nil, err
	}
	view, err := dynamicadmission.NewView(ctx, request, version)
	if err != nil {
		return nil, fmt.Errorf("failed to convert object version: %w", err)
	}
	validator := dynamicadmission.Compiled(p.policy.Spec, compileValidating).validator
	for _, param := range params {
		result := validator.Validate(ctx, view.Resource, view.VersionedAttributes, param, dynamicadmission.NamespaceOf(request), celconfig.RuntimeCELCostBudget, dynamicadmission.Authorizer(request))
		for _, decision := range result.Decisions {
			if decision.Action == validating.ActionDeny {
				failures = append(failures, decision)
			}
		}
	}
	return failures, nil
}

func (p boundValidatingPolicy) String() string {
	return validatingPolicyKind + " " + describePolicy(p.policy.Name, p.binding.Name)
}

// deny builds the error for a request that the policy denies. As in kube-apiserver, the message says
// "forbidden", but the status reason is Invalid unless the failed validation sets another.
func (p boundValidatingPolicy) deny(request *admission.Request, message string, reason metav1.StatusReason) error {
	err := forbiddenError(request, fmt.Sprintf("%s denied request: %s", p, message))
	err.ErrStatus.Reason = cmp.Or(reason, metav1.StatusReasonInvalid)
	err.ErrStatus.Code = cmp.Or(codeOfReason[reason], http.StatusUnprocessableEntity)
	return err
}

func forbiddenError(request *admission.Request, message string) *apierrors.StatusError {
	name := request.Name
	if name == "" && request.Object != nil {
		name = cmp.Or(request.Object.GetName(), request.Object.GetGenerateName())
	}
	err := apierrors.NewForbidden(request.Resource.GroupResource(), name, errors.New(message))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: message}}
	return err
}
