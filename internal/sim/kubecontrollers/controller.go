package kubecontrollers

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

type (
	mapFunc  func(controller.Reader, controller.Event) []controller.Key
	syncFunc func(controller.Client, controller.Key) (time.Duration, error)

	// Both tables have one function for each kind. A function in watches turns a watch event into keys for the work queue. A function in
	// syncFuncs reconciles the object that a key names.
	watches   map[schema.GroupKind]mapFunc
	syncFuncs map[schema.GroupKind]syncFunc
)

// funcController is a controller.Controller made from plain functions. For each kind, it has one that turns a watch event into keys for the
// work queue, or one that reconciles an object, or both.
type funcController struct {
	name    string
	watches watches
	// watchOtherKinds, if set, handles the watch events of every kind that has no entry in watches.
	watchOtherKinds mapFunc
	syncFuncs       syncFuncs
}

func (c *funcController) Name() string { return c.name }

func (c *funcController) Wake(reader controller.Reader, event controller.Event) []controller.Key {
	if keysFor := c.watches[kindOf(event.Object())]; keysFor != nil {
		return keysFor(reader, event)
	}
	if c.watchOtherKinds != nil {
		return c.watchOtherKinds(reader, event)
	}
	return nil
}

func (c *funcController) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	return c.syncFuncs[key.Kind](writer, key)
}

// enqueueObject queues the object that changed for a sync, unless it was deleted.
func enqueueObject(_ controller.Reader, event controller.Event) []controller.Key {
	if event.New == nil {
		return nil
	}
	return []controller.Key{trace.KeyOf(event.New)}
}

// enqueueObjectIf queues the object that changed for a sync, if the predicate is true for it.
func enqueueObjectIf[T client.Object](predicate func(T) bool) mapFunc {
	return func(reader controller.Reader, event controller.Event) []controller.Key {
		if object, ok := event.New.(T); ok && predicate(object) {
			return enqueueObject(reader, event)
		}
		return nil
	}
}

// enqueueAll queues all the objects of a kind for a sync, on any event.
func enqueueAll(kind schema.GroupKind) mapFunc {
	return func(controller.Reader, controller.Event) []controller.Key { return []controller.Key{{Kind: kind}} }
}

// syncWithRequeue makes a syncFunc from sync, which reconciles one object and returns the delay until the next reconcile. A key with no
// name means every object of the kind in the key's namespace, or in all namespaces if that is empty too. A watch handler can thus queue
// many objects without listing them.
func syncWithRequeue[T client.Object](sync func(controller.Client, T) (time.Duration, error)) syncFunc {
	return func(writer controller.Client, key controller.Key) (time.Duration, error) {
		if key.Name != "" {
			if object, ok := controller.Get[T](writer, key); ok {
				return sync(writer, object)
			}
			return 0, nil
		}
		var next time.Duration
		var failures []error
		for _, object := range controller.List[T](writer, key.Kind, key.Namespace) {
			requeueAfter, err := sync(writer, object)
			next, failures = shorterDelay(next, requeueAfter), append(failures, err)
		}
		return next, errors.Join(failures...)
	}
}

// syncWithoutRequeue is like syncWithRequeue, for a sync that never asks to run again after a delay.
func syncWithoutRequeue[T client.Object](sync func(controller.Client, T) error) syncFunc {
	return syncWithRequeue(func(writer controller.Client, object T) (time.Duration, error) {
		return 0, sync(writer, object)
	})
}

func kindOf(object client.Object) schema.GroupKind {
	return object.GetObjectKind().GroupVersionKind().GroupKind()
}

func keyOf(kind schema.GroupKind, namespace, name string) controller.Key {
	return controller.Key{Kind: kind, Namespace: namespace, Name: name}
}

// getObject returns a stored object as a T, and whether it exists.
func getObject[T client.Object](reader controller.Reader, kind schema.GroupKind, namespace, name string) (T, bool) {
	return controller.Get[T](reader, keyOf(kind, namespace, name))
}

// oldAndNew returns the object as it was before and after a watch event. For a create or a delete it returns only one object.
func oldAndNew[T client.Object](event controller.Event) []T {
	return controller.Only[T]([]client.Object{event.Old, event.New})
}
