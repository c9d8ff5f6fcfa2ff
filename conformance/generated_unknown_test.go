package conformance_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/conformance/internal/compare"
	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

// openAPISchema is the part of an OpenAPI v2 schema that is needed to list field names.
type openAPISchema struct {
	Ref                  string `json:"$ref"`
	Properties           map[string]*openAPISchema
	Items                *openAPISchema
	AdditionalProperties *openAPISchema
	Kinds                []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

type openAPIDefinitions map[string]*openAPISchema

// checkUnknownFields tests builtin.DropUnknown on an object of each kind that has every field set. DropUnknown must drop and report exactly
// those fields that are missing from the real API server's OpenAPI schema.
func checkUnknownFields(t *testing.T, real endpoint) {
	definitions := realDefinitions(t, real)
	for _, kind := range kubegen.Kinds() {
		object := kind.Empty()
		setEveryField(reflect.ValueOf(object).Elem())
		root := definitions.of(t, kind.GroupVersionKind)
		want := asUnstructured(t, object)
		unknown := definitions.prune(root, want, "")

		dropped := builtin.DropUnknown(object)
		if !sets.New(dropped...).Equal(sets.New(unknown...)) {
			t.Errorf("%s: dropped %q, want %q", kind.GroupVersionKind, dropped, unknown)
		}
		got := asUnstructured(t, object)
		if status, ok := got["status"].(map[string]any); ok && len(status) == 0 && want["status"] == nil {
			delete(got, "status") // DropUnknown can empty a status struct, but cannot remove it
		}
		for _, difference := range compare.Diff(want, got) {
			t.Errorf("%s: %s", kind.GroupVersionKind, difference)
		}
	}
}

func realDefinitions(t *testing.T, real endpoint) openAPIDefinitions {
	t.Helper()
	_, body := real.send(t, http.MethodGet, "/openapi/v2", runtime.ContentTypeJSON, nil)
	var document struct{ Definitions openAPIDefinitions }
	if err := json.Unmarshal(body, &document); err != nil {
		t.Fatal(err)
	}
	return document.Definitions
}

func (d openAPIDefinitions) of(t *testing.T, kind schema.GroupVersionKind) *openAPISchema {
	t.Helper()
	for _, definition := range d {
		if slices.Contains(definition.Kinds, kind) {
			return definition
		}
	}
	t.Fatalf("the real server does not describe %s", kind)
	return nil
}

// prune removes the fields that a schema lacks, and returns their paths.
func (d openAPIDefinitions) prune(s *openAPISchema, value any, path string) (unknown []string) {
	if s.Ref != "" {
		s = d[strings.TrimPrefix(s.Ref, "#/definitions/")]
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			unknown = append(unknown, d.prune(s.Items, item, fmt.Sprintf("%s[%d]", path, i))...)
		}
	case map[string]any:
		for name, member := range value {
			at := strings.TrimPrefix(path+"."+name, ".")
			if known := cmp.Or(s.Properties[name], s.AdditionalProperties); known != nil {
				unknown = append(unknown, d.prune(known, member, at)...)
			} else {
				unknown = append(unknown, at)
				delete(value, name)
			}
		}
	}
	return unknown
}

// setEveryField fills in every field of a value, recursively, and gives each list and map one item. It skips types with their own JSON
// encoding, such as Quantity, since their Go fields do not appear in the JSON.
func setEveryField(value reflect.Value) {
	if _, opaque := value.Addr().Interface().(json.Marshaler); opaque {
		return
	}
	switch value.Kind() {
	case reflect.Struct:
		for _, member := range value.Fields() {
			setEveryField(member)
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		setEveryField(value.Elem())
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		setEveryField(value.Index(0))
	case reflect.Map:
		key, item := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		setEveryField(key)
		setEveryField(item)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, item)
	case reflect.String:
		value.SetString("a")
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int32, reflect.Int64:
		value.SetInt(1)
	}
}

func asUnstructured(t *testing.T, object client.Object) map[string]any {
	t.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		t.Fatal(err)
	}
	return content
}
