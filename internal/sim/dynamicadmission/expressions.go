package dynamicadmission

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CheckExpressions returns an error for each CEL expression that does not compile in a webhook
// configuration or a ValidatingAdmissionPolicy. It returns nil for other kinds.
func CheckExpressions(object client.Object) (errs field.ErrorList) {
	checkHook := func(i int, conditions []registrationv1.MatchCondition) {
		if len(conditions) > 0 {
			errs = append(errs, Compiled(expressionSource{Hook: &i, Spec: registrationv1.ValidatingAdmissionPolicySpec{MatchConditions: conditions}}, compileErrors)...)
		}
	}
	switch object := object.(type) {
	case *registrationv1.MutatingWebhookConfiguration:
		for i := range object.Webhooks {
			checkHook(i, object.Webhooks[i].MatchConditions)
		}
	case *registrationv1.ValidatingWebhookConfiguration:
		for i := range object.Webhooks {
			checkHook(i, object.Webhooks[i].MatchConditions)
		}
	case *registrationv1.ValidatingAdmissionPolicy:
		spec := object.Spec
		spec.MatchConstraints = nil // matchConstraints hold no CEL, so leave them out of the cache key.
		errs = slices.Clone(Compiled(expressionSource{Spec: spec}, compileErrors))
	}
	return errs
}

// expressionSource holds the CEL expressions of one policy or one webhook. For a policy, Hook is nil. For a webhook, Hook is its index in
// its configuration, and Spec has only MatchConditions set.
type expressionSource struct {
	Hook *int
	Spec registrationv1.ValidatingAdmissionPolicySpec
}

func compileErrors(source expressionSource) (errs field.ErrorList) {
	path, spec := field.NewPath("spec"), source.Spec
	if source.Hook != nil {
		path = field.NewPath("webhooks").Index(*source.Hook)
	}
	compiler, err := cel.NewCompositedCompiler(Environment())
	if err != nil {
		return field.ErrorList{field.InternalError(path, err)}
	}
	declared := cel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	// recordError ignores an empty expression, which the kind's ordinary validation already reports.
	recordError := func(at *field.Path, expression string, result cel.CompilationResult) {
		if result.Error != nil && strings.TrimSpace(expression) != "" {
			errs = append(errs, field.Invalid(at, expression, result.Error.Detail))
		}
	}
	check := func(at *field.Path, expression cel.ExpressionAccessor) {
		_, isMessage := expression.(*validating.MessageExpressionCondition)
		available := cel.OptionalVariableDeclarations{HasParams: declared.HasParams, HasAuthorizer: !isMessage}
		recordError(at, expression.GetExpression(), compiler.CompileCELExpression(expression, available, environment.StoredExpressions))
	}
	for i, variable := range spec.Variables {
		result := compiler.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, declared, environment.StoredExpressions)
		recordError(path.Child("variables").Index(i).Child("expression"), variable.Expression, result)
	}
	for i, condition := range spec.MatchConditions {
		check(path.Child("matchConditions").Index(i).Child("expression"), new(matchconditions.MatchCondition(condition)))
	}
	for i, rule := range spec.Validations {
		check(path.Child("validations").Index(i).Child("expression"), &validating.ValidationCondition{Expression: rule.Expression})
		check(path.Child("validations").Index(i).Child("messageExpression"), &validating.MessageExpressionCondition{MessageExpression: rule.MessageExpression})
	}
	for i, annotation := range spec.AuditAnnotations {
		check(path.Child("auditAnnotations").Index(i).Child("valueExpression"), &validating.AuditAnnotationCondition{ValueExpression: annotation.ValueExpression})
	}
	return errs
}
