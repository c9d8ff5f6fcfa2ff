package validation

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/jsonpath"
	"k8s.io/utils/ptr"
)

// The checks in this file do not compile a policy's CEL expressions. dynamicadmission.CheckExpressions does that.

func checkAdmissionPolicy(root fieldValidator, policy *registrationv1.ValidatingAdmissionPolicy) {
	p, spec := root.child("spec"), &policy.Spec
	nilOrOneOf(p.child("failurePolicy"), spec.FailurePolicy, registrationv1.Fail, registrationv1.Ignore)
	if kind := spec.ParamKind; kind != nil {
		p.child("paramKind", "apiVersion").requiredFormat(kind.APIVersion, paramVersion)
		p.child("paramKind", "kind").requiredFormat(strings.ToLower(kind.Kind), validation.IsDNS1035Label)
	}
	if spec.MatchConstraints == nil {
		p.child("matchConstraints").required("")
	} else if len(spec.MatchConstraints.ResourceRules) == 0 {
		p.child("matchConstraints", "resourceRules").required("")
	}
	checkMatchResources(p.child("matchConstraints"), spec.MatchConstraints)
	checkMatchConditions(p.child("matchConditions"), spec.MatchConditions)
	for i, variable := range spec.Variables {
		p.child("variables").index(i).child("name").requiredFormat(variable.Name, content.IsCIdentifier)
		p.child("variables").index(i).child("expression").requireExpression(variable.Expression)
	}
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		p.child("validations").required("validations or auditAnnotations must contain at least one item")
		p.child("auditAnnotations").required("validations or auditAnnotations must contain at least one item")
	}
	for i, rule := range spec.Validations {
		at := p.child("validations").index(i)
		at.child("expression").requireExpression(rule.Expression)
		if message := strings.TrimSpace(rule.Message); rule.Message != "" && (message == "" || strings.ContainsAny(message, "\n\r")) {
			at.child("message").invalid(rule.Message, "message must be one line that is not blank")
		}
		if rule.MessageExpression != "" && strings.TrimSpace(rule.MessageExpression) == "" {
			at.child("messageExpression").invalid(rule.MessageExpression, "must be non-empty if specified")
		}
		nilOrOneOf(at.child("reason"), rule.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
	}
	if len(spec.AuditAnnotations) > 20 {
		p.child("auditAnnotations").invalid(spec.AuditAnnotations, "must not have more than 20 auditAnnotations")
	}
	var keys seenValues[string]
	for i, annotation := range spec.AuditAnnotations {
		at := p.child("auditAnnotations").index(i)
		at.child("key").checkFormat(policy.Name+"/"+annotation.Key, qualifiedName)
		keys.checkUnique(at.child("key"), annotation.Key)
		at.child("valueExpression").requireExpression(annotation.ValueExpression)
		if len(strings.TrimSpace(annotation.ValueExpression)) > 5<<10 {
			at.child("valueExpression").required("must not exceed 5120 bytes in length")
		}
	}
}

func paramVersion(apiVersion string) []string {
	parsed, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return []string{err.Error()}
	}
	if parsed.Group == "" {
		return validation.IsDNS1035Label(parsed.Version)
	}
	return append(dnsSubdomain(parsed.Group), validation.IsDNS1035Label(parsed.Version)...)
}

func checkAdmissionPolicyStatus(root fieldValidator, policy, _ *registrationv1.ValidatingAdmissionPolicy) {
	root.child("status", "conditions").conditions(policy.Status.Conditions)
	if policy.Status.TypeChecking == nil {
		return
	}
	for i, warning := range policy.Status.TypeChecking.ExpressionWarnings {
		p := root.child("status", "typeChecking", "expressionWarnings").index(i)
		p.child("warning").requireValue(warning.Warning)
		p.child("fieldRef").requiredFormat(strings.TrimSpace(warning.FieldRef), func(path string) []string {
			if err := jsonpath.New("spec").Parse("{" + path + "}"); err != nil {
				return []string{"invalid JSONPath: " + err.Error()}
			}
			return nil
		})
	}
}

func (p fieldValidator) requireExpression(text string) { p.requireValue(strings.TrimSpace(text)) }

func checkMatchConditions(p fieldValidator, conditions []registrationv1.MatchCondition) {
	p.maxItems(len(conditions), 64)
	var names seenValues[string]
	for i, condition := range conditions {
		p.index(i).child("expression").requireExpression(condition.Expression)
		p.index(i).child("name").requiredFormat(condition.Name, qualifiedName)
		names.checkUnique(p.index(i).child("name"), condition.Name)
	}
}

func checkMatchResources(p fieldValidator, match *registrationv1.MatchResources) {
	if match == nil {
		return
	}
	nilOrOneOf(p.child("matchPolicy"), match.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact)
	p.child("namespaceSelector").labelSelector(match.NamespaceSelector)
	p.child("objectSelector").labelSelector(match.ObjectSelector)
	checkNamedRules(p.child("resourceRules"), match.ResourceRules)
	checkNamedRules(p.child("excludeResourceRules"), match.ExcludeResourceRules)
}

func checkNamedRules(p fieldValidator, rules []registrationv1.NamedRuleWithOperations) {
	for i, rule := range rules {
		var names seenValues[string]
		for j, name := range rule.ResourceNames {
			at := p.index(i).child("resourceNames").index(j)
			at.checkFormat(name, content.IsPathSegmentName)
			names.checkUnique(at, name)
		}
		checkWebhookRule(p.index(i), rule.RuleWithOperations)
	}
}

func checkAdmissionPolicyBinding(root fieldValidator, binding *registrationv1.ValidatingAdmissionPolicyBinding) {
	p, spec := root.child("spec"), &binding.Spec
	p.child("policyName").requiredFormat(spec.PolicyName, dnsSubdomain)
	if spec.ParamRef != nil {
		checkParamRef(p.child("paramRef"), spec.ParamRef)
	}
	checkMatchResources(p.child("matchResources"), spec.MatchResources)
	at := p.child("validationActions")
	if len(spec.ValidationActions) == 0 {
		at.required("at least one validation action is required")
	}
	var actions seenValues[registrationv1.ValidationAction]
	for i, action := range spec.ValidationActions {
		oneOf(at.index(i), action, registrationv1.Audit, registrationv1.Deny, registrationv1.Warn)
		actions.checkUnique(at.index(i), action)
	}
	if slices.Contains(actions, registrationv1.Deny) && slices.Contains(actions, registrationv1.Warn) {
		at.invalid(spec.ValidationActions, "must not contain both Deny and Warn")
	}
}

func checkParamRef(p fieldValidator, ref *registrationv1.ParamRef) {
	p.child("name").optionalFormat(ref.Name, content.IsPathSegmentName)
	p.child("selector").labelSelector(ref.Selector)
	if ref.Name == "" && ref.Selector == nil {
		p.required("one of name or selector must be specified")
	} else if ref.Name != "" && ref.Selector != nil {
		p.forbidIfSet("name and selector are mutually exclusive", optionalField{"name", true}, optionalField{"selector", true})
	}
	requiredOneOf(p.child("parameterNotFoundAction"), ptr.Deref(ref.ParameterNotFoundAction, ""), registrationv1.DenyAction, registrationv1.AllowAction)
}
