package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Stock returns the plugins that kube-apiserver 1.34 turns on by default, in
// its order: NamespaceLifecycle, LimitRanger, ServiceAccount,
// TaintNodesByCondition, PodSecurity, Priority, DefaultTolerationSeconds,
// DefaultStorageClass, StorageObjectInUseProtection,
// PersistentVolumeClaimResize, RuntimeClass, DefaultIngressClass and
// ResourceQuota. Those for certificates and trust bundles are left out.
func Stock() []Plugin {
	return []Plugin{
		namespaceLifecycle{},
		limitRanger(),
		ServiceAccount(),
		taintNodesByCondition(),
		podSecurity{},
		priority(),
		DefaultTolerationSeconds(),
		defaultStorageClass(),
		storageObjectInUseProtection(),
		persistentVolumeClaimResize(),
		runtimeClass(),
		defaultIngressClass(),
		resourceQuota(),
	}
}

// builtinPlugin is one of kube-apiserver's own admission plugins. Its mutation must be idempotent, because it runs a second time if a
// webhook changes the object.
type builtinPlugin struct {
	name    string
	handles func(*Request) bool
	// mutate is nil for a plugin that only validates, and validate is nil for one that only mutates.
	mutate, validate func(*Request) error
}

func (p *builtinPlugin) Name() string { return p.name + " admission" }

func (p *builtinPlugin) Handles(request *Request) bool { return p.handles(request) }

func (p *builtinPlugin) Mutate(_ context.Context, request *Request) error {
	if p.mutate == nil || !p.handles(request) {
		return nil
	}
	request.invokedPlugins = append(request.invokedPlugins, p)
	return asStatusError(request, p.mutate(request))
}

func (p *builtinPlugin) Validate(_ context.Context, request *Request) error {
	if p.validate == nil || !p.handles(request) {
		return nil
	}
	return asStatusError(request, p.validate(request))
}

// isCreateOrUpdate reports whether the request creates or updates a T itself, and not one
// of its subresources.
func isCreateOrUpdate[T client.Object](request *Request) bool {
	_, ok := request.Object.(T)
	return ok && request.Subresource == ""
}

func isCreate[T client.Object](request *Request) bool {
	return request.Operation == Create && isCreateOrUpdate[T](request)
}

// forType wraps f so that it is called only for a request whose object is a T. Other requests pass unchanged.
func forType[T client.Object](f func(*Request, T) error) func(*Request) error {
	return func(request *Request) error {
		if object, ok := request.Object.(T); ok {
			return f(request, object)
		}
		return nil
	}
}

// asStatusError turns a plugin's error into the one that the client gets.
func asStatusError(request *Request, err error) error {
	var status apierrors.APIStatus
	if err == nil || errors.As(err, &status) {
		return err
	}
	return forbidden(request, err)
}

func forbidden(request *Request, reason error) *apierrors.StatusError {
	name := request.Name
	if name == "" && request.Object != nil {
		name = cmp.Or(request.Object.GetName(), request.Object.GetGenerateName(), "Unknown")
	}
	return apierrors.NewForbidden(request.Resource.GroupResource(), name, reason)
}

// getObject reads a stored object. It returns nil if there is no such object, or the request has no cluster.
func getObject[T client.Object](request *Request, kind schema.GroupKind, namespace, name string) (object T) {
	if request.Cluster != nil {
		object, _ = request.Cluster.Get(kind, namespace, name).(T)
	}
	return object
}

func listObjects[T client.Object](request *Request, kind schema.GroupKind, namespace string) []T {
	if request.Cluster == nil {
		return nil
	}
	var objects []T
	for _, stored := range request.Cluster.List(kind, namespace) {
		if object, ok := stored.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// defaultClass returns the name of the StorageClass or IngressClass that one of the annotations marks as the
// default, or nil. Of several, the newest wins, and then the first by name.
func defaultClass(request *Request, kind schema.GroupKind, annotations ...string) *string {
	classes := slices.DeleteFunc(listObjects[client.Object](request, kind, ""), func(class client.Object) bool {
		return !slices.ContainsFunc(annotations, func(key string) bool { return class.GetAnnotations()[key] == "true" })
	})
	if len(classes) == 0 {
		return nil
	}
	return new(slices.MinFunc(classes, func(a, b client.Object) int {
		return cmp.Or(b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	}).GetName())
}

// containersOf returns a Pod's init containers and then its ordinary ones.
func containersOf(pod *corev1.Pod) []*corev1.Container {
	var containers []*corev1.Container
	for _, group := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range group {
			containers = append(containers, &group[i])
		}
	}
	return containers
}
