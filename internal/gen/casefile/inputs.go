package casefile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// inputKey marks a patch value that refers to a field of a starting object: {$input: "App shop/web spec.env[name=TOKEN].value"}.
const inputKey = "$input"

// Inputs holds a scenario's starting objects, in order to keep their credentials out of saved fuzz cases. A merge patch that changes
// one item of a list, such as env, repeats the whole list with any passwords in it. [Inputs.Refer] replaces each such value by a
// reference to the starting object's field.
type Inputs struct {
	Objects map[Ref]*unstructured.Unstructured
	// Secrets knows the values of the scenario's Secrets.
	Secrets *redact.Secrets
}

// Refer returns a copy of a fuzz case with no credentials in it, which is safe to save in a file. Where a patch repeats a credential from a
// starting object, the copy has a reference to that object's field: {$input: "App shop/web spec.token"}.
func (in Inputs) Refer(c Case) Case {
	referred, _ := c.mapPatchValues(func(object Ref, value any) (any, error) {
		text, isText := value.(string)
		if !isText || text == "" {
			return nil, nil
		}
		// Several starting objects may hold this credential. Prefer a reference to the object that is being patched.
		for _, ref := range append([]Ref{object}, slices.Sorted(maps.Keys(in.Objects))...) {
			if path := in.credentialIn(ref, text); path != nil {
				return map[string]any{inputKey: fmt.Sprint(ref, " ", path)}, nil
			}
		}
		return nil, nil
	})
	return referred
}

func (in Inputs) credentialIn(ref Ref, text string) (found fieldpath.Path) {
	object := in.Objects[ref]
	if object == nil {
		return nil
	}
	redacted := redact.Field(object.GroupVersionKind().GroupKind(), nil, object.Object)
	eachString(object.Object, nil, func(path fieldpath.Path, value string) {
		if found == nil && value == text && (fieldpath.Get(redacted, path) != value || in.Secrets.Scrub(value) != value) {
			found = path
		}
	})
	return found
}

// Resolve returns the case with each $input reference replaced by the value that it refers to. It undoes Refer.
func (in Inputs) Resolve(c Case) (Case, error) {
	return c.mapPatchValues(func(_ Ref, value any) (found any, _ error) {
		fields, _ := value.(map[string]any)
		reference, isReference := fields[inputKey].(string)
		if !isReference || len(fields) > 1 {
			return nil, nil
		}
		for ref, object := range in.Objects {
			eachString(object.Object, nil, func(path fieldpath.Path, text string) {
				if fmt.Sprint(ref, " ", path) == reference {
					found = text
				}
			})
		}
		if found == nil {
			return nil, fmt.Errorf("it refers to %q, which the scenario does not have", reference)
		}
		return found, nil
	})
}

// eachString visits every string in a value, with its path. Where it can, the path identifies a list item by name and not by index, as in
// env[name=TOKEN]. A path that is saved in a file then stays valid when the user edits the list.
func eachString(value any, path fieldpath.Path, visit func(fieldpath.Path, string)) {
	path = slices.Clip(path)
	switch v := value.(type) {
	case string:
		visit(path, v)
	case map[string]any:
		for _, field := range slices.Sorted(maps.Keys(v)) {
			eachString(v[field], append(path, fieldpath.Step{Field: field}), visit)
		}
	case []any:
		named := map[string]bool{"": true}
		for i, item := range v {
			step := fieldpath.Step{Index: i, InList: true}
			fields, _ := item.(map[string]any)
			if name, _ := fields["name"].(string); !named[name] {
				named[name], step = true, fieldpath.Step{Key: "name", Value: name, InList: true}
			}
			eachString(item, append(path, step), visit)
		}
	}
}

// mapPatchValues returns a copy of the case in which each value in the patches has been passed through replace. If replace returns
// nil, the value is kept, and the values nested in it are visited.
func (c Case) mapPatchValues(replace func(object Ref, value any) (any, error)) (_ Case, failure error) {
	var walk func(Ref, any) any
	walk = func(object Ref, value any) any {
		other, err := replace(object, value)
		if failure = cmp.Or(failure, err); other != nil {
			return other
		}
		switch v := value.(type) {
		case map[string]any:
			v = maps.Clone(v)
			for field, child := range v {
				v[field] = walk(object, child)
			}
			return v
		case []any:
			v = slices.Clone(v)
			for i, item := range v {
				v[i] = walk(object, item)
			}
			return v
		}
		return value
	}
	patched := func(object Ref, patch MergePatch) MergePatch {
		fields, _ := walk(object, map[string]any(patch)).(map[string]any)
		return fields
	}
	c = c.Clone()
	for i, o := range c.Objects {
		c.Objects[i].Patch = patched(cmp.Or(o.CopyOf, o.Object), o.Patch)
	}
	for i, step := range c.Steps {
		c.Steps[i].Patch = patched(step.Object, step.Patch)
	}
	return c, failure
}
