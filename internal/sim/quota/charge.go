package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

const storageClassInfix = ".storageclass.storage.k8s.io/"

// Charge returns what one object counts against a ResourceQuota, under each
// name that a quota may limit, such as "pods" and "requests.cpu".
func Charge(groupResource schema.GroupResource, object client.Object) corev1.ResourceList {
	total := corev1.ResourceList{}
	switch object := object.(type) {
	case *corev1.Pod:
		total = podUsage(object)
	case *corev1.PersistentVolumeClaim:
		total = claimUsage(object)
	case *corev1.Service:
		total = serviceUsage(object)
	case *corev1.ConfigMap, *corev1.Secret, *corev1.ReplicationController, *corev1.ResourceQuota:
		total[corev1.ResourceName(groupResource.Resource)] = count(1)
	}
	total[corev1.ResourceName("count/"+groupResource.String())] = count(1)
	return total
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func podUsage(pod *corev1.Pod) corev1.ResourceList {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return corev1.ResourceList{}
	}
	total := ComputeCharge(podtotal.WithOverhead(&pod.Spec))
	total[corev1.ResourcePods] = count(1)
	return total
}

// ComputeCharge returns what a Pod's requests and limits count against a
// ResourceQuota, under names such as "cpu", "requests.cpu" and "limits.cpu".
func ComputeCharge(requests, limits corev1.ResourceList) corev1.ResourceList {
	total := corev1.ResourceList{}
	for name, amount := range requests {
		total[name], total["requests."+name] = amount, amount
	}
	for name, amount := range limits {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			total["limits."+name] = amount
		}
	}
	return total
}

func claimUsage(claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	prefixes := []corev1.ResourceName{""}
	if class := volume.GetPersistentVolumeClaimClass(claim); class != "" {
		prefixes = append(prefixes, corev1.ResourceName(class+storageClassInfix))
	}
	total := corev1.ResourceList{}
	for _, prefix := range prefixes {
		total[prefix+corev1.ResourcePersistentVolumeClaims] = count(1)
		total[prefix+corev1.ResourceRequestsStorage] = *claim.Spec.Resources.Requests.Storage()
	}
	return total
}

func serviceUsage(service *corev1.Service) corev1.ResourceList {
	total := corev1.ResourceList{corev1.ResourceServices: count(1)}
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		total[corev1.ResourceServicesLoadBalancers] = count(1)
	} else if service.Spec.Type != corev1.ServiceTypeNodePort {
		return total
	}
	allocates := service.Spec.AllocateLoadBalancerNodePorts == nil || *service.Spec.AllocateLoadBalancerNodePorts
	nodePorts := 0
	for _, port := range service.Spec.Ports {
		if allocates || port.NodePort != 0 {
			nodePorts++
		}
	}
	total[corev1.ResourceServicesNodePorts] = count(nodePorts)
	return total
}

func scopesOf(quota *corev1.ResourceQuota) []corev1.ScopedResourceSelectorRequirement {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return scopes
}

// InScope reports whether an object matches every scope of a ResourceQuota,
// such as BestEffort. A quota with no scopes covers all objects.
func InScope(quota *corev1.ResourceQuota, object client.Object) bool {
	return !slices.ContainsFunc(scopesOf(quota), func(scope corev1.ScopedResourceSelectorRequirement) bool {
		pod, ok := object.(*corev1.Pod)
		return !ok || !podInScope(pod, scope)
	})
}

// podInScope reports whether a Pod matches one scope of a ResourceQuota. It is false for a
// scope that is not simulated, so a quota with such a scope refuses nothing.
func podInScope(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return isBestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(pod)
	case corev1.ResourceQuotaScopePriorityClass:
		return selectsPriorityClass(scope, pod.Spec.PriorityClassName)
	}
	return false
}

func isBestEffort(pod *corev1.Pod) bool {
	// Checking requests is enough: defaulting has already copied any limit to a missing request.
	requests := podtotal.Requests(&pod.Spec)
	return requests.Cpu().IsZero() && requests.Memory().IsZero()
}

func selectsPriorityClass(scope corev1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpExists:
		return class != ""
	}
	return class == ""
}
