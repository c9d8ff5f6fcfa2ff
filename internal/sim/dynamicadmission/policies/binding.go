package policies

import (
	"cmp"
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

const (
	validatingPolicyKind  = "ValidatingAdmissionPolicy"
	validatingBindingKind = "ValidatingAdmissionPolicyBinding"
	mutatingPolicyKind    = "MutatingAdmissionPolicy"
	mutatingBindingKind   = "MutatingAdmissionPolicyBinding"
)

func rulesMatch(request *admission.Request, constraints *registrationv1.MatchResources) bool {
	_, ok := dynamicadmission.MatchRules(request, constraints)
	return ok && request.Kind.Group != registrationv1.GroupName
}

// match reports whether a request matches both a policy and its binding, which may be
// nil. version is the API version in which the policy sees the object.
func match(request *admission.Request, policy, binding *registrationv1.MatchResources) (version string, ok bool) {
	version, ok = dynamicadmission.Match(request, policy)
	if ok && binding != nil {
		_, ok = dynamicadmission.Match(request, binding)
	}
	return version, ok && request.Kind.Group != registrationv1.GroupName
}

// describePolicy names a policy and its binding as kube-apiserver's denial messages do.
func describePolicy(policy, binding string) string {
	if binding == "" {
		return fmt.Sprintf("'%s'", policy)
	}
	return fmt.Sprintf("'%s' with binding '%s'", policy, binding)
}

// paramsOf returns the parameter objects that a binding selects. The policy is evaluated once
// for each. A policy without parameters gets a single nil.
func paramsOf(request *admission.Request, kind *registrationv1.ParamKind, ref *registrationv1.ParamRef) ([]runtime.Object, error) {
	if kind == nil || ref == nil {
		return []runtime.Object{nil}, nil
	}
	var candidates []client.Object
	if request.Cluster != nil {
		candidates = request.Cluster.List(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind(), "")
	}
	namespace := cmp.Or(ref.Namespace, request.Namespace)
	var params []runtime.Object
	for _, object := range candidates {
		namespaced := object.GetNamespace() != ""
		switch {
		case namespaced && namespace == "":
			return nil, errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
		case !namespaced && ref.Namespace != "":
			return nil, errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
		case namespaced && object.GetNamespace() != namespace:
		case object.GetName() == ref.Name || ref.Selector != nil && dynamicadmission.Selects(ref.Selector, object):
			params = append(params, object)
		}
	}
	if len(params) == 0 && (ref.ParameterNotFoundAction == nil || *ref.ParameterNotFoundAction == registrationv1.DenyAction) {
		return nil, errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	}
	return params, nil
}
