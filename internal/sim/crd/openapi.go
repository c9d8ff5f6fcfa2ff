package crd

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// OpenAPI returns the version's OpenAPI schema, with apiVersion, kind and metadata added.
func (s *Schema) OpenAPI() *spec.Schema {
	root := s.Structural.ToKubeOpenAPI()
	addEmbeddedMetadata(root)
	addMetadata(root)
	root.AddExtension("x-kubernetes-group-version-kind", []any{
		map[string]any{"group": s.Kind.Group, "version": s.Kind.Version, "kind": s.Kind.Kind},
	})
	return root
}

func newTypeConverter(schemas []*Schema) (managedfields.TypeConverter, error) {
	models := map[string]*spec.Schema{}
	for _, s := range schemas {
		models[s.Kind.Version+"."+s.Kind.Kind] = s.OpenAPI()
	}
	return managedfields.NewTypeConverter(models, schemas[0].preservesUnknownFields)
}

// DefinitionTypeConverter returns the type converter that server-side apply needs for CRD objects
// themselves. k8s.io/apiextensions-apiserver provides a schema for them only from v0.37.
func DefinitionTypeConverter() (managedfields.TypeConverter, error) {
	models := map[string]*spec.Schema{}
	for name, model := range openapi.GetOpenAPIDefinitions(func(name string) spec.Ref { return spec.MustCreateRef("#/definitions/" + name) }) {
		models[name] = &model.Schema
	}
	models[apiextensionsv1.CustomResourceDefinition{}.OpenAPIModelName()].AddExtension("x-kubernetes-group-version-kind", []any{
		map[string]any{"group": apiextensionsv1.GroupName, "version": "v1", "kind": "CustomResourceDefinition"},
	})
	return managedfields.NewTypeConverter(models, false)
}

func addEmbeddedMetadata(schema *spec.Schema) {
	for name, property := range schema.Properties {
		addEmbeddedMetadata(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		addEmbeddedMetadata(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		addEmbeddedMetadata(schema.AdditionalProperties.Schema)
	}
	if embedded, _ := schema.Extensions.GetBool("x-kubernetes-embedded-resource"); embedded {
		addMetadata(schema)
	}
}

func addMetadata(schema *spec.Schema) {
	schema.SetProperty("apiVersion", *spec.StringProperty())
	schema.SetProperty("kind", *spec.StringProperty())
	schema.SetProperty("metadata", *metadataSchema())
}

// metadataSchema returns the schema of ObjectMeta, with the x-kubernetes
// extensions that tell server-side apply how to merge its lists.
func metadataSchema() *spec.Schema {
	owner := objectOfStrings("apiVersion", "kind", "name", "uid").
		SetProperty("controller", *spec.BoolProperty()).
		SetProperty("blockOwnerDeletion", *spec.BoolProperty())
	owner.AddExtension("x-kubernetes-map-type", "atomic")
	owners := listOf(owner, "map")
	owners.AddExtension("x-kubernetes-list-map-keys", []any{"uid"})
	manager := objectOfStrings("apiVersion", "fieldsType", "manager", "operation", "subresource", "time").
		SetProperty("fieldsV1", *objectOfStrings())

	return objectOfStrings("name", "generateName", "namespace", "selfLink", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp").
		SetProperty("generation", *spec.Int64Property()).
		SetProperty("deletionGracePeriodSeconds", *spec.Int64Property()).
		SetProperty("labels", *spec.MapProperty(spec.StringProperty())).
		SetProperty("annotations", *spec.MapProperty(spec.StringProperty())).
		SetProperty("finalizers", *listOf(spec.StringProperty(), "set")).
		SetProperty("ownerReferences", *owners).
		SetProperty("managedFields", *listOf(manager, "atomic"))
}

func objectOfStrings(names ...string) *spec.Schema {
	object := new(spec.Schema).Typed("object", "")
	for _, name := range names {
		object.SetProperty(name, *spec.StringProperty())
	}
	return object
}

func listOf(item *spec.Schema, listType string) *spec.Schema {
	list := spec.ArrayProperty(item)
	list.AddExtension("x-kubernetes-list-type", listType)
	return list
}
