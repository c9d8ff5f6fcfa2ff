// Package controller defines the interfaces of the controllers built into the simulated cluster, such as
// Kubernetes' Deployment controller or a platform's. It also has the work queue that runs them.
package controller

import (
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// Key identifies an object by its kind, namespace and name.
type Key = trace.Key

// Reader reads the cluster's stored objects. Built-in kinds come as their Go type in the preferred
// version, and custom resources as *unstructured.Unstructured. Both have apiVersion and kind set. Objects
// are shared, so copy one before changing it. Lists are sorted by kind, namespace and name.
type Reader interface {
	// Get returns nil if there is no such object.
	Get(kind schema.GroupKind, namespace, name string) client.Object
	// List returns a kind's objects in one namespace, or in all of them if namespace is empty.
	List(kind schema.GroupKind, namespace string) []client.Object
	// Dependents lists the objects with an ownerReference to the UID.
	Dependents(owner types.UID) []client.Object
	// Kinds lists every kind that is served and stored.
	Kinds() []KindInfo
}

// KindInfo describes a served kind.
type KindInfo struct {
	Kind schema.GroupVersionKind
	// Resource is the kind's plural name in URLs, such as "deployments".
	Resource   string
	Namespaced bool
	// RemovedVersions are the old apiVersions, such as "batch/v1beta1", in which the simulated release also serves the kind.
	RemovedVersions []string
}

// Client writes objects as one controller, through the API server's defaulting, admission and validation. It does not
// change its arguments, and typed ones need no apiVersion or kind. The objects that it returns are shared, and must not
// be changed. Each reason explains the write in reports, such as "replicas is 2 and 1 Pod is active".
type Client interface {
	Reader
	Create(object client.Object, reason string) (client.Object, error)
	Update(object client.Object, reason string) (client.Object, error)
	// UpdateSubresource updates an object through a subresource: "status", or "finalize" for a Namespace.
	UpdateSubresource(object client.Object, subresource, reason string) (client.Object, error)
	// Bind assigns a Pod to a Node.
	Bind(pod Key, node, reason string) error
	Delete(key Key, options metav1.DeleteOptions, reason string) error
	// GetScale and SetScale use the scale subresource of any kind that has one.
	GetScale(key Key) (*autoscalingv1.Scale, error)
	SetScale(key Key, replicas int32, reason string) error
	// NotSimulated tells the user, in the run's result, about something that
	// the real controller would have done and this one does not.
	NotSimulated(what string)
}

// Event is a change to a stored object. Old is nil for a create, and New is nil for a removal.
type Event struct {
	Old, New client.Object
	Revision uint64
}

// Object returns the object after the change, or its last state if it was removed.
func (e Event) Object() client.Object {
	if e.New != nil {
		return e.New
	}
	return e.Old
}

// Controller simulates one of Kubernetes' or a platform's controllers. It must keep no state, because
// runs share it. So Wake and Sync may depend only on the stored objects and the clock.
type Controller interface {
	// Name is the controller's name in reports, and its field manager.
	Name() string
	// Wake returns the keys of the objects to sync because of an event, as the event handler of a real controller would.
	Wake(reader Reader, event Event) []Key
	// Sync reconciles one object. If again is positive, Sync is called again
	// after that delay. If it fails, it is retried with backoff.
	Sync(writer Client, key Key) (again time.Duration, err error)
}

// Get returns a stored object as a T. It reports false if the object does not exist or has another type.
func Get[T client.Object](reader Reader, key Key) (T, bool) {
	object, ok := reader.Get(key.Kind, key.Namespace, key.Name).(T)
	return object, ok
}

// List returns a kind's stored objects as a []T. An empty namespace means all namespaces.
func List[T client.Object](reader Reader, kind schema.GroupKind, namespace string) []T {
	return Only[T](reader.List(kind, namespace))
}

// Only returns the objects whose Go type is T.
func Only[T client.Object](objects []client.Object) []T {
	typed := make([]T, 0, len(objects))
	for _, object := range objects {
		if t, ok := object.(T); ok {
			typed = append(typed, t)
		}
	}
	return typed
}
