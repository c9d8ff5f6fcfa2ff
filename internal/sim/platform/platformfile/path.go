package platformfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const maxSteps = 32

// step is one element of a path. It selects one or more fields of a mapping, or else items of a list.
type step struct {
	fields []string
	// These fields select items of a list, in one of three ways: [*] sets all, [name=app] sets key and value, and [0] sets index.
	all        bool
	key, value string
	index      int
}

// path is a parsed field path, such as spec.containers[name=app].image. [*] selects every item of a list, and {a,b}
// selects several fields. A leading "pod" stands for a Pod itself, or for a workload's Pod template.
type path []step

var (
	nextStep  = regexp.MustCompile(`^(?:\.([A-Za-z0-9_$-]+)|\.\{([A-Za-z0-9_$-]+(?:, ?[A-Za-z0-9_$-]+)*)\}|\[([^\]]+)\])`)
	keyedItem = regexp.MustCompile(`^([A-Za-z]+)=(.*)$`)
)

func parsePath(text string) (path, error) {
	var p path
	for rest := "." + text; rest != ""; {
		match := nextStep.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("cannot read the path %.80q at %.40q; write it like spec.containers[*].env or metadata.labels[example.com/team]", text, strings.TrimPrefix(rest, "."))
		}
		if p, rest = append(p, parseStep(match[1]+match[2], match[3])), rest[len(match[0]):]; len(p) > maxSteps {
			return nil, fmt.Errorf("the path is longer than the limit of %d steps", maxSteps)
		}
	}
	return p, nil
}

func parseStep(fields, bracketed string) step {
	if fields != "" {
		return step{fields: strings.Split(strings.ReplaceAll(fields, " ", ""), ",")}
	}
	if index, err := strconv.ParseUint(bracketed, 10, 31); err == nil {
		return step{index: int(index)}
	}
	if keyed := keyedItem.FindStringSubmatch(bracketed); keyed != nil {
		return step{key: keyed[1], value: keyed[2]}
	}
	if bracketed == "*" {
		return step{all: true}
	}
	return step{fields: []string{strings.Trim(bracketed, `"'`)}}
}

func (s step) selects(index int, item any) bool {
	if s.key == "" {
		return s.all || s.index == index
	}
	fields, _ := item.(map[string]any)
	return fields[s.key] != nil && fmt.Sprint(fields[s.key]) == s.value
}

// expandPodPrefix replaces a leading "pod" with the path to the kind's Pod template. For a Pod, it just drops it.
func (p path) expandPodPrefix(kind schema.GroupKind) (path, error) {
	if !slices.Equal(p[0].fields, []string{"pod"}) {
		return p, nil
	}
	fields, ok := podPath(kind)
	if !ok {
		return nil, fmt.Errorf("a %s has no Pod template, so the path cannot begin with \"pod\"", kind)
	}
	if len(p) == 1 {
		return nil, errors.New("name a field of the Pod, such as pod.spec.priorityClassName")
	}
	var prefix path
	for _, field := range fields {
		prefix = append(prefix, step{fields: []string{field}})
	}
	return append(prefix, p[1:]...), nil
}

// targetTypes returns the Go types of the fields that the path selects in t. It is an error if t lacks one of them.
func (p path) targetTypes(t reflect.Type) ([]reflect.Type, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case len(p) == 0:
		return []reflect.Type{t}, nil
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return nil, nil
	case t.Kind() == reflect.Slice && p[0].fields != nil:
		return nil, fmt.Errorf("%q follows a list; put [*], [0] or [name=NAME] before it", p[0].fields[0])
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Map && p[0].fields != nil:
		return p[1:].targetTypes(t.Elem())
	case p[0].fields == nil:
		return nil, errors.New("it takes items of something that is not a list")
	case t.Kind() != reflect.Struct:
		return nil, fmt.Errorf("%q follows a single value; write a key that has dots in brackets, as in metadata.labels[example.com/team]", p[0].fields[0])
	}
	var ends []reflect.Type
	known := jsonFields(t)
	for _, field := range slices.Compact(slices.Sorted(slices.Values(p[0].fields))) {
		if known[field] == nil {
			return nil, fmt.Errorf("%s has no field %.80q%s", t.Name(), field, suggestionFor(field, slices.Sorted(maps.Keys(known))))
		}
		more, err := p[1:].targetTypes(known[field])
		if err != nil {
			return nil, err
		}
		ends = append(ends, more...)
	}
	return ends, nil
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	known := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known[name] = field.Type
		} else if field.Anonymous {
			maps.Copy(known, jsonFields(field.Type))
		}
	}
	return known
}

// editFunc returns the new value for a field, or nil to remove the field. It gets the current value, which is nil if the field is unset. It
// also gets the nearest list item around the field: for spec.containers[*].image, that is the container.
type editFunc func(value, item any) (any, error)

// apply edits, in place, each value that the path leads to. It creates any missing
// mappings on the way to a new value, but never creates a list item.
func (p path) apply(value, item any, change editFunc) (any, error) {
	if len(p) == 0 {
		return change(value, item)
	}
	if p[0].fields == nil {
		return p.applyToItems(value, change)
	}
	fields, isMapping := value.(map[string]any)
	if !isMapping && value != nil {
		return value, nil // The path expects a mapping, but a custom resource may hold another type here. Leave it as it is.
	}
	for _, field := range p[0].fields {
		changed, err := p[1:].apply(fields[field], item, change)
		switch {
		case err != nil:
			return nil, err
		case changed == nil && fields[field] != nil:
			delete(fields, field)
		case changed == nil:
		case fields == nil:
			fields = map[string]any{field: changed}
		default:
			fields[field] = changed
		}
	}
	if fields == nil {
		return nil, nil
	}
	return fields, nil
}

func (p path) applyToItems(value any, change editFunc) (any, error) {
	items, isList := value.([]any)
	if !isList {
		return value, nil
	}
	kept := make([]any, 0, len(items))
	for i, item := range items {
		if item != nil && p[0].selects(i, item) {
			var err error
			if item, err = p[1:].apply(item, item, change); err != nil {
				return nil, err
			} else if item == nil {
				continue
			}
		}
		kept = append(kept, item)
	}
	return kept, nil
}
