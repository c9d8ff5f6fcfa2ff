package kubecontrollers

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/removed"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// controllerRefManager lets parents of one kind, such as ReplicaSets, adopt and release children of another kind, such as
// Pods. It is modelled on ControllerRefManager in kube-controller-manager.
type controllerRefManager[Parent, Child client.Object] struct {
	parentKind, childKind schema.GroupKind
	// selectorOf returns the predicate that a parent's children must match.
	selectorOf func(Parent) func(Child) bool
}

// enqueueForChild returns the keys to reconcile after a watch event on a child, such as a Pod. Those are the keys of its controlling owner
// before and after the event. A new or relabelled orphan is queued too, so that syncOrphan can find it a parent.
func (m controllerRefManager[Parent, Child]) enqueueForChild(_ controller.Reader, event controller.Event) []controller.Key {
	keys := controllersOf(event, m.parentKind)
	if event.New == nil || metav1.GetControllerOfNoCopy(event.New) != nil {
		return keys
	}
	if event.Old == nil || metav1.GetControllerOfNoCopy(event.Old) != nil || !maps.Equal(event.Old.GetLabels(), event.New.GetLabels()) {
		keys = append(keys, trace.KeyOf(event.New))
	}
	return keys
}

// syncOrphan lets the first parent that selects a child adopt the child, if the child has no controller. An object that is being
// deleted neither adopts nor is adopted.
func (m controllerRefManager[Parent, Child]) syncOrphan(writer controller.Client, child Child) error {
	if !adoptable(child) {
		return nil
	}
	for _, parent := range controller.List[Parent](writer, m.parentKind, child.GetNamespace()) {
		if !isDeleting(parent) && m.selectorOf(parent)(child) {
			_, err := adopt(writer, parent, child)
			return client.IgnoreNotFound(err)
		}
	}
	return nil
}

// claim returns the objects that a parent controls, such as a ReplicaSet's Pods, after releasing any that no longer match its selector.
// With adoptOrphans, it also adopts matching objects that have no controller. Adopting lists the whole namespace, so callers ask for it
// only when the parent's spec has changed; syncOrphan adopts the orphans that appear later.
func (m controllerRefManager[Parent, Child]) claim(writer controller.Client, parent Parent, adoptOrphans bool) ([]Child, error) {
	selected := m.selectorOf(parent)
	var children []Child
	for _, child := range controlledBy[Child](writer, parent) {
		if selected(child) {
			children = append(children, child)
		} else if !isDeleting(parent) {
			reason := fmt.Sprintf("%s no longer selects it", trace.KeyOf(parent))
			if err := dropOwners(writer, child, reason, parent.GetUID()); err != nil {
				return nil, err
			}
		}
	}
	if !adoptOrphans || isDeleting(parent) {
		return children, nil
	}
	for _, child := range controller.List[Child](writer, m.childKind, parent.GetNamespace()) {
		if adoptable(child) && selected(child) {
			adopted, err := adopt(writer, parent, child)
			if err != nil {
				return nil, err
			}
			children = append(children, adopted)
		}
	}
	return children, nil
}

func adoptable(child client.Object) bool {
	return metav1.GetControllerOfNoCopy(child) == nil && !isDeleting(child)
}

func adopt[Child client.Object](writer controller.Client, parent client.Object, child Child) (Child, error) {
	reason := fmt.Sprintf("it has no controller and %s selects it", trace.KeyOf(parent))
	return updateObject(writer, child, reason, func(child Child) {
		child.SetOwnerReferences(append(withoutOwners(child, parent.GetUID()), controllerRef(parent)...))
	})
}

func dropOwners(writer controller.Client, object client.Object, reason string, owners ...types.UID) error {
	_, err := updateObject(writer, object, reason, func(object client.Object) {
		object.SetOwnerReferences(withoutOwners(object, owners...))
	})
	return client.IgnoreNotFound(err)
}

func withoutOwners(object client.Object, owners ...types.UID) []metav1.OwnerReference {
	var kept []metav1.OwnerReference
	for _, ref := range object.GetOwnerReferences() {
		if !slices.Contains(owners, ref.UID) {
			kept = append(kept, ref)
		}
	}
	return kept
}

// controllerRef returns the ownerReferences for a new child: a single reference that makes parent the controller.
func controllerRef(parent client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(parent, parent.GetObjectKind().GroupVersionKind())}
}

func controlledBy[Child client.Object](reader controller.Reader, parent client.Object) []Child {
	return slices.DeleteFunc(controller.Only[Child](reader.Dependents(parent.GetUID())), func(child Child) bool {
		return child.GetNamespace() != parent.GetNamespace() || !metav1.IsControlledBy(child, parent)
	})
}

func ownerKind(ref *metav1.OwnerReference) schema.GroupKind {
	return removed.Current(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)).GroupKind()
}

// controllerKey returns the key of an object's controlling owner, and whether the object has such an owner of the given kind.
func controllerKey(object client.Object, kind schema.GroupKind) (controller.Key, bool) {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || ref.Kind != kind.Kind || ownerKind(ref) != kind {
		return controller.Key{}, false
	}
	return keyOf(kind, object.GetNamespace(), ref.Name), true
}

// controllerOf returns an object's controlling owner, and whether that owner exists and is of the given kind.
func controllerOf[Parent client.Object](reader controller.Reader, object client.Object, kind schema.GroupKind) (Parent, bool) {
	key, ok := controllerKey(object, kind)
	if !ok {
		var none Parent
		return none, false
	}
	parent, ok := controller.Get[Parent](reader, key)
	return parent, ok && metav1.IsControlledBy(object, parent)
}

// controllersOf returns the keys of an object's controlling owner before and after a watch event, if that owner is of the given kind.
func controllersOf(event controller.Event, kind schema.GroupKind) []controller.Key {
	var keys []controller.Key
	for _, object := range [...]client.Object{event.Old, event.New} {
		if object == nil {
			continue
		}
		if key, ok := controllerKey(object, kind); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// matchesSelector turns a selector into a predicate. A nil or invalid selector matches nothing.
func matchesSelector[T client.Object](selector *metav1.LabelSelector) func(T) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return func(object T) bool { return err == nil && parsed.Matches(labels.Set(object.GetLabels())) }
}

func referenceTo(object client.Object) corev1.ObjectReference {
	apiVersion, kind := object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return corev1.ObjectReference{
		APIVersion: apiVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(),
		UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}
}
