package builtin

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

// roundUpToMilli rounds quantities up to whole thousandths, as the API server does: a cpu of 0.1005 becomes 101m.
func roundUpToMilli(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			if rounded := quantity.DeepCopy(); !rounded.RoundUp(resource.Milli) {
				list[name] = rounded
			}
		}
	}
}

// copyMissingResources copies entries of from into list, without overwriting any that list already has.
func copyMissingResources(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, quantity := range from {
		if _, ok := (*list)[name]; ok {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = quantity.DeepCopy()
	}
}

// defaultPodResources fills in the gaps in spec.resources, for a Pod that sets any pod-level resources. A missing request defaults to the
// sum of the containers' requests, or to the pod-level limit if no container requests that resource. A missing hugepages limit defaults to
// the sum of the containers' limits.
func defaultPodResources(spec *corev1.PodSpec) {
	own := spec.Resources
	if own == nil || len(own.Limits)+len(own.Requests) == 0 {
		return
	}
	hugePages := containerTotal(spec, func(c *corev1.Container) corev1.ResourceList { return c.Resources.Limits })
	maps.DeleteFunc(hugePages, func(name corev1.ResourceName, _ resource.Quantity) bool {
		_, requested := own.Requests[name]
		return requested || !IsHugePages(name)
	})
	copyMissingResources(&own.Limits, hugePages)
	if len(own.Limits) == 0 {
		return
	}
	requests := containerTotal(spec, func(c *corev1.Container) corev1.ResourceList { return c.Resources.Requests })
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool { return !IsCPUOrMemory(name) })
	copyMissingResources(&own.Requests, requests)

	limits := maps.Clone(own.Limits)
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return !IsCPUOrMemory(name) && !IsHugePages(name)
	})
	copyMissingResources(&own.Requests, limits)
}

// IsCPUOrMemory reports whether a resource is cpu or memory.
func IsCPUOrMemory(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

// IsHugePages reports whether a resource is huge pages of some size, such as hugepages-2Mi.
func IsHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// containerTotal returns the most of each resource that a Pod's containers need at any one time. Ordinary init containers
// run one by one, and a sidecar runs beside every container that starts after it.
func containerTotal(spec *corev1.PodSpec, needs func(*corev1.Container) corev1.ResourceList) corev1.ResourceList {
	total, sidecars, startup := corev1.ResourceList{}, corev1.ResourceList{}, corev1.ResourceList{}
	forEach(spec.Containers, func(container *corev1.Container) { addResources(total, needs(container)) })
	forEach(spec.InitContainers, func(container *corev1.Container) {
		if podtotal.IsSidecar(*container) {
			addResources(total, needs(container))
			addResources(sidecars, needs(container))
			maxResources(startup, sidecars)
			return
		}
		running := corev1.ResourceList{}
		addResources(running, needs(container))
		addResources(running, sidecars)
		maxResources(startup, running)
	})
	maxResources(total, startup)
	return total
}

func addResources(sum, more corev1.ResourceList) {
	for name, quantity := range more {
		if current, ok := sum[name]; ok {
			current.Add(quantity)
			sum[name] = current
		} else {
			sum[name] = quantity.DeepCopy()
		}
	}
}

func maxResources(most, other corev1.ResourceList) {
	for name, quantity := range other {
		if current, ok := most[name]; !ok || quantity.Cmp(current) > 0 {
			most[name] = quantity.DeepCopy()
		}
	}
}

// QOSClass returns a Pod's QoS class. It uses the pod-level CPU and memory if the Pod sets them,
// and otherwise those of its containers. A zero quantity counts as absent.
func QOSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	bestEffort, guaranteed := true, true
	include := func(resources *corev1.ResourceRequirements) {
		for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			bestEffort = bestEffort && request.Sign() <= 0 && limit.Sign() <= 0
			guaranteed = guaranteed && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	if spec.Resources != nil {
		include(spec.Resources)
	} else {
		forEach(spec.InitContainers, func(container *corev1.Container) { include(&container.Resources) })
		forEach(spec.Containers, func(container *corev1.Container) { include(&container.Resources) })
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
