package validation

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func nameIsPathSegment(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

func checkNewMetadata(p fieldValidator, object metav1.Object, name apivalidation.ValidateNameFunc) {
	if name == nil {
		name = apivalidation.NameIsDNSSubdomain
	}
	// Treat the kind as namespaced if the object has a namespace. The API server has already checked that this fits the kind.
	namespaced := object.GetNamespace() != ""
	p.add(apivalidation.ValidateObjectMetaAccessor(object, namespaced, name, p.path)...)
}

func checkChangedMetadata(p fieldValidator, object, old metav1.Object) {
	p.add(apivalidation.ValidateObjectMetaAccessorUpdate(object, old, p.path)...)
	p.add(apivalidation.ValidateFinalizers(object.GetFinalizers(), p.path.Child("finalizers"))...)
}

func checkFinalizerDomains(p fieldValidator, finalizers []string) {
	for i, finalizer := range finalizers {
		p.index(i).checkFormat(finalizer, finalizerDomain)
	}
}

func finalizerDomain(finalizer string) []string {
	switch finalizer {
	case string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents:
		return nil
	}
	if strings.Contains(finalizer, "/") {
		return nil
	}
	return []string{"name is neither a standard finalizer name nor is it fully qualified"}
}

// checkTemplateMetadata validates the metadata of a claim template, which may set only labels and annotations.
func checkTemplateMetadata(p fieldValidator, m *metav1.ObjectMeta) {
	p.child("labels").labels(m.Labels)
	p.child("annotations").annotations(m.Annotations)
	p.forbidIfSet("cannot be set", optionalField{"name", m.Name != ""}, optionalField{"generateName", m.GenerateName != ""},
		optionalField{"namespace", m.Namespace != ""}, optionalField{"selfLink", m.SelfLink != ""}, optionalField{"uID", m.UID != ""}, //nolint:staticcheck // deprecated, but kube-apiserver still validates it
		optionalField{"resourceVersion", m.ResourceVersion != ""}, optionalField{"generation", m.Generation != 0},
		optionalField{"creationTimestamp", !m.CreationTimestamp.IsZero()}, optionalField{"deletionTimestamp", m.DeletionTimestamp != nil},
		optionalField{"deletionGracePeriodSeconds", m.DeletionGracePeriodSeconds != nil}, optionalField{"ownerReferences", len(m.OwnerReferences) > 0},
		optionalField{"finalizers", len(m.Finalizers) > 0}, optionalField{"managedFields", len(m.ManagedFields) > 0})
}

func (p fieldValidator) labels(labels map[string]string) {
	p.add(metavalidation.ValidateLabels(labels, p.path)...)
}

func (p fieldValidator) annotations(annotations map[string]string) {
	p.add(apivalidation.ValidateAnnotations(annotations, p.path)...)
}

func (p fieldValidator) labelSelector(selector *metav1.LabelSelector) {
	p.add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, p.path)...)
}

// conditions validates a list of metav1.Condition. It rewrites three errors that the imported apimachinery reports
// differently from Kubernetes 1.34.
func (p fieldValidator) conditions(conditions []metav1.Condition) {
	for _, err := range metavalidation.ValidateConditions(conditions, p.path) {
		switch required := err.Type == field.ErrorTypeRequired; {
		case err.Type == field.ErrorTypeDuplicate:
			err.Field += ".type"
		case required && strings.HasSuffix(err.Field, ".type"):
			err.Type, err.Detail = field.ErrorTypeInvalid, "name part must be non-empty"
		case required && strings.HasSuffix(err.Field, ".status"):
			err.Type, err.Detail = field.ErrorTypeNotSupported, `supported values: "False", "True", "Unknown"`
		}
		p.add(err)
	}
}

var ownerReferencePath = regexp.MustCompile(`^metadata\.ownerReferences\[\d+\]`)

// MatchKubeAPIServerErrors rewrites validation errors to match those of Kubernetes 1.34, where the newer k8s.io libraries that this module
// imports report them differently. It changes the list in place.
func MatchKubeAPIServerErrors(errs field.ErrorList) field.ErrorList {
	// A value such as 1.5 in an integer field gets two errors. Drop the one that starts with "Checked value", as it does not name the
	// field.
	errs = slices.DeleteFunc(errs, func(err *field.Error) bool { return strings.HasPrefix(err.Detail, "Checked value must be of type") })
	for i, err := range errs {
		if ownerReferencePath.MatchString(err.Field) {
			errs[i] = &field.Error{
				Type: field.ErrorTypeInvalid, Field: ownerReferencePath.ReplaceAllString(err.Field, "metadata.ownerReferences"),
				BadValue: err.BadValue, Detail: err.Detail,
			}
		}
	}
	return errs
}
