package removed

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// renamedField is a field's dotted path in a removed API version and in the current one.
type renamedField struct{ old, current string }

// renameFields moves fields from their paths in a removed API version to their paths in the current one, or back if toOld is set. It
// removes all the fields before it sets any, since one field's new path may be another's old path.
func renameFields(object jsonObject, renames []renamedField, toOld bool) {
	values := make([]any, len(renames))
	for i, r := range renames {
		if toOld {
			r.old = r.current
		}
		values[i] = takeField(object, r.old)
	}
	for i, r := range renames {
		if toOld {
			r.current = r.old
		}
		setField(object, r.current, values[i])
	}
}

// getField returns the value at a dotted path such as "spec.selector", or nil if there is none.
func getField(object jsonObject, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, strings.Split(path, ".")...)
	return value
}

// takeField removes the field at a dotted path, and returns its value.
func takeField(object jsonObject, path string) any {
	value := getField(object, path)
	unstructured.RemoveNestedField(object, strings.Split(path, ".")...)
	return value
}

// setField sets the field at a dotted path, and creates any missing parents. It does nothing if value is nil.
func setField(object jsonObject, path string, value any) {
	if value == nil {
		return
	}
	name, rest, nested := strings.Cut(path, ".")
	if nested {
		setField(ensureMap(object, name), rest, value)
	} else {
		object[name] = value
	}
}

// ensureMap returns the map in an object's field. If the field is missing, it adds an empty map first.
func ensureMap(object jsonObject, name string) jsonObject {
	found, ok := object[name].(jsonObject)
	if !ok {
		found = jsonObject{}
		object[name] = found
	}
	return found
}

// visitObjects calls visit for each JSON object at a dotted path. Where the path
// crosses a list, as "spec.rules.http" does, it continues into every item.
func visitObjects(value any, path string, visit func(jsonObject)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			visitObjects(item, path, visit)
		}
	case jsonObject:
		if path == "" {
			visit(value)
			return
		}
		name, rest, _ := strings.Cut(path, ".")
		visitObjects(value[name], rest, visit)
	}
}

func annotate(object jsonObject, key, value string) {
	ensureMap(ensureMap(object, "metadata"), "annotations")[key] = value
}

func takeAnnotation(object jsonObject, key string) (string, bool) {
	annotations, _ := getField(object, "metadata.annotations").(jsonObject)
	value, ok := annotations[key].(string)
	delete(annotations, key)
	return value, ok
}
