package crd

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Prune drops the fields that the schema does not know and the nulls that it does not allow.
// It returns the paths of the unknown fields. Malformed metadata is an error.
func (s *Schema) Prune(object *unstructured.Unstructured) (unknown []string, err error) {
	if unknown, err = PruneMetadata(object); err != nil {
		return nil, err
	}
	if !s.preservesUnknownFields {
		track := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
		unknown = append(unknown, pruning.PruneWithOptions(object.Object, s.Structural, true, track)...)
		defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, s.Structural)
	}
	malformed, embedded := objectmeta.CoerceWithOptions(nil, object.Object, s.Structural, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if malformed != nil {
		return nil, malformed
	}
	return append(unknown, embedded...), nil
}

// PruneMetadata drops the metadata fields that ObjectMeta lacks, and returns their paths.
func PruneMetadata(object *unstructured.Unstructured) ([]string, error) {
	metadata, found, unknown, err := objectmeta.GetObjectMetaWithOptions(object.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil || !found {
		return nil, err
	}
	return unknown, objectmeta.SetObjectMeta(object.Object, metadata)
}

// Default sets the missing fields of a custom resource that have a default in the CRD's schema.
func (s *Schema) Default(object *unstructured.Unstructured) {
	defaulting.Default(object.Object, s.Structural)
}

// LacksDefaultStatus reports whether the object has no status, although the schema has a
// default for status. A real server then adds the default on each read.
func (s *Schema) LacksDefaultStatus(object *unstructured.Unstructured) bool {
	return object.Object["status"] == nil && s.Structural.Properties["status"].Default.Object != nil
}

// PrepareCreate sets a new custom resource's generation to 1. If the CRD has a
// status subresource, it also drops the status that the client sent.
func (s *Schema) PrepareCreate(object *unstructured.Unstructured) {
	if s.HasStatus() {
		delete(object.Object, "status")
	}
	object.SetGeneration(1)
}

// PrepareUpdate undoes the changes that an update may not make, such as a change to spec through the status subresource. For an update of
// the main resource (subresource ""), it also raises the generation if anything outside metadata has changed.
func (s *Schema) PrepareUpdate(object, old *unstructured.Unstructured, subresource string) {
	if subresource == "status" {
		sent := object.Object
		object.Object = runtime.DeepCopyJSON(old.Object)
		copyField(object.Object, sent, "status")
		copyField(metadataOf(object.Object), metadataOf(sent), "managedFields")
		return
	}
	if s.HasStatus() {
		copyField(object.Object, old.Object, "status")
	}
	if !Equal(withoutMetadata(object), withoutMetadata(old)) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}

func copyField(to, from map[string]any, name string) {
	if value, ok := from[name]; ok {
		to[name] = runtime.DeepCopyJSONValue(value)
	} else {
		delete(to, name)
	}
}

func metadataOf(content map[string]any) map[string]any {
	metadata, _ := content["metadata"].(map[string]any)
	return metadata
}

func withoutMetadata(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "metadata")
	return content
}

// Path splits a simple JSON path such as ".spec.replicas" into field names. CRDs
// use such paths for the scale subresource and for selectable fields.
func Path(jsonPath string) []string {
	return strings.Split(strings.TrimPrefix(jsonPath, "."), ".")
}

// Equal reports whether two decoded JSON values are equal. It is several times faster than reflect.DeepEqual.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case nil, string, bool, int64, float64:
		return a == b
	}
	return reflect.DeepEqual(a, b)
}
