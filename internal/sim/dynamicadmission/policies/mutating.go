package policies

import (
	"context"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kubeadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// boundMutatingPolicy is a MutatingAdmissionPolicy together with one of its bindings.
type boundMutatingPolicy struct {
	policy  *registrationv1.MutatingAdmissionPolicy
	binding *registrationv1.MutatingAdmissionPolicyBinding
	program mutatingProgram
}

// mutate runs the mutating policies. Their selectors are all matched before the first
// policy runs, so a label added by one policy does not make another policy match.
func mutate(ctx context.Context, request *admission.Request, policies []boundMutatingPolicy) error {
	var mutations []dynamicadmission.Mutation
	for _, p := range policies {
		version, ok := match(request, p.policy.Spec.MatchConstraints, p.binding.Spec.MatchResources)
		if !ok || request.Object == nil {
			continue
		}
		params, err := paramsOf(request, p.policy.Spec.ParamKind, p.binding.Spec.ParamRef)
		if err != nil && !p.failsOpen() {
			return p.deny(request, fmt.Errorf("failed to configure binding: %w", err), metav1.StatusReasonForbidden)
		}
		for _, param := range params {
			mutations = append(mutations, p.mutation(request, version, param))
		}
	}
	return dynamicadmission.Mutate(ctx, request, mutations)
}

func (p boundMutatingPolicy) mutation(request *admission.Request, version string, param runtime.Object) dynamicadmission.Mutation {
	repeat := dynamicadmission.Never
	if p.policy.Spec.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy {
		repeat = dynamicadmission.AfterAnyChange
	}
	return dynamicadmission.Mutation{
		Name:         mutatingPolicyKind + " " + p.policy.Name,
		Reinvocation: repeat,
		Run: func(ctx context.Context) (*unstructured.Unstructured, bool, error) {
			result, err := p.apply(ctx, request, version, param)
			if err != nil && !p.failsOpen() {
				return nil, true, p.deny(request, err, metav1.StatusReasonInvalid)
			}
			return result, result != nil, nil
		},
	}
}

// apply runs the policy's mutations and returns the mutated object. It returns nil if the policy's matchConditions do not hold.
func (p boundMutatingPolicy) apply(ctx context.Context, request *admission.Request, version string, param runtime.Object) (*unstructured.Unstructured, error) {
	view, err := dynamicadmission.NewView(ctx, request, version)
	if err != nil {
		return nil, err
	}
	ctx = p.program.variables.CreateContext(ctx)
	if outcome := p.program.matcher.Match(ctx, view.VersionedAttributes, param, dynamicadmission.Authorizer(request)); !outcome.Matches {
		return nil, outcome.Error
	}
	types, err := typeConverter(request, view.VersionedKind)
	if err != nil {
		return nil, err
	}
	input := patch.Request{
		MatchedResource:     view.Resource,
		VersionedAttributes: view.VersionedAttributes,
		ObjectInterfaces:    kubeadmission.NewObjectInterfacesFromScheme(scheme.Scheme),
		OptionalVariables:   cel.OptionalVariableBindings{VersionedParams: param, Authorizer: dynamicadmission.Authorizer(request)},
		Namespace:           dynamicadmission.NamespaceOf(request),
		TypeConverter:       types,
	}
	for _, patcher := range p.program.patchers {
		patched, err := patcher.Patch(ctx, input, celconfig.RuntimeCELCostBudget)
		if err == nil {
			view.SetObject(patched)
		} else if !p.failsOpen() {
			return nil, err
		}
	}
	return view.GetObject().(*unstructured.Unstructured), nil
}

func (p boundMutatingPolicy) failsOpen() bool {
	return dynamicadmission.FailsOpen(p.policy.Spec.FailurePolicy)
}

func (p boundMutatingPolicy) deny(request *admission.Request, cause error, reason metav1.StatusReason) error {
	message := fmt.Sprintf("policy %s denied request: %v", describePolicy(p.policy.Name, p.binding.Name), cause)
	err := forbiddenError(request, message)
	err.ErrStatus.Message, err.ErrStatus.Reason = message, reason
	return err
}
