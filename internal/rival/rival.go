// Package rival builds the controllers by which a platform writes to objects
// after their owner has, and runs the edits that users supply for that.
package rival

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/cluster"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// WakeFunc returns the keys to sync because of an event.
type WakeFunc func(cluster.Reader, cluster.Event) []cluster.Key

// New returns a controller that syncs the keys that any of wakes returns.
func New(name string, sync func(cluster.Client, cluster.Key) error, wakes ...WakeFunc) cluster.Controller {
	return controller{name, sync, wakes}
}

type controller struct {
	name  string
	sync  func(cluster.Client, cluster.Key) error
	wakes []WakeFunc
}

func (c controller) Name() string { return c.name }

func (c controller) Wake(reader cluster.Reader, event cluster.Event) []cluster.Key {
	var keys []cluster.Key
	for _, wake := range c.wakes {
		keys = append(keys, wake(reader, event)...)
	}
	return keys
}

func (c controller) Sync(writer cluster.Client, key cluster.Key) (time.Duration, error) {
	return 0, c.sync(writer, key)
}

// Existing adapts a sync that has nothing to do once its object is gone.
func Existing[T client.Object](sync func(cluster.Client, T) error) func(cluster.Client, cluster.Key) error {
	return func(writer cluster.Client, key cluster.Key) error {
		if object, ok := cluster.Get[T](writer, key); ok {
			return sync(writer, object)
		}
		return nil
	}
}

// On wakes for each object of the kinds when it changes.
func On(kinds ...schema.GroupKind) WakeFunc {
	return func(_ cluster.Reader, event cluster.Event) []cluster.Key {
		if key := trace.KeyOf(event.Object()); slices.Contains(kinds, key.Kind) {
			return []cluster.Key{key}
		}
		return nil
	}
}

// Keys lists the keys of all objects of the kinds, in one namespace or in all.
func Keys(reader cluster.Reader, namespace string, kinds ...schema.GroupKind) []cluster.Key {
	var keys []cluster.Key
	for _, kind := range kinds {
		for _, object := range reader.List(kind, namespace) {
			keys = append(keys, trace.KeyOf(object))
		}
	}
	return keys
}

// Update edits a copy of a stored object, and writes it if it then differs.
func Update[T client.Object](writer cluster.Client, stored T, reason string, edit func(T)) error {
	return write(writer, stored, edited(stored, edit), "", reason)
}

// UpdateStatus is [Update] for the status subresource.
func UpdateStatus[T client.Object](writer cluster.Client, stored T, reason string, edit func(T)) error {
	return write(writer, stored, edited(stored, edit), "status", reason)
}

// Create counts an object that already exists as done.
func Create(writer cluster.Client, object client.Object, reason string) error {
	_, err := writer.Create(object, reason)
	return client.IgnoreAlreadyExists(err)
}

func edited[T client.Object](stored T, edit func(T)) T {
	object := stored.DeepCopyObject().(T)
	edit(object)
	return object
}

func write(writer cluster.Client, stored, object client.Object, subresource, reason string) (err error) {
	switch {
	case equality.Semantic.DeepEqual(stored, object):
	case subresource == "":
		_, err = writer.Update(object, reason)
	default:
		_, err = writer.UpdateSubresource(object, subresource, reason)
	}
	if apierrors.IsConflict(err) {
		return nil // the write that won wakes the controller again
	}
	return err
}
