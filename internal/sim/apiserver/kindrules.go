package apiserver

import (
	"context"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/applyconfigurations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

// kindRules are the stages of a write that differ from kind to kind. The methods change object in place. old is nil for a create.
type kindRules interface {
	prune(object client.Object) (unknown []string, err error)
	setDefaults(object client.Object)
	prepare(object, old client.Object, subresource string, reader controller.Reader) error
	validate(ctx context.Context, object, old client.Object, subresource string) field.ErrorList
	typeConverter() (managedfields.TypeConverter, error)
}

// builtinRules are the defaults and validation of a built-in kind in its preferred API version.
type builtinRules struct{}

func (builtinRules) prune(object client.Object) ([]string, error) {
	return builtin.DropUnknown(object), nil
}

func (builtinRules) setDefaults(object client.Object) { builtin.Default(object) }

func (builtinRules) prepare(object, old client.Object, subresource string, reader controller.Reader) error {
	if old != nil {
		return builtin.PrepareUpdate(object, old, subresource, reader)
	}
	return builtin.PrepareCreate(object, reader)
}

func (builtinRules) validate(_ context.Context, object, old client.Object, subresource string) field.ErrorList {
	if old == nil {
		return append(validation.Create(object), dynamicadmission.CheckExpressions(object)...)
	}
	return append(validation.Update(object, old, subresource), dynamicadmission.CheckExpressions(object)...)
}

func (builtinRules) typeConverter() (managedfields.TypeConverter, error) {
	return builtinTypeConverter(), nil
}

var builtinTypeConverter = sync.OnceValue(func() managedfields.TypeConverter {
	return &nonValidatingTypeConverter{TypeConverter: applyconfigurations.NewTypeConverter(Scheme())}
})

// secondVersionRules handle events.k8s.io/v1 Events and autoscaling/v1 HorizontalPodAutoscalers. They
// convert the object to its preferred API version, apply that version's rules, and convert it back.
type secondVersionRules struct{ builtinRules }

func (secondVersionRules) prune(client.Object) ([]string, error) { return nil, nil }

func (r secondVersionRules) setDefaults(object client.Object) {
	preferred := toOtherVersion(object)
	r.builtinRules.setDefaults(preferred)
	overwrite(object, toOtherVersion(preferred))
}

func (r secondVersionRules) prepare(object, old client.Object, subresource string, reader controller.Reader) error {
	preferred := toOtherVersion(object)
	err := r.builtinRules.prepare(preferred, toOtherVersion(old), subresource, reader)
	overwrite(object, toOtherVersion(preferred))
	return err
}

func (r secondVersionRules) validate(ctx context.Context, object, old client.Object, subresource string) field.ErrorList {
	errs := r.builtinRules.validate(ctx, toOtherVersion(object), toOtherVersion(old), subresource)
	for _, err := range errs {
		if err.Field == "reportingComponent" {
			err.Field = "reportingController"
		}
	}
	return append(errs, validateEventsV1(object, old)...)
}

// crdRules are the defaults and validation of CustomResourceDefinition objects themselves.
type crdRules struct{}

func (crdRules) prune(client.Object) ([]string, error) { return nil, nil }

func (crdRules) setDefaults(object client.Object) {
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(asCRD(object))
}

func (crdRules) prepare(object, old client.Object, subresource string, _ controller.Reader) error {
	crd.PrepareDefinition(asCRD(object), asCRD(old), subresource)
	return nil
}

func (crdRules) validate(_ context.Context, object, old client.Object, subresource string) field.ErrorList {
	return crd.ValidateDefinition(asCRD(object), asCRD(old), subresource)
}

func (crdRules) typeConverter() (managedfields.TypeConverter, error) { return crdTypeConverter() }

var crdTypeConverter = sync.OnceValues(func() (managedfields.TypeConverter, error) {
	types, err := crd.DefinitionTypeConverter()
	return &nonValidatingTypeConverter{TypeConverter: types}, err
})

func asCRD(object client.Object) *apiextensionsv1.CustomResourceDefinition {
	definition, _ := object.(*apiextensionsv1.CustomResourceDefinition)
	return definition
}

// customResourceRules prune, default and validate a custom resource by the schema of one version of its CRD.
type customResourceRules struct{ schema *crd.Schema }

func (r customResourceRules) prune(object client.Object) ([]string, error) {
	return r.schema.Prune(asUnstructured(object))
}

func (r customResourceRules) setDefaults(object client.Object) {
	r.schema.Default(asUnstructured(object))
}

func (r customResourceRules) prepare(object, old client.Object, subresource string, _ controller.Reader) error {
	if old == nil {
		r.schema.PrepareCreate(asUnstructured(object))
	} else {
		r.schema.PrepareUpdate(asUnstructured(object), asUnstructured(old), subresource)
	}
	return nil
}

func (r customResourceRules) validate(ctx context.Context, object, old client.Object, subresource string) field.ErrorList {
	if subresource == "status" {
		return r.schema.ValidateStatus(ctx, asUnstructured(object), asUnstructured(old))
	}
	return r.schema.Validate(ctx, asUnstructured(object), asUnstructured(old))
}

func (r customResourceRules) typeConverter() (managedfields.TypeConverter, error) {
	return r.schema.TypeConverter()
}

func asUnstructured(object client.Object) *unstructured.Unstructured {
	content, _ := object.(*unstructured.Unstructured)
	return content
}
