package fieldpath

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime"
)

// Change is a difference at one path. Old or New is nil for an absent field.
type Change struct {
	Path     Path
	Old, New any
	// Reordered marks a list whose items only moved. Old and New then hold the items' keys, such as container names, in the old and the new
	// order.
	Reordered bool
}

// IsReordering reports whether a change only reorders items, either in a list or in a string, as from "a,b" to "b,a".
func (c Change) IsReordering() bool {
	if c.Reordered {
		return true
	}
	old, now := fmt.Sprint(c.Old), fmt.Sprint(c.New)
	return len(old) == len(now) && slices.Equal(sortedWords(old), sortedWords(now))
}

func sortedWords(text string) []string {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	slices.Sort(words)
	return words
}

// listKeys are the fields that usually identify an item in a Kubernetes list. Diff guesses a list's key from these, so that it can match up
// items even if the schema declares no key.
var listKeys = []string{"name", "type", "mountPath", "key", "containerPort", "port", "ip"}

// Fields returns an object's unstructured form, which must not be changed.
func Fields(object runtime.Object) map[string]any {
	if object == nil {
		return nil
	}
	// Conversion fails only for types that cannot be encoded as JSON, and those never reach a server.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	return fields
}

// Diff lists the differences between two objects, in path order. It leaves out
// apiVersion, kind and the metadata that the server sets.
func Diff(before, after map[string]any) []Change {
	var d differ
	d.diffMaps(nil, before, after)
	return d.changes
}

// Significant drops the changes that mean nothing, such as from an absent field to null or to an empty list.
func Significant(changes []Change) []Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return Empty(c.Old) && Empty(c.New) || dropsClaimType(c) })
}

// dropsClaimType reports whether a change only removes the apiVersion or kind of one of a StatefulSet's
// volumeClaimTemplates. A client that uses protobuf cannot send those fields.
func dropsClaimType(c Change) bool {
	return c.New == nil && len(c.Path) == 4 && c.Path.Under("spec", "volumeClaimTemplates") && (c.Path[3].Field == "apiVersion" || c.Path[3].Field == "kind")
}

// Empty reports whether a value is null, "", or a list or map with nothing in it.
func Empty(value any) bool {
	switch v := value.(type) {
	case string:
		return v == ""
	case []any:
		return len(v) == 0
	case map[string]any:
		for _, field := range v {
			if !Empty(field) {
				return false
			}
		}
		return true
	}
	return value == nil
}

func isServerSet(parent Path, field string) bool {
	switch field {
	case "apiVersion", "kind":
		return len(parent) == 0
	case "resourceVersion", "generation", "managedFields", "uid", "creationTimestamp", "selfLink",
		"deletionTimestamp", "deletionGracePeriodSeconds":
		return len(parent) == 1 && parent[0].Field == "metadata"
	}
	return false
}

type differ struct{ changes []Change }

func (d *differ) diffValues(path Path, before, after any) {
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	switch {
	// When a whole map is added or removed, report each of its fields, since a user thinks of setting one label and not the map of labels.
	case wasMap && isMap, len(beforeMap) > 0 && after == nil, before == nil && len(afterMap) > 0:
		d.diffMaps(path, beforeMap, afterMap)
	case wasList && isList:
		d.diffLists(path, beforeList, afterList)
	case !equal(before, after):
		d.changes = append(d.changes, Change{Path: path, Old: before, New: after})
	}
}

func (d *differ) diffMaps(path Path, before, after map[string]any) {
	var differing []string
	for field, value := range before {
		if !isServerSet(path, field) && !equal(value, after[field]) {
			differing = append(differing, field)
		}
	}
	for field, value := range after {
		if _, had := before[field]; !had && value != nil && !isServerSet(path, field) {
			differing = append(differing, field)
		}
	}
	slices.Sort(differing)
	for _, field := range differing {
		d.diffValues(path.with(Step{Field: field}), before[field], after[field])
	}
}

func (d *differ) diffLists(path Path, before, after []any) {
	for _, key := range listKeys {
		beforeItems, beforeOrder, ok := indexByKey(before, key)
		if !ok {
			continue
		}
		if afterItems, afterOrder, ok := indexByKey(after, key); ok {
			d.diffKeyedItems(path, key, beforeItems, afterItems)
			d.diffOrder(path, sharedKeys(beforeOrder, afterItems), sharedKeys(afterOrder, beforeItems))
			return
		}
	}
	if len(before) == len(after) && len(before) > 0 {
		if _, ofMaps := before[0].(map[string]any); ofMaps && !isPermutation(before, after) {
			for i := range before {
				d.diffValues(path.with(Step{Index: i, InList: true}), before[i], after[i])
			}
			return
		}
	}
	if !equal(before, after) {
		d.changes = append(d.changes, Change{Path: path, Old: before, New: after})
	}
}

// isPermutation reports whether two lists of equal length have the same items, in any order.
func isPermutation(before, after []any) bool {
	unmatched := slices.Clone(after)
	for _, item := range before {
		i := slices.IndexFunc(unmatched, func(other any) bool { return equal(item, other) })
		if i < 0 {
			return false
		}
		unmatched[i] = unmatched[0]
		unmatched = unmatched[1:]
	}
	return true
}

func (d *differ) diffKeyedItems(path Path, key string, before, after map[string]any) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	maps.DeleteFunc(all, func(name string, _ any) bool { return equal(before[name], after[name]) })
	for _, name := range slices.Sorted(maps.Keys(all)) {
		item := path.with(Step{Key: key, Value: name, InList: true})
		if before[name] == nil || after[name] == nil {
			d.changes = append(d.changes, Change{Path: item, Old: before[name], New: after[name]})
		} else {
			d.diffValues(item, before[name], after[name])
		}
	}
}

func (d *differ) diffOrder(path Path, before, after []any) {
	if !slices.Equal(before, after) {
		d.changes = append(d.changes, Change{Path: path, Old: before, New: after, Reordered: true})
	}
}

// indexByKey maps a list's items by the given key field. It fails if an item lacks the key or two share a value.
func indexByKey(list []any, key string) (items map[string]any, order []string, ok bool) {
	items = make(map[string]any, len(list))
	for _, item := range list {
		name := keyValue(item, key)
		if name == "" || items[name] != nil {
			return nil, nil, false
		}
		items[name] = item
		order = append(order, name)
	}
	return items, order, true
}

func sharedKeys(order []string, other map[string]any) []any {
	var names []any
	for _, name := range order {
		if other[name] != nil {
			names = append(names, name)
		}
	}
	return names
}

func keyValue(item any, key string) string {
	fields, _ := item.(map[string]any)
	switch value := fields[key].(type) {
	case string:
		return value
	case int64:
		return strconv.FormatInt(value, 10)
	}
	return ""
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case nil, string, bool:
		return a == b
	case int64:
		return a == b || float64(a) == b
	case float64:
		whole, ok := b.(int64)
		return a == b || ok && a == float64(whole)
	case []any:
		list, ok := b.([]any)
		return ok && slices.EqualFunc(a, list, equal)
	case map[string]any:
		fields, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, fields, equal)
	}
	return reflect.DeepEqual(a, b)
}

// Elided is a placeholder for a field's value that was dropped to save memory. Bytes is that value's estimated size.
type Elided struct{ Bytes int }

func (e Elided) String() string { return "(" + strconv.Itoa(e.Bytes) + " bytes)" }

// Size estimates the bytes that a value takes in memory.
func Size(value any) int {
	size := 16
	switch v := value.(type) {
	case string:
		size += len(v)
	case []any:
		for _, item := range v {
			size += Size(item)
		}
	case map[string]any:
		size += 128
		for name, item := range v {
			size += 16 + len(name) + Size(item)
		}
	}
	return size
}
