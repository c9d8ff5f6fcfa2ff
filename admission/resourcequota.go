package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quotamath "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	quotausage "github.com/kubesettle/kubesettle/internal/sim/quota"
)

var resourceQuotaKind = schema.GroupKind{Kind: "ResourceQuota"}

// resourceQuota returns the ResourceQuota plugin. It counts usage afresh from the stored objects for each request,
// whereas Kubernetes keeps a running total in the quota's status.
func resourceQuota() Plugin {
	return &builtinPlugin{
		name: "ResourceQuota",
		handles: func(request *Request) bool {
			sized := request.Subresource == "" || request.Subresource == "resize"
			return sized && request.Object != nil && request.Namespace != "" && len(quotasOf(request)) > 0
		},
		validate: checkQuotas,
	}
}

func quotasOf(request *Request) []*corev1.ResourceQuota {
	return listObjects[*corev1.ResourceQuota](request, resourceQuotaKind, request.Namespace)
}

func checkQuotas(request *Request) error {
	quotas := slices.DeleteFunc(quotasOf(request), func(quota *corev1.ResourceQuota) bool { return !quotausage.InScope(quota, request.Object) })
	if pod, ok := request.Object.(*corev1.Pod); ok && (request.Operation == Create || request.Subresource == "resize") {
		for _, quota := range quotas {
			if missing := describeMissingResources(quota, pod); missing != "" {
				return fmt.Errorf("failed quota: %s: must specify %s", quota.Name, missing)
			}
		}
	}
	for _, quota := range quotas {
		if err := checkQuotaNotExceeded(request, quota); err != nil {
			return err
		}
	}
	return nil
}

// describeMissingResources lists the containers that omit a request or limit that the quota requires. For example, a quota on limits.cpu
// requires a CPU limit on every container. The rule applies only to CPU and memory.
func describeMissingResources(quota *corev1.ResourceQuota, pod *corev1.Pod) string {
	if pod.Spec.Resources != nil {
		return ""
	}
	var notes []string
	for _, name := range []corev1.ResourceName{"cpu", "limits.cpu", "limits.memory", "memory", "requests.cpu", "requests.memory"} {
		if _, capped := quota.Spec.Hard[name]; !capped {
			continue
		}
		var lacking []string
		for _, container := range containersOf(pod) {
			if _, ok := quotausage.ComputeCharge(container.Resources.Requests, container.Resources.Limits)[name]; !ok {
				lacking = append(lacking, container.Name)
			}
		}
		if len(lacking) > 0 {
			notes = append(notes, fmt.Sprintf("%s for: %s", name, strings.Join(slices.Sorted(slices.Values(lacking)), ",")))
		}
	}
	return strings.Join(notes, "; ")
}

// checkQuotaNotExceeded refuses a write that would exceed the quota. It looks only at what the write
// adds, so a namespace that is already over its quota can still change and shrink.
func checkQuotaNotExceeded(request *Request, quota *corev1.ResourceQuota) error {
	resource := request.Resource.GroupResource()
	added := quotausage.Charge(resource, request.Object)
	if request.Old != nil && quotausage.InScope(quota, request.Old) {
		added = quotamath.SubtractWithNonNegativeResult(added, quotausage.Charge(resource, request.Old))
	}
	added = quotamath.RemoveZeros(quotamath.Mask(added, quotamath.ResourceNames(quota.Spec.Hard)))
	if len(added) == 0 {
		return nil
	}
	used := quotausage.Total(resource, listObjects[client.Object](request, request.Kind.GroupKind(), request.Namespace), quota)
	fits, over := quotamath.LessThanOrEqual(quotamath.Mask(quotamath.Add(used, added), slices.Collect(maps.Keys(added))), quota.Spec.Hard)
	if fits {
		return nil
	}
	return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s", quota.Name, formatResources(added, over), formatResources(used, over), formatResources(quota.Spec.Hard, over))
}

func formatResources(resources corev1.ResourceList, names []corev1.ResourceName) string {
	var parts []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		parts = append(parts, fmt.Sprintf("%s=%s", name, new(resources[name])))
	}
	return strings.Join(parts, ",")
}
