package writers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

// IsUserNamespace reports whether a namespace is other than kube-system, kube-public and kube-node-lease. It is true for "default",
// because tests often put their objects there.
func IsUserNamespace(name string) bool {
	return name != metav1.NamespaceSystem && name != metav1.NamespacePublic && name != corev1.NamespaceNodeLease
}

// AcceptsObjects reports whether a controller should create objects in a namespace.
func AcceptsObjects(reader admission.Reader, name string) bool {
	namespace := reader.Get(schema.GroupKind{Kind: "Namespace"}, "", name)
	return IsUserNamespace(name) && namespace != nil && namespace.GetDeletionTimestamp() == nil
}

// IsRootCA reports whether the object is the kube-root-ca.crt ConfigMap. Platforms skip
// it, since Kubernetes would undo their edits.
func IsRootCA(object client.Object) bool {
	_, isConfigMap := object.(*corev1.ConfigMap)
	return isConfigMap && object.GetName() == "kube-root-ca.crt"
}

// Reinvoke runs the default admission plugins again, as kube-apiserver
// does after a webhook has changed the object.
func Reinvoke(ctx context.Context, request *admission.Request, webhook string) error {
	if request.Credit != nil {
		request.Credit(webhook)
	}
	return request.Reinvoke(ctx)
}
