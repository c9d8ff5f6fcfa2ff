package crd

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
)

// Validate checks a pruned and defaulted custom resource: its metadata, schema, list types and CEL rules. old is nil
// for a create. On an update, errors in unchanged values are ignored, which Kubernetes calls ratcheting.
func (s *Schema) Validate(ctx context.Context, object, old *unstructured.Unstructured) field.ErrorList {
	errs := s.validateMetadata(object, old)
	var correlation *common.CorrelatedObject
	if old == nil {
		errs = append(errs, sortByField(validation.ValidateCustomResource(nil, object.Object, s.objectValidator))...)
	} else {
		correlation = s.correlate(object, old)
		errs = append(errs, sortByField(validation.ValidateCustomResourceUpdate(nil, object.Object, old.Object, s.objectValidator, validation.WithRatcheting(correlation)))...)
	}
	errs = append(errs, s.validateScale(object)...)
	errs = append(errs, sortByField(callWithOptionalContext(ctx, objectmeta.Validate, (*field.Path)(nil), object.Object, s.Structural, false))...)
	errs = append(errs, s.validateListTypes(object, old)...)
	return append(errs, s.validateCELRules(ctx, object, old, correlation, errs)...)
}

// ValidateStatus checks an update through the status subresource.
func (s *Schema) ValidateStatus(ctx context.Context, object, old *unstructured.Unstructured) field.ErrorList {
	var errs field.ErrorList
	correlation := s.correlate(object, old)
	if status, ok := object.Object["status"]; ok && s.statusValidator != nil {
		ratchet := validation.WithRatcheting(correlation.Key("status"))
		errs = sortByField(validation.ValidateCustomResourceUpdate(field.NewPath("status"), status, old.Object["status"], s.statusValidator, ratchet))
	}
	errs = append(errs, s.validateScale(object)...)
	errs = append(errs, s.validateListTypes(object, old)...)
	return append(errs, s.validateCELRules(ctx, object, old, correlation, errs)...)
}

func (s *Schema) correlate(object, old *unstructured.Unstructured) *common.CorrelatedObject {
	return common.NewCorrelatedObject(object.Object, old.Object, &model.Structural{Structural: s.Structural})
}

func (s *Schema) validateMetadata(object, old *unstructured.Unstructured) field.ErrorList {
	path := field.NewPath("metadata")
	metadata := withoutManagedFields(object)
	errs := metavalidation.ValidateObjectMetaAccessor(metadata, s.Namespaced, metavalidation.NameIsDNSSubdomain, path)
	if old != nil && len(errs) == 0 {
		return metavalidation.ValidateObjectMetaAccessorUpdate(metadata, withoutManagedFields(old), path)
	}
	return errs
}

// withoutManagedFields returns an object's metadata without managedFields. Validating them
// would be slow and needless, since the field manager has just written them.
func withoutManagedFields(object *unstructured.Unstructured) metav1.Object {
	metadata := maps.Clone(metadataOf(object.Object))
	delete(metadata, "managedFields")
	return &unstructured.Unstructured{Object: map[string]any{"metadata": metadata}}
}

func (s *Schema) validateScale(object *unstructured.Unstructured) field.ErrorList {
	scale := s.Scale()
	if scale == nil {
		return nil
	}
	var errs field.ErrorList
	for _, path := range []string{scale.SpecReplicasPath, scale.StatusReplicasPath} {
		replicas, _, err := unstructured.NestedInt64(object.Object, Path(path)...)
		switch {
		case err != nil:
			errs = append(errs, field.Invalid(field.NewPath(path), replicas, err.Error()))
		case replicas < 0:
			errs = append(errs, field.Invalid(field.NewPath(path), replicas, "should be a non-negative integer"))
		case replicas > math.MaxInt32:
			errs = append(errs, field.Invalid(field.NewPath(path), replicas, fmt.Sprintf("should be less than or equal to %d", math.MaxInt32)))
		}
	}
	if path := scale.LabelSelectorPath; path != nil {
		if selector, _, err := unstructured.NestedString(object.Object, Path(*path)...); err != nil {
			errs = append(errs, field.Invalid(field.NewPath(*path), selector, err.Error()))
		}
	}
	return errs
}

// validateListTypes rejects duplicate items in lists whose x-kubernetes-list-type is set or map.
// Like kube-apiserver, it allows them if the old object had any duplicates too.
func (s *Schema) validateListTypes(object, old *unstructured.Unstructured) field.ErrorList {
	errs := listtype.ValidateListSetsAndMaps(nil, s.Structural, object.Object)
	if len(errs) > 0 && old != nil && len(listtype.ValidateListSetsAndMaps(nil, s.Structural, old.Object)) > 0 {
		return nil
	}
	return sortByField(errs)
}

func (s *Schema) validateCELRules(ctx context.Context, object, old *unstructured.Unstructured, correlation *common.CorrelatedObject, earlier field.ErrorList) field.ErrorList {
	rules := s.celValidator()
	if rules == nil {
		return nil
	}
	if slices.ContainsFunc(earlier, blocksCELRules) {
		return field.ErrorList{field.Invalid(nil, nil, "some validation rules were not checked because the object was invalid; correct the existing errors to complete validation")}
	}
	var previous any
	var options []cel.Option
	if old != nil {
		previous, options = old.Object, []cel.Option{cel.WithRatcheting(correlation)}
	}
	errs, _ := rules.Validate(ctx, nil, s.Structural, object.Object, previous, celconfig.RuntimeCELCostBudget, options...)
	return sortByField(errs)
}

// blocksCELRules reports whether a validation error stops the CRD's CEL rules from being
// run. The rules assume that values have the types and sizes in the schema.
func blocksCELRules(err *field.Error) bool {
	switch err.Type {
	case field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid:
		return true
	}
	return false
}

// sortByField sorts validation errors by field path. Kubernetes' validators find
// them in map order, which would make the message differ between runs.
func sortByField(errs field.ErrorList) field.ErrorList {
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}
