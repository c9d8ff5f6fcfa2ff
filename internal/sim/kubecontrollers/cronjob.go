package kubecontrollers

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

func cronJobController() controller.Controller {
	enqueueOwnerCronJob := func(_ controller.Reader, event controller.Event) []controller.Key {
		return controllersOf(event, cronJobKind)
	}
	return &funcController{
		name:      "cronjob-controller",
		watches:   watches{cronJobKind: enqueueObject, jobKind: enqueueOwnerCronJob},
		syncFuncs: syncFuncs{cronJobKind: syncWithRequeue(syncCronJob)},
	}
}

// cronJobSync holds the state of one sync of a CronJob.
type cronJobSync struct {
	writer  controller.Client
	cronJob *batchv1.CronJob
	status  *batchv1.CronJobStatus
	// active holds the unfinished Jobs that this controller created on schedule. It leaves out Jobs that a user created by hand.
	active []*batchv1.Job
}

func syncCronJob(writer controller.Client, cronJob *batchv1.CronJob) (time.Duration, error) {
	c := &cronJobSync{writer: writer, cronJob: cronJob, status: cronJob.Status.DeepCopy()}
	jobs := controlledBy[*batchv1.Job](writer, cronJob)
	slices.SortFunc(jobs, oldestFirst)
	c.observeJobs(jobs)
	requeueAfter, err := c.startDueJob()
	return requeueAfter, errors.Join(err, c.saveStatus(),
		c.trimHistory(jobs, batchv1.JobComplete, "successfulJobsHistoryLimit", cronJob.Spec.SuccessfulJobsHistoryLimit),
		c.trimHistory(jobs, batchv1.JobFailed, "failedJobsHistoryLimit", cronJob.Spec.FailedJobsHistoryLimit))
}

func (c *cronJobSync) observeJobs(jobs []*batchv1.Job) {
	for _, job := range jobs {
		listed := slices.ContainsFunc(c.status.Active, func(ref corev1.ObjectReference) bool { return ref.UID == job.UID })
		if listed && finishedCondition(job) == nil {
			c.active = append(c.active, job)
		}
		if done := job.Status.CompletionTime; done != nil && (c.status.LastSuccessfulTime == nil || c.status.LastSuccessfulTime.Before(done)) {
			c.status.LastSuccessfulTime = done
		}
	}
}

// startDueJob starts the Job that is due, if any, and returns the delay until the next scheduled time.
func (c *cronJobSync) startDueJob() (time.Duration, error) {
	if isDeleting(c.cronJob) || ptr.Deref(c.cronJob.Spec.Suspend, false) || namespaceTerminating(c.writer, c.cronJob.Namespace) {
		return 0, nil
	}
	due, next, err := c.scheduleTimes()
	if err != nil {
		return 0, err
	}
	requeueAfter, policy := max(time.Until(next), 0), c.cronJob.Spec.ConcurrencyPolicy
	if due.IsZero() || policy == batchv1.ForbidConcurrent && len(c.active) > 0 {
		return requeueAfter, nil
	}
	for policy == batchv1.ReplaceConcurrent && len(c.active) > 0 {
		if err := c.removeJob(c.active[0], "the next run is due and concurrencyPolicy is Replace"); err != nil {
			return 0, err
		}
		c.active = c.active[1:]
	}
	job, err := createObject(c.writer, c.jobFor(due), fmt.Sprintf("the schedule %q is due", c.cronJob.Spec.Schedule))
	if client.IgnoreAlreadyExists(err) != nil {
		return 0, err
	}
	if err == nil {
		c.active = append(c.active, job)
	}
	c.status.LastScheduleTime = new(apiTime(due))
	return requeueAfter, nil
}

// scheduleTimes returns two times from the CronJob's schedule, either of which may be zero. due is the latest past time that has no Job
// yet, provided that startingDeadlineSeconds has not run out. next is the first time in the future.
func (c *cronJobSync) scheduleTimes() (due, next time.Time, err error) {
	spec, now := &c.cronJob.Spec, time.Now()
	schedule, err := cron.ParseStandard(spec.Schedule)
	if err != nil {
		return due, next, err
	}
	zone, err := time.LoadLocation(ptr.Deref(spec.TimeZone, "UTC"))
	if err != nil {
		return due, next, err
	}
	since := ptr.Deref(c.status.LastScheduleTime, c.cronJob.CreationTimestamp).In(zone)
	for next = schedule.Next(since); !next.IsZero() && !next.After(now); next = schedule.Next(next) {
		due = next
	}
	if deadline := spec.StartingDeadlineSeconds; deadline != nil && now.Sub(due) > seconds(*deadline) {
		due = time.Time{}
	}
	return due, next, nil
}

// jobFor returns the Job for a scheduled time. The Job's name includes the time, so that a second Job for the same time
// cannot be created.
func (c *cronJobSync) jobFor(due time.Time) *batchv1.Job {
	template := c.cronJob.Spec.JobTemplate.DeepCopy()
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       c.cronJob.Namespace,
			Name:            fmt.Sprintf("%s-%d", c.cronJob.Name, due.Unix()/60),
			Labels:          template.Labels,
			Annotations:     withEntry(template.Annotations, batchv1.CronJobScheduledTimestampAnnotation, due.Format(time.RFC3339)),
			OwnerReferences: controllerRef(c.cronJob),
		},
		Spec: template.Spec,
	}
}

func (c *cronJobSync) saveStatus() error {
	listed := c.status.Active
	c.status.Active = nil
	for _, job := range c.active {
		ref := referenceTo(job)
		if i := slices.IndexFunc(listed, func(ref corev1.ObjectReference) bool { return ref.UID == job.UID }); i >= 0 {
			ref = listed[i] // keep the existing entry, so that a new resourceVersion of the Job causes no status write
		}
		c.status.Active = append(c.status.Active, ref)
	}
	if semanticEqual(c.status, &c.cronJob.Status) {
		return nil
	}
	return updateStatus(c.writer, c.cronJob, countPhrase(len(c.active), "Job")+" active", func(cronJob *batchv1.CronJob) { cronJob.Status = *c.status })
}

func (c *cronJobSync) trimHistory(jobs []*batchv1.Job, end batchv1.JobConditionType, field string, limit *int32) error {
	ended := slicesx.Filter(jobs, func(job *batchv1.Job) bool { return jobCondition(&job.Status, end) != nil && !isDeleting(job) })
	if limit == nil || len(ended) <= int(*limit) {
		return nil
	}
	for _, job := range ended[:len(ended)-int(*limit)] {
		if err := c.removeJob(job, fmt.Sprintf("%s is %d", field, *limit)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cronJobSync) removeJob(job *batchv1.Job, reason string) error {
	return deleteWithOptions(c.writer, job, propagation(metav1.DeletePropagationBackground), reason)
}
