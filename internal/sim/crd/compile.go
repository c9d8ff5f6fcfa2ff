// Package crd prunes, defaults and validates custom resources, with the schema packages of
// k8s.io/apiextensions-apiserver. It also validates CustomResourceDefinitions themselves, and sets their status.
package crd

import (
	"fmt"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Schema is one compiled version of a CRD. It is shared and safe for concurrent use.
type Schema struct {
	Kind       schema.GroupVersionKind
	Namespaced bool
	// Version is this version's entry in the CRD's spec.versions, and Structural is its structural schema. Neither may be changed.
	Version    *apiextensionsv1.CustomResourceDefinitionVersion
	Structural *structuralschema.Structural

	// preservesUnknownFields is the CRD's spec.preserveUnknownFields, which v1beta1 allowed. If it is set, only metadata is pruned.
	preservesUnknownFields           bool
	objectValidator, statusValidator validation.SchemaValidator
	celValidator                     func() *cel.Validator
	typeConverter                    func() (managedfields.TypeConverter, error)
}

// Compile returns the schema of one version of a CRD. CRDs with the same spec share a cached result.
func Compile(definition *apiextensionsv1.CustomResourceDefinition, version string) (*Schema, error) {
	schemas, err := CompileAll(definition)
	if err != nil {
		return nil, err
	}
	for _, s := range schemas {
		if s.Kind.Version == version {
			return s, nil
		}
	}
	return nil, fmt.Errorf("CRD %s has no version %q", definition.Name, version)
}

// CompileAll returns the schemas of all the CRD's versions, in the order of
// spec.versions. The slice is cached, and must not be changed.
func CompileAll(definition *apiextensionsv1.CustomResourceDefinition) ([]*Schema, error) {
	type compiled struct {
		schemas []*Schema
		err     error
	}
	key, err := digestOf(&definition.Spec)
	if err != nil {
		return nil, err
	}
	result := cached(key, func() compiled {
		schemas, err := compileSpec(definition.Spec.DeepCopy())
		return compiled{schemas, err}
	})
	if result.err != nil {
		return nil, fmt.Errorf("CRD %s: %w", definition.Name, result.err)
	}
	return result.schemas, nil
}

func compileSpec(spec *apiextensionsv1.CustomResourceDefinitionSpec) ([]*Schema, error) {
	schemas := make([]*Schema, len(spec.Versions))
	types := sync.OnceValues(func() (managedfields.TypeConverter, error) { return newTypeConverter(schemas) })
	for i := range spec.Versions {
		version := &spec.Versions[i]
		schemas[i] = &Schema{
			Kind:          schema.GroupVersionKind{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind},
			Namespaced:    spec.Scope != apiextensionsv1.ClusterScoped,
			Version:       version,
			typeConverter: types,

			preservesUnknownFields: spec.PreserveUnknownFields,
		}
		if err := schemas[i].compile(); err != nil {
			return nil, fmt.Errorf("spec.versions[%d].schema.openAPIV3Schema: %w", i, err)
		}
	}
	return schemas, nil
}

func (s *Schema) compile() error {
	anything := &apiextensions.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	props := &apiextensions.JSONSchemaProps{}
	if s.Version.Schema != nil && s.Version.Schema.OpenAPIV3Schema != nil {
		if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(s.Version.Schema.OpenAPIV3Schema, props, nil); err != nil {
			return err
		}
	} else if !s.preservesUnknownFields {
		return fmt.Errorf("version %s has no schema", s.Version.Name)
	}
	structural, err := structuralschema.NewStructural(props)
	if s.preservesUnknownFields && (err != nil || len(structuralschema.ValidateStructural(nil, structural)) > 0) {
		// A v1beta1 CRD may have a schema that is not structural. It is still used for validation, but not for pruning or defaulting.
		structural, err = structuralschema.NewStructural(anything)
	}
	if err != nil {
		return err
	}
	// PruneDefaults changes default values in place. Give it a copy, since the structural schema shares those values with the OpenAPI
	// schema (props).
	s.Structural = structural.DeepCopy()
	if err := defaulting.PruneDefaults(s.Structural); err != nil {
		return err
	}
	if s.objectValidator, err = newValidator(props); err != nil {
		return err
	}
	if status, ok := props.Properties["status"]; ok {
		if s.statusValidator, err = newValidator(&status); err != nil {
			return err
		}
	}
	s.celValidator = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(s.Structural, true, celconfig.PerCallLimit) })
	return nil
}

// newValidator builds an OpenAPI schema validator. Like Kubernetes 1.34, it does not enforce
// a "format" that is unsupported, or any "format" on an integer or a number.
func newValidator(props *apiextensions.JSONSchemaProps) (validation.SchemaValidator, error) {
	stripNewer := validation.StripUnsupportedFormatsPostProcessorForVersion(version.MajorMinor(1, 33))
	converted := &spec.Schema{}
	err := validation.ConvertJSONSchemaPropsWithPostProcess(props, converted, func(s *spec.Schema) error {
		if s.Type.Contains("integer") || s.Type.Contains("number") {
			s.Format = ""
		}
		return stripNewer(s)
	})
	return validation.NewSchemaValidatorFromOpenAPI(converted), err
}

// HasStatus reports whether status is written through a subresource.
func (s *Schema) HasStatus() bool {
	return s.Version.Subresources != nil && s.Version.Subresources.Status != nil
}

// Scale describes the scale subresource, or is nil if there is none.
func (s *Schema) Scale() *apiextensionsv1.CustomResourceSubresourceScale {
	if s.Version.Subresources == nil {
		return nil
	}
	return s.Version.Subresources.Scale
}

// TypeConverter returns the type converter that server-side apply needs, for all versions of the CRD.
func (s *Schema) TypeConverter() (managedfields.TypeConverter, error) { return s.typeConverter() }
