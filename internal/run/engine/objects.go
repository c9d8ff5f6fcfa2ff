package engine

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

var (
	crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	// prerequisites lists the kinds that are created first, because other
	// objects and candidates may need them to start.
	prerequisites = []string{
		crdKind.Kind, "Namespace", "PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "LimitRange",
		"ServiceAccount", "ConfigMap", "Secret", "Service", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding",
		"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
	}
)

// Object is an object that is created at the start of a run.
type Object struct {
	*unstructured.Unstructured
	// Source says where the object came from, for error messages: a file and line, or a field such as "Scenario.Objects[0]".
	Source string
	// Owners become the object's ownerReferences. Each owner is looked up by kind and name to get its UID, and is left
	// out if it does not exist yet.
	Owners []metav1.OwnerReference
	// Optional objects are left out, with a note, if their kind is not served.
	Optional bool

	ofPlatform bool
}

// FromDocuments turns the documents of manifest files into starting objects.
func FromDocuments(documents []manifest.Document) []Object {
	objects := make([]Object, len(documents))
	for i, document := range documents {
		objects[i] = Object{Unstructured: document.Object, Source: document.Source, Owners: document.Owners}
	}
	return objects
}

// IsCRD reports whether the object is a CustomResourceDefinition.
func (o Object) IsCRD() bool { return o.GroupVersionKind().GroupKind() == crdKind }

func (o Object) isPrerequisite() bool { return slices.Contains(prerequisites, o.GetKind()) }

func (o Object) needsWebhook() bool {
	strategy, _, _ := unstructured.NestedString(o.Object, "spec", "conversion", "strategy")
	return o.GroupVersionKind().Group == "admissionregistration.k8s.io" && o.Object["webhooks"] != nil || o.IsCRD() && strategy == "Webhook"
}

// InInstallOrder sorts objects from files: the kinds that others need first, and owners before what they own.
func InInstallOrder(objects []Object) []Object {
	rank := func(o Object) int {
		if i := slices.Index(prerequisites, o.GetKind()); i >= 0 {
			return i
		}
		return len(prerequisites)
	}
	return slices.SortedStableFunc(slices.Values(objects), func(a, b Object) int {
		return cmp.Or(cmp.Compare(min(len(a.Owners), 1), min(len(b.Owners), 1)), cmp.Compare(rank(a), rank(b)))
	})
}

// WithPlatformObjects inserts a platform's objects after the scenario's CRDs and before its other objects. If both have a
// CRD, PriorityClass or RuntimeClass of the same name, the platform's is dropped.
func WithPlatformObjects(objects, platformObjects []Object) []Object {
	crds := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !o.IsCRD() })
	platformObjects = slices.DeleteFunc(slices.Clone(platformObjects), func(o Object) bool {
		isDefinition := o.IsCRD() || o.GetKind() == "PriorityClass" || o.GetKind() == "RuntimeClass"
		return isDefinition && slices.ContainsFunc(objects, func(own Object) bool { return own.GetKind() == o.GetKind() && own.GetName() == o.GetName() })
	})
	for i := range platformObjects {
		platformObjects[i].ofPlatform = true
	}
	return slices.Concat(crds, platformObjects, slices.DeleteFunc(slices.Clone(objects), Object.IsCRD))
}
