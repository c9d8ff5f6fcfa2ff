package kubegen

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kind is a built-in Kubernetes kind, in one API version, whose objects can be generated.
type Kind struct {
	schema.GroupVersionKind
	// Resource is the kind's plural name in URLs, such as "deployments".
	Resource   string
	Namespaced bool

	empty          func() client.Object
	create, update edit
	subresources   map[string]edit
}

// edit makes random changes to an object, in place.
type edit func(Gen, client.Object)

// Empty returns an object of the kind with no field set.
func (k Kind) Empty() client.Object { return k.empty() }

// Subresources returns the sorted names of the kind's subresources, such as "status", for which Gen.Update can generate a change.
func (k Kind) Subresources() []string { return slices.Sorted(maps.Keys(k.subresources)) }

// Object generates an object to create. The object may have a status, which the API server ignores for most kinds. The name of an IPAddress
// must be an IP address, so for that kind Object derives an address from the given name.
func (g Gen) Object(kind Kind, namespace, name string) client.Object {
	object := kind.Empty()
	object.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	object.SetName(name)
	if kind.Namespaced {
		object.SetNamespace(namespace)
	}
	object.SetLabels(g.Labels())
	object.SetAnnotations(g.Annotations())
	if g.oneInFour() {
		object.SetFinalizers(subset(g, "example.com/cleanup"))
		object.SetOwnerReferences(subset(g, metav1.OwnerReference{
			APIVersion: "example.com/v1", Kind: "Owner", Name: g.word(), UID: "owner", Controller: g.optionalBool(), BlockOwnerDeletion: g.optionalBool(),
		}))
	}
	kind.create(g, object)
	g.maybeSetStatus(kind, object)
	return object
}

// Update returns a randomly changed copy of a stored object. The copy is a valid update of the subresource, or of the main resource if
// subresource is "". The exception is a resize of a Pod with pod-level resources, which the API server always refuses.
//
// The copy may also have changes that the API server ignores, such as to the spec in a status update.
func (g Gen) Update(kind Kind, stored client.Object, subresource string) client.Object {
	object := stored.DeepCopyObject().(client.Object)
	if g.oneInFour() {
		object.SetLabels(withEntry(object.GetLabels(), "revised", g.word()))
	}
	if g.oneInFour() {
		object.SetAnnotations(withEntry(object.GetAnnotations(), "revised", g.word()))
	}
	if subresource != "" {
		kind.subresources[subresource](g, object)
		if subresource == "status" && g.oneInFour() {
			kind.update(g, object)
		}
		return object
	}
	if !g.oneInFour() {
		kind.update(g, object)
	}
	g.maybeSetStatus(kind, object)
	return object
}

func (g Gen) maybeSetStatus(kind Kind, object client.Object) {
	if status := kind.subresources["status"]; status != nil && g.oneInFour() {
		status(g, object)
	}
}

func withEntry(entries map[string]string, key, value string) map[string]string {
	if entries == nil {
		entries = map[string]string{}
	}
	entries[key] = value
	return entries
}

// objectPointer constrains a type parameter to *V, where *V is an API object such as *corev1.Pod.
type objectPointer[V any] interface {
	*V
	client.Object
}

func typed[T client.Object](change func(Gen, T)) edit {
	return func(g Gen, object client.Object) { change(g, object.(T)) }
}

// namespaced describes a namespaced kind for the list in Kinds. The function create fills in a new object with random values. Updates are
// generated with that same function, unless withUpdate sets another.
func namespaced[V any, T objectPointer[V]](version schema.GroupVersion, resource string, create func(Gen, T)) kindBuilder[T] {
	return kindBuilder[T]{Kind{
		GroupVersionKind: version.WithKind(reflect.TypeFor[V]().Name()),
		Resource:         resource,
		Namespaced:       true,
		empty:            func() client.Object { return T(new(V)) },
		create:           typed(create),
		update:           typed(create),
		subresources:     map[string]edit{},
	}}
}

func clusterWide[V any, T objectPointer[V]](version schema.GroupVersion, resource string, create func(Gen, T)) kindBuilder[T] {
	e := namespaced(version, resource, create)
	e.Namespaced = false
	return e
}

type kindBuilder[T client.Object] struct{ Kind }

func (e kindBuilder[T]) withUpdate(update func(Gen, T)) kindBuilder[T] {
	e.update = typed(update)
	return e
}

// immutable says that the kind cannot be updated, apart from its metadata. Generated updates then change only the metadata.
func (e kindBuilder[T]) immutable() kindBuilder[T] { return e.withUpdate(func(Gen, T) {}) }

func (e kindBuilder[T]) subresource(name string, update func(Gen, T)) kindBuilder[T] {
	e.subresources[name] = typed(update)
	return e
}

func (e kindBuilder[T]) status(update func(Gen, T)) kindBuilder[T] {
	return e.subresource("status", update)
}
