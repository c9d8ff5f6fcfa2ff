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
	if event.New == nil || isDeletingInForeground(event.New) && (event.Old == nil || !isDeletingInForeground(event.Old)) {
		for _, dependent := range reader.Dependents(event.Object().GetUID()) {
			keys = append(keys, trace.KeyOf(dependent))
		}
	}
	before, after := ownersOf(event.Old), ownersOf(event.New)
	ownersChanged := !slices.EqualFunc(before, after, sameOwner)
	if event.New != nil && (ownersChanged && hasGoneOrDeletingOwner(reader, event.New) || isDeletingInForeground(event.New) || isDeletingWithOrphanPolicy(event.New)) {
		keys = append(keys, trace.KeyOf(event.New))
	}
	if !ownersChanged {
		return keys
	}
	for _, ref := range before {
		if owner := getOwnerByName(reader, event.Old, ref); owner != nil && isDeletingInForeground(owner) && blocksOwnerDeletion(ref) {
			keys = append(keys, trace.KeyOf(owner))
		}
	}
	return keys
}

func (garbageCollector) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	switch object := writer.Get(key.Kind, key.Namespace, key.Name); {
	case object == nil:
		return 0, nil
	case isDeletingWithOrphanPolicy(object):
		return 0, orphanDependents(writer, object)
	case isDeletingInForeground(object):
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
		return owner == nil || owner.GetUID() != ref.UID || isDeletingInForeground(owner)
	})
}

func isDeletingInForeground(object client.Object) bool {
	return isDeleting(object) && hasFinalizer(object, metav1.FinalizerDeleteDependents)
}

func isDeletingWithOrphanPolicy(object client.Object) bool {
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

// getOwnerByName returns the object that has an ownerReference's kind and name, or nil. It does not compare UIDs. It looks
// in the dependent's namespace, and then among cluster-scoped objects.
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

// collectIfOwnersGone deletes an object whose owners are all gone. If some owners remain, it only removes the
// ownerReferences to those that are gone.
func collectIfOwnersGone(writer controller.Client, object client.Object) error {
	var lost []types.UID
	var causes []string
	var awaited bool
	refs := object.GetOwnerReferences()
	for i, ref := range refs {
		var cause string
		switch owner := getOwnerByName(writer, object, ref); {
		case (owner == nil || owner.GetUID() != ref.UID || isDeletingInForeground(owner)) && !ownerResolvable(writer, object, ref):
			return nil
		case owner == nil && object.GetNamespace() != "":
			cause = "does not exist in namespace " + object.GetNamespace()
		case owner == nil:
			cause = "does not exist"
		case owner.GetUID() != ref.UID:
			cause = "exists with another UID"
		case isDeletingInForeground(owner):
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

// ownerResolvable reports whether the real garbage collector could look an owner up. The lookup fails for a kind or version
// that is not served, and for a namespaced owner of a cluster-scoped object. Such an owner never counts as gone.
func ownerResolvable(reader controller.Reader, dependent client.Object, ref metav1.OwnerReference) bool {
	kind := ownerKind(&ref)
	return slices.ContainsFunc(reader.Kinds(), func(info controller.KindInfo) bool {
		return info.Kind.GroupKind() == kind && (!info.Namespaced || dependent.GetNamespace() != "") &&
			(info.Kind.GroupVersion().String() == ref.APIVersion || slices.Contains(info.RemovedVersions, ref.APIVersion) ||
				servedInOtherVersion(reader, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)))
	})
}

// servedInOtherVersion reports whether the API server serves this version of a kind, although it stores the kind in another version. That
// is true of a CRD's served versions, and of HorizontalPodAutoscaler in autoscaling/v1.
func servedInOtherVersion(reader controller.Reader, kind schema.GroupVersionKind) bool {
	for _, crd := range controller.List[*apiextensionsv1.CustomResourceDefinition](reader, crdKind, "") {
		if crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
			return apihelpers.HasServedCRDVersion(crd, kind.Version)
		}
	}
	return kind.GroupVersion() == autoscalingv1.SchemeGroupVersion
}

// deleteInForeground deletes an object with foreground propagation. If one of its dependents is being deleted in the foreground too, the two
// may own each other and would wait for ever. So in that case blockOwnerDeletion is first cleared in the object's ownerReferences.
func deleteInForeground(writer controller.Client, object client.Object, reason string) error {
	refs := slices.Clone(object.GetOwnerReferences())
	if slices.ContainsFunc(refs, blocksOwnerDeletion) && slices.ContainsFunc(writer.Dependents(object.GetUID()), isDeletingInForeground) {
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

// policyFromFinalizers returns the deletion propagation policy that an object's finalizers ask for. The default is Background.
func policyFromFinalizers(object client.Object) metav1.DeletionPropagation {
	switch {
	case hasFinalizer(object, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case hasFinalizer(object, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}
