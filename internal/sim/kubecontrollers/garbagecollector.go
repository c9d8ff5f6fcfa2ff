package kubecontrollers

import (
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// garbageCollector deletes objects of any kind whose owners are gone, and
// carries out foreground and orphaning deletions.
type garbageCollector struct{}

func (garbageCollector) Name() string { return "garbage-collector" }

func (garbageCollector) Wake(reader controller.Reader, event controller.Event) []controller.Key {
	var keys []controller.Key
	if event.New == nil || awaitsDependents(event.New) && (event.Old == nil || !awaitsDependents(event.Old)) {
		for _, dependent := range reader.Dependents(event.Object().GetUID()) {
			keys = append(keys, trace.KeyOf(dependent))
		}
	}
	before, after := ownersOf(event.Old), ownersOf(event.New)
	ownersChanged := !slices.EqualFunc(before, after, sameOwner)
	if event.New != nil && (ownersChanged && hasGoneOrDeletingOwner(reader, event.New) || awaitsDependents(event.New) || orphansDependents(event.New)) {
		keys = append(keys, trace.KeyOf(event.New))
	}
	if !ownersChanged {
		return keys
	}
	for _, ref := range before {
		if owner := getOwnerByName(reader, event.Old, ref); owner != nil && awaitsDependents(owner) && blocksOwnerDeletion(ref) {
			keys = append(keys, trace.KeyOf(owner))
		}
	}
	return keys
}

func (garbageCollector) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	switch object := writer.Get(key.Kind, key.Namespace, key.Name); {
	case object == nil:
		return 0, nil
	case orphansDependents(object):
		return 0, orphanDependents(writer, object)
	case awaitsDependents(object):
		return 0, finishForegroundDeletion(writer, object)
	case isDeleting(object):
		return 0, nil
	default:
		return 0, collectIfOwnersGone(writer, object)
	}
}

// hasGoneOrDeletingOwner reports whether any owner of an object is gone, or is being deleted in the foreground.
func hasGoneOrDeletingOwner(reader controller.Reader, object client.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		owner := getOwnerByName(reader, object, ref)
		return owner == nil || owner.GetUID() != ref.UID || awaitsDependents(owner)
	})
}

func awaitsDependents(object client.Object) bool {
	return isDeleting(object) && hasFinalizer(object, metav1.FinalizerDeleteDependents)
}

func orphansDependents(object client.Object) bool {
	return isDeleting(object) && hasFinalizer(object, metav1.FinalizerOrphanDependents)
}

func ownersOf(object client.Object) []metav1.OwnerReference {
	if object == nil {
		return nil
	}
	return object.GetOwnerReferences()
}

func sameOwner(a, b metav1.OwnerReference) bool {
	return a.UID == b.UID && a.Name == b.Name && a.Kind == b.Kind && a.APIVersion == b.APIVersion && blocksOwnerDeletion(a) == blocksOwnerDeletion(b)
}

func blocksOwnerDeletion(ref metav1.OwnerReference) bool {
	return ptr.Deref(ref.BlockOwnerDeletion, false)
}

// getOwnerByName returns the object with an owner's kind and name, whatever its UID.
// An owner is in its dependent's namespace, or in none.
func getOwnerByName(reader controller.Reader, dependent client.Object, ref metav1.OwnerReference) client.Object {
	if owner := reader.Get(ownerKind(&ref), dependent.GetNamespace(), ref.Name); owner != nil {
		return owner
	}
	return reader.Get(ownerKind(&ref), "", ref.Name)
}

func orphanDependents(writer controller.Client, owner client.Object) error {
	reason := fmt.Sprintf("its owner %s is being deleted with the Orphan policy", trace.KeyOf(owner))
	for _, dependent := range writer.Dependents(owner.GetUID()) {
		if err := dropOwners(writer, dependent, reason, owner.GetUID()); err != nil {
			return err
		}
	}
	return dropFinalizer(writer, owner, metav1.FinalizerOrphanDependents, "its dependents are orphaned")
}

func finishForegroundDeletion(writer controller.Client, owner client.Object) error {
	blocksOwner := func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() && blocksOwnerDeletion(ref) }
	for _, dependent := range writer.Dependents(owner.GetUID()) {
		if slices.ContainsFunc(dependent.GetOwnerReferences(), blocksOwner) {
			return nil
		}
	}
	return dropFinalizer(writer, owner, metav1.FinalizerDeleteDependents, "no dependent with blockOwnerDeletion is left")
}

// collectIfOwnersGone deletes an object whose owners are all gone. If only some are,
// it removes their ownerReferences instead.
func collectIfOwnersGone(writer controller.Client, object client.Object) error {
	var lost []types.UID
	var causes []string
	var awaited bool
	refs := object.GetOwnerReferences()
	for i, ref := range refs {
		var cause string
		switch owner := getOwnerByName(writer, object, ref); {
		case (owner == nil || owner.GetUID() != ref.UID || awaitsDependents(owner)) && !ownerResolvable(writer, object, ref):
			return nil
		case owner == nil && object.GetNamespace() != "":
			cause = "does not exist in namespace " + object.GetNamespace()
		case owner == nil:
			cause = "does not exist"
		case owner.GetUID() != ref.UID:
			cause = "exists with another UID"
		case awaitsDependents(owner):
			cause, awaited = "is being deleted in the foreground", true
		default:
			continue
		}
		lost = append(lost, ref.UID)
		causes = append(causes, fmt.Sprintf("ownerReferences[%d] names %s %s, which %s", i, ref.Kind, ref.Name, cause))
	}
	switch reason := strings.Join(causes, "; "); {
	case len(lost) == 0:
		return nil
	case len(lost) < len(refs):
		return dropOwners(writer, object, reason, lost...)
	case awaited && len(writer.Dependents(object.GetUID())) > 0:
		return deleteInForeground(writer, object, reason)
	default:
		return deleteWithOptions(writer, object, propagation(policyFromFinalizers(object)), reason)
	}
}

// ownerResolvable reports whether the real garbage collector can look an owner up. If it cannot, it never treats
// the owner as gone. That is so for a kind or version that is not served, and for a namespaced owner of a
// cluster-scoped object.
func ownerResolvable(reader controller.Reader, dependent client.Object, ref metav1.OwnerReference) bool {
	kind := ownerKind(&ref)
	return slices.ContainsFunc(reader.Kinds(), func(info controller.KindInfo) bool {
		return info.Kind.GroupKind() == kind && (!info.Namespaced || dependent.GetNamespace() != "") &&
			(info.Kind.GroupVersion().String() == ref.APIVersion || slices.Contains(info.RemovedVersions, ref.APIVersion) ||
				servedInOtherVersion(reader, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)))
	})
}

// servedInOtherVersion reports whether a kind is served in a version other than its stored one.
func servedInOtherVersion(reader controller.Reader, kind schema.GroupVersionKind) bool {
	for _, crd := range controller.List[*apiextensionsv1.CustomResourceDefinition](reader, crdKind, "") {
		if crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
			return apihelpers.HasServedCRDVersion(crd, kind.Version)
		}
	}
	return kind.GroupVersion() == autoscalingv1.SchemeGroupVersion
}

// deleteInForeground deletes an object with foreground propagation. If one of its
// dependents is also waiting for dependents, they may form a cycle, so it first
// clears blockOwnerDeletion on the object's own references.
func deleteInForeground(writer controller.Client, object client.Object, reason string) error {
	refs := slices.Clone(object.GetOwnerReferences())
	if slices.ContainsFunc(refs, blocksOwnerDeletion) && slices.ContainsFunc(writer.Dependents(object.GetUID()), awaitsDependents) {
		for i := range refs {
			refs[i].BlockOwnerDeletion = new(false)
		}
		_, err := updateObject(writer, object, "its ownerReferences may form a cycle", func(object client.Object) { object.SetOwnerReferences(refs) })
		if err != nil {
			return err
		}
	}
	return deleteWithOptions(writer, object, propagation(metav1.DeletePropagationForeground), reason)
}

// policyFromFinalizers is the propagation that an object's finalizers ask for.
func policyFromFinalizers(object client.Object) metav1.DeletionPropagation {
	switch {
	case hasFinalizer(object, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case hasFinalizer(object, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}
