package kubecontrollers

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	firstCrashBackoff = 10 * time.Second
	// maxRestarts limits the restarts of a crashing container, so that the cluster's writes stop. A real kubelet has no limit.
	maxRestarts = 5
)

// crashLoops reports whether a Pod that the scenario makes fail (PodScript.Fail) should go into CrashLoopBackOff, and not end in phase
// Failed. That is so for the Pods of a ReplicaSet, ReplicationController, StatefulSet or DaemonSet. Those controllers would replace failed
// Pods for ever, which would look like a loop.
func (r *podSync) crashLoops() bool {
	owner := metav1.GetControllerOfNoCopy(r.pod)
	return r.script.Fail && owner != nil &&
		slices.Contains([]schema.GroupKind{replicaSetKind, replicationControllerKind, statefulSetKind, daemonSetKind}, ownerKind(owner))
}

// crashingStatus returns the next status of a container that exits with an error after each start.
func (r *podSync) crashingStatus(c *corev1.Container, status corev1.ContainerStatus) corev1.ContainerStatus {
	switch last := status.LastTerminationState; {
	case status.State.Running != nil:
		if r.hasElapsed(status.State.Running.StartedAt, r.script.RunFor) {
			r.stopContainer(&status, exitError)
			waiting := &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container " + c.Name}
			status.LastTerminationState, status.State = status.State, corev1.ContainerState{Waiting: waiting}
		}
	case last.Terminated == nil:
		status = r.startedStatus(c.Name, c.Image, 0)
	case status.RestartCount < maxRestarts && r.hasElapsed(last.Terminated.FinishedAt, firstCrashBackoff<<status.RestartCount):
		status = r.startedStatus(c.Name, c.Image, status.RestartCount+1)
		status.LastTerminationState = last
	}
	status.Ready = false
	return status
}
