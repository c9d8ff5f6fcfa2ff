package kubecontrollers

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// ServiceAccountController names the controller that gives each namespace its default ServiceAccount.
const ServiceAccountController = "serviceaccount-controller"

const defaultAccount = "default"

func serviceAccountController() controller.Controller {
	return &funcController{
		name:      ServiceAccountController,
		watches:   watches{namespaceKind: enqueueObject, serviceAccountKind: enqueueNamespaceIfNamed(defaultAccount)},
		syncFuncs: syncFuncs{namespaceKind: syncWithoutRequeue(ensureDefaultAccount)},
	}
}

// enqueueNamespaceIfNamed queues an object's Namespace for a sync, if the object has the given name.
func enqueueNamespaceIfNamed(name string) mapFunc {
	return func(_ controller.Reader, event controller.Event) []controller.Key {
		if event.Object().GetName() != name {
			return nil
		}
		return []controller.Key{keyOf(namespaceKind, "", event.Object().GetNamespace())}
	}
}

func ensureDefaultAccount(writer controller.Client, namespace *corev1.Namespace) error {
	if isDeleting(namespace) || writer.Get(serviceAccountKind, namespace.Name, defaultAccount) != nil {
		return nil
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: defaultAccount}}
	_, err := writer.Create(account, "every namespace has a default ServiceAccount")
	return client.IgnoreAlreadyExists(err)
}
