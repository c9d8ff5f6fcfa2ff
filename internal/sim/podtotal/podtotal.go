// Package podtotal adds up a Pod's requests and limits as Kubernetes does. It replaces
// k8s.io/component-helpers/resource, which does not compile if a user's module has a newer k8s.io/api.
package podtotal

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"
)

// Requests returns a Pod's total resource requests, without spec.overhead.
func Requests(spec *corev1.PodSpec) corev1.ResourceList { return podTotal(spec, requests) }

// Limits returns a Pod's total resource limits, without spec.overhead.
func Limits(spec *corev1.PodSpec) corev1.ResourceList { return podTotal(spec, limits) }

// ContainerRequests returns what a Pod's containers request in total. It ignores pod-level requests.
func ContainerRequests(spec *corev1.PodSpec) corev1.ResourceList {
	return containerTotal(spec, requests)
}

// WithOverhead returns a Pod's requests and limits with spec.overhead added. A resource that has
// no limit stays unlimited.
func WithOverhead(spec *corev1.PodSpec) (requested, limited corev1.ResourceList) {
	limited = Limits(spec)
	bounded := quotav1.ResourceNames(quotav1.RemoveZeros(limited))
	return quotav1.Add(Requests(spec), spec.Overhead), quotav1.Add(limited, quotav1.Mask(spec.Overhead, bounded))
}

// IsSidecar reports whether an init container keeps running beside the ordinary containers.
func IsSidecar(container corev1.Container) bool {
	return ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// resourceGetter picks either the requests or the limits.
type resourceGetter func(corev1.ResourceRequirements) corev1.ResourceList

func requests(r corev1.ResourceRequirements) corev1.ResourceList { return r.Requests }

func limits(r corev1.ResourceRequirements) corev1.ResourceList { return r.Limits }

func podTotal(spec *corev1.PodSpec, get resourceGetter) corev1.ResourceList {
	total := containerTotal(spec, get)
	if spec.Resources != nil {
		maps.Copy(total, get(*spec.Resources).DeepCopy())
	}
	return total
}

// containerTotal returns the most that a Pod's containers need at any one time: either an init container
// and the sidecars that start before it, or all the ordinary containers and all the sidecars.
func containerTotal(spec *corev1.PodSpec, get resourceGetter) corev1.ResourceList {
	var running, peak corev1.ResourceList
	for _, container := range spec.InitContainers {
		together := quotav1.Add(running, get(container.Resources))
		if peak = quotav1.Max(peak, together); IsSidecar(container) {
			running = together
		}
	}
	for _, container := range spec.Containers {
		running = quotav1.Add(running, get(container.Resources))
	}
	return quotav1.Max(running, peak)
}
