package kubecontrollers

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// outcomeCondition returns the FailureTarget or SuccessCriteriaMet condition, and sets it if the Job has just
// failed or succeeded. It returns nil while the outcome is undecided.
func (j *jobSync) outcomeCondition() *batchv1.JobCondition {
	decided := func() *batchv1.JobCondition {
		return jobCondition(j.status, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet)
	}
	if decided() != nil {
		return decided()
	}
	if reason, message := j.whyFailed(); reason != "" {
		j.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message)
	} else if reason, message := j.whySucceeded(); reason != "" {
		j.setCondition(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message)
	}
	return decided()
}

func (j *jobSync) whyFailed() (reason, message string) {
	switch spec := &j.job.Spec; {
	case j.failJobMessage != "":
		return batchv1.JobReasonPodFailurePolicy, j.failJobMessage
	case spec.BackoffLimit != nil && j.failures() > *spec.BackoffLimit:
		return batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit"
	case j.pastDeadline():
		return batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline"
	case spec.MaxFailedIndexes != nil && len(j.failed) > int(*spec.MaxFailedIndexes):
		return batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes"
	case len(j.failed) > 0 && len(j.failed)+len(j.completed) >= j.completions():
		return batchv1.JobReasonFailedIndexes, "Job has failed indexes"
	}
	return "", ""
}

func (j *jobSync) pastDeadline() bool {
	deadline := j.job.Spec.ActiveDeadlineSeconds
	if deadline == nil || j.suspended() {
		return false
	}
	left := time.Until(j.status.StartTime.Add(seconds(*deadline)))
	j.requeueAfter = shorterDelay(j.requeueAfter, left)
	return left <= 0
}

func (j *jobSync) whySucceeded() (reason, message string) {
	if policy := j.job.Spec.SuccessPolicy; policy != nil {
		if i := slices.IndexFunc(policy.Rules, j.meetsSuccessRule); i >= 0 {
			return batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", i)
		}
	}
	if len(j.active) == 0 && int(j.successes()) >= j.completions() {
		return batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods"
	}
	return "", ""
}

// completions returns how many of the Job's Pods must succeed. With no spec.completions, one success is enough.
func (j *jobSync) completions() int { return int(ptr.Deref(j.job.Spec.Completions, 1)) }

func (j *jobSync) meetsSuccessRule(rule batchv1.SuccessPolicyRule) bool {
	if rule.SucceededIndexes == nil {
		return rule.SucceededCount != nil && len(j.completed) >= int(*rule.SucceededCount)
	}
	named := parseIndexes(*rule.SucceededIndexes)
	return len(named.Intersection(j.completed)) >= int(ptr.Deref(rule.SucceededCount, int32(len(named))))
}

// countFailure records a failed Pod, unless podFailurePolicy ignores the failure. It also notes whether the failure fails
// the whole Job, or the Pod's completion index.
func (j *jobSync) countFailure(pod *corev1.Pod) {
	action, why := j.failureAction(pod)
	if action == batchv1.PodFailurePolicyActionIgnore {
		return
	}
	j.status.UncountedTerminatedPods.Failed = append(j.status.UncountedTerminatedPods.Failed, pod.UID)
	if action == batchv1.PodFailurePolicyActionFailJob && j.failJobMessage == "" {
		j.failJobMessage = why
	}
	if limit := j.job.Spec.BackoffLimitPerIndex; limit != nil && (action == batchv1.PodFailurePolicyActionFailIndex || earlierFailures(pod) >= int(*limit)) {
		j.failed.Insert(indexOf(pod))
	}
}

func earlierFailures(pod *corev1.Pod) int {
	return intValue(pod.Annotations, batchv1.JobIndexFailureCountAnnotation)
}

// failureAction returns the action of the first podFailurePolicy rule that matches the Pod.
func (j *jobSync) failureAction(pod *corev1.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	for i, rule := range ptr.Deref(j.job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		if what := matchFailureRule(pod, rule); what != "" {
			return rule.Action, fmt.Sprintf("%s matching %s rule at index %d", what, rule.Action, i)
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

// matchFailureRule returns a message that says which of the Pod's conditions or exit codes matches a podFailurePolicy rule, or "" if none
// does.
func matchFailureRule(pod *corev1.Pod, rule batchv1.PodFailurePolicyRule) string {
	for _, pattern := range rule.OnPodConditions {
		if condition := podCondition(&pod.Status, pattern.Type); condition != nil && condition.Status == pattern.Status {
			return fmt.Sprintf("Pod %s/%s has condition %s", pod.Namespace, pod.Name, pattern.Type)
		}
	}
	codes := rule.OnExitCodes
	if codes == nil {
		return ""
	}
	for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		ended := container.State.Terminated
		if ended == nil || ended.ExitCode == 0 || ptr.Deref(codes.ContainerName, container.Name) != container.Name {
			continue
		}
		if slices.Contains(codes.Values, ended.ExitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
			return fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d", container.Name, pod.Namespace, pod.Name, ended.ExitCode)
		}
	}
	return ""
}
