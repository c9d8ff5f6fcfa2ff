package validation

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

func checkPodResize(root fieldValidator, pod, old *corev1.Pod) {
	p := root.child("spec")
	if old.Spec.Resources != nil {
		root.child("").forbidden("pods with pod-level resources cannot be resized")
		return
	}
	checkPod(root, pod)
	if builtin.QOSClass(&pod.Spec) != old.Status.QOSClass {
		p.invalid(old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing")
	}
	checkResizedContainers(p, "containers", pod.Spec.Containers, old.Spec.Containers)
	checkResizedContainers(p, "initContainers", pod.Spec.InitContainers, old.Spec.InitContainers)
}

func checkResizedContainers(p fieldValidator, list string, containers, old []corev1.Container) {
	const onlyCPUAndMemory = "only cpu and memory resources are mutable"
	if !slices.EqualFunc(containers, old, func(a, b corev1.Container) bool { return a.Name == b.Name }) {
		p.forbidden(onlyCPUAndMemory)
		return
	}
	for i := range containers {
		updated, before := containers[i].Resources, old[i].Resources
		if list == "initContainers" && containers[i].RestartPolicy == nil {
			if differs(updated, before) {
				p.forbidden("resources for non-sidecar init containers are immutable")
			}
			continue
		}
		compare := func(name string, updated, before corev1.ResourceList) {
			if !sets.KeySet(updated).IsSuperset(sets.KeySet(before)) {
				p.child(list).index(i).child("resources", name).forbidden("resource " + name + " cannot be removed")
			}
			if differs(withoutCPUAndMemory(updated), withoutCPUAndMemory(before)) {
				p.forbidden(onlyCPUAndMemory)
			}
		}
		// kube-apiserver refuses to resize a Pod if a container has resources.claims, even unchanged. It drops the claims from one side
		// before it compares the old and new resources, so they always differ.
		if len(updated.Claims)+len(before.Claims) > 0 {
			p.forbidden(onlyCPUAndMemory)
		}
		compare("requests", updated.Requests, before.Requests)
		compare("limits", updated.Limits, before.Limits)
	}
}

func withoutCPUAndMemory(list corev1.ResourceList) corev1.ResourceList {
	rest := maps.Clone(list)
	maps.DeleteFunc(rest, func(name corev1.ResourceName, _ resource.Quantity) bool { return builtin.IsCPUOrMemory(name) })
	return rest
}
