package kubecontrollers

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// A Job replaces a failed Pod after a delay that doubles with each failure in a row.
const (
	firstRetryDelay = 10 * time.Second
	maxRetryDelay   = 10 * time.Minute
)

// managePods brings the number of active Pods to what the Job needs now.
func (j *jobSync) managePods() error {
	if j.suspended() {
		return j.deletePods(j.active, "its Job is suspended", true)
	}
	if err := j.deletePods(j.podsWithBadIndex(), "its completion index is out of range or taken", true); err != nil {
		return err
	}
	wanted := j.wantedActive()
	reason := fmt.Sprintf("the Job wants %d active and %s", wanted, countPhrase(len(j.active), "Pod"))
	if excess := len(j.active) - wanted; excess > 0 {
		sortForDeletion(j.active, nil)
		return j.deletePods(j.active[:excess], reason, true)
	}
	missing := min(wanted-len(j.active), burstReplicas)
	if j.awaitsTermination() {
		missing -= int(count(j.pods, terminating))
	}
	if missing <= 0 || namespaceTerminating(j.writer, j.job.Namespace) || j.job.Spec.BackoffLimitPerIndex == nil && j.backingOff(j.pods) {
		return nil
	}
	for _, pod := range j.newPods(missing) {
		created, err := createObject(j.writer, pod, reason)
		if err != nil {
			return err
		}
		j.active = append(j.active, created)
	}
	return nil
}

func (j *jobSync) wantedActive() int {
	parallelism := int(ptr.Deref(j.job.Spec.Parallelism, 1))
	switch {
	case j.job.Spec.Completions != nil:
		return max(min(parallelism, j.completions()-int(j.successes())), 0)
	case j.successes() > 0:
		return len(j.active) // with no spec.completions, no further Pod starts once one has succeeded
	}
	return parallelism
}

// deletePods deletes some of the Job's active Pods. With skipCounting, it first removes their tracking finalizers, so that
// they do not count as failures.
func (j *jobSync) deletePods(pods []*corev1.Pod, reason string, skipCounting bool) error {
	for _, pod := range slices.Clone(pods) {
		if skipCounting {
			if err := removeTrackingFinalizers(j.writer, []*corev1.Pod{pod}, reason); err != nil {
				return err
			}
		}
		if err := deleteObject(j.writer, pod, reason); err != nil {
			return err
		}
		j.active = slices.DeleteFunc(j.active, func(p *corev1.Pod) bool { return p == pod })
		j.deletedPods++
	}
	return nil
}

// backingOff reports whether the Job must still wait before it replaces a failed Pod. The length of the wait depends on how many of the
// given Pods failed in a row. If the Job must wait, it is requeued for when the wait ends.
func (j *jobSync) backingOff(pods []*corev1.Pod) bool {
	var lastSuccess, lastFailure time.Time
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded && podFinishTime(pod).After(lastSuccess) {
			lastSuccess = podFinishTime(pod)
		}
	}
	inARow := 0
	for _, pod := range slicesx.Filter(pods, j.podFailed) {
		// Do not count a terminating Pod that has no tracking finalizer. The Job controller itself deleted it, as when the Job is
		// suspended, so it has not failed.
		if end := podFinishTime(pod); end.After(lastSuccess) && (hasTrackingFinalizer(pod) || !isDeleting(pod)) {
			inARow++
			lastFailure = slices.MaxFunc([]time.Time{lastFailure, end}, time.Time.Compare)
		}
	}
	if inARow == 0 {
		return false
	}
	left := time.Until(lastFailure.Add(min(firstRetryDelay<<min(inARow-1, 10), maxRetryDelay)))
	j.requeueAfter = shorterDelay(j.requeueAfter, left)
	return left > 0
}

// podFinishTime returns when a Pod's last container ended. If no container has ended, it returns when the Pod was deleted
// or, failing that, created.
func podFinishTime(pod *corev1.Pod) time.Time {
	var ends []time.Time
	for _, container := range pod.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil {
			ends = append(ends, ended.FinishedAt.Time)
		}
	}
	switch {
	case len(ends) > 0:
		return slices.MaxFunc(ends, time.Time.Compare)
	case isDeleting(pod):
		return pod.DeletionTimestamp.Add(-seconds(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)))
	}
	return pod.CreationTimestamp.Time
}

func (j *jobSync) newPod() *corev1.Pod {
	pod := podFromTemplate(&j.job.Spec.Template, j.job)
	if !hasTrackingFinalizer(pod) {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
	return pod
}

func (j *jobSync) newPods(limit int) []*corev1.Pod {
	if j.indexed() {
		return j.newIndexedPods(limit)
	}
	pods := make([]*corev1.Pod, limit)
	for i := range pods {
		pods[i] = j.newPod()
	}
	return pods
}
