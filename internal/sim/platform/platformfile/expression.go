package platformfile

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

// compiler compiles the expressions of one file.
type compiler struct {
	settings []string
	// variables are the names of the CEL variables declared so far by the webhook or controller that is being compiled.
	variables       []string
	expressionCount int
}

// expression is a compiled CEL expression, with its place in the file for error messages.
type expression struct {
	node    *manifest.Node
	program cel.Program
}

var (
	variableUse = regexp.MustCompile(`(?:^|[^\w.'"/-])variables\.(\w+)`)
	settingUse  = regexp.MustCompile(`['"]([^'"]*)['"] in settings\b`)
)

func (c *compiler) expression(source string, node *manifest.Node, want *cel.Type) (*expression, error) {
	if c.expressionCount++; c.expressionCount > maxExpressions {
		return nil, node.Errorf("the file has more than the limit of %d expressions", maxExpressions)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, node.Errorf("the expression %.80q does not compile: %s", source, issues.Errors()[0].Message)
	}
	if got := checked.OutputType(); !got.IsExactType(cel.DynType) && !want.IsAssignableType(got) {
		return nil, node.Errorf("the expression %.80q gives a %s, and must give a %s", source, got, want)
	}
	// CEL's type checker does not know which variables and settings the file declares, so it accepts a misspelt name. Check the names here.
	for _, use := range variableUse.FindAllStringSubmatch(source, -1) {
		if !slices.Contains(c.variables, use[1]) {
			return nil, node.Errorf("no variable %q is declared before this%s", use[1], suggestionFor(use[1], c.variables))
		}
	}
	for _, use := range settingUse.FindAllStringSubmatch(source, -1) {
		if !slices.Contains(c.settings, use[1]) {
			return nil, node.Errorf("%q is not among the file's settings%s", use[1], suggestionFor(use[1], c.settings))
		}
	}
	program, err := env.Program(checked)
	if err != nil {
		return nil, node.Errorf("the expression %.80q does not compile: %w", source, err)
	}
	return &expression{node, program}, nil
}

// condition compiles a boolean expression. If source is empty it returns a nil expression, which counts as true.
func (c *compiler) condition(source string, node *manifest.Node) (*expression, error) {
	if source == "" {
		return nil, nil
	}
	return c.expression(source, node, cel.BoolType)
}

func (e *expression) evaluate(vars activation) (ref.Val, error) {
	value, _, err := e.program.Eval(map[string]any(vars))
	if err != nil {
		return nil, e.node.Errorf("%w", err)
	}
	return value, nil
}

func (e *expression) evaluateBool(vars activation) (bool, error) {
	if e == nil {
		return true, nil
	}
	value, err := e.evaluate(vars)
	if err == nil && value.Type() != types.BoolType {
		err = e.node.Errorf("the condition gives a %s, and must give a bool", value.Type().TypeName())
	}
	return value == types.True, err
}

// toUnstructured turns the result of a CEL expression into unstructured data. An empty CEL optional
// becomes nil, and is left out of any list or mapping that contains it.
func toUnstructured(value ref.Val) (any, error) {
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Double, types.String:
		return value.Value(), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return toUnstructured(value.GetValue())
	case traits.Lister:
		items := []any{}
		for i := value.Iterator(); i.HasNext() == types.True; {
			if item, err := toUnstructured(i.Next()); err != nil {
				return nil, err
			} else if item != nil {
				items = append(items, item)
			}
		}
		return items, nil
	case traits.Mapper:
		fields := map[string]any{}
		for i := value.Iterator(); i.HasNext() == types.True; {
			key := i.Next()
			if field, err := toUnstructured(value.Get(key)); err != nil {
				return nil, err
			} else if field != nil {
				fields[fmt.Sprint(key.Value())] = field
			}
		}
		return fields, nil
	}
	return nil, fmt.Errorf("an object cannot hold a %s", value.Type().TypeName())
}
