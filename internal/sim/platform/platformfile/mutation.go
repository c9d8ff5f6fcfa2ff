package platformfile

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

// mutationSpec is a mutation as written in the file. One of Set, Default, Append, Prepend and Remove holds a path.
type mutationSpec struct {
	Set     string `json:"set"`
	Default string `json:"default"`
	Append  string `json:"append"`
	Prepend string `json:"prepend"`
	Remove  string `json:"remove"`
	Value   any    `json:"value"`
	When    string `json:"when"`
}

type verb string

const (
	verbSet     verb = "set"
	verbDefault verb = "default"
	verbAppend  verb = "append"
	verbPrepend verb = "prepend"
	verbRemove  verb = "remove"
)

func (v verb) takesList() bool { return v == verbAppend || v == verbPrepend }

type mutation struct {
	node  *manifest.Node
	verb  verb
	paths map[schema.GroupKind]path
	when  *expression
	value template
}

func (c *compiler) mutation(s mutationSpec, node *manifest.Node, kinds []schema.GroupKind) (*mutation, error) {
	m := &mutation{node: node, paths: map[schema.GroupKind]path{}}
	verbs := slices.DeleteFunc([]verb{verbSet, verbDefault, verbAppend, verbPrepend, verbRemove}, func(v verb) bool { return node.Field(string(v)) == nil })
	if len(verbs) != 1 {
		return nil, node.Errorf("a mutation has exactly one of set, default, append, prepend and remove")
	}
	m.verb = verbs[0]
	switch {
	case m.verb == verbRemove && s.Value != nil:
		return nil, node.Field("value").Errorf("remove takes no value; choose items with \"when\"")
	case m.verb != verbRemove && s.Value == nil:
		return nil, node.Errorf("%s needs a value", m.verb)
	}
	var literal any
	var err error
	if m.value, literal, err = c.template(node.Field("value")); err != nil {
		return nil, err
	}
	if _, isList := literal.([]any); m.verb.takesList() && !isList && literal != nil {
		return nil, node.Field("value").Errorf("%s takes a list of items", m.verb)
	}
	if m.when, err = c.condition(s.When, node.Field("when")); err != nil {
		return nil, err
	}
	pathNode := node.Field(string(m.verb))
	p, err := parsePath(s.Set + s.Default + s.Append + s.Prepend + s.Remove)
	if err != nil {
		return nil, pathNode.Errorf("%w", err)
	}
	for _, kind := range kinds {
		if m.paths[kind], err = p.expandPodPrefix(kind); err != nil {
			return nil, pathNode.Errorf("%w", err)
		}
		if err := m.checkTypes(kind, literal); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// checkTypes checks that the mutation's path exists in the Go type of a built-in kind, and that its value fits that
// field. literal is the value without its ${...} expressions, whose results are not known yet.
func (m *mutation) checkTypes(kind schema.GroupKind, literal any) error {
	root := builtinTypes()[kind]
	if root == nil {
		return nil
	}
	ends, err := m.paths[kind].targetTypes(root)
	if err != nil {
		return m.node.Field(string(m.verb)).Errorf("the path does not fit a %s: %w", kind.Kind, err)
	}
	for _, t := range ends {
		if m.verb.takesList() && t.Kind() != reflect.Slice {
			return m.node.Field(string(m.verb)).Errorf("%s needs a list, and this field of a %s is none; use set", m.verb, kind.Kind)
		}
		if err := decodeStrictly(literal, reflect.New(t).Interface()); err != nil {
			return m.node.Field("value").Errorf("the value does not fit a %s: %w", kind.Kind, err)
		}
	}
	return nil
}

func decodeStrictly(data, target any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(encoded, target)
	if len(unknown) > 0 {
		return unknown[0]
	}
	return err
}

// apply makes the mutation in place on content, which is an unstructured object of the given kind.
func (m *mutation) apply(kind schema.GroupKind, content map[string]any, vars activation) error {
	_, err := m.paths[kind].apply(content, nil, func(old, item any) (any, error) {
		if m.verb == verbDefault && old != nil {
			return old, nil
		}
		vars["item"] = item
		if holds, err := m.when.evaluateBool(vars); !holds || err != nil {
			return old, err
		}
		value, err := m.value(vars)
		switch {
		case err != nil || value == nil && m.verb != verbRemove:
			return old, err
		case m.verb.takesList():
			return m.addItems(old, value)
		}
		return value, nil
	})
	return err
}

func (m *mutation) addItems(old, value any) (any, error) {
	present, wasList := old.([]any)
	items, isList := value.([]any)
	if !isList || !wasList && old != nil {
		return nil, m.node.Errorf("%s needs a list of items, and a list to add them to", m.verb)
	}
	items = slices.DeleteFunc(items, func(item any) bool {
		return slices.ContainsFunc(present, func(other any) bool { return sameItem(item, other) })
	})
	switch {
	case len(items) == 0:
		return old, nil
	case m.verb == verbPrepend:
		return append(items, present...), nil
	}
	return append(present, items...), nil
}

// sameItem reports whether two list items are the same: by name or
// mountPath if they have one, and otherwise by value.
func sameItem(a, b any) bool {
	fieldsA, _ := a.(map[string]any)
	fieldsB, _ := b.(map[string]any)
	for _, key := range []string{"name", "mountPath"} {
		if fieldsA[key] != nil && fmt.Sprint(fieldsA[key]) == fmt.Sprint(fieldsB[key]) {
			return true
		}
	}
	return reflect.DeepEqual(a, b)
}
