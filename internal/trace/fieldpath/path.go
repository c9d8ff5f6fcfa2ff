// Package fieldpath names the fields of unstructured objects, and compares,
// reads and restores them.
package fieldpath

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Step is one element of a Path. It selects a map's field, a list item by key (as in [name=app]), or a list item by position (as in [0]).
type Step struct {
	Field      string
	Key, Value string
	Index      int
	InList     bool
}

// Path leads from an object's root to a field.
type Path []Step

var (
	plainField = regexp.MustCompile(`^[A-Za-z0-9_$-]+$`)
	// randomItem matches the random suffix of a list item's name, as in [name=kube-api-access-x7k2p]. Kubernetes draws such suffixes from
	// these characters.
	randomItem = regexp.MustCompile(`(-)[bcdfghjklmnpqrstvwxz2456789]{5}\]`)
	anyItem    = regexp.MustCompile(`\[([0-9]+|[A-Za-z]+=[^\]]*)\]`)
)

// String gives the form spec.containers[name=app].args[0], with awkward field
// names in brackets: metadata.labels[app.kubernetes.io/name].
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		switch {
		case step.Key != "":
			b.WriteString("[" + step.Key + "=" + step.Value + "]")
		case step.InList:
			b.WriteString("[" + strconv.Itoa(step.Index) + "]")
		case !plainField.MatchString(step.Field):
			b.WriteString("[" + step.Field + "]")
		case i > 0:
			b.WriteString("." + step.Field)
		default:
			b.WriteString(step.Field)
		}
	}
	return b.String()
}

// Stable is like String, but replaces the random suffix in a list item's name with "*", as in volumes[name=kube-api-access-*]. The path is
// then the same for every Pod.
func (p Path) Stable() string { return randomItem.ReplaceAllString(p.String(), "$1*]") }

// Under reports whether the path starts with the given fields.
func (p Path) Under(fields ...string) bool {
	if len(p) < len(fields) {
		return false
	}
	for i, field := range fields {
		if p[i].Field != field {
			return false
		}
	}
	return true
}

// Leaf returns the last field's name.
func (p Path) Leaf() string {
	for _, step := range slices.Backward(p) {
		if !step.InList {
			return step.Field
		}
	}
	return ""
}

func (p Path) with(step Step) Path { return append(p[:len(p):len(p)], step) }

// Within reports whether a path, in its string form, equals outer or lies inside it.
func Within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Overlap reports whether either of two paths, in string form, lies within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// WithoutItems removes list selectors, such as [name=app] and [0], from a path in string form.
func WithoutItems(path string) string { return anyItem.ReplaceAllString(path, "") }

// Get returns the value at the path, or nil.
func Get(value any, path Path) any {
	for _, step := range path {
		if step.InList {
			list, _ := value.([]any)
			i := step.find(list)
			if i < 0 {
				return nil
			}
			value = list[i]
		} else {
			fields, _ := value.(map[string]any)
			value = fields[step.Field]
		}
	}
	return value
}

// With returns root with value at the path, or without the field if value is
// nil. It copies what it changes and shares the rest.
func With(root any, path Path, value any) any {
	if len(path) == 0 {
		return value
	}
	step := path[0]
	if step.InList {
		list, _ := root.([]any)
		list = slices.Clone(list)
		i := step.find(list)
		if i < 0 {
			if len(path) == 1 && value != nil {
				list = append(list, value)
			}
		} else if list[i] = With(list[i], path[1:], value); list[i] == nil {
			list = slices.Delete(list, i, i+1)
		}
		return list
	}
	old, _ := root.(map[string]any)
	if old == nil && value == nil {
		return root
	}
	fields := make(map[string]any, len(old)+1)
	maps.Copy(fields, old)
	if fields[step.Field] = With(old[step.Field], path[1:], value); fields[step.Field] == nil {
		delete(fields, step.Field)
	}
	return fields
}

func (s Step) find(list []any) int {
	if s.Key != "" {
		return slices.IndexFunc(list, func(item any) bool { return keyValue(item, s.Key) == s.Value })
	}
	if s.Index < len(list) {
		return s.Index
	}
	return -1
}
