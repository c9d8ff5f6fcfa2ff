package builtin

import (
	"maps"
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var jobRules = rules[*batchv1.Job]{
	defaults:           defaultJob,
	dropUnknownFields:  func(job *batchv1.Job, in fieldPath) { dropUnknownInJobSpec(&job.Spec, in.child("spec")) },
	dropDisabledFields: func(job *batchv1.Job) { dropDisabledInPodSpec(&job.Spec.Template.Spec) },
	spec:               accessorFor(func(job *batchv1.Job) *batchv1.JobSpec { return &job.Spec }),
	status:             accessorFor(func(job *batchv1.Job) *batchv1.JobStatus { return &job.Status }),
	tracksGeneration:   true,
	create:             generateJobSelector,
}

var cronJobRules = rules[*batchv1.CronJob]{
	defaults: func(c *batchv1.CronJob) {
		setIfZero(&c.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		setIfNil(&c.Spec.Suspend, false)
		setIfNil(&c.Spec.SuccessfulJobsHistoryLimit, 3)
		setIfNil(&c.Spec.FailedJobsHistoryLimit, 1)
		defaultJobTemplate(&c.Spec.JobTemplate.Spec)
	},
	dropUnknownFields: func(c *batchv1.CronJob, in fieldPath) {
		dropUnknownInJobSpec(&c.Spec.JobTemplate.Spec, in.child("spec.jobTemplate.spec"))
	},
	dropDisabledFields: func(c *batchv1.CronJob) { dropDisabledInPodSpec(&c.Spec.JobTemplate.Spec.Template.Spec) },
	spec:               accessorFor(func(c *batchv1.CronJob) *batchv1.CronJobSpec { return &c.Spec }),
	status:             accessorFor(func(c *batchv1.CronJob) *batchv1.CronJobStatus { return &c.Status }),
	tracksGeneration:   true,
}

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Parallelism == nil {
		setIfNil(&spec.Completions, 1)
	}
	setIfNil(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		setIfNil(&spec.BackoffLimit, math.MaxInt32)
	}
	setIfNil(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		setIfNil(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	setIfNil(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	setIfNil(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	setIfNil(&spec.Suspend, false)
	setIfNil(&spec.ManualSelector, false)
	if len(job.Labels) == 0 {
		// The Job and its template share one map of labels, as on the server, so that the Job
		// also gets the labels that generateJobSelector adds to the template.
		job.Labels = spec.Template.Labels
	}
	defaultJobTemplate(spec)
}

// defaultJobTemplate sets the defaults that a Job and a CronJob's jobTemplate share.
func defaultJobTemplate(spec *batchv1.JobSpec) {
	if spec.PodFailurePolicy != nil {
		forEach(spec.PodFailurePolicy.Rules, func(rule *batchv1.PodFailurePolicyRule) {
			forEach(rule.OnPodConditions, func(pattern *batchv1.PodFailurePolicyOnPodConditionsPattern) {
				setIfZero(&pattern.Status, corev1.ConditionTrue)
			})
		})
	}
	defaultPodSpec(&spec.Template.Spec)
}

func dropUnknownInJobSpec(spec *batchv1.JobSpec, in fieldPath) {
	dropField(in, "scheduling", spec)
	dropUnknownInPodSpec(&spec.Template.Spec, in.child("template.spec"))
}

// generateJobSelector gives a Job a selector and Pod labels made from its UID.
// Values that the client set are kept, and checked by validation.
func generateJobSelector(job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManualSelector, false) {
		return
	}
	template, uid := &job.Spec.Template, string(job.UID)
	template.Labels = withDefaultEntries(template.Labels, map[string]string{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name,
		batchv1.ControllerUidLabel: uid, "controller-uid": uid,
	})
	if len(job.Labels) == 0 {
		job.Labels = template.Labels
	}
	job.Labels = maps.Clone(job.Labels)
	setIfNil(&job.Spec.Selector, metav1.LabelSelector{})
	selector := job.Spec.Selector
	selector.MatchLabels = withDefaultEntries(selector.MatchLabels, map[string]string{batchv1.ControllerUidLabel: uid})
}

func withDefaultEntries(entries, defaults map[string]string) map[string]string {
	for key, value := range defaults {
		if _, ok := entries[key]; !ok {
			entries = withEntry(entries, key, value)
		}
	}
	return entries
}
