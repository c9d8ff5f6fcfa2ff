package settled

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RunKubelet does one round of the work of the scheduler and the kubelet, and reports whether any Pod needed it. Both the real and
// the simulated cluster use it, so that only their controllers differ. A Pod's image decides its status: "done" succeeds, "fail"
// fails, "stuck…" is never ready, and any other image is ready.
func (c *Cluster) RunKubelet(ctx context.Context) (busy bool, err error) {
	var pods corev1.PodList
	if err := c.client.List(ctx, &pods); err != nil {
		return false, err
	}
	for _, pod := range pods.Items {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		switch {
		case pod.DeletionTimestamp != nil && !ended:
			terminatePod(&pod, 143)
			err = c.client.Status().Update(ctx, &pod)
		case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0:
			err = c.client.Delete(ctx, &pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		case pod.Status.Phase == corev1.PodPending:
			err = c.startPod(ctx, &pod)
		default:
			continue
		}
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return false, err
		}
		busy = true
	}
	return busy, nil
}

func (c *Cluster) startPod(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Name: "node-1"}}
		if affinity := pod.Spec.Affinity; affinity != nil { // Only a DaemonSet's Pods have an affinity, which names their Node.
			binding.Target.Name = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
		}
		if err := c.client.SubResource("binding").Create(ctx, pod, binding); err != nil {
			return err
		}
		if err := c.client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
	}
	// The API server rejects a loopback address in Endpoints. So use 198.18.0.0/16, which is reserved for tests; nothing dials it.
	n := crc32.ChecksumIEEE([]byte(pod.UID))
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, fmt.Sprintf("198.18.%d.%d", byte(n>>8), byte(n))
	switch image := pod.Spec.Containers[0].Image; {
	case image == "done":
		terminatePod(pod, 0)
	case image == "fail":
		terminatePod(pod, 1)
	case !strings.HasPrefix(image, "stuck"):
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	}
	return c.client.Status().Update(ctx, pod)
}

func terminatePod(pod *corev1.Pod, code int32) {
	pod.Status.Phase, pod.Status.Conditions = corev1.PodFailed, nil
	if code == 0 {
		pod.Status.Phase = corev1.PodSucceeded
	}
	ended := &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Now()}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: ended}}}
}
