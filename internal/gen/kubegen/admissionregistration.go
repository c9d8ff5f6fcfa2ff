package kubegen

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// admissionRule returns a rule that matches only an API group that no cluster serves. So a generated webhook is never called, and
// a generated policy refuses nothing.
func (g Gen) admissionRule() admissionregistrationv1.RuleWithOperations {
	return admissionregistrationv1.RuleWithOperations{
		Operations: firstAndSubset(g, admissionregistrationv1.Create, admissionregistrationv1.Update),
		Rule: admissionregistrationv1.Rule{
			APIGroups:   []string{"unserved.example.com"},
			APIVersions: []string{oneOf(g, "v1", "*")},
			Resources:   firstAndSubset(g, "widgets", "widgets/status"),
			Scope:       oneOfOrNil(g, admissionregistrationv1.NamespacedScope, admissionregistrationv1.ClusterScope),
		},
	}
}

func (g Gen) failurePolicy() *admissionregistrationv1.FailurePolicyType {
	return oneOfOrNil(g, admissionregistrationv1.Fail, admissionregistrationv1.Ignore)
}

func (g Gen) matchPolicy() *admissionregistrationv1.MatchPolicyType {
	return oneOfOrNil(g, admissionregistrationv1.Equivalent, admissionregistrationv1.Exact)
}

func (g Gen) matchConditions() []admissionregistrationv1.MatchCondition {
	return subset(g, admissionregistrationv1.MatchCondition{Name: "named", Expression: "request.name != ''"})
}

func (g Gen) validatingWebhook(index int) admissionregistrationv1.ValidatingWebhook {
	service := &admissionregistrationv1.ServiceReference{Namespace: "alpha", Name: g.word(), Path: oneOfOrNil(g, "/admit"), Port: optional(g, g.portNumber)}
	return admissionregistrationv1.ValidatingWebhook{
		Name: numbered("hook", index) + ".example.com",
		ClientConfig: oneOf(g,
			admissionregistrationv1.WebhookClientConfig{Service: service},
			admissionregistrationv1.WebhookClientConfig{URL: new("https://hook.invalid/admit")}),
		Rules:                   upTo(g, 2, g.admissionRule),
		FailurePolicy:           g.failurePolicy(),
		MatchPolicy:             g.matchPolicy(),
		NamespaceSelector:       optional(g, g.LabelSelector),
		ObjectSelector:          optional(g, g.LabelSelector),
		SideEffects:             new(oneOf(g, admissionregistrationv1.SideEffectClassNone, admissionregistrationv1.SideEffectClassNoneOnDryRun)),
		TimeoutSeconds:          oneOfOrNil[int32](g, 5),
		AdmissionReviewVersions: firstAndSubset(g, "v1", "v1beta1"),
		MatchConditions:         g.matchConditions(),
	}
}

func (g Gen) validatingWebhooks(configuration *admissionregistrationv1.ValidatingWebhookConfiguration) {
	configuration.Webhooks = list(g, 0, 2, g.validatingWebhook)
}

func (g Gen) mutatingWebhooks(configuration *admissionregistrationv1.MutatingWebhookConfiguration) {
	configuration.Webhooks = list(g, 0, 2, func(i int) admissionregistrationv1.MutatingWebhook {
		hook := g.validatingWebhook(i)
		return admissionregistrationv1.MutatingWebhook{
			Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules,
			FailurePolicy: hook.FailurePolicy, MatchPolicy: hook.MatchPolicy, MatchConditions: hook.MatchConditions,
			NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
			SideEffects: hook.SideEffects, TimeoutSeconds: hook.TimeoutSeconds, AdmissionReviewVersions: hook.AdmissionReviewVersions,
			ReinvocationPolicy: oneOfOrNil(g, admissionregistrationv1.IfNeededReinvocationPolicy),
		}
	})
}

func (g Gen) matchResources() admissionregistrationv1.MatchResources {
	rule := func() admissionregistrationv1.NamedRuleWithOperations {
		return admissionregistrationv1.NamedRuleWithOperations{RuleWithOperations: g.admissionRule(), ResourceNames: subset(g, "alpha")}
	}
	return admissionregistrationv1.MatchResources{
		ResourceRules:        oneOrTwo(g, rule),
		ExcludeResourceRules: upTo(g, 1, rule),
		NamespaceSelector:    optional(g, g.LabelSelector),
		ObjectSelector:       optional(g, g.LabelSelector),
		MatchPolicy:          g.matchPolicy(),
	}
}

func (g Gen) admissionPolicy(policy *admissionregistrationv1.ValidatingAdmissionPolicy) {
	policy.Spec = admissionregistrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: new(g.matchResources()),
		Validations: []admissionregistrationv1.Validation{
			{Expression: "object.metadata.name != 'root'", Message: zeroOr(g, g.word), Reason: oneOfOrNil(g, metav1.StatusReasonForbidden)},
		},
		FailurePolicy:    g.failurePolicy(),
		MatchConditions:  g.matchConditions(),
		Variables:        subset(g, admissionregistrationv1.Variable{Name: "subject", Expression: "request.name"}),
		AuditAnnotations: subset(g, admissionregistrationv1.AuditAnnotation{Key: "seen", ValueExpression: "'yes'"}),
		ParamKind:        oneOfOrNil(g, admissionregistrationv1.ParamKind{APIVersion: "v1", Kind: "ConfigMap"}),
	}
}

func (g Gen) admissionPolicyStatus(policy *admissionregistrationv1.ValidatingAdmissionPolicy) {
	policy.Status = admissionregistrationv1.ValidatingAdmissionPolicyStatus{ObservedGeneration: policy.Generation, Conditions: g.conditions()}
}

func (g Gen) policyBinding(binding *admissionregistrationv1.ValidatingAdmissionPolicyBinding) {
	binding.Spec = admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        g.word(),
		ValidationActions: firstAndSubset(g, admissionregistrationv1.Deny, admissionregistrationv1.Audit),
		MatchResources:    optional(g, g.matchResources),
		ParamRef:          oneOfOrNil(g, admissionregistrationv1.ParamRef{Name: "settings", ParameterNotFoundAction: new(admissionregistrationv1.AllowAction)}),
	}
}
