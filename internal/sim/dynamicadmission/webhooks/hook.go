package webhooks

import (
	"context"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// hook is a mutating or a validating webhook. It embeds ValidatingWebhook, since a
// MutatingWebhook has all the same fields.
type hook struct {
	registrationv1.ValidatingWebhook
	mutating     bool
	reinvocation dynamicadmission.Reinvocation
}

// mutatingHooks returns the cluster's mutating webhooks whose rules match the
// request. Their selectors and matchConditions are not checked yet.
func mutatingHooks(request *admission.Request) (hooks []hook) {
	for _, configuration := range dynamicadmission.Stored[*registrationv1.MutatingWebhookConfiguration](request, "MutatingWebhookConfiguration") {
		for _, webhook := range configuration.Webhooks {
			if hook := fromMutating(webhook); hook.rulesMatch(request) {
				hooks = append(hooks, hook)
			}
		}
	}
	return hooks
}

func validatingHooks(request *admission.Request) (hooks []hook) {
	for _, configuration := range dynamicadmission.Stored[*registrationv1.ValidatingWebhookConfiguration](request, "ValidatingWebhookConfiguration") {
		for _, webhook := range configuration.Webhooks {
			if hook := (hook{ValidatingWebhook: webhook}); hook.rulesMatch(request) {
				hooks = append(hooks, hook)
			}
		}
	}
	return hooks
}

func fromMutating(webhook registrationv1.MutatingWebhook) hook {
	reinvocation := dynamicadmission.Never
	if webhook.ReinvocationPolicy != nil && *webhook.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy {
		reinvocation = dynamicadmission.AfterLaterChange
	}
	return hook{
		mutating:     true,
		reinvocation: reinvocation,
		ValidatingWebhook: registrationv1.ValidatingWebhook{
			Name:                    webhook.Name,
			ClientConfig:            webhook.ClientConfig,
			Rules:                   webhook.Rules,
			FailurePolicy:           webhook.FailurePolicy,
			MatchPolicy:             webhook.MatchPolicy,
			NamespaceSelector:       webhook.NamespaceSelector,
			ObjectSelector:          webhook.ObjectSelector,
			SideEffects:             webhook.SideEffects,
			TimeoutSeconds:          webhook.TimeoutSeconds,
			AdmissionReviewVersions: webhook.AdmissionReviewVersions,
			MatchConditions:         webhook.MatchConditions,
		},
	}
}

func (h hook) matchResources() *registrationv1.MatchResources {
	criteria := &registrationv1.MatchResources{NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, MatchPolicy: h.MatchPolicy}
	for _, rule := range h.Rules {
		criteria.ResourceRules = append(criteria.ResourceRules, registrationv1.NamedRuleWithOperations{RuleWithOperations: rule})
	}
	return criteria
}

// rulesMatch reports whether the webhook's rules match a request. A webhook with no rules matches nothing.
func (h hook) rulesMatch(request *admission.Request) bool {
	_, ok := dynamicadmission.MatchRules(request, h.matchResources())
	return ok && len(h.Rules) > 0
}

// match returns the request as the webhook will see it, or nil if the webhook is not to be called.
func (h hook) match(ctx context.Context, request *admission.Request) (*dynamicadmission.View, error) {
	version, ok := dynamicadmission.Match(request, h.matchResources())
	if !ok {
		return nil, nil
	}
	view, err := dynamicadmission.NewView(ctx, request, version)
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	if len(h.MatchConditions) == 0 {
		return view, nil
	}
	conditions := dynamicadmission.Compiled(h.MatchConditions, compileConditions)
	result := matchconditions.NewMatcher(conditions, h.FailurePolicy, "webhook", "admit", h.Name).Match(ctx, view.VersionedAttributes, nil, dynamicadmission.Authorizer(request))
	if result.Error != nil {
		return nil, apierrors.NewForbidden(request.Resource.GroupResource(), request.Name, result.Error)
	}
	if !result.Matches {
		return nil, nil
	}
	return view, nil
}

var conditionCompiler = sync.OnceValue(func() cel.ConditionCompiler { return cel.NewConditionCompiler(dynamicadmission.Environment()) })

func compileConditions(conditions []registrationv1.MatchCondition) cel.ConditionEvaluator {
	return conditionCompiler().CompileCondition(dynamicadmission.Conditions(conditions), cel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.StoredExpressions)
}

func (h hook) allowsDryRun() bool {
	return h.SideEffects != nil && (*h.SideEffects == registrationv1.SideEffectClassNone || *h.SideEffects == registrationv1.SideEffectClassNoneOnDryRun)
}
