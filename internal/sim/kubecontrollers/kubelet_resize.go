package kubecontrollers

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

const (
	resizeTime = time.Second
	// resizeRetry is how soon a deferred resize is tried again.
	resizeRetry = 30 * time.Second
)

// resize applies a change to a running Pod's resources in the kubelet's two steps. First it sets allocatedResources, if the
// Node has room. After resizeTime it sets the resources in the containers' statuses.
func (r *podSync) resize() {
	if reason, message := r.whyResizePending(); reason != "" {
		r.setResizeCondition(corev1.PodResizePending, reason, message)
		if reason == corev1.PodReasonDeferred {
			r.requeueAfter = shorterDelay(r.requeueAfter, resizeRetry)
		}
		return
	}
	r.dropCondition(corev1.PodResizePending)
	outdated := false
	r.forEachRunningContainer(func(c *corev1.Container, status *corev1.ContainerStatus) {
		status.AllocatedResources = c.Resources.Requests
		outdated = outdated || !semanticEqual(status.Resources, appliedResources(c))
	})
	if outdated {
		r.setResizeCondition(corev1.PodResizeInProgress, "", "")
		if !r.hasElapsed(podCondition(r.status, corev1.PodResizeInProgress).LastTransitionTime, resizeTime) {
			return
		}
		r.forEachRunningContainer(r.applyResources)
	}
	r.dropCondition(corev1.PodResizeInProgress)
}

func (r *podSync) forEachRunningContainer(visit func(*corev1.Container, *corev1.ContainerStatus)) {
	among := func(containers []corev1.Container, statuses []corev1.ContainerStatus) {
		for i := range containers {
			if j := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == containers[i].Name }); j >= 0 && statuses[j].State.Running != nil {
				visit(&containers[i], &statuses[j])
			}
		}
	}
	among(r.pod.Spec.InitContainers, r.status.InitContainerStatuses)
	among(r.pod.Spec.Containers, r.status.ContainerStatuses)
}

func appliedResources(c *corev1.Container) *corev1.ResourceRequirements {
	if len(c.Resources.Requests)+len(c.Resources.Limits) == 0 {
		return nil
	}
	return &corev1.ResourceRequirements{Requests: c.Resources.Requests, Limits: c.Resources.Limits}
}

func (r *podSync) applyResources(c *corev1.Container, status *corev1.ContainerStatus) {
	var had corev1.ResourceRequirements
	if status.Resources != nil {
		had = *status.Resources
	}
	if slices.ContainsFunc(c.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
		name := policy.ResourceName
		return policy.RestartPolicy == corev1.RestartContainer && (!semanticEqual(had.Requests[name], c.Resources.Requests[name]) || !semanticEqual(had.Limits[name], c.Resources.Limits[name]))
	}) {
		*status = r.restartedStatus(c, *status)
		r.requeueAfter = shorterDelay(r.requeueAfter, r.script.ReadyAfter)
	}
	status.Resources = appliedResources(c)
}

// whyResizePending returns the reason and message of the PodResizePending condition, or "" if the resize fits on the Node. It checks only
// the requests that grow: the simulated scheduler can overfill a Node, and that must not block other resizes.
func (r *podSync) whyResizePending() (reason, message string) {
	var grown []corev1.ResourceName
	r.forEachRunningContainer(func(c *corev1.Container, status *corev1.ContainerStatus) {
		for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU} {
			if resourceAmount(name, c.Resources.Requests) > resourceAmount(name, status.AllocatedResources) {
				grown = append(grown, name)
			}
		}
	})
	for _, name := range grown {
		node, ok := getObject[*corev1.Node](r.reader, nodeKind, "", r.pod.Spec.NodeName)
		if !ok || resourceAmount(name, node.Status.Allocatable) == 0 {
			continue
		}
		requests, _ := podtotal.WithOverhead(&r.pod.Spec)
		capacity, requested := resourceAmount(name, node.Status.Allocatable), resourceAmount(name, requests)
		if requested > capacity {
			return corev1.PodReasonInfeasible, fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", name, requested, capacity)
		}
		if used := r.allocatedToOthers(name); reason == "" && requested+used > capacity {
			reason, message = corev1.PodReasonDeferred, fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", name, requested, used, capacity)
		}
	}
	return reason, message
}

func (r *podSync) allocatedToOthers(name corev1.ResourceName) (used int64) {
	for _, other := range controller.List[*corev1.Pod](r.reader, podKind, "") {
		if other.UID != r.pod.UID && other.Spec.NodeName == r.pod.Spec.NodeName && !podFinished(other) {
			for _, status := range slices.Concat(other.Status.InitContainerStatuses, other.Status.ContainerStatuses) {
				if status.State.Terminated == nil {
					used += resourceAmount(name, status.AllocatedResources)
				}
			}
		}
	}
	return used
}

// resourceAmount returns a resource's amount in a list: CPU in millicores, and memory in bytes.
func resourceAmount(name corev1.ResourceName, list corev1.ResourceList) int64 {
	amount := list.Name(name, resource.DecimalSI)
	if name == corev1.ResourceCPU {
		return amount.MilliValue()
	}
	return amount.Value()
}

func (r *podSync) setResizeCondition(kind corev1.PodConditionType, reason, message string) {
	builtin.SetPodCondition(r.status, corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: apiTime(r.now), ObservedGeneration: r.pod.Generation,
	})
}

func (r *podSync) dropCondition(kind corev1.PodConditionType) {
	r.status.Conditions = slices.DeleteFunc(r.status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}
