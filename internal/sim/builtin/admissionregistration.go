package builtin

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type (
	mutatingWebhooks   = admissionregistrationv1.MutatingWebhookConfiguration
	validatingWebhooks = admissionregistrationv1.ValidatingWebhookConfiguration
	admissionPolicy    = admissionregistrationv1.ValidatingAdmissionPolicy
	policyBinding      = admissionregistrationv1.ValidatingAdmissionPolicyBinding
)

const defaultWebhookTimeoutSeconds = 10

var mutatingWebhookConfigurationRules = rules[*mutatingWebhooks]{
	defaults: func(c *mutatingWebhooks) {
		forEach(c.Webhooks, func(hook *admissionregistrationv1.MutatingWebhook) {
			setIfNil(&hook.FailurePolicy, admissionregistrationv1.Fail)
			setIfNil(&hook.TimeoutSeconds, defaultWebhookTimeoutSeconds)
			setIfNil(&hook.ReinvocationPolicy, admissionregistrationv1.NeverReinvocationPolicy)
			defaultMatchPolicyAndSelectors(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
			defaultWebhookClient(&hook.ClientConfig)
			forEach(hook.Rules, defaultRuleScope)
		})
	},
	tracksGeneration:  true,
	generationChanged: func(c, old *mutatingWebhooks) bool { return !exactlyEqual(c.Webhooks, old.Webhooks) },
}

var validatingWebhookConfigurationRules = rules[*validatingWebhooks]{
	defaults: func(c *validatingWebhooks) {
		forEach(c.Webhooks, func(hook *admissionregistrationv1.ValidatingWebhook) {
			setIfNil(&hook.FailurePolicy, admissionregistrationv1.Fail)
			setIfNil(&hook.TimeoutSeconds, defaultWebhookTimeoutSeconds)
			defaultMatchPolicyAndSelectors(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
			defaultWebhookClient(&hook.ClientConfig)
			forEach(hook.Rules, defaultRuleScope)
		})
	},
	tracksGeneration:  true,
	generationChanged: func(c, old *validatingWebhooks) bool { return !exactlyEqual(c.Webhooks, old.Webhooks) },
}

var validatingAdmissionPolicyRules = rules[*admissionPolicy]{
	defaults: func(p *admissionPolicy) {
		setIfNil(&p.Spec.FailurePolicy, admissionregistrationv1.Fail)
		defaultMatchResources(p.Spec.MatchConstraints)
	},
	spec:             accessorFor(func(p *admissionPolicy) *admissionregistrationv1.ValidatingAdmissionPolicySpec { return &p.Spec }),
	status:           accessorFor(func(p *admissionPolicy) *admissionregistrationv1.ValidatingAdmissionPolicyStatus { return &p.Status }),
	tracksGeneration: true,
	subresources:     map[string]func(p, old *admissionPolicy){"status": keepMetadata[*admissionPolicy]},
}

var validatingAdmissionPolicyBindingRules = rules[*policyBinding]{
	defaults:         func(b *policyBinding) { defaultMatchResources(b.Spec.MatchResources) },
	spec:             accessorFor(func(b *policyBinding) *admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec { return &b.Spec }),
	tracksGeneration: true,
}

func defaultMatchPolicyAndSelectors(policy **admissionregistrationv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	setIfNil(policy, admissionregistrationv1.Equivalent)
	setIfNil(namespaces, metav1.LabelSelector{})
	setIfNil(objects, metav1.LabelSelector{})
}

func defaultMatchResources(match *admissionregistrationv1.MatchResources) {
	if match == nil {
		return
	}
	defaultMatchPolicyAndSelectors(&match.MatchPolicy, &match.NamespaceSelector, &match.ObjectSelector)
	defaultNamed := func(rule *admissionregistrationv1.NamedRuleWithOperations) {
		defaultRuleScope(&rule.RuleWithOperations)
	}
	forEach(match.ResourceRules, defaultNamed)
	forEach(match.ExcludeResourceRules, defaultNamed)
}

func defaultRuleScope(rule *admissionregistrationv1.RuleWithOperations) {
	setIfNil(&rule.Scope, admissionregistrationv1.AllScopes)
}

func defaultWebhookClient(config *admissionregistrationv1.WebhookClientConfig) {
	if config.Service != nil {
		setIfNil(&config.Service.Port, 443)
	}
}
