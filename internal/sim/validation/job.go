package validation

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func isIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func checkJob(root fieldValidator, job *batchv1.Job) {
	p, spec := root.child("spec"), &job.Spec
	checkJobSpec(p, spec)
	checkGeneratedSelector(root, job)
	if isIndexed(spec) && ptr.Deref(spec.Completions, 0) > 0 {
		if hostname := fmt.Sprint(job.Name, "-", *spec.Completions-1); len(dnsLabel(hostname)) > 0 {
			root.child("metadata", "name").invalid(job.Name, "will not able to create pod with invalid DNS label: "+hostname)
		}
	}
	if spec.Selector == nil {
		p.child("selector").required("")
	}
	p.child("selector").labelSelector(spec.Selector)
	if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil && !selector.Matches(labels.Set(spec.Template.Labels)) {
		p.child("template", "metadata", "labels").invalid(spec.Template.Labels, selectorMismatchMessage)
	}
}

// checkJobSpec validates the spec of a Job, or of a CronJob's jobTemplate.
func checkJobSpec(p fieldValidator, spec *batchv1.JobSpec) {
	nilOrNonNegative(p.child("parallelism"), spec.Parallelism)
	nilOrNonNegative(p.child("completions"), spec.Completions)
	nilOrNonNegative(p.child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	nilOrNonNegative(p.child("backoffLimit"), spec.BackoffLimit)
	nilOrNonNegative(p.child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	checkJobIndexing(p, spec)
	if spec.ManagedBy != nil {
		p.child("managedBy").maxLength(*spec.ManagedBy, 63)
		p.add(validation.IsDomainPrefixedPath(p.path.Child("managedBy"), *spec.ManagedBy)...)
	}
	if spec.PodFailurePolicy == nil {
		nilOrOneOf(p.child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed, batchv1.TerminatingOrFailed)
	} else {
		nilOrOneOf(p.child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)
		checkFailureRules(p.child("podFailurePolicy", "rules"), spec)
	}
	checkTemplate(p.child("template"), &spec.Template)
	switch at, policy := p.child("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // an unset restartPolicy defaults to Always, so report the field as missing
		at.required(`valid values: "OnFailure", "Never"`)
	case policy == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		at.invalid(policy, `only "Never" is supported when podFailurePolicy is specified`)
	default:
		oneOf(at, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
}

func checkJobIndexing(p fieldValidator, spec *batchv1.JobSpec) {
	nilOrOneOf(p.child("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	nilOrNonNegative(p.child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	nilOrNonNegative(p.child("maxFailedIndexes"), spec.MaxFailedIndexes)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		p.child("backoffLimitPerIndex").required("when maxFailedIndexes is specified")
	}
	if isIndexed(spec) {
		if spec.Completions == nil {
			p.child("completions").required("when completion mode is Indexed")
		} else if ptr.Deref(spec.MaxFailedIndexes, *spec.Completions) > *spec.Completions {
			p.child("maxFailedIndexes").invalid(*spec.MaxFailedIndexes, "must be less than or equal to completions")
		}
		const maxIndexes = 100_000
		if ptr.Deref(spec.Parallelism, 0) > maxIndexes {
			p.child("parallelism").invalid(*spec.Parallelism, "must be less than or equal to 100000 when completion mode is Indexed")
		}
		maxFailed := int32(maxIndexes)
		if ptr.Deref(spec.Completions, 0) > maxIndexes && spec.BackoffLimitPerIndex != nil {
			maxFailed = 10_000
			if spec.MaxFailedIndexes == nil {
				p.child("maxFailedIndexes").required("must be specified when completions is above 100000")
			}
			if ptr.Deref(spec.Parallelism, 0) > 10_000 {
				p.child("parallelism").invalid(*spec.Parallelism, "must be less than or equal to 10000 when completions are above 100000 and used with backoff limit per index")
			}
		}
		if ptr.Deref(spec.MaxFailedIndexes, 0) > maxFailed {
			p.child("maxFailedIndexes").invalid(*spec.MaxFailedIndexes, fmt.Sprint("must be less than or equal to ", maxFailed))
		}
		if spec.SuccessPolicy != nil {
			checkSuccessRules(p.child("successPolicy", "rules"), spec.SuccessPolicy.Rules, ptr.Deref(spec.Completions, 0))
		}
		return
	}
	for _, m := range []optionalField{
		{"backoffLimitPerIndex", spec.BackoffLimitPerIndex != nil},
		{"maxFailedIndexes", spec.MaxFailedIndexes != nil},
		{"successPolicy", spec.SuccessPolicy != nil},
	} {
		if m.set && ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.NonIndexedCompletion {
			p.child(m.name).invalid(field.OmitValueType{}, "requires indexed completion mode")
		}
	}
}

// checkGeneratedSelector requires a Job's selector and Pod labels to match its own name and UID, unless manualSelector is
// set. This refuses a manifest that was copied from another Job.
func checkGeneratedSelector(root fieldValidator, job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManualSelector, false) || job.Spec.Selector == nil {
		return
	}
	generated := labels.Set{
		"job-name": job.Name, batchv1.JobNameLabel: job.Name,
		"controller-uid": string(job.UID), batchv1.ControllerUidLabel: string(job.UID),
	}
	for _, key := range sortedKeys(generated) {
		if value, ok := job.Spec.Template.Labels[key]; !ok {
			root.child("spec", "template", "metadata", "labels").key(key).required(fmt.Sprintf("must be '%s'", generated[key]))
		} else if value != generated[key] {
			root.child("spec", "template", "metadata", "labels").key(key).invalid(job.Spec.Template.Labels, fmt.Sprintf("must be '%s'", generated[key]))
		}
	}
	if selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector); err == nil && !selector.Matches(generated) {
		root.child("spec", "selector").invalid(job.Spec.Selector, "`selector` not auto-generated")
	}
}

func checkJobUpdate(root fieldValidator, job, old *batchv1.Job) {
	p, updated, before := root.child("spec"), &job.Spec, &old.Spec
	if !isIndexed(updated) {
		p.child("completions").immutable(updated.Completions, before.Completions)
	} else if updated.Completions != nil && !ptr.Equal(updated.Completions, before.Completions) && !ptr.Equal(updated.Completions, updated.Parallelism) {
		p.child("completions").invalid(*updated.Completions, "can only be modified in tandem with spec.parallelism")
	}
	p.child("selector").immutable(updated.Selector, before.Selector)
	p.child("template").immutable(&updated.Template, templateAfterAllowedChanges(old, &updated.Template))
	p.child("completionMode").immutable(updated.CompletionMode, before.CompletionMode)
	p.child("podFailurePolicy").immutable(updated.PodFailurePolicy, before.PodFailurePolicy)
	p.child("backoffLimitPerIndex").immutable(updated.BackoffLimitPerIndex, before.BackoffLimitPerIndex)
	p.child("managedBy").immutable(updated.ManagedBy, before.ManagedBy)
	p.child("successPolicy").immutable(updated.SuccessPolicy, before.SuccessPolicy)
}

// templateAfterAllowedChanges returns the old Pod template with the changes that an update may make.
// Only a suspended Job that never started may change its scheduling fields, labels and annotations.
func templateAfterAllowedChanges(old *batchv1.Job, wanted *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	template := old.Spec.Template
	if ptr.Deref(old.Spec.Suspend, false) && old.Status.StartTime == nil {
		template.Labels, template.Annotations = wanted.Labels, wanted.Annotations
		template.Spec.NodeSelector, template.Spec.Tolerations = wanted.Spec.NodeSelector, wanted.Spec.Tolerations
		template.Spec.SchedulingGates = wanted.Spec.SchedulingGates
		template.Spec.Affinity = withNodeAffinityOf(wanted.Spec.Affinity, template.Spec.Affinity)
	}
	return &template
}
