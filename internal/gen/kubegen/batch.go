package kubegen

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func (g Gen) jobSpec() batchv1.JobSpec {
	spec := batchv1.JobSpec{
		Template:                g.PodTemplateSpec(),
		Parallelism:             optional(g, g.count),
		Completions:             optional(g, g.count),
		BackoffLimit:            optional(g, g.count),
		ActiveDeadlineSeconds:   oneOfOrNil[int64](g, 600),
		TTLSecondsAfterFinished: optional(g, g.count),
		Suspend:                 g.optionalBool(),
		CompletionMode:          oneOfOrNil(g, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion),
		PodReplacementPolicy:    oneOfOrNil(g, batchv1.Failed),
		ManagedBy:               rarelySet(g, func() string { return "example.com/queue" }),
	}
	spec.Template.Spec.RestartPolicy = oneOf(g, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure)
	neverRestarts := spec.Template.Spec.RestartPolicy == corev1.RestartPolicyNever
	if neverRestarts && g.oneInTwo() {
		spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: oneOrTwo(g, g.failureRule)}
	}
	if ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion {
		spec.Completions = new(2 + g.count())
		spec.SuccessPolicy = oneOfOrNil(g, batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededIndexes: new("0-1")}}})
		if neverRestarts && g.oneInTwo() {
			spec.BackoffLimitPerIndex, spec.MaxFailedIndexes = new(g.count()), oneOfOrNil[int32](g, 1)
		}
	}
	return spec
}

func (g Gen) failureRule() batchv1.PodFailurePolicyRule {
	rule := batchv1.PodFailurePolicyRule{Action: oneOf(g, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)}
	if g.oneInTwo() {
		rule.OnPodConditions = []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: oneOfOrZero(g, corev1.ConditionFalse)}}
	} else {
		rule.OnExitCodes = &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: firstAndSubset[int32](g, 1, 42)}
	}
	return rule
}

func (g Gen) job(job *batchv1.Job) {
	job.Spec = g.jobSpec()
	if g.oneInFour() {
		job.Spec.ManualSelector, job.Spec.Selector, job.Spec.Template.Labels = new(true), selector(), selectorLabels()
	}
}

func (g Gen) updateJob(job *batchv1.Job) {
	job.Spec.Parallelism, job.Spec.Suspend = new(g.count()), g.optionalBool()
	job.Spec.TTLSecondsAfterFinished = optional(g, g.count)
}

func (g Gen) jobStatus(job *batchv1.Job) {
	job.Status = batchv1.JobStatus{Active: g.count(), Terminating: optional(g, g.count), StartTime: optional(g, g.time)}
}

func (g Gen) cronJob(cronJob *batchv1.CronJob) {
	cronJob.Spec = batchv1.CronJobSpec{
		Schedule:                   oneOf(g, "0 * * * *", "*/5 * * * *", "@daily"),
		JobTemplate:                batchv1.JobTemplateSpec{ObjectMeta: g.templateMeta(), Spec: g.jobSpec()},
		TimeZone:                   oneOfOrNil(g, "Etc/UTC"),
		StartingDeadlineSeconds:    oneOfOrNil[int64](g, 60),
		ConcurrencyPolicy:          oneOfOrZero(g, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent),
		Suspend:                    g.optionalBool(),
		SuccessfulJobsHistoryLimit: optional(g, g.count),
		FailedJobsHistoryLimit:     optional(g, g.count),
	}
}

func (g Gen) cronJobStatus(cronJob *batchv1.CronJob) {
	cronJob.Status = batchv1.CronJobStatus{Active: upTo(g, 1, g.objectReference), LastScheduleTime: optional(g, g.time)}
}
