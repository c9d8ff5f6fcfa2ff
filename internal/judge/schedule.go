package judge

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// minSchedulePeriod is the shortest interval at which a timer may create objects and still count as a schedule, like a CronJob's. Faster
// creates are taken for retries.
const minSchedulePeriod = 10 * time.Second

// runsBeforeSkipping is how many times a schedule must create its objects, while nothing else changes, to be trusted as harmless. After
// that, the harness may skip most of the timer's later firings, so as not to simulate hours of identical Jobs.
const runsBeforeSkipping = 12

var cronJobKind = schema.GroupKind{Group: "batch", Kind: "CronJob"}

// scheduleEvidence holds what shows whether repeated creates are a schedule, like a CronJob's, and not a loop.
type scheduleEvidence struct {
	period time.Duration
	// onTimer counts the creates that a timer caused. early counts the consecutive creates that came well before the timer was due.
	onTimer, early int
	// quietRuns counts the schedule's runs since quietSince, which is the last time that anything else in the cluster changed.
	quietRuns  int
	quietSince time.Time
	// ruledOut is set if the creates cannot be a schedule: several came well before the timer was due, or a workload was deleted while it
	// was still running.
	ruledOut bool
	// hasTTL is whether the objects set ttlSecondsAfterFinished. anySucceeded is whether any of them ran to completion before its
	// deletion.
	hasTTL, anySucceeded bool

	// lastDelete is the latest request to delete one of the created objects. emptiedBy is the request that deleted the last remaining
	// object, and emptySince is when that object disappeared. The next create resets emptiedBy to nil.
	lastDelete, emptiedBy *Entry
	emptySince            time.Time
	// createsWhenEmpty counts the creates that came while none of the objects existed. Those may be replacements, and not scheduled
	// runs.
	createsWhenEmpty int
	// idleAt is when the controller first reconciled without creating anything, although all its earlier objects were gone. waitsForTimer is
	// set if the next create came well after idleAt: the controller then follows a timer, and does not just replace what is missing.
	idleAt        time.Time
	waitsForTimer bool
}

// updateScheduleEvidence records what a create shows about whether the objects are made on a schedule, such as whether a timer caused it.
// The Jobs of a Kubernetes CronJob need no evidence, and count as a schedule from the first create.
func (j *Judge) updateScheduleEvidence(s *series, e *Entry) {
	creates := s.creates
	j.countScheduledRun(s, e)
	if owner := e.object.owner; e.by(trace.Stock) {
		if owner != nil && owner.last.Key.Kind == cronJobKind && s.group == nil {
			owner.inKnownLoop = true
			j.markKnown(newGroup(j.repeatedChangeOf(s)), scheduled)
		}
		return
	}
	evidence := &creates.scheduleEvidence
	if creates.last == nil || sameReconcile(creates.last, e) {
		return
	}
	switch gap := e.Time.Sub(creates.last.Time); {
	case e.firstTrigger == trace.ByTimer && e.laps == 0 && gap-e.Wake.Held >= minSchedulePeriod ||
		evidence.onTimer > 0 && e.Wake.Held > maxHarnessDelay && e.cause == nil:
		evidence.onTimer, evidence.early, evidence.period = evidence.onTimer+1, 0, gap
	case evidence.onTimer > 0 && gap < evidence.period/2:
		evidence.early++
		evidence.ruledOut = evidence.ruledOut || evidence.early >= minTurns
	}
	// Count the creates that come when all the earlier objects are gone, since a controller that only replaces its objects may be looping.
	// Stop counting once kubesettle skips runs of this schedule to save time: the skipping itself can let every object expire.
	if evidence.emptiedBy != nil && !sameReconcile(evidence.emptiedBy, e) && evidence.quietRuns <= runsBeforeSkipping {
		evidence.createsWhenEmpty++
		evidence.waitsForTimer = evidence.waitsForTimer || !evidence.idleAt.IsZero() && e.Time.Sub(evidence.idleAt) >= minSchedulePeriod/2
	}
	evidence.emptiedBy, evidence.idleAt = nil, time.Time{}
	evidence.hasTTL = nestedField(creates.asked, "spec", "ttlSecondsAfterFinished") != nil

	switch is := s.isSchedule(); {
	case is && s.group == nil:
		j.step.reviewDue, j.step.nextReview = true, 0
	case !is && s.group != nil && s.group.state == scheduled && !s.sideEffect:
		j.unmarkSchedule(s.group)
	}
}

// countScheduledRun counts how often a recognised schedule has created its objects while nothing else changed. At runsBeforeSkipping, it
// tells the harness that it may skip most later firings of the schedule's timer, to save time.
func (j *Judge) countScheduledRun(s *series, e *Entry) {
	evidence := &s.creates.scheduleEvidence
	if s.group == nil || s.group.state != scheduled || s.sideEffect || !evidence.quietSince.Equal(j.step.lastChange) {
		evidence.quietRuns, evidence.quietSince = 0, j.step.lastChange
	} else if !sameReconcile(s.creates.last, e) {
		if evidence.quietRuns++; evidence.quietRuns == runsBeforeSkipping {
			j.step.skippableSchedules = append(slices.Clip(j.step.skippableSchedules), e.Origin)
		}
	}
}

// observeRemoval records that an object which a controller keeps creating, such as a Job, was deleted. This helps to tell a schedule from a
// loop. For example, if a Job is deleted while it is still running, the creates are not a schedule.
func (j *Judge) observeRemoval(s *series, e *Entry) {
	if s.writer.actor.Role == trace.Stock || e.by(trace.Scenario) {
		return
	}
	evidence := &s.creates.scheduleEvidence
	if e.startsDeletion() {
		state := workloadStateOf(e.Before)
		evidence.ruledOut, evidence.anySucceeded, evidence.lastDelete = evidence.ruledOut || state == running, evidence.anySucceeded ||
			state == succeeded, e
	}
	if e.Removed() && evidence.lastDelete != nil && e.object == s.creates.last.object && (s.siblings == nil || s.siblings.live == 0) {
		evidence.emptiedBy, evidence.emptySince = evidence.lastDelete, e.Time
		if evidence.onTimer > 0 && !evidence.waitsForTimer && !evidence.ruledOut && evidence.createsWhenEmpty <= 2*minTurns &&
			evidence.quietRuns < runsBeforeSkipping {
			j.step.timesAllGone++
		}
	}
}

// noteIdleReconcile records that a controller reconciled and created nothing, although the Jobs or other objects that it keeps creating were
// all gone. That suggests a schedule, since a loop would replace them at once.
//
// pass is nil for a binary, whose reconciles kubesettle cannot see. A touch then counts as the reconcile.
func (j *Judge) noteIdleReconcile(pass *trace.Pass, now time.Time) {
	if j.step.timesAllGone == 0 {
		return
	}
	for _, s := range j.step.repeating {
		if s.creates == nil || s.creates.emptiedBy == nil || !s.creates.idleAt.IsZero() {
			continue
		}
		switch lastCreate := s.creates.last; {
		case pass == nil && lastCreate.Pass == 0:
			s.creates.idleAt = s.creates.emptySince
		case pass != nil && pass.Actor == lastCreate.Actor && pass.Subject == lastCreate.Subject && pass.Pass != s.creates.emptiedBy.Pass:
			s.creates.idleAt = now
		}
	}
}

// isSchedule reports whether these writes create objects on a timer and only a limited number of the objects are kept, as with a
// CronJob.
func (s *series) isSchedule() bool {
	if s.creates == nil {
		return false
	}
	creates := s.creates
	bounded := creates.sinceNewHigh >= minTurns || creates.hasTTL
	// An object that is created because the previous one is gone is a replacement, not a schedule.
	replaces := 2*creates.createsWhenEmpty > creates.reconciles-1 && !creates.waitsForTimer
	// Creating an object of the same name again and again is a schedule only if the object has run to completion at least once, as a Job
	// does. If the object always fails, the creates are retries.
	return creates.onTimer >= minTurns && 2*creates.onTimer >= creates.reconciles && !creates.ruledOut && bounded && !replaces &&
		(s.siblings != nil || creates.anySucceeded)
}
