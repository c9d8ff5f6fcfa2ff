package specgen

import (
	"encoding/json"
	"maps"
	"math/rand"
	"reflect"
	"strings"

	gofuzz "github.com/google/gofuzz"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

var (
	quantityType      = reflect.TypeFor[resource.Quantity]()
	intOrStringGoType = reflect.TypeFor[intstr.IntOrString]()
	durationType      = reflect.TypeFor[metav1.Duration]()
	timeType          = reflect.TypeFor[metav1.Time]()
	bytesType         = reflect.TypeFor[[]byte]()
	metaType          = reflect.TypeFor[metav1.ObjectMeta]()
)

func derefType(t reflect.Type) reflect.Type {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// hasOpaqueJSON reports whether a Go type's JSON form cannot be derived from the type, as when it has its own UnmarshalJSON.
func hasOpaqueJSON(t reflect.Type) bool { return isSchemaless(schemaOfType(t)) }

// schemaOfType returns the schema of a Go type, one level deep. Fields and items are left schemaless, and later
// get their schemas from their own Go types.
func schemaOfType(t reflect.Type) *structural.Structural {
	schema := &structural.Structural{ValueValidation: new(structural.ValueValidation)}
	switch kind := t.Kind(); {
	case t == quantityType || t == intOrStringGoType:
		schema.XIntOrString = true
	case t == durationType || t == timeType || t == bytesType:
		schema.Type = "string"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return new(schemaless())
	case kind == reflect.String:
		schema.Type = "string"
	case kind == reflect.Bool:
		schema.Type = "boolean"
	case reflect.Int <= kind && kind <= reflect.Uint64:
		schema.Type = "integer"
	case kind == reflect.Float32 || kind == reflect.Float64:
		schema.Type = "number"
	case kind == reflect.Slice:
		schema.Type, schema.Items = "array", new(schemaless())
	case kind == reflect.Map:
		schema.Type, schema.AdditionalProperties = "object", &structural.StructuralOrBool{Structural: new(schemaless())}
	case kind == reflect.Struct:
		schema.Type, schema.Properties = "object", map[string]structural.Structural{}
		for name, field := range jsonFields(t) {
			if name == "status" || t == metaType && name != "name" && name != "labels" && name != "annotations" {
				continue // skip the status, and the metadata that users do not write
			}
			if schema.Properties[name] = schemaless(); field.required {
				schema.ValueValidation.Required = append(schema.ValueValidation.Required, name)
			}
		}
	default:
		return new(schemaless())
	}
	return schema
}

type goField struct {
	goType   reflect.Type
	required bool
}

func jsonFields(t reflect.Type) map[string]goField {
	if t = derefType(t); t == nil || t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]goField{}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			maps.Copy(fields, jsonFields(field.Type))
		case name != "" && name != "-" && field.IsExported():
			fields[name] = goField{field.Type, !strings.Contains(options, "omit") && field.Type.Kind() != reflect.Pointer}
		}
	}
	return fields
}

// fillWithGofuzz generates a value of the field's Go type with gofuzz, or returns nil if it cannot. Scalars and Kubernetes types within the
// value come from g.value and not from gofuzz, since the API server would refuse nearly all of gofuzz's.
func (g *generator) fillWithGofuzz(s *schemaNode) (value any) {
	// gofuzz panics on a channel or a function, even in a field that JSON leaves out.
	defer func() { _ = recover() }()
	fuzzer := gofuzz.New().RandSource(rand.NewSource(g.random.Int64())).NilChance(0.5).NumElements(0, 3).MaxDepth(6)
	filled := map[reflect.Type]bool{}
	s.walk(func(leaf *schemaNode) bool {
		whole := leaf.scalar() || leaf.jsonType == anyType || leaf.embedded != nil
		if whole && leaf.goType != nil && !filled[leaf.goType] {
			filled[leaf.goType] = true
			signature := reflect.FuncOf([]reflect.Type{reflect.PointerTo(leaf.goType), reflect.TypeFor[gofuzz.Continue]()}, nil, false)
			fuzzer.Funcs(reflect.MakeFunc(signature, func(args []reflect.Value) []reflect.Value {
				_ = decodeInto(g.value(leaf, 0), args[0].Interface()) // on an error, the field keeps its zero value
				return nil
			}).Interface())
		}
		return !whole
	})
	target := reflect.New(s.goType).Interface()
	fuzzer.Fuzz(target)
	value, _ = ToJSONValue(target)
	return s.pruned(value)
}

// ToJSONValue converts a Go value to decoded JSON: maps, slices and scalars.
func ToJSONValue(value any) (any, error) {
	var decoded any
	err := decodeInto(value, &decoded)
	return decoded, err
}

func decodeInto(value, target any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return kjson.Unmarshal(data, target)
}

// pruned returns the value without nulls, and without the fields that the schema does not have.
func (s *schemaNode) pruned(value any) any {
	switch v := value.(type) {
	case []any:
		if s.jsonType == listType {
			items := make([]any, len(v))
			for i, item := range v {
				items[i] = s.entry.pruned(item)
			}
			return items
		}
	case map[string]any:
		if s.jsonType == objectType || s.jsonType == mapType {
			fields := map[string]any{}
			for name, field := range v {
				if child := s.child(name); child != nil && field != nil {
					fields[name] = child.pruned(field)
				}
			}
			return fields
		}
	}
	return value
}

// child returns the node of an object's field or of a map's entries, or nil.
func (s *schemaNode) child(name string) *schemaNode {
	if s.jsonType == mapType {
		return s.entry
	}
	return s.field(name)
}
