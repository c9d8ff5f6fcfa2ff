package judge

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// minHeartbeatPeriod is the shortest interval at which a timer may refresh a status or a Lease: one second, less some room for jitter.
	// Anything faster is a hot loop.
	minHeartbeatPeriod = 900 * time.Millisecond
	// To save real time, the harness delays reconciles that come frequently. If it delayed a reconcile by more than maxHarnessDelay, the
	// time of that reconcile's write is not used to measure the period of the controller's timer.
	maxHarnessDelay = 2 * time.Second
	// leaderAnnotation is where client-go kept the leader election record before it used Leases.
	leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"
)

var leaseKind = schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}

// isLeaderLock reports whether the write is to a Lease, or to an object with the older leader election annotation.
func isLeaderLock(e *Entry) bool {
	return e.Key.Kind == leaseKind || e.Key.Kind.Group == "" && e.Object() != nil && e.Object().GetAnnotations()[leaderAnnotation] != ""
}

// isLeaderElection reports whether a write is part of leader election: outside any reconcile, it creates or updates a lock that has no owner or
// is owned by a Pod. A candidate that makes only such writes has not started its work.
func isLeaderElection(e *Entry) bool {
	if !isLeaderLock(e) || e.Pass != 0 || e.Verb == trace.Delete {
		return false
	}
	return e.Object() == nil || ownerOf(e.Object()) == nil || ownerOf(e.Object()).Kind == "Pod"
}

// heartbeatTiming tracks when one field of a status or a Lease is written, to tell a heartbeat on a timer from a hot loop.
type heartbeatTiming struct {
	last   *Entry
	period time.Duration
	// beats counts consecutive heartbeats. tooSoon is true if the last write cannot be a heartbeat: it came too soon after the previous
	// write, or the previous write triggered it.
	beats   int
	tooSoon bool
	hold    holdResult
	// To test whether a timer causes these writes, the harness withholds the writer's watch events for a while. lastWriteInHold is when the
	// writer last wrote the object during that test. holdEnded is when the test ended.
	lastWriteInHold, holdEnded time.Time
}

// holdResult is the result of testing an apparent heartbeat by withholding watch events from its writer. The test shows whether the writes
// come from a timer (a real heartbeat), or are each a reaction to the previous write's event (a loop).
type holdResult int

const (
	notHeldYet holdResult = iota
	beingHeld
	// stoppedInHold means that the heartbeat stopped while the harness withheld watch events from its writer, so it is not yet clear what
	// drives it. The next write decides. One that comes as soon as the events resume means wokenByTimer, and a later one means
	// wokenByOwnEvents.
	stoppedInHold
	wokenByTimer     // the writer has a timer of its own
	wokenByOwnEvents // each write is a delayed reaction to the watch event of the previous write
)

// Trigger returns what woke the writer, such as a timer or a watch event. A controller that waits a while before it reacts to a watch event
// seems to be woken by a timer. If the harness has proven that the events are the real cause, Trigger returns trace.ByEvent.
func (e *Entry) Trigger() trace.Trigger {
	if e.Wake.Trigger == trace.ByTimer && e.timing != nil && e.timing.hold == wokenByOwnEvents {
		return trace.ByEvent
	}
	return e.Wake.Trigger
}

func (timing *heartbeatTiming) needsHold() bool {
	return timing.hold == notHeldYet && timing.beats >= minTurns
}

// isHeartbeat reports whether an edit is a new timestamp, count or measurement in a status or
// a Lease. An edit is not a heartbeat if it was caused by the watch event of the previous
// write, or by a timer that fires more than once a second.
func (j *Judge) isHeartbeat(e *Entry, change edit) bool {
	inLock := isLeaderLock(e) && (e.Key.Kind == leaseKind && strings.HasPrefix(change.path, "spec") || strings.Contains(change.path, leaderAnnotation))
	if !change.status && !inLock || !change.mayBeHeartbeat || e.by(trace.Stock) {
		return false
	}
	s := j.seriesOfEdit(e, change)
	// Leader election may renew its Lease or other lock at any rate without being a loop. A write counts as such a renewal if it is made
	// outside any reconcile, and the lock has no owner.
	election := inLock && e.object.owner == nil && (e.Pass == 0 || s.timing.beats > 0 && s.timing.last.Pass == 0)
	timing := &s.timing
	if timing.last != nil && !timing.tooSoon && e.Wake.Requeued && e.Wake.Held > maxHarnessDelay && !sameReconcile(timing.last, e) &&
		e.Time.Sub(timing.last.Time)-e.Wake.Held < minHeartbeatPeriod {
		j.step.maybeHotLoop = true
	}
	timing.observe(e)
	e.timing = timing
	if timing.tooSoon && (!election || e.laps > 0) || timing.hold == wokenByOwnEvents {
		timing.beats = 0
		return false
	}
	if timing.beats++; timing.beats >= minTurns && timing.hold == notHeldYet && !slices.Contains(j.step.heartbeatsToTest, s) &&
		e.by(trace.Candidate) && e.Wake.Trigger == trace.ByTimer && !e.Wake.Requeued && !election {
		j.step.heartbeatsToTest = append(j.step.heartbeatsToTest, s)
	}
	j.step.hasHeartbeat = j.step.hasHeartbeat || !election && timing.beats >= minTurns && e.firstTrigger == trace.ByTimer
	if change.changeType.isProgress() && !election && (e.firstTrigger == trace.ByTimer || e.firstTrigger == trace.ByEvent) &&
		e.Period != trace.Forcing {
		// This heartbeat advances a counter, such as the number of items finished or of retries made. Count that as progress, since such
		// work usually ends.
		if j.step.progressCount++; e.firstTrigger == trace.ByTimer {
			j.step.lastCounterHeartbeat = e.Time
		}
	}
	if e.Period == trace.Waiting && e.by(trace.Candidate) && !inLock && timing.beats >= minTurns && e.firstTrigger == trace.ByTimer &&
		e.cause == nil && !j.isInReportedLoop(e.Origin) {
		j.note(Note{Topic: Heartbeat, Entry: e, Text: change.path})
	}
	return true
}

// observe records a write of the field, and updates the estimated period of the writer's timer. It sets timing.tooSoon if the write
// followed the previous one too quickly to be a heartbeat.
func (timing *heartbeatTiming) observe(e *Entry) {
	last := timing.last
	timing.last = e
	switch {
	case timing.hold == stoppedInHold && e.Period != trace.Holding:
		// The harness withheld watch events to test this heartbeat, and the writes stopped. This is the first write since the events
		// resumed. If it came promptly, the writer has its own timer, which had already expired. If it took half a period or more, the
		// writer is only reacting to watch events after a delay.
		if timing.hold = wokenByTimer; e.Time.Sub(timing.holdEnded) >= timing.period/2 {
			timing.hold = wokenByOwnEvents
		}
	case last != nil && (e.Wake.Held > maxHarnessDelay || sameReconcile(last, e)):
	case last != nil && !e.Wake.Requeued && e.cause == nil && last.Wake.Held > time.Second:
		// The harness delayed the previous write's reconcile to save real time, and the controller's timer may have expired during that
		// delay. So the gap between the two writes is not the timer's period.
	case e.laps > 0:
		timing.tooSoon = true
	case last == nil || e.cause != nil || e.firstTrigger != trace.ByTimer && e.firstTrigger != "":
		timing.tooSoon = false
	case last.firstTrigger != e.firstTrigger || last.cause != nil:
		// The timer did not cause the previous write, so the gap between the two writes is not the timer's period.
	case timing.hold != beingHeld:
		timing.period = e.Time.Sub(last.Time) - e.Wake.Held
		timing.tooSoon = timing.period < minHeartbeatPeriod
	}
}

// beginHold is called when the harness starts to withhold watch events from the candidates. That tests each apparent heartbeat: a real one
// runs on a timer and continues, while a delayed reaction to the writer's own events stops.
func (j *Judge) beginHold() {
	for _, s := range j.step.heartbeatsToTest {
		if s.timing.needsHold() {
			s.timing.hold = beingHeld
		}
	}
}

// noteWriteInHold records a write made while the harness withholds watch events to test a heartbeat. With no event to wake the writer, a
// timer probably did. Rejected writes count too, since the writer's cache goes stale without events, which causes conflicts.
func (j *Judge) noteWriteInHold(e *Entry) {
	if e.Period != trace.Holding {
		return
	}
	for _, s := range j.step.heartbeatsToTest {
		if s.key == e.Key && s.writer.actor == e.Actor {
			s.timing.lastWriteInHold = e.Time
		}
	}
}

func (j *Judge) endHold(now time.Time) {
	for _, s := range j.step.heartbeatsToTest {
		if timing := &s.timing; timing.hold == beingHeld {
			// The harness has been withholding watch events to test this heartbeat. If the writes went on anyway, a timer causes them.
			// Ignore the start of the test (1.25 times the heartbeat's period), when the writer may still be reacting to an earlier event.
			if timing.hold, timing.holdEnded = stoppedInHold, now; timing.lastWriteInHold.Sub(j.periodStart) > timing.period*5/4 {
				timing.hold = wokenByTimer
			}
		}
	}
}
