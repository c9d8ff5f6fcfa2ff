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
	// The server has already checked, when it routed the request, that the namespace fits the kind's scope.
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
		optionalField{"namespace", m.Namespace != ""}, optionalField{"selfLink", m.SelfLink != ""}, optionalField{"uID", m.UID != ""}, //nolint:staticcheck // still checked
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

// conditions validates metav1.Conditions. It rewrites three errors that the
// imported library reports differently from Kubernetes 1.34.
func (p fieldValidator) conditions(conditions []metav1.Condition) {
	for _, fault := range metavalidation.ValidateConditions(conditions, p.path) {
		switch required := fault.Type == field.ErrorTypeRequired; {
		case fault.Type == field.ErrorTypeDuplicate:
			fault.Field += ".type"
		case required && strings.HasSuffix(fault.Field, ".type"):
			fault.Type, fault.Detail = field.ErrorTypeInvalid, "name part must be non-empty"
		case required && strings.HasSuffix(fault.Field, ".status"):
			fault.Type, fault.Detail = field.ErrorTypeNotSupported, `supported values: "False", "True", "Unknown"`
		}
		p.add(fault)
	}
}

var ownerIndex = regexp.MustCompile(`^metadata\.ownerReferences\[\d+\]`)

// AsReleased rewrites the errors that the newer, imported libraries report
// differently from Kubernetes 1.34. It changes the list in place.
func AsReleased(faults field.ErrorList) field.ErrorList {
	// Drop this duplicate: a fraction where an integer belongs also gets an error at its own field.
	faults = slices.DeleteFunc(faults, func(fault *field.Error) bool { return strings.HasPrefix(fault.Detail, "Checked value must be of type") })
	for i, fault := range faults {
		if ownerIndex.MatchString(fault.Field) {
			faults[i] = &field.Error{
				Type: field.ErrorTypeInvalid, Field: ownerIndex.ReplaceAllString(fault.Field, "metadata.ownerReferences"),
				BadValue: fault.BadValue, Detail: fault.Detail,
			}
		}
	}
	return faults
}
