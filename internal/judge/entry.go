package judge

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// Entry is one recorded write to the API server, with what the judge has worked out about it: for example, which fields it changed, and
// which earlier write woke its writer.
type Entry struct {
	*trace.Write
	// ID is the entry's position in Outcome.Log, counting from 1. It is 0 if the log omits the entry.
	ID     int
	Period trace.Period

	sequence int // the write's position among all writes of the run, counting from 1
	round    int
	previous *Entry // the last stored write to an object of the same kind, namespace and name
	object   *object
	siblings *siblingSet
	series   []*series // for each field that this write changes, the record of this writer's repeated changes to that field
	wakeChain

	// onlyNewStatus marks a write that changed only status fields, and gave each field a value that the field never had before.
	onlyNewStatus bool

	heartbeat bool
	known     bool // part of a schedule, or of a loop that is already reported or allowed

	// retainedBytes estimates the memory that this entry's copies of the object take: as it was before the write, as sent and as stored.
	retainedBytes int
	// trimmed is set once an old entry has dropped its copies of the written object, to save memory. A pinned entry keeps its copies,
	// because a finding's report shows them.
	pinned, trimmed bool

	// These two maps cache Write.Before and Write.After in unstructured form. The entry for the object's next write takes over the second
	// map, to save a conversion, and clears both.
	before, after                  map[string]any
	changes, requested             []fieldpath.Change
	changesCached, requestedCached bool
}

// Cause returns the write whose event woke the writer, or nil.
func (e *Entry) Cause() *Entry { return e.cause }

// Latest returns the written object as it is now, after any later writes. For a deleted object, that is its last state.
func (e *Entry) Latest() client.Object {
	if e.object == nil {
		return e.Object()
	}
	return e.object.current
}

// OwnerTerminating reports whether the object's owner had a deletionTimestamp at the time of the write.
func (e *Entry) OwnerTerminating() bool { return e.ownerTerminating }

// Changes returns what a write changed in a stored object. It is empty for a
// create, a removal and a write that stored nothing.
func (e *Entry) Changes() []fieldpath.Change {
	if !e.changesCached && e.Stored() && e.Before != nil && e.After != nil {
		e.before, e.after = e.fieldsBefore(), fieldpath.Fields(e.After)
		e.changes = fieldpath.Diff(e.before, e.after)
	}
	e.changesCached = true
	return e.changes
}

func (e *Entry) fieldsBefore() map[string]any {
	if p := e.previous; p != nil && p.after != nil && p.After == e.Before {
		fields := p.after
		p.before, p.after = nil, nil
		return fields
	}
	return fieldpath.Fields(e.Before)
}

// OnlyRaisedVersion reports whether the write changed only metadata that the API server sets, such as the resourceVersion. Such a write
// still sends a watch event.
func (e *Entry) OnlyRaisedVersion() bool {
	return e.Stored() && e.Before != nil && e.After != nil && e.Verb != trace.Delete && !e.trimmed && len(e.Changes()) == 0
}

// Requested returns the changes that an update asked for: the differences between the stored object and the one sent. Changes that the API
// server ignores, such as to the status in a plain update, are included only if the client clearly meant them.
func (e *Entry) Requested() []fieldpath.Change {
	if !e.requestedCached && e.Before != nil && e.Asked != nil {
		changes := fieldpath.Significant(fieldpath.Diff(fieldpath.Fields(e.Before), fieldpath.Fields(e.Asked)))
		e.requested = slices.DeleteFunc(changes, func(c fieldpath.Change) bool {
			// Drop an empty namespace too. A client may omit it from the body, since the URL gives it.
			return !e.MayWrite(c.Path) && !isDeliberate(c) || c.Path.String() == "metadata.namespace" && isZero(c.New)
		})
	}
	e.requestedCached = true
	return e.requested
}

// isDeliberate reports whether a value that was sent to the wrong subresource, such as a spec field in a status update, was set on
// purpose. A Go zero value does not count, nor does a spec field that was only defaulted, reordered or written in another form ("1Gi"
// for "1024Mi").
func isDeliberate(c fieldpath.Change) bool {
	return !isZero(c.New) && (c.Old != nil && !c.IsReordering() && !isRespelled(c.Old, c.New) || c.Path.Under("status") || c.Path.Under("metadata"))
}

func isZero(value any) bool {
	return fieldpath.Empty(value) || value == int64(0) || value == float64(0) || value == false
}

// MayWrite reports whether the subresource that this write was sent to can change the field at path. For example, a status update cannot
// change the spec.
func (e *Entry) MayWrite(path fieldpath.Path) bool {
	if e.Subresource == "status" {
		return path.Under("status")
	}
	return !e.HasStatus || !path.Under("status")
}

func (e *Entry) by(role trace.Role) bool { return e.Actor.Role == role }

// startsDeletion reports whether the write removes the object or sets its deletionTimestamp. The later removal of an object that
// already has a deletionTimestamp does not count.
func (e *Entry) startsDeletion() bool {
	return e.Stored() && e.Before != nil && e.Before.GetDeletionTimestamp() == nil &&
		(e.After == nil || e.After.GetDeletionTimestamp() != nil)
}

// writer identifies who made a write. A controller under test counts as a separate writer for each object that it reconciles (subject).
// That lets the judge see a fight within one controller, as when its reconciles of two custom resources keep overwriting one ConfigMap.
type writer struct {
	actor   trace.Actor
	subject string
}

func (e *Entry) writer() writer {
	if e.by(trace.Candidate) {
		return writer{e.Actor, e.Subject}
	}
	return writer{actor: e.Actor}
}

// sameReconcile reports whether two writes come from the same reconcile. An operator binary's reconciles cannot be seen, so its writes
// count as one reconcile if their times are equal.
func sameReconcile(a, b *Entry) bool {
	return a.Actor == b.Actor && a.Pass == b.Pass && (a.Pass != 0 || a.Time.Equal(b.Time))
}

// mayShareReconcile reports whether two writes may come from the same reconcile. The harness cannot see where an operator binary's
// reconciles begin and end, so any two of its writes that are less than about a second apart qualify.
func (e *Entry) mayShareReconcile(other *Entry) bool {
	return sameReconcile(e, other) || e.Pass == 0 && other.Pass == 0 && e.isCloseTo(other)
}

// isCloseTo reports whether one actor made both writes, less than about a second apart.
func (e *Entry) isCloseTo(other *Entry) bool {
	return other.Actor == e.Actor && e.Time.Sub(other.Time).Abs() < minHeartbeatPeriod
}

func bySequence(a, b *Entry) int { return a.sequence - b.sequence }
