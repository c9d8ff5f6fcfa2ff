package conformance_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// objectField is one struct field within a generated object, whether it is set or not.
type objectField struct {
	// typePath names the field and its parent field, such as "PodSpec.containers.image". Fields with the same typePath are validated by the
	// same rules in every object, so only one of them needs to be tested.
	typePath    string
	jsonPointer string
	goType      reflect.Type
	value       any
}

// damage is one change that may make an object invalid, as a JSON patch operation.
type damage struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
	// name identifies the change, such as "PodSpec.containers.image removed". maxObjects limits how many objects it is tried on.
	name       string
	maxObjects int
}

// fieldsOf lists the fields of every struct within a decoded JSON value of the given Go type.
func fieldsOf(value any, goType reflect.Type, holder, pointer string) (fields []objectField) {
	goType = derefType(goType)
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			fields = append(fields, fieldsOf(item, goType.Elem(), holder, fmt.Sprint(pointer, "/", i))...)
		}
	case map[string]any:
		for _, member := range jsonFields(goType) {
			field := objectField{holder + "." + member.Name, pointer + "/" + member.Name, member.Type, value[member.Name]}
			fields = append(append(fields, field), fieldsOf(field.value, field.goType, goType.Name()+"."+member.Name, field.jsonPointer)...)
		}
	}
	return fields
}

func derefType(goType reflect.Type) reflect.Type {
	if goType.Kind() == reflect.Pointer {
		return goType.Elem()
	}
	return goType
}

// jsonFields returns a struct's fields, with Name set to the JSON name and inline structs flattened.
func jsonFields(goType reflect.Type) (members []reflect.StructField) {
	if goType.Kind() != reflect.Struct || reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Marshaler]()) {
		return nil
	}
	for member := range goType.Fields() {
		switch member.Name, _, _ = strings.Cut(member.Tag.Get("json"), ","); member.Name {
		case "":
			members = append(members, jsonFields(member.Type)...)
		case "managedFields", "-":
		default:
			members = append(members, member)
		}
	}
	return members
}

const malformed = "Not/a/../name! "

// badValues returns values of a Go type with which to test validation. The first is well formed, and the rest
// are likely to be rejected.
func badValues(goType reflect.Type) []any {
	switch goType = derefType(goType); goType {
	case reflect.TypeFor[resource.Quantity]():
		return []any{"3", "-1", "0", "1500m"}
	case reflect.TypeFor[intstr.IntOrString]():
		return []any{3, -1, 0, 70_000, "", "a", "0%", "200%"}
	case reflect.TypeFor[metav1.Time]():
		return []any{"2001-01-01T00:00:00Z"}
	case reflect.TypeFor[metav1.MicroTime]():
		return []any{"2001-01-01T00:00:00.000000Z"}
	case reflect.TypeFor[[]byte]():
		return []any{"YQ==", ""}
	}
	var values []any
	switch goType.Kind() {
	case reflect.String:
		return []any{"a", "", malformed, "/a", "A.b", strings.Repeat("a", 64), strings.Repeat("a", 33_000)}
	case reflect.Int32, reflect.Int64:
		return []any{3, -1, 0, 2_000_000_000}
	case reflect.Bool:
		return []any{true, false}
	case reflect.Struct:
		return []any{map[string]any{}}
	case reflect.Slice:
		for _, item := range badValues(goType.Elem()) {
			values = append(values, []any{item})
		}
	case reflect.Map:
		items := badValues(goType.Elem())
		for _, key := range []string{"a", "", malformed, "example.com/a"} {
			values = append(values, map[string]any{key: items[0]})
		}
		for _, item := range items[1:] {
			values = append(values, map[string]any{"memory": item})
		}
	}
	return values
}

// validValues holds, for each field, values that it has in valid generated objects. The test copies such a value into another object,
// where it may conflict with other fields, to exercise cross-field validation. The key is objectField.typePath.
type validValues map[string][]any

func (d validValues) record(field objectField) {
	most := 2
	if goType := derefType(field.goType); goType.Kind() == reflect.String && goType.PkgPath() != "" {
		most = 6 // a named string type is an enum, so keep more of its values
	}
	known := d[field.typePath]
	if field.value != nil && len(known) < most && !slices.ContainsFunc(known, func(v any) bool { return reflect.DeepEqual(v, field.value) }) {
		d[field.typePath] = append(known, field.value)
	}
}

// damagesFor lists the changes to a field that may make its object invalid. First come the mild changes, which remove the field or give it
// a well-formed value, and then the malformed values. wellFormed is the number of mild changes.
func (d validValues) damagesFor(field objectField) (damages []damage, wellFormed int) {
	set := func(way string, limit int, value any) {
		if !reflect.DeepEqual(value, field.value) {
			damages = append(damages, damage{"add", field.jsonPointer, value, field.typePath + " " + way, limit})
		}
	}
	if field.value != nil {
		damages = append(damages, damage{"remove", field.jsonPointer, nil, field.typePath + " removed", 2})
	}
	for i, value := range d[field.typePath] {
		set(fmt.Sprint("borrowed ", i, field.value == nil), 1, value)
	}
	for i, value := range badValues(field.goType) {
		if set(fmt.Sprint("spoiled ", i), 1, value); i == 0 {
			wellFormed = len(damages)
		}
	}
	if items, ok := field.value.([]any); ok && len(items) > 0 {
		set("repeated", 1, append(slices.Clone(items), items[0]))
		set("overlong", 1, slices.Repeat(items[:1], 260))
	}
	return damages, wellFormed
}

// nestedDamagesFor tests validation inside an optional struct that no generated object has. Each change that it returns adds the struct,
// with one of its fields set to a test value.
func (d validValues) nestedDamagesFor(field objectField) (damages []damage) {
	goType, wrap := derefType(field.goType), func(value any) any { return value }
	if goType.Kind() == reflect.Slice {
		goType, wrap = goType.Elem(), func(value any) any { return []any{value} }
	}
	if field.value != nil || len(d[field.typePath]) > 0 {
		return nil
	}
	holder := field.typePath[strings.LastIndex(field.typePath, "."):]
	for _, member := range jsonFields(goType) {
		inner := objectField{typePath: goType.Name() + holder + "." + member.Name, goType: member.Type}
		found, _ := d.damagesFor(inner)
		if len(jsonFields(goType)) < 20 { // Do not descend into a large struct, such as a Pod spec or a volume.
			found = append(found, d.nestedDamagesFor(inner)...)
		}
		for _, change := range found {
			damages = append(damages, damage{"add", field.jsonPointer, wrap(map[string]any{member.Name: change.Value}), change.name, 1})
		}
	}
	return damages
}

func (change damage) patch() []byte {
	patch, err := json.Marshal([]damage{change})
	if err != nil {
		panic(err)
	}
	return patch
}
