package apiserver

import (
	"reflect"
	"strings"

	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// openAPIModels maps model names to OpenAPI schemas. The schemas of built-in kinds are derived from their Go types by reflection.
type openAPIModels map[string]*spec.Schema

func (m openAPIModels) addKind(e *endpoint) {
	if e.schema != nil {
		m[e.Kind.Group+"."+e.Kind.Version+"."+e.Kind.Kind] = e.schema.OpenAPI()
		return
	}
	goType := reflect.TypeOf(e.newObject()).Elem()
	m.schemaOf(goType)
	m[modelName(goType)].AddExtension(kindExtension, []any{kindExtensionValue(e.Kind)})
}

func modelName(goType reflect.Type) string {
	return util.ToRESTFriendlyName(goType.PkgPath() + "." + goType.Name())
}

func (m openAPIModels) schemaOf(goType reflect.Type) *spec.Schema {
	switch goType.Kind() {
	case reflect.Pointer:
		return m.schemaOf(goType.Elem())
	case reflect.Struct:
		return m.reference(goType)
	case reflect.Map:
		return spec.MapProperty(m.schemaOf(goType.Elem()))
	case reflect.Slice:
		if goType.Elem().Kind() == reflect.Uint8 {
			return spec.StrFmtProperty("byte")
		}
		return spec.ArrayProperty(m.schemaOf(goType.Elem()))
	case reflect.Bool:
		return spec.BoolProperty()
	case reflect.Int32:
		return spec.Int32Property()
	case reflect.Int64:
		return spec.Int64Property()
	case reflect.Float64:
		return spec.Float64Property()
	}
	return spec.StringProperty()
}

// reference returns a $ref to a struct's schema, and adds the schema to m if it is not
// there yet. Types such as Time and Quantity declare their own OpenAPI type.
func (m openAPIModels) reference(goType reflect.Type) *spec.Schema {
	name := modelName(goType)
	if m[name] == nil {
		m[name] = new(spec.Schema).Typed("object", "").WithDescription(docsOf(goType)[""])
		if scalar, ok := reflect.New(goType).Interface().(interface{ OpenAPISchemaType() []string }); ok {
			m[name].Type = scalar.OpenAPISchemaType()
		} else {
			m.addFields(m[name], goType)
		}
	}
	return spec.RefSchema("#/components/schemas/" + name)
}

func (m openAPIModels) addFields(model *spec.Schema, goType reflect.Type) {
	docs := docsOf(goType)
	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			m.addFields(model, field.Type)
		}
		if name == "" || name == "-" {
			continue
		}
		property := m.schemaOf(field.Type)
		if property.Ref.String() != "" { // OpenAPI ignores any keyword beside a $ref.
			property = new(spec.Schema).WithAllOf(*property)
		}
		if strategy := field.Tag.Get("patchStrategy"); strategy != "" {
			property.AddExtension("x-kubernetes-patch-strategy", strategy)
		}
		if key := field.Tag.Get("patchMergeKey"); key != "" {
			property.AddExtension("x-kubernetes-patch-merge-key", key)
		}
		model.SetProperty(name, *property.WithDescription(docs[name]))
	}
}

func docsOf(goType reflect.Type) map[string]string {
	if documented, ok := reflect.New(goType).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	return nil
}
