package kubecontrollers

import (
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

var jobPods = controllerRefManager[*batchv1.Job, *corev1.Pod]{
	parentKind: jobKind, childKind: podKind,
	selectorOf: func(job *batchv1.Job) func(*corev1.Pod) bool { return matchesSelector[*corev1.Pod](job.Spec.Selector) },
}

func jobController() controller.Controller {
	return &funcController{
		name:      "job-controller",
		watches:   watches{jobKind: enqueueJobOrItsPods, podKind: enqueueForJobPod},
		syncFuncs: syncFuncs{jobKind: syncWithRequeue(syncJob), podKind: syncWithoutRequeue(syncOrphanJobPod)},
	}
}

// enqueueJobOrItsPods queues a Job or, if it is gone, its Pods that still have the tracking finalizer.
func enqueueJobOrItsPods(reader controller.Reader, event controller.Event) []controller.Key {
	keys := enqueueObject(reader, event)
	if event.New == nil {
		for _, pod := range slicesx.Filter(controlledBy[*corev1.Pod](reader, event.Old), hasTrackingFinalizer) {
			keys = append(keys, keyOf(podKind, pod.Namespace, pod.Name))
		}
	}
	return keys
}

func enqueueForJobPod(reader controller.Reader, event controller.Event) []controller.Key {
	keys := jobPods.enqueueForChild(reader, event)
	if pod, ok := event.New.(*corev1.Pod); ok && isTrackedWithoutJob(reader, pod) {
		keys = append(keys, enqueueObject(reader, event)...)
	}
	return keys
}

// hasTrackingFinalizer reports whether a Pod has the batch.kubernetes.io/job-tracking finalizer, which stays until the Job has counted
// the Pod.
func hasTrackingFinalizer(pod *corev1.Pod) bool {
	return hasFinalizer(pod, batchv1.JobTrackingFinalizer)
}

func isTrackedWithoutJob(reader controller.Reader, pod *corev1.Pod) bool {
	if !hasTrackingFinalizer(pod) {
		return false
	}
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && ownerKind(ref) != jobKind {
		return false
	}
	_, owned := controllerOf[*batchv1.Job](reader, pod, jobKind)
	return !owned
}

func syncOrphanJobPod(writer controller.Client, pod *corev1.Pod) error {
	if isTrackedWithoutJob(writer, pod) {
		return dropFinalizer(writer, pod, batchv1.JobTrackingFinalizer, "its Job is gone")
	}
	return jobPods.syncOrphan(writer, pod)
}

func hasExternalController(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName
}

// jobSync holds the state of one sync of a Job.
type jobSync struct {
	writer controller.Client
	job    *batchv1.Job
	status *batchv1.JobStatus
	// pods holds all the Job's Pods. active holds the Pods that have not finished and are not being deleted.
	pods, active []*corev1.Pod
	// deletedPods counts the Pods that this sync has deleted.
	deletedPods int32
	// completed and failed hold the completion indexes of an Indexed Job that have succeeded, or failed for good. Neither
	// gets another Pod.
	completed, failed sets.Set[int]
	// failJobMessage describes the Pod failure, if any, for which podFailurePolicy fails the Job.
	failJobMessage string
	requeueAfter   time.Duration
}

func syncJob(writer controller.Client, job *batchv1.Job) (time.Duration, error) {
	if hasExternalController(job) {
		return 0, nil
	}
	pods, err := jobPods.claim(writer, job, job.Status.StartTime == nil)
	if err != nil {
		return 0, err
	}
	if finishedCondition(job) != nil || isDeleting(job) {
		return 0, removeTrackingFinalizers(writer, pods, "its Job has ended")
	}
	j := &jobSync{writer: writer, job: job, status: job.Status.DeepCopy(), pods: pods, active: slicesx.Filter(pods, podActive)}
	ended := j.countFinishedPods()
	j.setSuspendedCondition()
	err = j.manageOrFinish()
	if saveErr := j.saveStatus(); saveErr != nil {
		return 0, errors.Join(err, saveErr)
	}
	return j.requeueAfter, errors.Join(err, removeTrackingFinalizers(writer, ended, "its Job has counted it"))
}

func removeTrackingFinalizers(writer controller.Client, pods []*corev1.Pod, reason string) error {
	for _, pod := range slicesx.Filter(pods, hasTrackingFinalizer) {
		if err := dropFinalizer(writer, pod, batchv1.JobTrackingFinalizer, reason); err != nil {
			return err
		}
	}
	return nil
}

// countFinishedPods counts each finished Pod exactly once, in Kubernetes' three steps. First the Pod's UID goes into
// status.uncountedTerminatedPods. Then the Pod loses its tracking finalizer. Last, a later sync removes the UID and raises
// status.succeeded or status.failed. It returns the Pods whose finalizers the caller should now remove.
func (j *jobSync) countFinishedPods() []*corev1.Pod {
	stillTracked := sets.New[types.UID]()
	for _, pod := range slicesx.Filter(j.pods, hasTrackingFinalizer) {
		stillTracked.Insert(pod.UID)
	}
	last := ptr.Deref(j.status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	uncounted := &batchv1.UncountedTerminatedPods{Succeeded: slicesx.Filter(last.Succeeded, stillTracked.Has), Failed: slicesx.Filter(last.Failed, stillTracked.Has)}
	j.status.Succeeded += int32(len(last.Succeeded) - len(uncounted.Succeeded))
	j.status.Failed += int32(len(last.Failed) - len(uncounted.Failed))
	j.status.UncountedTerminatedPods = uncounted
	j.completed, j.failed = parseIndexes(j.status.CompletedIndexes), parseIndexes(ptr.Deref(j.status.FailedIndexes, ""))

	listed := sets.New(slices.Concat(uncounted.Succeeded, uncounted.Failed)...)
	ended := slicesx.Filter(j.pods, func(pod *corev1.Pod) bool {
		return hasTrackingFinalizer(pod) && (pod.Status.Phase == corev1.PodSucceeded || j.podFailed(pod))
	})
	for _, pod := range ended {
		switch {
		case listed.Has(pod.UID):
		case j.podFailed(pod):
			j.countFailure(pod)
		case j.indexed():
			j.completed.Insert(indexOf(pod))
		default:
			uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
		}
	}
	j.recordIndexes()
	return ended
}

// podFailed reports whether a Pod counts as failed. A terminating Pod counts too, unless the Job's podReplacementPolicy is Failed.
func (j *jobSync) podFailed(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || terminating(pod) && !j.awaitsTermination()
}

func (j *jobSync) awaitsTermination() bool {
	return ptr.Deref(j.job.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

func terminating(pod *corev1.Pod) bool { return isDeleting(pod) && !podFinished(pod) }

func (j *jobSync) successes() int32 {
	return j.status.Succeeded + int32(len(j.status.UncountedTerminatedPods.Succeeded))
}

func (j *jobSync) failures() int32 {
	return j.status.Failed + int32(len(j.status.UncountedTerminatedPods.Failed))
}

func (j *jobSync) suspended() bool { return ptr.Deref(j.job.Spec.Suspend, false) }

// setSuspendedCondition updates the Suspended condition. When the Job starts or resumes, it also sets status.startTime, which restarts the
// countdown of activeDeadlineSeconds.
func (j *jobSync) setSuspendedCondition() {
	switch was := jobCondition(j.status, batchv1.JobSuspended) != nil; {
	case j.suspended():
		if !was {
			j.setCondition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
		}
	case was:
		j.setCondition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		j.status.StartTime = new(apiNow())
	case j.status.StartTime == nil:
		j.status.StartTime = new(apiNow())
	}
}

func (j *jobSync) manageOrFinish() error {
	target := j.outcomeCondition()
	if target == nil {
		return j.managePods()
	}
	if err := j.deletePods(j.active, "its Job is ending: "+target.Reason, false); err != nil {
		return err
	}
	if j.deletedPods > 0 || slices.ContainsFunc(j.pods, func(pod *corev1.Pod) bool { return hasTrackingFinalizer(pod) || terminating(pod) }) {
		return nil
	}
	if target.Type == batchv1.JobFailureTarget {
		j.setCondition(batchv1.JobFailed, corev1.ConditionTrue, target.Reason, target.Message)
	} else {
		j.setCondition(batchv1.JobComplete, corev1.ConditionTrue, target.Reason, target.Message)
		j.status.CompletionTime = new(apiNow())
	}
	return nil
}

func (j *jobSync) saveStatus() error {
	j.status.Active = int32(len(j.active))
	j.status.Ready = new(count(j.active, podReady))
	j.status.Terminating = new(count(j.pods, terminating) + j.deletedPods)
	if semanticEqual(j.status, &j.job.Status) {
		return nil
	}
	reason := fmt.Sprintf("%d active, %d succeeded and %d failed", j.status.Active, j.successes(), j.failures())
	return updateStatus(j.writer, j.job, reason, func(job *batchv1.Job) { job.Status = *j.status })
}

// jobCondition returns the first condition that has one of the types and is True, or nil.
func jobCondition(status *batchv1.JobStatus, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range status.Conditions {
		if condition.Status == corev1.ConditionTrue && slices.Contains(kinds, condition.Type) {
			return &status.Conditions[i]
		}
	}
	return nil
}

// finishedCondition returns a Job's Complete or Failed condition, or nil if the Job has not finished.
func finishedCondition(job *batchv1.Job) *batchv1.JobCondition {
	return jobCondition(&job.Status, batchv1.JobComplete, batchv1.JobFailed)
}

func (j *jobSync) setCondition(kind batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	now := apiNow()
	condition := batchv1.JobCondition{Type: kind, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
	if i := slices.IndexFunc(j.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind }); i >= 0 {
		j.status.Conditions[i] = condition
	} else {
		j.status.Conditions = append(j.status.Conditions, condition)
	}
}
