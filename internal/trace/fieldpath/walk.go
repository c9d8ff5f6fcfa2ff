package fieldpath

import (
	"maps"
	"slices"
)

// Walk calls visit for each string, number and boolean in an object's unstructured form, in a fixed order.
func Walk(fields map[string]any, visit func(Path, any)) { walk(nil, fields, visit) }

func walk(path Path, value any, visit func(Path, any)) {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range slices.Sorted(maps.Keys(value)) {
			walk(path.with(Step{Field: field}), value[field], visit)
		}
	case []any:
		for i, step := range itemSteps(value) {
			walk(path.with(step), value[i], visit)
		}
	case nil:
	default:
		visit(path, value)
	}
}

// itemSteps names each item of a list by its key, as [Diff] does, or else by its position.
func itemSteps(list []any) []Step {
	steps := make([]Step, len(list))
	for _, key := range listKeys {
		if _, names, ok := indexByKey(list, key); ok {
			for i, name := range names {
				steps[i] = Step{Key: key, Value: name, InList: true}
			}
			return steps
		}
	}
	for i := range list {
		steps[i] = Step{Index: i, InList: true}
	}
	return steps
}
