// Package writers has helpers for simulating a platform's controllers, such as a cloud's controller that edits an object after an operator
// has written it. It also turns a user's own edit function into such a controller.
package writers

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// WakeFunc maps a watch event to the keys of the objects that a controller should sync.
type WakeFunc func(controller.Reader, controller.Event) []controller.Key

// New returns a controller that passes each watch event to every WakeFunc, and calls sync for each object key that they return.
func New(name string, sync func(controller.Client, controller.Key) error, wakes ...WakeFunc) controller.Controller {
	return funcController{name, sync, wakes}
}

type funcController struct {
	name  string
	sync  func(controller.Client, controller.Key) error
	wakes []WakeFunc
}

func (c funcController) Name() string { return c.name }

func (c funcController) Wake(reader controller.Reader, event controller.Event) []controller.Key {
	var keys []controller.Key
	for _, wake := range c.wakes {
		keys = append(keys, wake(reader, event)...)
	}
	return keys
}

func (c funcController) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	return 0, c.sync(writer, key)
}

// Existing wraps a sync function so that it gets the stored object, and is not called if the object is gone.
func Existing[T client.Object](sync func(controller.Client, T) error) func(controller.Client, controller.Key) error {
	return func(writer controller.Client, key controller.Key) error {
		if object, ok := controller.Get[T](writer, key); ok {
			return sync(writer, object)
		}
		return nil
	}
}

// On returns a WakeFunc that queues an object of one of the kinds for a sync whenever it changes.
func On(kinds ...schema.GroupKind) WakeFunc {
	return func(_ controller.Reader, event controller.Event) []controller.Key {
		if key := trace.KeyOf(event.Object()); slices.Contains(kinds, key.Kind) {
			return []controller.Key{key}
		}
		return nil
	}
}

// Keys lists the keys of all objects of the kinds, in one namespace or in all.
func Keys(reader controller.Reader, namespace string, kinds ...schema.GroupKind) []controller.Key {
	var keys []controller.Key
	for _, kind := range kinds {
		for _, object := range reader.List(kind, namespace) {
			keys = append(keys, trace.KeyOf(object))
		}
	}
	return keys
}

// Update edits a copy of a stored object, and writes it if it then differs.
func Update[T client.Object](writer controller.Client, stored T, reason string, edit func(T)) error {
	return updateIfChanged(writer, stored, editedCopy(stored, edit), "", reason)
}

// UpdateStatus is [Update] for the status subresource.
func UpdateStatus[T client.Object](writer controller.Client, stored T, reason string, edit func(T)) error {
	return updateIfChanged(writer, stored, editedCopy(stored, edit), "status", reason)
}

// Create creates an object, and ignores AlreadyExists.
func Create(writer controller.Client, object client.Object, reason string) error {
	_, err := writer.Create(object, reason)
	return client.IgnoreAlreadyExists(err)
}

func editedCopy[T client.Object](stored T, edit func(T)) T {
	object := stored.DeepCopyObject().(T)
	edit(object)
	return object
}

func updateIfChanged(writer controller.Client, stored, object client.Object, subresource, reason string) (err error) {
	switch {
	case equality.Semantic.DeepEqual(stored, object):
	case subresource == "":
		_, err = writer.Update(object, reason)
	default:
		_, err = writer.UpdateSubresource(object, subresource, reason)
	}
	if apierrors.IsConflict(err) {
		return nil // the conflicting write's watch event triggers another sync
	}
	return err
}
