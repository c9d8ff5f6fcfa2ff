package trace

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Key identifies an object across versions of its kind.
type Key struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
}

// KeyOf returns the key of an object whose apiVersion and kind are set.
func KeyOf(object client.Object) Key {
	return Key{object.GetObjectKind().GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

// Path is "namespace/name", or the name alone for a cluster-scoped object.
func (k Key) Path() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

func (k Key) String() string { return k.Kind.Kind + " " + k.Path() }

// Verb is what a write asked for. A deletecollection is one Delete per object,
// and an eviction is a Delete with the subresource "eviction".
type Verb string

// The verbs. A server-side apply is Apply even when it creates the object.
const (
	Create Verb = "create"
	Update Verb = "update"
	Patch  Verb = "patch"
	Apply  Verb = "apply"
	Delete Verb = "delete"
)

// The stages of the write pipeline that are not admission plugins.
const (
	StagePruning    = "schema pruning"
	StageSchema     = "schema defaulting"
	StageDefaulting = "API defaulting"
	StageRules      = "the API server"
	StageConversion = "version conversion"
)

// Stage is one part of the API server's write pipeline, such as defaulting or an admission
// plugin, that changed the object.
type Stage struct {
	// Name is one of the Stage constants, or an admission plugin's name.
	Name          string
	Before, After client.Object
}

// Write is one mutating request, whether or not it stored anything. Dry runs and reviews, such as a TokenReview, are not writes. The
// objects in a Write are shared, so do not modify them. They all have the same API version, and have apiVersion and kind set.
type Write struct {
	Origin
	Time        time.Time
	Verb        Verb
	Key         Key
	Resource    schema.GroupVersionResource
	Subresource string
	PatchType   types.PatchType
	Patch       []byte

	// Before is the object as it was stored before this write, or nil if there was none.
	Before client.Object
	// Asked is the whole object that the client wanted stored, before pruning, defaulting and admission. For a patch or a write to the
	// scale subresource, it is the stored object with that change applied. It is nil for a delete, or if the body cannot be read.
	Asked client.Object
	// Stages are the changes, such as defaulting, by which the API server turned the requested object (Asked) into the stored one (After).
	// On a real API server they may be missing.
	Stages []Stage
	// After is the object as it is stored after this write, or nil if there is none.
	After client.Object
	// HasStatus is whether the kind's status is written through a subresource.
	HasStatus bool

	// Revision is the resourceVersion of the change, or 0 if nothing was stored.
	Revision uint64
	// Refusal is the error that the client got, if any.
	Refusal *metav1.Status
	// RefusedBy names the admission plugin that rejected the write, if a plugin did.
	RefusedBy string
}

// Stored reports whether the write changed the cluster.
func (w *Write) Stored() bool { return w.Revision != 0 }

// Created reports whether the write brought the object into being.
func (w *Write) Created() bool { return w.Stored() && w.Before == nil }

// Removed reports whether the write took the object out of the store.
func (w *Write) Removed() bool { return w.Stored() && w.After == nil }

// Object returns the latest known form of the object, or nil.
func (w *Write) Object() client.Object {
	switch {
	case w.After != nil:
		return w.After
	case w.Before != nil:
		return w.Before
	}
	return w.Asked
}
