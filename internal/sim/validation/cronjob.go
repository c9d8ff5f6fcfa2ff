package validation

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

func checkCronJob(root fieldValidator, job *batchv1.CronJob) {
	p, spec := root.child("spec"), &job.Spec
	p.child("schedule").requiredFormat(spec.Schedule, cronSchedule)
	nilOrNonNegative(p.child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	if spec.TimeZone != nil {
		p.child("timeZone").checkFormat(*spec.TimeZone, timeZone)
	}
	requiredOneOf(p.child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	nilOrNonNegative(p.child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	nilOrNonNegative(p.child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)

	at, template := p.child("jobTemplate", "spec"), &spec.JobTemplate.Spec
	checkJobSpec(at, template)
	if template.Selector != nil {
		at.child("selector").invalid(template.Selector, "`selector` will be auto-generated")
	}
	if ptr.Deref(template.ManualSelector, false) {
		oneOf(at.child("manualSelector"), "true", "nil", "false")
	}
}

// checkCronJobName limits a CronJob's name to 52 characters, which leaves room for the
// suffix of its Jobs' names.
func checkCronJobName(root fieldValidator, job *batchv1.CronJob) {
	if len(job.Name) > 52 {
		root.child("metadata", "name").invalid(job.Name, "must be no more than 52 characters")
	}
}

func cronSchedule(schedule string) []string {
	if strings.Contains(schedule, "TZ") {
		return []string{"cannot use TZ or CRON_TZ in schedule, use timeZone field instead"}
	}
	if _, err := cron.ParseStandard(schedule); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func timeZone(name string) []string {
	if name == "" {
		return []string{"timeZone must be nil or non-empty string"}
	}
	if strings.EqualFold(name, "Local") {
		return []string{"timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"}
	}
	if _, err := time.LoadLocation(name); err != nil {
		return []string{err.Error()}
	}
	return nil
}
