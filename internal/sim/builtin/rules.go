package builtin

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// untypedRules is a rules[T] of any T, so that rulesOf can return the rules of any kind.
type untypedRules interface {
	setDefaults(object client.Object)
	dropUnknown(object client.Object) []string
	prepareCreate(object client.Object, reader controller.Reader) error
	prepareUpdate(object, old client.Object, subresource string, reader controller.Reader) error
}

// rules holds what the API server does to an object of one kind before it validates and stores the object. Every field is optional.
type rules[T client.Object] struct {
	defaults func(T)
	// dropUnknownFields drops the fields that Kubernetes 1.34 does not have, although the Go types do.
	dropUnknownFields func(T, fieldPath)
	// dropDisabledFields drops the fields whose feature gate is off by default.
	dropDisabledFields func(T)

	// spec and status give access to the object's spec and status. A write to the status subresource keeps the old spec, and
	// an ordinary update keeps the old status.
	spec, status *fieldAccessor[T]
	// allowStatusOnCreate keeps the status that a create request sends, as for a Node. By default it is cleared.
	allowStatusOnCreate bool
	// tracksGeneration makes metadata.generation start at 1, and rise whenever the spec changes.
	tracksGeneration bool
	// generationChanged, if set, reports whether an update raises the generation. It replaces the comparison of specs.
	generationChanged func(object, old T) bool
	// disabledFieldsRaiseGeneration is for kinds where an update that sets a field of a disabled feature gate raises the generation,
	// although the field is then dropped and not stored.
	disabledFieldsRaiseGeneration bool

	create func(T)
	update func(object, old T)
	// subresources maps a subresource, such as "status", to the function that runs in place of update for a write to it.
	subresources map[string]func(object, old T)
	// allocate assigns values that must be unique in the cluster, such as a Service's cluster IP. It runs before create and
	// update. For a create, old is nil.
	allocate func(object, old T, reader controller.Reader) error
}

func (r *rules[T]) setDefaults(object client.Object) {
	if r.defaults != nil {
		r.defaults(object.(T))
	}
}

func (r *rules[T]) dropUnknown(object client.Object) []string {
	if r.dropUnknownFields == nil {
		return nil
	}
	var dropped []string
	r.dropUnknownFields(object.(T), fieldPath{dropped: &dropped})
	return dropped
}

func (r *rules[T]) prepareCreate(untyped client.Object, reader controller.Reader) error {
	object := untyped.(T)
	if r.status != nil && !r.allowStatusOnCreate {
		r.status.clear(object)
	}
	if r.tracksGeneration {
		object.SetGeneration(1)
	}
	if r.dropDisabledFields != nil {
		r.dropDisabledFields(object)
	}
	if r.allocate != nil {
		var none T
		if err := r.allocate(object, none, reader); err != nil {
			return err
		}
	}
	if r.create != nil {
		r.create(object)
	}
	return nil
}

func (r *rules[T]) prepareUpdate(untyped, untypedOld client.Object, subresource string, reader controller.Reader) error {
	object, old := untyped.(T), untypedOld.(T)
	writesStatus := subresource == "status" || subresource == "approval"
	switch {
	case writesStatus && r.spec != nil:
		r.spec.restore(object, old)
	case !writesStatus && r.status != nil:
		r.status.restore(object, old)
	}
	raised := r.disabledFieldsRaiseGeneration && r.raisesGeneration(object, old)
	if r.dropDisabledFields != nil {
		r.dropDisabledFields(object)
	}
	if special := r.subresources[subresource]; special != nil {
		special(object, old)
	} else if !writesStatus {
		if err := r.updateResource(object, old, reader); err != nil {
			return err
		}
	}
	if raised || !writesStatus && r.raisesGeneration(object, old) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
	return nil
}

func (r *rules[T]) updateResource(object, old T, reader controller.Reader) error {
	if r.allocate != nil {
		if err := r.allocate(object, old, reader); err != nil {
			return err
		}
	}
	if r.update != nil {
		r.update(object, old)
	}
	return nil
}

func (r *rules[T]) raisesGeneration(object, old T) bool {
	if r.generationChanged != nil {
		return r.generationChanged(object, old)
	}
	return r.tracksGeneration && !r.spec.equal(object, old)
}

// fieldAccessor gives access to a top-level field of a T, such as its spec.
type fieldAccessor[T any] struct {
	clear   func(object T)
	restore func(object, old T)
	equal   func(a, b T) bool
}

// protoMessage is a pointer to a struct of k8s.io/api, with its generated deep-copy and protobuf methods.
type protoMessage[V any] interface {
	*V
	DeepCopyInto(*V)
	Marshal() ([]byte, error)
}

func accessorFor[T, V any, P protoMessage[V]](field func(T) P) *fieldAccessor[T] {
	return &fieldAccessor[T]{
		clear:   func(object T) { *field(object) = *new(V) },
		restore: func(object, old T) { field(old).DeepCopyInto(field(object)) },
		equal:   func(a, b T) bool { return semanticEqual(field(a), field(b)) },
	}
}

// semanticEqual is a faster equality.Semantic.DeepEqual. It first compares protobuf encodings, which needs no reflection.
// Different encodings still need the slow comparison, because 1Gi equals 1073741824.
func semanticEqual[V any, P protoMessage[V]](a, b P) bool {
	first, firstErr := a.Marshal()
	second, secondErr := b.Marshal()
	if firstErr == nil && secondErr == nil && bytes.Equal(first, second) {
		return true
	}
	return equality.Semantic.DeepEqual(a, b)
}

// exactlyEqual treats an empty list as different from a nil list, as kube-apiserver does for a few kinds such as
// NetworkPolicy. Storage drops empty lists, so every update of such a kind that sends an empty list raises the generation.
func exactlyEqual[V any](a, b V) bool { return reflect.DeepEqual(a, b) }

func semanticEqualLists[V any, P protoMessage[V]](a, b []V) bool {
	return slices.EqualFunc(a, b, func(x, y V) bool { return semanticEqual(P(&x), P(&y)) })
}

// keepMetadata restores the old labels, annotations, finalizers and ownerReferences, for
// the kinds whose status subresource cannot write them.
func keepMetadata[T client.Object](object, old T) {
	object.SetLabels(maps.Clone(old.GetLabels()))
	object.SetAnnotations(maps.Clone(old.GetAnnotations()))
	object.SetFinalizers(slices.Clone(old.GetFinalizers()))
	object.SetOwnerReferences(slices.Clone(old.GetOwnerReferences()))
}

func setIfZero[V comparable](field *V, value V) {
	var zero V
	if *field == zero {
		*field = value
	}
}

func setIfNil[V any](field **V, value V) {
	if *field == nil {
		*field = new(value)
	}
}

// forEach calls visit with a pointer to each item, so that visit can change the item.
func forEach[V any](list []V, visit func(*V)) {
	for i := range list {
		visit(&list[i])
	}
}

// withEntry sets a key in a map of labels or annotations, and returns the map. It makes a new map if entries is nil.
func withEntry(entries map[string]string, key, value string) map[string]string {
	if entries == nil {
		return map[string]string{key: value}
	}
	if current, ok := entries[key]; !ok || current != value {
		entries[key] = value
	}
	return entries
}

// now is the time as the server stores it, in whole seconds.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
