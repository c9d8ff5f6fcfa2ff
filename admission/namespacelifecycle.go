package admission

import (
	"context"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// namespaceLifecycle keeps objects out of missing and terminating namespaces. It is a
// Mutator only so that it runs before the other plugins can refuse the request.
type namespaceLifecycle struct{}

func (namespaceLifecycle) Name() string { return "NamespaceLifecycle admission" }

// Handles returns true only for a request that this plugin will refuse. All other requests skip the plugin, which saves time because the
// object is copied for each Mutator that runs.
func (namespaceLifecycle) Handles(request *Request) bool { return checkNamespace(request) != nil }

func (namespaceLifecycle) Mutate(_ context.Context, request *Request) error {
	return checkNamespace(request)
}

func checkNamespace(request *Request) error {
	if request.Kind.GroupKind() == namespaceKind {
		return checkNamespaceDeletion(request)
	}
	if request.Namespace == "" || request.Operation == Delete || request.Cluster == nil || request.Kind.Group == authorizationv1.GroupName {
		return nil
	}
	namespace := getObject[*corev1.Namespace](request, namespaceKind, "", request.Namespace)
	if namespace == nil {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), request.Namespace)
	}
	if request.Operation != Create || namespace.Status.Phase != corev1.NamespaceTerminating {
		return nil
	}
	err := forbidden(request, fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace.Name))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    corev1.NamespaceTerminatingCause,
		Message: fmt.Sprintf("namespace %s is being terminated", namespace.Name),
		Field:   "metadata.namespace",
	}}
	return err
}

func checkNamespaceDeletion(request *Request) error {
	switch request.Name {
	case metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic:
		if request.Operation == Delete {
			return forbidden(request, errors.New("this namespace may not be deleted"))
		}
	}
	return nil
}
