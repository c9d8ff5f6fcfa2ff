package judge

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// maxHops limits how far back a chain of writes, each woken by the event of the one before, is searched.
	maxHops = 40
	// A controller wakes itself when its write causes, directly or through other controllers, a watch event that makes it write again.
	// After selfSustainingLaps such rounds in a row, its writes are attributed to watch events, and no longer to the timer or forced
	// reconcile that caused the first write.
	selfSustainingLaps = 8
)

// wakeChain records what led to a write: the write whose watch event woke the writer, the write that led to that one, and so on.
type wakeChain struct {
	cause *Entry
	// firstTrigger is what woke the writer of the first write in the chain, such as a timer or a restart.
	firstTrigger trace.Trigger
	// touch is set if the writer was woken by the harness raising an object's resourceVersion, to force a reconcile.
	touch *trace.Touch
	// laps counts how many of the writes that led to this one were made by the same writer to the same object. If it is above 0, the writer
	// has woken itself, directly or through other controllers.
	laps int
	// mayCopyTouch marks a write that followed a touch, by which the harness raised an object's resourceVersion to force a reconcile. The
	// controller may only be recording that new resourceVersion, as in an annotation, so the write is no evidence of a loop.
	mayCopyTouch bool
	// timing is set if the write changed a field that might be a heartbeat.
	timing *heartbeatTiming
	// ownerTerminating is whether the object's owner had a deletionTimestamp at the time of the write.
	ownerTerminating bool
}

// linkToCause fills in the entry's wakeChain from the write whose watch event woke the writer.
func (j *Judge) linkToCause(e *Entry) {
	e.firstTrigger = e.Wake.Trigger
	if owner := e.object.owner; owner != nil {
		e.ownerTerminating = !owner.gone && owner.current.GetDeletionTimestamp() != nil
	}
	if e.touch = j.touches[e.Wake.Revision]; e.touch == nil && e.cause == nil && e.Period == trace.Forcing && e.by(trace.Candidate) && e.Pass == 0 {
		// The harness is forcing reconciles by touching objects, and this write by an operator binary has no known cause. A binary may
		// react to an event late, so assume that the latest touch woke it.
		e.touch = j.step.lastTouch
	}
	if e.touch != nil {
		e.firstTrigger = trace.ByForce
	}
	if e.cause == nil {
		return
	}
	e.firstTrigger, e.mayCopyTouch = e.cause.firstTrigger, e.cause.mayCopyTouch
	if earlier := e.findCause(e.isSameWriteAs); earlier != nil {
		e.laps = earlier.laps + 1
	}
	if e.laps >= selfSustainingLaps {
		e.firstTrigger, e.mayCopyTouch = trace.ByEvent, false
	}
}

// isSameWriteAs reports whether one actor made both writes to the same object. Two creates also match if one line of code made both for
// the same owner.
func (e *Entry) isSameWriteAs(other *Entry) bool {
	return other.Actor == e.Actor && (other.object == e.object || e.Created() && other.Created() && other.siblings == e.siblings)
}

// findCause walks back through the writes whose watch events led to e, and returns the first that matches, or nil.
func (e *Entry) findCause(matches func(*Entry) bool) *Entry {
	for cause, hops := e.cause, 0; cause != nil && hops < maxHops; cause, hops = cause.cause, hops+1 {
		if matches(cause) {
			return cause
		}
	}
	return nil
}

// discountIfAfterTouch keeps the harness from causing a false loop. The harness forces a reconcile with a touch, which raises an object's
// resourceVersion, and a controller may copy that number into a field. So a write that follows a touch is marked as no evidence of a loop
// if it gives a field a value that the field never had before (isNew).
func (j *Judge) discountIfAfterTouch(e *Entry, isNew bool) {
	switch {
	case e.touch == nil || !e.by(trace.Candidate):
	case isNew:
		e.mayCopyTouch = true
		if touches := j.step.copiedTouches[e.touch.Key]; !slices.Contains(touches, e.touch) {
			j.step.copiedTouches[e.touch.Key] = append(touches, e.touch)
		}
	case !slices.Contains(j.step.copiedTouches[e.touch.Key], e.touch):
		delete(j.step.copiedTouches, e.touch.Key)
	}
}

// isKnownWrite reports whether a write belongs to a schedule, or to a loop that is already reported or allowed. Such a write does not
// keep the cluster from counting as settled.
func (j *Judge) isKnownWrite(e *Entry) bool {
	if len(j.knownGroups) == 0 || e.by(trace.Scenario) {
		return false
	}
	transient := e.object.isTransient()
	if e.by(trace.Stock) {
		// Built-in controllers only react to others. So their write belongs to a known loop or schedule if the write that woke them does,
		// or if that loop or schedule writes the same object or one of its owners.
		return transient || e.cause != nil && e.cause.known || e.object.selfOrOwner(func(o *object) bool { return o.inKnownLoop })
	}
	if len(e.series) == 0 {
		return transient
	}
	// Each changed field must belong to a known loop or schedule (s.group). The exception is an object that such a loop or schedule created
	// (transient): its first few updates count as part of that loop or schedule too.
	return slicesx.All(e.series, func(s *series) bool { return s.group != nil || transient && s.turns <= minTurns })
}
