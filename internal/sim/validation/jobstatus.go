package validation

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func jobConditionTrue(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

func checkJobStatus(root fieldValidator, job, old *batchv1.Job) {
	p, status := root.child("status"), &job.Status
	checkCounts(p, statusCount{"active", status.Active}, statusCount{"succeeded", status.Succeeded}, statusCount{"failed", status.Failed})
	nilOrNonNegative(p.child("ready"), status.Ready)
	nilOrNonNegative(p.child("terminating"), status.Terminating)
	if status.Ready != nil && *status.Ready > status.Active {
		p.child("ready").invalid(*status.Ready, "cannot set more ready pods than active")
	}
	// completedIndexes is validated only when it changes, because scaling an Indexed Job down can leave it out of range.
	if indexes := status.CompletedIndexes; indexes != "" && !isIndexed(&job.Spec) {
		p.child("completedIndexes").invalid(indexes, "cannot set non-empty completedIndexes when non-indexed completion mode")
	} else if indexes != old.Status.CompletedIndexes {
		p.child("completedIndexes").indexes(indexes, ptr.Deref(job.Spec.Completions, 0))
	}
	checkFailedIndexes(p.child("failedIndexes"), job, old)
	checkUncountedPods(p.child("uncountedTerminatedPods"), job)
	checkJobOutcome(p, job)
	if jobConditionTrue(job, batchv1.JobComplete) || jobConditionTrue(job, batchv1.JobFailed) {
		checkFinishedJob(p, job)
	}
	checkJobProgress(p, job, old)
}

func checkFailedIndexes(p fieldValidator, job, old *batchv1.Job) {
	indexes, completions := job.Status.FailedIndexes, ptr.Deref(job.Spec.Completions, 0)
	if indexes == nil || ptr.Equal(indexes, old.Status.FailedIndexes) && job.Status.CompletedIndexes == old.Status.CompletedIndexes {
		return
	}
	if job.Spec.BackoffLimitPerIndex == nil {
		p.invalid(*indexes, "cannot set non-null failedIndexes when backoffLimitPerIndex is null")
	} else if completed, _ := parseIndexes(job.Status.CompletedIndexes, completions); p.indexes(*indexes, completions).overlaps(completed) {
		p.invalid(*indexes, "failedIndexes and completedIndexes overlap")
	}
}

func checkUncountedPods(p fieldValidator, job *batchv1.Job) {
	pods := job.Status.UncountedTerminatedPods
	if pods == nil {
		return
	}
	var listed seenValues[types.UID]
	check := func(name string, uids []types.UID) {
		for i, uid := range uids {
			if uid == "" {
				p.child(name).index(i).invalid(uid, "must not be empty")
			} else {
				listed.checkUnique(p.child(name).index(i), uid)
			}
		}
	}
	check("succeeded", pods.Succeeded)
	check("failed", pods.Failed)
	if len(pods.Succeeded)+len(pods.Failed) > 0 && (jobConditionTrue(job, batchv1.JobComplete) || jobConditionTrue(job, batchv1.JobFailed)) {
		p.invalid(pods, "must be empty for finished job")
	}
}

func checkJobOutcome(p fieldValidator, job *batchv1.Job) {
	refuse := func(detail string) { p.child("conditions").invalid(field.OmitValueType{}, detail) }
	complete, failing := jobConditionTrue(job, batchv1.JobComplete), jobConditionTrue(job, batchv1.JobFailureTarget)
	if complete && !jobConditionTrue(job, batchv1.JobSuccessCriteriaMet) {
		refuse("cannot set Complete=True condition without the SuccessCriteriaMet=true condition")
	}
	if jobConditionTrue(job, batchv1.JobFailed) && !failing {
		refuse("cannot set Failed=True condition without the FailureTarget=true condition")
	}
	if complete && failing {
		refuse("cannot set Complete=True and FailureTarget=true conditions")
	}
	if jobConditionTrue(job, batchv1.JobSuccessCriteriaMet) && (failing || jobConditionTrue(job, batchv1.JobFailed)) {
		refuse("cannot set SuccessCriteriaMet=True and Failed=True or FailureTarget=True conditions")
	}
	switch end := job.Status.CompletionTime; {
	case end == nil && complete:
		p.child("completionTime").required("completionTime is required for Complete jobs")
	case end != nil && !complete:
		p.child("completionTime").invalid(end, "cannot set completionTime when there is no Complete=True condition")
	case end.Before(job.Status.StartTime):
		p.child("completionTime").invalid(end, "must be equal to or after `startTime`")
	}
}

func checkFinishedJob(p fieldValidator, job *batchv1.Job) {
	status := &job.Status
	if status.Active > 0 {
		p.child("active").invalid(status.Active, "active>0 is invalid for finished job")
	}
	if ptr.Deref(status.Terminating, 0) > 0 {
		p.child("terminating").invalid(status.Terminating, "terminating>0 is invalid for finished job")
	}
	neverRuns := ptr.Deref(job.Spec.Suspend, false) && ptr.Deref(job.Spec.Completions, 1) == 0
	if status.StartTime == nil && !neverRuns {
		p.child("startTime").required("startTime is required for finished job")
	}
}

// checkJobProgress rejects a status update that undoes a Job's progress.
func checkJobProgress(p fieldValidator, job, old *batchv1.Job) {
	updated, before := &job.Status, &old.Status
	for _, kind := range []batchv1.JobConditionType{batchv1.JobFailed, batchv1.JobComplete, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet} {
		if jobConditionTrue(old, kind) && !jobConditionTrue(job, kind) {
			p.child("conditions").invalid(field.OmitValueType{}, fmt.Sprintf("cannot disable the terminal %s=True condition", kind))
		}
	}
	if updated.Failed < before.Failed {
		p.child("failed").invalid(updated.Failed, "cannot decrease the failed counter")
	}
	elastic := isIndexed(&job.Spec) && ptr.Equal(job.Spec.Completions, job.Spec.Parallelism)
	if updated.Succeeded < before.Succeeded && !elastic {
		p.child("succeeded").invalid(updated.Succeeded, "cannot decrease the succeeded counter")
	}
	if before.CompletionTime != nil && updated.CompletionTime != nil {
		p.child("completionTime").immutable(updated.CompletionTime, before.CompletionTime)
	}
	resumed := jobConditionTrue(old, batchv1.JobSuspended) && !jobConditionTrue(job, batchv1.JobSuspended)
	if before.StartTime != nil && !before.StartTime.Equal(updated.StartTime) && !ptr.Deref(job.Spec.Suspend, false) && !resumed {
		p.child("startTime").required("startTime cannot be removed for unsuspended job")
	}
}
