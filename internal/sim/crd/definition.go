package crd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

type definition = apiextensionsv1.CustomResourceDefinition

// PrepareDefinition sets the generation and storedVersions of a defaulted CRD that is being written. It also undoes
// changes that the subresource may not make, such as to spec in a status update. old is nil for a create.
func PrepareDefinition(d, old *apiextensionsv1.CustomResourceDefinition, subresource string) {
	switch {
	case old == nil:
		d.Status, d.Generation = apiextensionsv1.CustomResourceDefinitionStatus{}, 1
	case subresource == "status":
		managed := d.ManagedFields
		d.ObjectMeta, d.Spec = *old.ObjectMeta.DeepCopy(), *old.Spec.DeepCopy()
		d.ManagedFields = managed
		return
	default:
		d.Status = *old.Status.DeepCopy()
		if !equality.Semantic.DeepEqual(d.Spec, old.Spec) {
			d.Generation = old.Generation + 1
		}
	}
	if version, err := apihelpers.GetCRDStorageVersion(d); err == nil && !apihelpers.IsStoredVersion(d, version) {
		d.Status.StoredVersions = append(d.Status.StoredVersions, version)
	}
}

// Establish sets a CRD's acceptedNames and its NamesAccepted and Established conditions, as kube-apiserver's
// controllers do soon after a write. A name is refused if one of the other CRDs already uses it.
func Establish(d *apiextensionsv1.CustomResourceDefinition, others []*apiextensionsv1.CustomResourceDefinition) {
	if reason, name := acceptNames(d, others); reason != "" {
		setCondition(d, apiextensionsv1.NamesAccepted, apiextensionsv1.ConditionFalse, reason, fmt.Sprintf("%q is already in use", name))
		if !IsEstablished(d) {
			setCondition(d, apiextensionsv1.Established, apiextensionsv1.ConditionFalse, "NotAccepted", "not all names are accepted")
		}
		return
	}

	setCondition(d, apiextensionsv1.NamesAccepted, apiextensionsv1.ConditionTrue, "NoConflicts", "no conflicts found")
	setCondition(d, apiextensionsv1.Established, apiextensionsv1.ConditionTrue, "InitialNamesAccepted", "the initial names have been accepted")
}

// IsEstablished reports whether the CRD's resources are served.
func IsEstablished(d *apiextensionsv1.CustomResourceDefinition) bool {
	return apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established)
}

// Terminate gives a CRD the Terminating condition, and the finalizer that keeps the CRD until its custom resources are deleted.
func Terminate(d *apiextensionsv1.CustomResourceDefinition) {
	if !slices.Contains(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer) {
		d.Finalizers = append(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
	}
	setCondition(d, apiextensionsv1.Terminating, apiextensionsv1.ConditionTrue, "InstanceDeletionPending", "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon")
}

func setCondition(d *definition, kind apiextensionsv1.CustomResourceDefinitionConditionType, status apiextensionsv1.ConditionStatus, reason, message string) {
	apihelpers.SetCRDCondition(d, apiextensionsv1.CustomResourceDefinitionCondition{Type: kind, Status: status, Reason: reason, Message: message})
	condition := apihelpers.FindCRDCondition(d, kind)
	condition.LastTransitionTime = condition.LastTransitionTime.Rfc3339Copy()
}

// acceptNames copies to status.acceptedNames each of the CRD's names that no other CRD uses. If some are
// in use, it returns the last such name, with a condition reason such as "KindConflict".
func acceptNames(d *definition, others []*definition) (reason, conflict string) {
	var resources, kinds []string
	for _, other := range others {
		if taken := other.Status.AcceptedNames; other.Name != d.Name && other.Spec.Group == d.Spec.Group {
			resources = append(append(resources, taken.Plural, taken.Singular), taken.ShortNames...)
			kinds = append(kinds, taken.Kind, taken.ListKind)
		}
	}
	free := func(what string, taken []string, names ...string) bool {
		i := slices.IndexFunc(names, func(name string) bool { return slices.Contains(taken, name) })
		if i >= 0 {
			reason, conflict = what+"Conflict", names[i]
		}
		return i < 0
	}
	wanted, accepted := d.Spec.Names.DeepCopy(), &d.Status.AcceptedNames
	if free("Plural", resources, wanted.Plural) {
		accepted.Plural = wanted.Plural
	}
	if free("Singular", resources, wanted.Singular) {
		accepted.Singular = wanted.Singular
	}
	if free("ShortNames", resources, wanted.ShortNames...) {
		accepted.ShortNames = wanted.ShortNames
	}
	if free("Kind", kinds, wanted.Kind) {
		accepted.Kind = wanted.Kind
	}
	if free("ListKind", kinds, wanted.ListKind) {
		accepted.ListKind = wanted.ListKind
	}
	accepted.Categories = wanted.Categories
	return reason, conflict
}

// ValidateDefinition validates a CRD that has been defaulted and passed to PrepareDefinition. old is nil for a create.
func ValidateDefinition(d, old *apiextensionsv1.CustomResourceDefinition, subresource string) field.ErrorList {
	if old == nil {
		return validateNewDefinition(d)
	}
	updated, errs := toInternal(d)
	previous, _ := toInternal(old)
	switch {
	case errs != nil:
		return errs
	case subresource == "status":
		return sortByField(callWithOptionalContext(context.Background(), validation.ValidateUpdateCustomResourceDefinitionStatus, updated, previous))
	}
	return sortByField(validation.ValidateCustomResourceDefinitionUpdate(context.Background(), updated, previous))
}

// validateNewDefinition validates a CRD that is being created. Validating the spec
// compiles every CEL rule, which is slow, so that result is cached.
func validateNewDefinition(d *definition) field.ErrorList {
	type validationKey struct {
		spec           specDigest
		name, approval string
	}
	spec, err := digestOf(&d.Spec)
	if err != nil {
		return field.ErrorList{field.InternalError(field.NewPath("spec"), err)}
	}
	key := validationKey{spec, d.Name, d.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation]}
	errs := cached(key, func() field.ErrorList {
		bare := &definition{ObjectMeta: metav1.ObjectMeta{Name: key.name}, Spec: d.Spec, Status: d.Status}
		if key.approval != "" {
			bare.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: key.approval}
		}
		internal, errs := toInternal(bare)
		if errs != nil {
			return errs
		}
		return sortByField(validation.ValidateCustomResourceDefinition(context.Background(), internal))
	})
	anyName := func(string, bool) []string { return nil }
	metadataErrs := metavalidation.ValidateObjectMeta(&d.ObjectMeta, false, anyName, field.NewPath("metadata"))
	return append(slices.DeleteFunc(metadataErrs, func(err *field.Error) bool { return strings.HasPrefix(err.Field, "metadata.name") }), errs...)
}

func toInternal(d *definition) (*apiextensions.CustomResourceDefinition, field.ErrorList) {
	internal := &apiextensions.CustomResourceDefinition{}
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(d.DeepCopy(), internal, nil); err != nil {
		return nil, field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())}
	}
	return internal, nil
}
