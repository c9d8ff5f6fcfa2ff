package kubecontrollers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// namespaceController deletes the contents of a terminating namespace, and then removes its finalizer.
type namespaceController struct{}

func (namespaceController) Name() string { return "namespace-controller" }

func (namespaceController) Wake(reader controller.Reader, event controller.Event) []controller.Key {
	object := event.Object()
	name := object.GetNamespace()
	switch {
	case kindOf(object) == namespaceKind && isDeleting(object):
		name = object.GetName()
	case event.New != nil || name == "" || !namespaceTerminating(reader, name):
		return nil
	}
	return []controller.Key{keyOf(namespaceKind, "", name)}
}

func (namespaceController) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	namespace, ok := controller.Get[*corev1.Namespace](writer, key)
	if !ok || !isDeleting(namespace) || !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return 0, nil
	}
	// Pods are deleted first, so that none outlives its NetworkPolicies.
	err := deleteContents(writer, writer.List(podKind, namespace.Name))
	if len(writer.List(podKind, namespace.Name)) == 0 {
		err = deleteContents(writer, contentsOf(writer, namespace))
	}
	remaining := contentsOf(writer, namespace)
	if conditions := deletionConditions(namespace, remaining, err); !semanticEqual(conditions, namespace.Status.Conditions) {
		// The watch event of this write triggers the next sync.
		return 0, errors.Join(err, updateStatus(writer, namespace, countPhrase(len(remaining), "object")+" left", func(namespace *corev1.Namespace) {
			namespace.Status.Conditions = conditions
		}))
	}
	if len(remaining) > 0 {
		return 0, err
	}
	emptied := namespace.DeepCopy()
	emptied.Spec.Finalizers = slices.DeleteFunc(emptied.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	_, err = writer.UpdateSubresource(emptied, "finalize", "it is empty")
	return 0, client.IgnoreNotFound(err)
}

func contentsOf(reader controller.Reader, namespace *corev1.Namespace) []client.Object {
	var contents []client.Object
	for _, info := range reader.Kinds() {
		if info.Namespaced {
			contents = append(contents, reader.List(info.Kind.GroupKind(), namespace.Name)...)
		}
	}
	return contents
}

func deleteContents(writer controller.Client, contents []client.Object) error {
	var failures []error
	for _, object := range contents {
		if !isDeleting(object) {
			failures = append(failures, deleteWithOptions(writer, object, propagation(metav1.DeletePropagationBackground), "its namespace is being deleted"))
		}
	}
	return errors.Join(failures...)
}

// deletionConditions returns a terminating Namespace's conditions, which name the objects, finalizers and errors that delay its deletion.
func deletionConditions(namespace *corev1.Namespace, remaining []client.Object, refusal error) []corev1.NamespaceCondition {
	resources, finalizers := map[string]int{}, map[string]int{}
	for _, object := range remaining {
		resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
		resources[resource.Resource+"."+resource.Group]++
		for _, finalizer := range object.GetFinalizers() {
			finalizers[finalizer]++
		}
	}
	conditions := slices.Clone(namespace.Status.Conditions)
	set := func(kind corev1.NamespaceConditionType, status corev1.ConditionStatus, reason, message string) {
		condition := corev1.NamespaceCondition{Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: apiNow()}
		i := slices.IndexFunc(conditions, func(c corev1.NamespaceCondition) bool { return c.Type == kind })
		if i < 0 {
			conditions = append(conditions, condition)
			return
		}
		if conditions[i].Status == status {
			condition.LastTransitionTime = conditions[i].LastTransitionTime
		}
		conditions[i] = condition
	}
	set(corev1.NamespaceDeletionDiscoveryFailure, corev1.ConditionFalse, "ResourcesDiscovered", "All resources successfully discovered")
	set(corev1.NamespaceDeletionGVParsingFailure, corev1.ConditionFalse, "ParsedGroupVersions", "All legacy kube types successfully parsed")
	if refusal == nil {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionFalse, "ContentDeleted", "All content successfully deleted, may be waiting on finalization")
	} else {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionTrue, "ContentDeletionFailed", "Failed to delete all resource types: "+refusal.Error())
	}
	if len(resources) == 0 {
		set(corev1.NamespaceContentRemaining, corev1.ConditionFalse, "ContentRemoved", "All content successfully removed")
	} else {
		set(corev1.NamespaceContentRemaining, corev1.ConditionTrue, "SomeResourcesRemain", "Some resources are remaining: "+formatInstanceCounts(resources, "has"))
	}
	if len(finalizers) == 0 {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionFalse, "ContentHasNoFinalizers", "All content-preserving finalizers finished")
	} else {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionTrue, "SomeFinalizersRemain", "Some content in the namespace has finalizers remaining: "+formatInstanceCounts(finalizers, "in"))
	}
	return conditions
}

func formatInstanceCounts(counts map[string]int, link string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %s %d resource instances", name, link, counts[name]))
	}
	return strings.Join(parts, ", ")
}
