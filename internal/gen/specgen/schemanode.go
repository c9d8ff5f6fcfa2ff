// Package specgen generates valid variations of an object, and shrinks them. It favours the values that make controllers loop, such as an
// empty list, or "1000m" in place of "1". In this package, an object's "content" means its decoded JSON. Variations share parts of that
// JSON, so it must never be changed in place.
package specgen

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
)

type jsonType int

const (
	anyType jsonType = iota // the field has no schema
	objectType
	mapType
	listType
	stringType
	integerType
	numberType
	booleanType
	intOrStringType
)

// schemaNode describes one field of an object, or the entries of a list or map. The nodes of an object form a tree, built from its
// CRD's schema, its Go type, or the values that the scenario has.
type schemaNode struct {
	// name is the field's JSON name. A node for list items or map values has the name of its list or map. path is the dotted path
	// without indexes or map keys, such as "spec.sidecars.image".
	name, path  string
	jsonType    jsonType
	required    bool
	schema      *structural.Structural
	constraints *structural.ValueValidation
	goType      reflect.Type // nil if the field's Go type is unknown
	// fromGoType is set if the field is known only from its Go type, with no schema.
	fromGoType bool
	// embedded is set on a field that holds a Kubernetes type, such as a toleration. inEmbedded is set on every
	// field within such a type.
	embedded   *embeddedType
	inEmbedded bool
	// scenarioValues are the values that the scenario's object has in this field.
	scenarioValues []any
	rule           *Rule

	parent *schemaNode
	fields []*schemaNode
	entry  *schemaNode

	// samples returns valid example values, if the field is or is within a Kubernetes type such as a toleration. valueSet returns the
	// values to try if the field is a scalar.
	samples  func() []any
	valueSet func() valueSet
}

func newSchemaNode(parent *schemaNode, name string, schema *structural.Structural, goType reflect.Type, seen []any) *schemaNode {
	s := &schemaNode{name: name, path: name, parent: parent, goType: derefType(goType), scenarioValues: seen}
	if parent != nil {
		s.fromGoType, s.inEmbedded = parent.fromGoType, parent.inEmbedded || parent.embedded != nil
		if s.path = strings.Trim(parent.path+"."+name, "."); name == "" {
			s.name = parent.name
		}
	}
	if s.schema = schema; isSchemaless(schema) {
		if s.goType != nil && !hasOpaqueJSON(s.goType) {
			s.schema, s.fromGoType = schemaOfType(s.goType), true
		} else if len(seen) > 0 {
			s.schema = schemaOfValues(seen)
		}
	}
	if s.constraints = s.schema.ValueValidation; s.constraints == nil {
		s.constraints = new(structural.ValueValidation)
	}
	s.jsonType = jsonTypeOf(s.schema)
	if s.embedded = findEmbeddedType(s); s.embedded != nil {
		s.goType = s.embedded.goType
	}
	s.samples, s.valueSet = sync.OnceValue(s.gatherSamples), sync.OnceValue(s.gatherValues)
	if !s.nestedTooDeep() {
		s.addChildren()
	}
	return s
}

// nestedTooDeep reports whether the field's Go type already occurs twice among its parents. That is where the expansion of a recursive
// type stops.
func (s *schemaNode) nestedTooDeep() bool {
	times := 0
	for around := s.parent; around != nil && s.fromGoType && s.jsonType == objectType; around = around.parent {
		if s.goType != nil && around.goType == s.goType {
			times++
		}
	}
	return times >= 2
}

func isSchemaless(schema *structural.Structural) bool {
	return schema.XPreserveUnknownFields && !schema.XIntOrString && len(schema.Properties) == 0 &&
		schema.Items == nil && schema.AdditionalProperties == nil && (schema.Type == "" || schema.Type == "object")
}

func jsonTypeOf(schema *structural.Structural) jsonType {
	switch {
	case schema.XIntOrString:
		return intOrStringType
	case schema.Type == "array" && schema.Items != nil:
		return listType
	case schema.AdditionalProperties != nil && schema.AdditionalProperties.Structural != nil:
		return mapType
	case isSchemaless(schema):
		return anyType
	}
	return map[string]jsonType{"object": objectType, "string": stringType, "integer": integerType, "number": numberType, "boolean": booleanType}[schema.Type]
}

func (s *schemaNode) addChildren() {
	var entryType reflect.Type
	if s.goType != nil && (s.goType.Kind() == reflect.Slice || s.goType.Kind() == reflect.Map) {
		entryType = s.goType.Elem()
	}
	switch s.jsonType {
	case listType:
		s.entry = newSchemaNode(s, "", s.schema.Items, entryType, descend(s.scenarioValues, ""))
	case mapType:
		s.entry = newSchemaNode(s, "", s.schema.AdditionalProperties.Structural, entryType, descend(s.scenarioValues, ""))
	case objectType:
		goFields := jsonFields(s.goType)
		for _, name := range slices.Sorted(maps.Keys(s.schema.Properties)) {
			field := newSchemaNode(s, name, new(s.schema.Properties[name]), goFields[name].goType, descend(s.scenarioValues, name))
			field.required = slices.Contains(s.constraints.Required, name) && field.schema.Default.Object == nil
			s.fields = append(s.fields, field)
		}
	}
}

// descend goes one level down into each of the given JSON values, and returns what it finds in the named field. If name is "", it returns
// every list item or map value instead.
func descend(values []any, name string) (found []any) {
	for _, value := range values {
		switch v := value.(type) {
		case []any:
			if name == "" {
				found = append(found, v...)
			}
		case map[string]any:
			if name == "" {
				for _, key := range slices.Sorted(maps.Keys(v)) {
					found = append(found, v[key])
				}
			} else if v[name] != nil {
				found = append(found, v[name])
			}
		}
	}
	return found
}

func (s *schemaNode) scalar() bool { return s.jsonType >= stringType }

func (s *schemaNode) isEntry() bool { return s.parent != nil && s.parent.entry == s }

// descendKey returns the name to pass to the descend function to get from the parent node's values to this node's. It is the field's JSON
// name, or "" for the items of a list or the values of a map.
func (s *schemaNode) descendKey() string {
	if s.isEntry() {
		return ""
	}
	return s.name
}

// nodesFromRoot lists the nodes on the way from the root to this one, including this one but not the root.
func (s *schemaNode) nodesFromRoot() []*schemaNode {
	if s.parent == nil {
		return nil
	}
	return append(s.parent.nodesFromRoot(), s)
}

// valuesIn returns the values that an object has at this field. There may be several if the field
// is within a list or a map.
func (s *schemaNode) valuesIn(content map[string]any) []any {
	values := []any{content}
	for _, step := range s.nodesFromRoot() {
		values = descend(values, step.descendKey())
	}
	return values
}

func (s *schemaNode) field(name string) *schemaNode {
	if i := slices.IndexFunc(s.fields, func(f *schemaNode) bool { return f.name == name }); i >= 0 {
		return s.fields[i]
	}
	return nil
}

func (s *schemaNode) children() []*schemaNode {
	if s.entry != nil {
		return []*schemaNode{s.entry}
	}
	return s.fields
}

// walk calls visit for the node and, if visit returns true, walks the node's children.
func (s *schemaNode) walk(visit func(*schemaNode) bool) {
	if visit(s) {
		for _, child := range s.children() {
			child.walk(visit)
		}
	}
}

// schemaOfValues infers a schema, for a field that has none, from the values that the scenario has there.
func schemaOfValues(values []any) *structural.Structural {
	schema := new(structural.Structural)
	switch values[0].(type) {
	case map[string]any:
		schema.Type, schema.XPreserveUnknownFields, schema.Properties = "object", true, map[string]structural.Structural{}
		for _, value := range values {
			fields, _ := value.(map[string]any)
			for name := range fields {
				schema.Properties[name] = schemaless()
			}
		}
	case []any:
		schema.Type, schema.Items = "array", new(schemaless())
	case string:
		schema.Type = "string"
	case int64:
		schema.Type = "integer"
	case float64:
		schema.Type = "number"
	case bool:
		schema.Type = "boolean"
	}
	return schema
}

func schemaless() structural.Structural {
	return structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}
}
