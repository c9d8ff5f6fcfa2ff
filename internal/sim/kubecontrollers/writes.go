package kubecontrollers

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func semanticEqual[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func isDeleting(object client.Object) bool { return object.GetDeletionTimestamp() != nil }

func copyOf[T client.Object](object T) T { return object.DeepCopyObject().(T) }

// createObject creates an object, and returns it as stored. Here and in the other write helpers, reason is the explanation
// that reports show beside the write.
func createObject[T client.Object](writer controller.Client, object T, reason string) (T, error) {
	stored, err := writer.Create(object, reason)
	typed, _ := stored.(T)
	return typed, err
}

// updateObject applies change to a copy of the object, writes the copy, and returns it as stored. On an error it returns the
// original object.
func updateObject[T client.Object](writer controller.Client, object T, reason string, change func(T)) (T, error) {
	changed := copyOf(object)
	change(changed)
	stored, err := writer.Update(changed, reason)
	if typed, ok := stored.(T); ok && err == nil {
		return typed, nil
	}
	return object, err
}

// updateStatus applies change to a copy of the object, and writes the copy's status. It is no error if the object is gone.
func updateStatus[T client.Object](writer controller.Client, object T, reason string, change func(T)) error {
	changed := copyOf(object)
	change(changed)
	_, err := writer.UpdateSubresource(changed, "status", reason)
	return client.IgnoreNotFound(err)
}

// deleteObject deletes the object with a UID precondition, so that it cannot delete a newer object of the same name.
func deleteObject(writer controller.Client, object client.Object, reason string) error {
	return deleteWithOptions(writer, object, metav1.DeleteOptions{}, reason)
}

func deleteWithOptions(writer controller.Client, object client.Object, options metav1.DeleteOptions, reason string) error {
	options.Preconditions = metav1.NewUIDPreconditions(string(object.GetUID()))
	return client.IgnoreNotFound(writer.Delete(trace.KeyOf(object), options, reason))
}

func propagation(policy metav1.DeletionPropagation) metav1.DeleteOptions {
	return metav1.DeleteOptions{PropagationPolicy: &policy}
}

func hasFinalizer(object client.Object, finalizer string) bool {
	return slices.Contains(object.GetFinalizers(), finalizer)
}

func dropFinalizer(writer controller.Client, object client.Object, finalizer, reason string) error {
	_, err := updateObject(writer, object, reason, func(object client.Object) {
		object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(f string) bool { return f == finalizer }))
	})
	return client.IgnoreNotFound(err)
}

// namespaceTerminating reports whether a namespace is missing or terminating, and so takes no new objects.
func namespaceTerminating(reader controller.Reader, name string) bool {
	namespace, ok := getObject[*corev1.Namespace](reader, namespaceKind, "", name)
	return !ok || isDeleting(namespace)
}

// withEntry returns a copy of a label or annotation map with one more entry.
func withEntry(entries map[string]string, key, value string) map[string]string {
	merged := make(map[string]string, len(entries)+1)
	maps.Copy(merged, entries)
	merged[key] = value
	return merged
}

// countPhrase formats a count with its noun and verb: "1 Pod is", "2 Pods are".
func countPhrase[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun + " is"
	}
	return fmt.Sprintf("%d %ss are", n, noun)
}
