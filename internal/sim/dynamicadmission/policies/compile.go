package policies

import (
	"errors"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
)

// compiler compiles the CEL expressions of one policy, which share the policy's variables. If an expression
// does not compile, the error is added to problems, and evaluating the expression fails later.
type compiler struct {
	cel      *cel.CompositedCompiler
	declared cel.OptionalVariableDeclarations
	problems []error
}

func newCompiler(params *registrationv1.ParamKind, variables []registrationv1.Variable) (*compiler, error) {
	composited, err := cel.NewCompositedCompiler(dynamicadmission.Environment())
	if err != nil {
		return nil, err
	}
	c := &compiler{cel: composited, declared: cel.OptionalVariableDeclarations{HasParams: params != nil, HasAuthorizer: true}}
	for _, variable := range variables {
		result := composited.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, c.declared, environment.StoredExpressions)
		if result.Error != nil {
			c.addProblems("variable "+variable.Name, []error{result.Error})
		}
	}
	return c, nil
}

func (c *compiler) addProblems(where string, errs []error) {
	for _, err := range errs {
		c.problems = append(c.problems, fmt.Errorf("%s: %w", where, err))
	}
}

func (c *compiler) conditions(where string, expressions []cel.ExpressionAccessor) cel.ConditionEvaluator {
	evaluator := c.cel.CompileCondition(expressions, c.declared, environment.StoredExpressions)
	c.addProblems(where, evaluator.CompilationErrors())
	return evaluator
}

func (c *compiler) matcher(conditions []registrationv1.MatchCondition, onFailure *registrationv1.FailurePolicyType) matchconditions.Matcher {
	return matchconditions.NewMatcher(c.conditions("matchConditions", dynamicadmission.Conditions(conditions)), onFailure, "policy", "admit", "")
}

// patcher compiles one of a MutatingAdmissionPolicy's mutations. If the mutation has no
// expression for its patchType, patcher records a problem and returns nil.
func (c *compiler) patcher(where string, mutation registrationv1.Mutation) patch.Patcher {
	compile := func(expression cel.ExpressionAccessor) cel.MutatingEvaluator {
		declared := c.declared
		declared.HasPatchTypes = true
		evaluator := c.cel.CompileMutatingEvaluator(expression, declared, environment.StoredExpressions)
		c.addProblems(where, evaluator.CompilationErrors())
		return evaluator
	}
	switch {
	case mutation.PatchType == registrationv1.PatchTypeJSONPatch && mutation.JSONPatch != nil:
		return patch.NewJSONPatcher(compile(&patch.JSONPatchCondition{Expression: mutation.JSONPatch.Expression}))
	case mutation.PatchType == registrationv1.PatchTypeApplyConfiguration && mutation.ApplyConfiguration != nil:
		return patch.NewApplyConfigurationPatcher(compile(&patch.ApplyConfigurationCondition{Expression: mutation.ApplyConfiguration.Expression}))
	}
	c.addProblems(where, []error{errors.New("needs patchType JSONPatch with jsonPatch, or ApplyConfiguration with applyConfiguration")})
	return nil
}

type validatingProgram struct {
	validator validating.Validator
	problem   error
}

// compileValidating compiles a ValidatingAdmissionPolicy. It skips auditAnnotations, since the simulator has no audit log.
func compileValidating(spec registrationv1.ValidatingAdmissionPolicySpec) validatingProgram {
	c, err := newCompiler(spec.ParamKind, spec.Variables)
	if err != nil {
		return validatingProgram{validating.NewValidator(nil, nil, nil, nil, spec.FailurePolicy, err), err}
	}
	rules := make([]cel.ExpressionAccessor, len(spec.Validations))
	messages := make([]cel.ExpressionAccessor, len(spec.Validations))
	for i, rule := range spec.Validations {
		rules[i] = &validating.ValidationCondition{Expression: rule.Expression, Message: rule.Message, Reason: rule.Reason}
		if rule.MessageExpression != "" {
			messages[i] = &validating.MessageExpressionCondition{MessageExpression: rule.MessageExpression}
		}
	}
	validator := validating.NewValidator(c.conditions("validations", rules), c.matcher(spec.MatchConditions, spec.FailurePolicy),
		c.conditions("auditAnnotations", nil), c.conditions("messageExpression", messages), spec.FailurePolicy, nil)
	return validatingProgram{validator, errors.Join(c.problems...)}
}

// mutatingProgram is a compiled MutatingAdmissionPolicy. If compiling failed, its problem field holds the error and it must not be run.
type mutatingProgram struct {
	matcher  matchconditions.Matcher
	patchers []patch.Patcher
	// variables holds the policy's compiled spec.variables. In each evaluation of the policy, a variable is computed when first used.
	variables *cel.CompositedCompiler
	problem   error
}

func compileMutating(spec registrationv1.MutatingAdmissionPolicySpec) mutatingProgram {
	c, err := newCompiler(spec.ParamKind, spec.Variables)
	if err != nil {
		return mutatingProgram{problem: err}
	}
	program := mutatingProgram{matcher: c.matcher(spec.MatchConditions, spec.FailurePolicy), variables: c.cel}
	for i, mutation := range spec.Mutations {
		program.patchers = append(program.patchers, c.patcher(fmt.Sprintf("mutations[%d]", i), mutation))
	}
	program.problem = errors.Join(c.problems...)
	return program
}
