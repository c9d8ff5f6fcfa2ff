package platformfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

// template is a compiled value from a platform file, which may contain ${...} expressions. Each call evaluates
// them and returns new unstructured data, or nil if there is no value.
type template func(activation) (any, error)

// template compiles a YAML value whose strings may contain CEL expressions, written ${...}. To get a plain ${, write $${.
// The second result is a copy of the value in which every string with an expression is nil. It lets the constant parts be type-checked when
// the file loads.
func (c *compiler) template(node *manifest.Node) (_ template, literal any, err error) {
	switch value := node.Value().(type) {
	case string:
		return c.textTemplate(value, node)
	case []any:
		return c.listTemplate(node)
	case map[string]any:
		return c.mappingTemplate(slices.Sorted(maps.Keys(value)), node)
	default:
		return func(activation) (any, error) { return value, nil }, value, nil
	}
}

func (c *compiler) listTemplate(node *manifest.Node) (template, any, error) {
	templates, literal := make([]template, len(node.Items())), make([]any, len(node.Items()))
	for i, item := range node.Items() {
		var err error
		if templates[i], literal[i], err = c.template(item); err != nil {
			return nil, nil, err
		}
	}
	return func(vars activation) (any, error) {
		items := []any{}
		for _, render := range templates {
			if item, err := render(vars); err != nil {
				return nil, err
			} else if item != nil {
				items = append(items, item)
			}
		}
		return items, nil
	}, literal, nil
}

func (c *compiler) mappingTemplate(keys []string, node *manifest.Node) (template, any, error) {
	templates, literal := make([]template, len(keys)), map[string]any{}
	for i, key := range keys {
		var err error
		if templates[i], literal[key], err = c.template(node.Field(key)); err != nil {
			return nil, nil, err
		}
	}
	return func(vars activation) (any, error) {
		fields := map[string]any{}
		for i, render := range templates {
			if field, err := render(vars); err != nil {
				return nil, err
			} else if field != nil {
				fields[keys[i]] = field
			}
		}
		return fields, nil
	}, literal, nil
}

// textTemplate compiles a string with ${...} in it. If the whole string is one expression, the result
// has that expression's type: "${1 + 1}" gives the number 2, and not a string.
func (c *compiler) textTemplate(text string, node *manifest.Node) (template, any, error) {
	texts, sources, ok := splitExpressions(text)
	if !ok {
		return nil, nil, node.Errorf("a ${ has no closing brace; write $${ for the characters themselves")
	}
	if len(sources) == 0 {
		return func(activation) (any, error) { return texts[0], nil }, texts[0], nil
	}
	expressions := make([]*expression, len(sources))
	for i, source := range sources {
		var err error
		if expressions[i], err = c.expression(source, node, cel.DynType); err != nil {
			return nil, nil, fmt.Errorf("%w (write $${ for a ${ that is no expression)", err)
		}
	}
	if slices.Equal(texts, []string{"", ""}) {
		return expressions[0].evaluateUnstructured, nil, nil
	}
	return func(vars activation) (any, error) {
		joined := texts[0]
		for i, e := range expressions {
			switch data, err := e.evaluateUnstructured(vars); data.(type) {
			case string, int64, float64, bool:
				joined += fmt.Sprint(data) + texts[i+1]
			default:
				if err == nil {
					err = node.Errorf("%.80q is inside a text, so it must give a string, number or bool; see toJSON", sources[i])
				}
				return nil, err
			}
		}
		return joined, nil
	}, nil, nil
}

func (e *expression) evaluateUnstructured(vars activation) (any, error) {
	value, err := e.evaluate(vars)
	if err != nil {
		return nil, err
	}
	data, err := toUnstructured(value)
	if err != nil {
		return nil, e.node.Errorf("%w", err)
	}
	return data, nil
}

// splitExpressions splits a string at its ${...} expressions: "a${x}b" gives the texts "a" and "b", and the source "x".
// ok is false if a ${ has no closing brace.
func splitExpressions(text string) (texts, sources []string, ok bool) {
	var plain strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if !found {
			return append(texts, plain.String()+text), sources, true
		}
		if escaped, isEscaped := strings.CutSuffix(before, "$"); isEscaped {
			plain.WriteString(escaped + "${")
			text = rest
			continue
		}
		end := closingBrace(rest)
		if end < 0 {
			return nil, nil, false
		}
		texts, sources, text = append(texts, plain.String()+before), append(sources, rest[:end]), rest[end+1:]
		plain.Reset()
	}
}

// closingBrace finds the brace that ends an expression, skipping those of CEL's own maps and strings.
func closingBrace(source string) int {
	var depth int
	var quote byte
	for i := 0; i < len(source); i++ {
		switch char := source[i]; {
		case quote != 0 && char == '\\':
			i++
		case quote != 0 && char == quote:
			quote = 0
		case quote != 0:
		case char == '"' || char == '\'':
			quote = char
		case char == '{':
			depth++
		case char == '}' && depth == 0:
			return i
		case char == '}':
			depth--
		}
	}
	return -1
}
