package writers

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// ErrUserFunction marks a failure in a function or expression that the user
// supplied. It is a mistake in the scenario, so it is not retried.
var ErrUserFunction = errors.New("a platform function failed")

// Guard calls a user's function, and turns a panic in it into an error.
func Guard(name string, f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %s panicked: %v", ErrUserFunction, name, value)
		}
	}()
	return f()
}

// Edit holds a user's function that changes an object in place, whatever Go type the function takes.
type Edit struct {
	name string
	// kind limits the edit to objects of one kind. If it is empty, the Go type of the function's parameter decides which objects are
	// edited.
	kind  schema.GroupKind
	typed scopedMutator
	// wantsUnstructured is true if the function takes an *unstructured.Unstructured, so that typed objects must be converted first.
	wantsUnstructured bool
}

type scopedMutator interface {
	admission.Mutator
	admission.Scoped
}

// NewEdit returns an Edit that calls f on each object of type T. If kind is set, only objects of that kind are edited. kind is required
// if T is *unstructured.Unstructured or an interface such as client.Object.
func NewEdit[T client.Object](name string, f func(T), kind schema.GroupKind) (Edit, error) {
	t := reflect.TypeFor[T]()
	isUnstructured := t == reflect.TypeFor[*unstructured.Unstructured]()
	switch {
	case name == "":
		return Edit{}, errors.New("it needs a name, by which reports can call it")
	case f == nil:
		return Edit{}, errors.New("its function is nil")
	case kind.Kind == "" && (isUnstructured || t.Kind() == reflect.Interface):
		return Edit{}, fmt.Errorf("%s does not say which objects to edit; add platform.OfKind", t)
	}
	typed := admission.Mutate(name, func(_ *admission.Request, object T) error {
		f(object)
		return nil
	})
	return Edit{name, kind, typed.(scopedMutator), isUnstructured}, nil
}

// Covers reports whether the edit applies to an object of the kind.
func (e Edit) Covers(kind schema.GroupVersionKind, object client.Object) bool {
	if object == nil || e.kind.Kind != "" && e.kind != kind.GroupKind() || IsRootCA(object) {
		return false
	}
	return e.wantsUnstructured || e.typed.Handles(&admission.Request{Kind: kind, Object: object})
}

// Apply calls the user's function, which changes the object in place. The caller must first check the object with Covers.
func (e Edit) Apply(kind schema.GroupVersionKind, object client.Object) error {
	mutate := func(object client.Object) error {
		return e.typed.Mutate(context.Background(), &admission.Request{Kind: kind, Object: object})
	}
	err := Guard(e.name, func() error {
		if e.wantsUnstructured {
			return viaUnstructured(object, mutate)
		}
		return mutate(object)
	})
	if err != nil && !errors.Is(err, ErrUserFunction) {
		return fmt.Errorf("%w: %s: %w", ErrUserFunction, e.name, err)
	}
	return err
}

// viaUnstructured calls mutate on an unstructured copy of the object, and copies the result back. It copies through JSON, so that mutate
// may set values, such as a plain int or a []string, that unstructured objects do not normally allow.
func viaUnstructured(object client.Object, mutate func(client.Object) error) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	view := &unstructured.Unstructured{Object: content}
	if err := mutate(view); err != nil {
		return err
	}
	encoded, err := json.Marshal(view.Object)
	if err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().SetZero()
	return json.Unmarshal(encoded, object)
}

// Writer returns a controller that applies the edit whenever a matching object is created or updated. If that changes the object, the
// controller writes it to the subresource, or to the main resource if subresource is "".
func (e Edit) Writer(subresource string) controller.Controller {
	wake := func(_ controller.Reader, event controller.Event) []controller.Key {
		if event.New == nil || !e.Covers(event.New.GetObjectKind().GroupVersionKind(), event.New) {
			return nil
		}
		return []controller.Key{trace.KeyOf(event.New)}
	}
	sync := func(writer controller.Client, stored client.Object) error {
		object := stored.DeepCopyObject().(client.Object)
		if err := e.Apply(stored.GetObjectKind().GroupVersionKind(), object); err != nil {
			return err
		}
		return updateIfChanged(writer, stored, object, subresource, "the stored object is not as "+e.name+" wants it")
	}
	return New(e.name, Existing(sync), wake)
}
