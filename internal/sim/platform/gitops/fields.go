package gitops

import (
	"maps"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// fields is an object, or a part of one, as decoded JSON. The functions in this file never modify one that is passed to them.
type fields = map[string]any

func asFields(texts map[string]string) fields {
	converted := fields{}
	for key, text := range texts {
		converted[key] = text
	}
	return converted
}

// changedFields returns the fields that a scenario's write changes, with nil for a removed field. The simulated Argo CD or Flux treats these
// changes as a commit to Git. The result leaves out metadata, status and spec.replicas. Users keep replicas out of Git when an autoscaler or
// operator sets it.
func changedFields(before, after fields) fields {
	changes := difference(before, after)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(changes, field)
	}
	if spec, ok := changes["spec"].(fields); ok {
		delete(spec, "replicas")
	}
	return changes
}

func difference(before, after fields) fields {
	changes := fields{}
	for key := range before {
		if after[key] == nil {
			changes[key] = nil
		}
	}
	for key, value := range after {
		if nested, isMapping := value.(fields); isMapping {
			earlier, _ := before[key].(fields)
			changes[key] = difference(earlier, nested)
		} else if !reflect.DeepEqual(before[key], value) {
			changes[key] = value
		}
	}
	return changes
}

func schemaOf(crd *apiextensionsv1.CustomResourceDefinition, version string) (schema apiextensionsv1.JSONSchemaProps) {
	if crd != nil {
		for _, v := range crd.Spec.Versions {
			if v.Name == version && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
				return *v.Schema.OpenAPIV3Schema
			}
		}
	}
	return schema
}

// withoutDefaults drops each value that equals its default in the CRD's schema, so that it is not treated as part of the manifest in Git.
// Such a value was probably filled in by the API server, since this code sees a write only after defaulting.
func withoutDefaults(changes fields, schema apiextensionsv1.JSONSchemaProps) fields {
	kept := maps.Clone(changes)
	for key, value := range changes {
		property := schema.Properties[key]
		var preset any
		if property.Default != nil && json.Unmarshal(property.Default.Raw, &preset) == nil && reflect.DeepEqual(preset, value) {
			kept[key] = nil
		} else if nested, isMapping := value.(fields); isMapping {
			kept[key] = withoutDefaults(nested, property)
		}
	}
	return kept
}

func mergeFields(base, changes fields) fields {
	result := maps.Collect(maps.All(base))
	for key, value := range changes {
		if nested, isMapping := value.(fields); isMapping {
			child, _ := base[key].(fields)
			value = mergeFields(child, nested)
		}
		result[key] = value
	}
	return result
}

// withStoredValues returns a copy of the manifest in Git (desired), with each value replaced by the one that the API server stored.
// Otherwise the simulated Argo CD or Flux would report admission's changes as drift.
func withStoredValues(desired, stored fields) fields {
	result := fields{}
	for key, value := range desired {
		if nested, isMapping := value.(fields); isMapping {
			child, _ := stored[key].(fields)
			result[key] = withStoredValues(nested, child)
		} else if !isUnset(value) {
			result[key] = stored[key]
		}
	}
	return result
}

// isUnset reports whether a value is nil or zero. A Go client sends zero values for fields that a manifest would
// leave out.
func isUnset(value any) bool { return value == nil || reflect.ValueOf(value).IsZero() }

// firstDrift returns the first field whose stored value differs from the one in Git. Fields and list items that
// others have added do not count, except in a list that the schema makes atomic, which an apply replaces whole.
func firstDrift(at fieldpath.Path, desired, stored any, schema apiextensionsv1.JSONSchemaProps) (fieldpath.Path, bool) {
	switch desired := desired.(type) {
	case fields:
		child, _ := stored.(fields)
		for _, key := range slices.Sorted(maps.Keys(desired)) {
			if path, drifted := firstDrift(append(slices.Clip(at), fieldpath.Step{Field: key}), desired[key], child[key], schema.Properties[key]); drifted {
				return path, true
			}
		}
		return nil, false
	case []any:
		items, _ := stored.([]any)
		if schema.Type == "array" && len(desired) > 0 && ptr.Deref(schema.XListType, "atomic") == "atomic" {
			return at, !reflect.DeepEqual(desired, items)
		}
		return at, slices.ContainsFunc(desired, func(want any) bool {
			return !isUnset(want) && slicesx.All(items, func(item any) bool { return hasDrift(want, item, apiextensionsv1.JSONSchemaProps{}) })
		})
	}
	return at, !isUnset(desired) && desired != stored
}

func hasDrift(desired, stored any, schema apiextensionsv1.JSONSchemaProps) bool {
	_, drifted := firstDrift(nil, desired, stored, schema)
	return drifted
}

func revertDrift(desired, stored any, schema apiextensionsv1.JSONSchemaProps) any {
	nested, isMapping := desired.(fields)
	if !isMapping {
		return desired
	}
	child, _ := stored.(fields)
	result := maps.Collect(maps.All(child))
	for key, value := range nested {
		if hasDrift(value, child[key], schema.Properties[key]) {
			result[key] = revertDrift(value, child[key], schema.Properties[key])
		}
	}
	return result
}
