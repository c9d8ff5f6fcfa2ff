package dynamicadmission

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"reflect"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"

	"github.com/kubesettle/kubesettle/admission"
)

// Environment returns the CEL environment that Kubernetes compiles admission expressions in.
var Environment = sync.OnceValue(func() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
})

// Authorizer returns the value of the CEL variable "authorizer". It allows everything if the
// request has no Authorizer, as when a plugin is called without an API server.
func Authorizer(request *admission.Request) authorizer.AuthorizerFunc {
	return authorizer.AuthorizerFunc(func(_ context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
		review := authorizationv1.SubjectAccessReviewSpec{User: asked.GetUser().GetName(), Groups: asked.GetUser().GetGroups()}
		if asked.IsResourceRequest() {
			review.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Verb: asked.GetVerb(), Group: asked.GetAPIGroup(), Resource: asked.GetResource(), Subresource: asked.GetSubresource(),
				Namespace: asked.GetNamespace(), Name: asked.GetName(),
			}
		} else {
			review.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: asked.GetVerb(), Path: asked.GetPath()}
		}
		if request.Authorizer == nil || request.Authorizer.Allows(review) {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
}

// programs caches compiled CEL across runs, because compiling takes longer than a whole run.
var programs = lru.New(256)

type programKey struct {
	program reflect.Type
	source  [sha256.Size]byte
}

// Compiled returns compile(source), from a cache if an equal source was compiled
// recently. All runs share the result, so it must not be changed.
func Compiled[Source, Program any](source Source, compile func(Source) Program) Program {
	content, err := json.Marshal(source)
	if err != nil {
		return compile(source)
	}
	key := programKey{reflect.TypeFor[Program](), sha256.Sum256(content)}
	if program, ok := programs.Get(key); ok {
		return program.(Program)
	}
	program := compile(source)
	programs.Add(key, program)
	return program
}

// Conditions converts matchConditions to the type that Kubernetes' CEL compiler takes.
func Conditions(conditions []registrationv1.MatchCondition) []cel.ExpressionAccessor {
	expressions := make([]cel.ExpressionAccessor, len(conditions))
	for i, condition := range conditions {
		expressions[i] = new(matchconditions.MatchCondition(condition))
	}
	return expressions
}

// FailsOpen reports whether a failurePolicy is Ignore, so that a request is admitted when the webhook or policy fails.
func FailsOpen(policy *registrationv1.FailurePolicyType) bool {
	return policy != nil && *policy == registrationv1.Ignore
}
