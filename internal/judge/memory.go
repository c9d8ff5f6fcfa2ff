package judge

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const (
	// maxRetainedBytes limits the memory for the copies of objects that are kept with each recorded write. Beyond this limit, the oldest
	// writes drop their copies and keep only a list of the fields that they changed.
	maxRetainedBytes = 48 << 20
	// When an old write's copies of the object are dropped to save memory, a list of its changed fields is kept. maxKeptChanges limits
	// the length of that list, and maxKeptValue limits the bytes of each value in it.
	maxKeptValue, maxKeptChanges = 512, 8
	// objectOverhead is roughly the memory that a small object takes as a Go struct.
	objectOverhead = 1500
)

// retainedWrites lists the recorded writes that still hold full copies of the written object, oldest first.
type retainedWrites struct {
	entries []*Entry
	bytes   int
}

func sizeOf(object client.Object) int {
	switch o := object.(type) {
	case *unstructured.Unstructured:
		return fieldpath.Size(o.Object)
	case interface{ Size() int }:
		return o.Size() + objectOverhead
	}
	return objectOverhead
}

func (j *Judge) retain(e *Entry) {
	r := &j.retained
	e.retainedBytes = sizeOf(e.Object()) * (2 + len(e.Stages))
	r.entries, r.bytes = append(r.entries, e), r.bytes+e.retainedBytes
	for r.bytes > maxRetainedBytes && len(r.entries) > minTurns {
		oldest := r.entries[0]
		r.entries[0], r.entries, r.bytes = nil, r.entries[1:], r.bytes-oldest.retainedBytes
		j.trim(oldest)
	}
}

// trim saves memory by reducing an old write's copies of the object to the metadata that identifies it. A write that appears in a finding's
// report keeps its full copies.
func (j *Judge) trim(e *Entry) {
	if e.pinned {
		return
	}
	if e.ID == 0 {
		// This write is not in the run's log: it may be a heartbeat, for example. Cut its pointers to earlier writes, so that
		// a long chain of such writes can be garbage collected.
		e.cause, e.previous = nil, nil
		delete(j.byRevision, e.Revision)
	} else if !e.by(trace.Stock) {
		e.Changes()
	}
	e.changes, e.requested = elide(e.changes), elide(e.requested)
	e.before, e.after, e.changesCached, e.requestedCached, e.trimmed = nil, nil, true, true, true
	w := *e.Write
	w.Before, w.Asked, w.After, w.Stages, w.Patch = identifyingMetadata(w.Before), identifyingMetadata(w.Asked), identifyingMetadata(w.After), nil, nil
	if o := e.object; o != nil && o.last == e && o.gone {
		o.current, o.fields = w.Object(), nil
	}
	e.Write = &w
}

func elide(changes []fieldpath.Change) (kept []fieldpath.Change) {
	small := func(value any) any {
		if size := fieldpath.Size(value); size > maxKeptValue {
			return fieldpath.Elided{Bytes: size}
		}
		return value
	}
	for _, c := range changes[:min(len(changes), maxKeptChanges)] {
		c.Old, c.New = small(c.Old), small(c.New)
		kept = append(kept, c)
	}
	return kept
}

func identifyingMetadata(object client.Object) client.Object {
	if object == nil {
		return nil
	}
	trimmed := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), GenerateName: object.GetGenerateName(), UID: object.GetUID(),
		Generation: object.GetGeneration(), DeletionTimestamp: object.GetDeletionTimestamp(),
	}}
	trimmed.SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	return trimmed
}
