package apiserver

import (
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// fieldSetCache maps the fieldsV1 JSON of a managedFields entry to its parsed set, since
// that JSON seldom changes between writes. The sets must not be changed.
var fieldSetCache = sync.OnceValue(func() *lru.Cache { return lru.New(128) })

const maxCachedFieldSetBytes = 32 << 10

// parseFieldSet parses the fields of a managedFields entry. It returns nil if they are malformed.
func parseFieldSet(fields *metav1.FieldsV1) *fieldpath.Set {
	if fields == nil {
		return nil
	}
	text := fields.GetRawString()
	if set, ok := fieldSetCache().Get(text); ok {
		return set.(*fieldpath.Set)
	}
	set := fieldpath.NewSet()
	if set.FromJSON(fields.GetRawReader()) != nil {
		return nil
	}
	if len(text) <= maxCachedFieldSetBytes {
		fieldSetCache().Add(text, set)
	}
	return set
}

// encodeFieldSet encodes a set for a managedFields entry, or returns nil on failure. It
// caches the set for the next write, so the caller must not change it.
func encodeFieldSet(set *fieldpath.Set) *metav1.FieldsV1 {
	data, err := set.ToJSON()
	if err != nil {
		return nil
	}
	text := string(data)
	if len(text) <= maxCachedFieldSetBytes {
		fieldSetCache().Add(text, set)
	}
	return metav1.NewFieldsV1(text)
}

// ownedOnlyBy reports whether the managedFields entry at ownIndex is the only owner of each scalar field that the update changed. It is
// false if such a field lies in an atomic list or map, since managedFields then name only the whole list or map.
func (c changedScalars) ownedOnlyBy(ownIndex int, entries []metav1.ManagedFieldsEntry) bool {
	sets := make([]*fieldpath.Set, len(entries))
	for i, entry := range entries {
		if sets[i] = parseFieldSet(entry.FieldsV1); sets[i] == nil {
			return false
		}
	}
	for _, steps := range c {
		path, ok := toManagedFieldsPath(sets[ownIndex], steps)
		if !ok {
			return false
		}
		for i, set := range sets {
			if set.Has(path) != (i == ownIndex) {
				return false
			}
		}
	}
	return true
}

// toManagedFieldsPath converts a path to the form that managedFields uses, in which a list item is named by its key, such as
// name=app. ok is false if a list has no keys, or if the path ends at a key field, since changing a key replaces the item.
func toManagedFieldsPath(set *fieldpath.Set, steps []pathStep) (path fieldpath.Path, ok bool) {
	for i, step := range steps {
		element := fieldpath.PathElement{FieldName: &steps[i].name}
		if step.list.IsValid() {
			if element = keyOfItem(set, step); element.Key == nil || i == len(steps)-1 ||
				slices.ContainsFunc(*element.Key, func(key value.Field) bool { return key.Name == steps[i+1].name }) {
				return nil, false
			}
		}
		path = append(path, element)
		if i < len(steps)-1 {
			if set, ok = set.Children.Get(element); !ok {
				return nil, false
			}
		}
	}
	return path, true
}

// keyOfItem returns the merge key, such as name=app, by which a managedFields set identifies the list item at
// step.list[step.index]. It returns the zero value if the set has no key for that item, or if the key also matches another item.
func keyOfItem(set *fieldpath.Set, step pathStep) (found fieldpath.PathElement) {
	set.Children.Iterate(func(element fieldpath.PathElement) {
		if element.Key != nil && hasKey(step.list.Index(step.index), *element.Key) {
			found = element
		}
	})
	for i := range step.list.Len() {
		if found.Key != nil && i != step.index && hasKey(step.list.Index(i), *found.Key) {
			return fieldpath.PathElement{}
		}
	}
	return found
}

func hasKey(item reflect.Value, key value.FieldList) bool {
	var content value.Value
	if item.Kind() != reflect.Struct {
		content = value.NewValueInterface(item.Interface())
	} else if reflected, err := value.NewValueReflect(item.Addr().Interface()); err == nil {
		content = reflected
	}
	return content != nil && content.IsMap() && !slices.ContainsFunc(key, func(field value.Field) bool {
		own, has := content.AsMap().Get(field.Name)
		return !has || !value.Equals(own, field.Value)
	})
}
