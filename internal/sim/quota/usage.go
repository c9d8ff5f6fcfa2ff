// Package quota computes the usage of objects under a ResourceQuota.
package quota

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quotamath "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// Usage computes a ResourceQuota's status.used from the stored objects. It leaves
// out any name in spec.hard that no kind of object counts towards.
func Usage(reader controller.Reader, quota *corev1.ResourceQuota) corev1.ResourceList {
	used := corev1.ResourceList{}
	for _, kind := range reader.Kinds() {
		resource := schema.GroupResource{Group: kind.Kind.Group, Resource: kind.Resource}
		names := slices.DeleteFunc(quotamath.ResourceNames(quota.Spec.Hard), func(name corev1.ResourceName) bool { return !countsTowards(resource, string(name)) })
		if !kind.Namespaced || len(names) == 0 {
			continue
		}
		total := Total(resource, reader.List(kind.Kind.GroupKind(), quota.Namespace), quota)
		for _, name := range names {
			used[name] = total[name]
		}
	}
	return used
}

// Total adds up the [Charge] of the objects that are in the quota's scopes.
func Total(resource schema.GroupResource, objects []client.Object, quota *corev1.ResourceQuota) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, object := range objects {
		if InScope(quota, object) {
			total = quotamath.Add(total, Charge(resource, object))
		}
	}
	return total
}

func countsTowards(resource schema.GroupResource, name string) bool {
	if counted, ok := strings.CutPrefix(name, "count/"); ok {
		return counted == resource.String() && resource.Resource != "events"
	}
	switch resource.String() {
	case "pods":
		bare := strings.TrimPrefix(name, "requests.")
		return name == "pods" || slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, strings.TrimPrefix(bare, "limits.")) ||
			strings.HasPrefix(bare, corev1.ResourceHugePagesPrefix) || bare != name && strings.Contains(bare, "/")
	case "persistentvolumeclaims":
		return name == resource.Resource || name == string(corev1.ResourceRequestsStorage) || strings.Contains(name, storageClassInfix)
	case "services":
		return name == resource.Resource || strings.HasPrefix(name, "services.")
	case "configmaps", "secrets", "replicationcontrollers", "resourcequotas":
		return name == resource.Resource
	}
	return false
}

// UnknownScopes returns the scopes of a quota that are not simulated.
func UnknownScopes(quota *corev1.ResourceQuota) (unknown []corev1.ResourceQuotaScope) {
	for _, scope := range scopesOf(quota) {
		if scope.ScopeName == corev1.ResourceQuotaScopeCrossNamespacePodAffinity || scope.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass {
			unknown = append(unknown, scope.ScopeName)
		}
	}
	return unknown
}
