package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
)

// Into decodes the node into target, using target's json tags. An unknown key or a value of the wrong type gives an error with the line
// number. For an unknown key, the error suggests a known one.
func (n *Node) Into(target any) error {
	if err := n.checkDecodable(reflect.TypeOf(target), "", refuseUnknown); err != nil {
		return err
	}
	return n.unmarshal(target, "")
}

func (n *Node) unmarshal(target any, path string) error {
	data, err := json.Marshal(n.Value())
	if err == nil {
		err = kjson.Unmarshal(data, target)
	}
	if err != nil {
		return n.Errorf("%s is invalid: %w", describePath(path), err)
	}
	return nil
}

var kindShapes = map[reflect.Kind]string{
	reflect.Struct: shapeMapping, reflect.Map: shapeMapping, reflect.Slice: shapeList, reflect.Array: shapeList,
	reflect.String: shapeString, reflect.Bool: shapeBool,
}

// unknownKeys says whether to skip or to reject a YAML key for which the Go type has no field.
type unknownKeys bool

const skipUnknown, refuseUnknown unknownKeys = true, false

// checkDecodable returns an error for the innermost node that would not decode into t.
func (n *Node) checkDecodable(t reflect.Type, path string, unknown unknownKeys) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case n.isNull() || t.Kind() == reflect.Interface:
		return nil
	case hasCustomUnmarshal(t):
		return n.unmarshal(reflect.New(t).Interface(), path)
	}
	if err := n.checkShape(describePath(path), cmp.Or(kindShapes[t.Kind()], shapeNumber)); err != nil {
		return err
	}
	switch n.shape() {
	case shapeMapping:
		return n.checkFieldsDecodable(t, path, unknown)
	case shapeNumber:
		if n.unmarshal(reflect.New(t).Interface(), path) != nil {
			return n.Errorf("%s cannot be %v: it must fit in %s", describePath(path), n.content, t.Kind())
		}
	}
	for i, item := range n.Items() {
		if err := item.checkDecodable(t.Elem(), fmt.Sprintf("%s[%d]", path, i), unknown); err != nil {
			return err
		}
	}
	return nil
}

func hasCustomUnmarshal(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case json.Unmarshaler, interface{ UnmarshalText([]byte) error }, *[]byte:
		return true
	}
	return false
}

func (n *Node) checkFieldsDecodable(t reflect.Type, path string, unknown unknownKeys) error {
	known := jsonFields(t)
	for _, key := range n.keys() {
		fieldType := known[key]
		if t.Kind() == reflect.Map {
			fieldType = t.Elem()
		}
		if fieldType == nil && unknown == skipUnknown {
			continue
		} else if fieldType == nil {
			return n.Field(key).Errorf("unknown key %.80q in %s%s", key, describePath(path), unknownKeyHint(key, slices.Sorted(maps.Keys(known))))
		}
		if err := n.Field(key).checkDecodable(fieldType, strings.TrimPrefix(path+"."+key, "."), unknown); err != nil {
			return err
		}
	}
	return nil
}

func unknownKeyHint(key string, known []string) string {
	if meant, ok := suggest.Closest(key, known); ok {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return "; the keys are " + strings.Join(known, ", ")
}

// jsonFields gives a struct's keys, with those of the structs that it embeds.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	known := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			for key, embedded := range jsonFields(field.Type) {
				known[key] = cmp.Or(known[key], embedded)
			}
		case field.IsExported() && name != "-":
			known[cmp.Or(name, field.Name)] = field.Type
		}
	}
	return known
}

func describePath(path string) string { return cmp.Or(path, "the document") }
