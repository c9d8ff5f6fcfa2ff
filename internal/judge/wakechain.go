package judge

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// maxHops limits how many writes findCause looks back through, when it traces the writes that led to another.
	maxHops = 40
	// A lap is one round in which a controller's write causes a watch event that, directly or not, makes the controller write again.
	// After selfSustainingLaps laps in a row, the writes are taken to keep themselves going, even if a timer or a forced reconcile began them.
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

// isSameWriteAs reports whether e and other were made by the same writer, to the same object. It is also true for creates of two
// different objects, if they have the same owner and the same line of code created them.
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

// discountIfAfterTouch marks a write as no evidence of a loop, if the write follows a touch and gives a field a value that it never had
// before (isNew). The controller may only have copied the resourceVersion that the touch raised.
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
		// A built-in controller only reacts to other writers. So its write counts as part of a known loop or schedule in three cases:
		// the loop or schedule created the object, made the write that woke the controller, or writes the object or one of its owners.
		return transient || e.cause != nil && e.cause.known || e.object.selfOrOwner(func(o *object) bool { return o.inKnownLoop })
	}
	if len(e.series) == 0 {
		return transient
	}
	// Every field that the write changed must be part of a known loop or schedule. But if such a loop or schedule created the object,
	// any field may change a few times, as the fields of a new object usually do.
	return slicesx.All(e.series, func(s *series) bool { return s.group != nil || transient && s.turns <= minTurns })
}
