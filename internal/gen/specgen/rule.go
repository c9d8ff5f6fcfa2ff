package specgen

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// Rule is the user's instruction for one field, from fuzz.Pin, fuzz.Values or fuzz.Generate. With neither Values nor Generate, the
// field is pinned: it keeps the scenario's value.
type Rule struct {
	// Path is the field's path without list items, such as "spec.sidecars.image". "" is the whole object.
	Path string
	// Values are the values to try, as decoded JSON. Generate returns one such value on each call.
	Values   []any
	Generate func(*rand.Rand) any
}

func (r *Rule) pins() bool { return r.Values == nil && r.Generate == nil }

func (r *Rule) value(random *rand.Rand) any {
	if r.Generate != nil {
		return r.Generate(random)
	}
	return pick(random, r.Values)
}

// Paths lists the field paths that a Rule may name.
func (s *Space) Paths() (paths []string) {
	s.root.walk(func(field *schemaNode) bool {
		if !field.isEntry() {
			paths = append(paths, field.path)
		}
		return true
	})
	return paths
}

// AddRule makes the objects that are generated from now on obey a rule. It returns false if the schema has no field at rule.Path.
func (s *Space) AddRule(rule Rule) (bool, error) {
	field := s.byPath[rule.Path]
	if field == nil {
		return false, nil
	}
	for _, value := range rule.Values {
		if field.jsonType == listType && !isA[[]any](value) && field.entry.hasTypeOf(value) {
			field = field.entry // the values are for the list's items, not for the whole list
		}
		if !field.hasTypeOf(value) {
			return true, fmt.Errorf("%v is not of the field's type, which is %s", value, field.schema.Type)
		}
	}
	field.rule = &rule
	s.fieldsWithRules = append(s.fieldsWithRules, field)
	s.indexFields()
	return true, nil
}

func isA[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func (s *schemaNode) hasTypeOf(value any) bool {
	switch s.jsonType {
	case objectType, mapType:
		return isA[map[string]any](value)
	case listType:
		return isA[[]any](value)
	case stringType:
		return isA[string](value)
	case integerType:
		return isA[int64](value)
	case numberType:
		return isA[int64](value) || isA[float64](value)
	case booleanType:
		return isA[bool](value)
	case intOrStringType:
		return isA[int64](value) || isA[string](value)
	}
	return true
}

// keepsPins reports whether each field pinned with fuzz.Pin still has the scenario's value. It also requires that no other field with
// a Rule has been removed.
func (s *Space) keepsPins(content map[string]any) bool {
	return !slices.ContainsFunc(s.fieldsWithRules, func(field *schemaNode) bool {
		values := field.valuesIn(content)
		if field.rule.pins() {
			return !crd.Equal(values, field.valuesIn(s.base))
		}
		return len(values) == 0 && len(field.scenarioValues) > 0
	})
}

// reapplyRules makes each field obey the user's fuzz.Values or fuzz.Generate again, after a mutation. For example, randomising all of
// spec.storage may have given spec.storage.class a value that the user did not list.
func (s *Space) reapplyRules(g *generator, content, old map[string]any, target *schemaNode) map[string]any {
	for _, field := range s.fieldsWithRules {
		if field.rule.pins() || field == target {
			continue
		}
		allowed := slices.Concat(field.scenarioValues, field.rule.Values, field.valuesIn(old))
		content = rewrite(content, field.nodesFromRoot(), func(value any) any {
			if slices.ContainsFunc(allowed, func(other any) bool { return crd.Equal(other, value) }) {
				return value
			}
			return field.rule.value(g.random)
		}).(map[string]any)
	}
	return content
}

// rewrite returns a copy of value in which one nested field has been passed through replace. nodes is the path to that field. If the path
// goes through a list, as in sidecars[].image, the field is replaced in every item.
func rewrite(value any, nodes []*schemaNode, replace func(any) any) any {
	if len(nodes) == 0 {
		return replace(value)
	}
	switch v := value.(type) {
	case []any:
		items := slices.Clone(v)
		for i, item := range items {
			items[i] = rewrite(item, nodes[1:], replace)
		}
		return items
	case map[string]any:
		for _, name := range sortedKeys(v) {
			if nodes[0].isEntry() || name == nodes[0].name {
				v = withField(v, name, rewrite(v[name], nodes[1:], replace))
			}
		}
		return v
	}
	return value
}
