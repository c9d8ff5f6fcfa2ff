package kubecontrollers

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

const (
	exitError  = 1
	exitKilled = 143 // 128 + SIGTERM
)

func (r *podSync) setContainersWaiting() {
	waiting := func(containers []corev1.Container) []corev1.ContainerStatus {
		reason := "ContainerCreating"
		if len(r.pod.Spec.InitContainers) > 0 {
			reason = "PodInitializing"
		}
		var statuses []corev1.ContainerStatus
		for _, c := range containers {
			state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
			statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false), State: state})
		}
		return statuses
	}
	r.status.Phase = corev1.PodPending
	r.status.InitContainerStatuses = waiting(r.pod.Spec.InitContainers)
	r.status.ContainerStatuses = waiting(r.pod.Spec.Containers)
	sortByName(r.status.ContainerStatuses)
	r.setConditions()
}

func (r *podSync) runContainers() {
	status, last := r.status, &r.pod.Status
	status.Phase = corev1.PodRunning
	if status.PodIP == "" {
		status.PodIP = loopbackAddress(r.pod)
		if r.pod.Spec.HostNetwork {
			status.PodIP = status.HostIP
		}
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range r.pod.Spec.InitContainers {
		run := r.completedStatus
		if podtotal.IsSidecar(c) {
			run = r.runningStatus
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, run(&c, statusNamed(last.InitContainerStatuses, c.Name)))
	}
	run := r.runningStatus
	if r.crashLoops() {
		run = r.crashingStatus
	}
	for _, c := range r.pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, run(&c, statusNamed(last.ContainerStatuses, c.Name)))
	}
	for _, c := range r.pod.Spec.EphemeralContainers {
		if statusNamed(last.EphemeralContainerStatuses, c.Name).Name == "" {
			status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, r.startedStatus(c.Name, c.Image, 0))
		}
	}
	sortByName(status.ContainerStatuses)
	sortByName(status.EphemeralContainerStatuses)
	if !r.crashLoops() {
		r.resize()
	}
	r.setConditions()
}

// sortByName sorts container statuses by name, as the kubelet does for all but init containers.
func sortByName(statuses []corev1.ContainerStatus) {
	slices.SortFunc(statuses, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
}

// statusNamed returns a copy of the named container's status, or the zero value if there is none.
func statusNamed(statuses []corev1.ContainerStatus, name string) corev1.ContainerStatus {
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
		return *statuses[i].DeepCopy()
	}
	return corev1.ContainerStatus{}
}

// completedStatus returns the status of an init container that has run once and succeeded.
func (r *podSync) completedStatus(c *corev1.Container, status corev1.ContainerStatus) corev1.ContainerStatus {
	if status.State.Terminated == nil {
		status = r.startedStatus(c.Name, c.Image, 0)
		r.stopContainer(&status, 0)
		status.Ready = true
	}
	return status
}

// runningStatus returns the next status of a container that keeps running. It restarts the container if its image has changed.
func (r *podSync) runningStatus(c *corev1.Container, status corev1.ContainerStatus) corev1.ContainerStatus {
	if status.State.Running == nil {
		status = r.startedStatus(c.Name, c.Image, status.RestartCount)
		status.AllocatedResources, status.Resources = c.Resources.Requests, appliedResources(c)
	} else if _, id := pulledImage(c.Image); status.ImageID != id {
		status = r.restartedStatus(c, status)
	}
	since := *r.status.StartTime
	if status.RestartCount > 0 {
		since = status.State.Running.StartedAt
	}
	status.Ready = !r.script.NeverReady && !r.script.Fail && (status.Ready || r.hasElapsed(since, r.script.ReadyAfter))
	return status
}

func (r *podSync) restartedStatus(c *corev1.Container, former corev1.ContainerStatus) corev1.ContainerStatus {
	r.stopContainer(&former, 0)
	status := r.startedStatus(c.Name, c.Image, former.RestartCount+1)
	status.LastTerminationState, status.AllocatedResources, status.Resources = former.State, former.AllocatedResources, former.Resources
	return status
}

func (r *podSync) startedStatus(name, image string, restarts int32) corev1.ContainerStatus {
	image, id := pulledImage(image)
	return corev1.ContainerStatus{
		Name:         name,
		Image:        image,
		ImageID:      id,
		ContainerID:  fmt.Sprintf("containerd://%x", sha256.Sum256(fmt.Append(nil, r.pod.UID, name, restarts))),
		RestartCount: restarts,
		Started:      new(true),
		State:        corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: apiTime(r.now)}},
	}
}

func (r *podSync) stopContainer(status *corev1.ContainerStatus, code int32) {
	if status.State.Running == nil {
		return
	}
	ended := &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: "Completed", ContainerID: status.ContainerID,
		StartedAt: status.State.Running.StartedAt, FinishedAt: apiTime(r.now),
	}
	if code != 0 {
		ended.Reason = "Error"
	}
	status.State, status.Ready, status.Started = corev1.ContainerState{Terminated: ended}, false, new(false)
}

// finishPod ends the Pod, with one exit code for all its main containers.
func (r *podSync) finishPod(code int32) {
	r.requeueAfter = 0
	r.status.Phase = corev1.PodSucceeded
	if code != 0 {
		r.status.Phase = corev1.PodFailed
	}
	for i := range r.status.InitContainerStatuses {
		r.stopContainer(&r.status.InitContainerStatuses[i], 0)
	}
	for i := range r.status.ContainerStatuses {
		r.stopContainer(&r.status.ContainerStatuses[i], code)
	}
	if r.pod.Spec.NodeName != "" {
		r.setConditions()
	}
}

// setConditions sets the Pod's conditions, such as Ready, from its phase and its containers' statuses.
func (r *podSync) setConditions() {
	set := func(kind corev1.PodConditionType, holds bool, reason, message string) {
		condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: apiTime(r.now), ObservedGeneration: r.pod.Generation}
		if !holds {
			condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, reason, message
		}
		builtin.SetPodCondition(r.status, condition)
	}
	incomplete := unreadyNames(r.status.InitContainerStatuses)
	set(corev1.PodReadyToStartContainers, r.status.Phase == corev1.PodRunning, "", "")
	set(corev1.PodInitialized, len(incomplete) == 0 || r.status.PodIP != "", "ContainersNotInitialized", fmt.Sprint("containers with incomplete status: ", incomplete))
	reason, message := r.whyContainersUnready()
	containersReady := reason == ""
	if containersReady {
		reason, message = r.whyReadinessGatesUnmet()
	}
	set(corev1.PodReady, reason == "", reason, message)
	set(corev1.ContainersReady, containersReady, reason, message)
	set(corev1.PodScheduled, true, "", "")
}

func (r *podSync) whyContainersUnready() (reason, message string) {
	switch unready := unreadyNames(r.status.ContainerStatuses); {
	case r.status.Phase == corev1.PodSucceeded:
		return "PodCompleted", ""
	case r.status.Phase == corev1.PodFailed:
		return "PodFailed", ""
	case len(unready) > 0:
		return "ContainersNotReady", fmt.Sprint("containers with unready status: ", unready)
	}
	return "", ""
}

func (r *podSync) whyReadinessGatesUnmet() (reason, message string) {
	for _, gate := range r.pod.Spec.ReadinessGates {
		if !podConditionTrue(r.status, gate.ConditionType) {
			return "ReadinessGatesNotReady", fmt.Sprintf("the condition of pod readiness gate %q is not True", gate.ConditionType)
		}
	}
	return "", ""
}

func unreadyNames(statuses []corev1.ContainerStatus) []string {
	var names []string
	for _, status := range statuses {
		if !status.Ready {
			names = append(names, status.Name)
		}
	}
	return names
}
