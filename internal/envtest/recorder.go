package envtest

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// apiServerActor is the writer that the trace names for a change which no client asked for.
var apiServerActor = trace.Actor{Role: trace.Stock, Name: "kube-apiserver"}

// change is one revision of an object, as seen in a watch. A removal has no object.
type change struct {
	key      trace.Key
	object   client.Object
	revision uint64
}

// writeLock reserves an object for a write that is in flight. Writes to one object are serialised,
// so any change to the object in the meantime was made by that write.
type writeLock struct {
	// key has no name for a create that generates one, and for a deletecollection.
	key trace.Key
	// collection marks a deletecollection.
	collection bool
}

// recorder matches the changes seen in watches with the writes that made them.
type recorder struct {
	shadow *apiserver.Shadow
	record func(*trace.Write)
	// recording is set when the first client appears. Earlier changes are the cluster's initial state.
	recording atomic.Bool

	mu         sync.Mutex
	updated    chan struct{} // closed, and replaced, whenever the other fields change
	writeLocks []*writeLock
	pending    []change
	// revisions holds the last recorded resourceVersion of each object, deleted ones included.
	revisions map[trace.Key]uint64
	keys      map[types.UID]trace.Key
	// lastChanges holds, by UID, the resourceVersion of the last change to an object or to any of its dependents.
	lastChanges map[types.UID]uint64
}

func newRecorder(shadow *apiserver.Shadow, record func(*trace.Write)) *recorder {
	return &recorder{
		shadow: shadow, record: record, updated: make(chan struct{}),
		revisions: map[trace.Key]uint64{}, keys: map[types.UID]trace.Key{}, lastChanges: map[types.UID]uint64{},
	}
}

// await blocks until done, which is called under the lock after each change, reports true.
func (l *recorder) await(ctx context.Context, done func() bool) error {
	for {
		l.mu.Lock()
		finished, moved := done(), l.updated
		l.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// update runs f under the lock. It then takes the pending changes that no write in flight can
// have made, and records them as writes by kube-apiserver itself.
func (l *recorder) update(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	l.pending = slices.DeleteFunc(l.pending, func(c change) bool {
		if l.isLocked(c.key) {
			return false
		}
		l.commit(l.apiServerWrite(c), c)
		return true
	})
	close(l.updated)
	l.updated = make(chan struct{})
}

func (l *recorder) stored(key trace.Key) client.Object {
	return l.shadow.Reader().Get(key.Kind, key.Namespace, key.Name)
}

func sameCollection(a, b trace.Key) bool { return a.Kind == b.Kind && a.Namespace == b.Namespace }

func (l *recorder) isLocked(key trace.Key) bool {
	return slices.ContainsFunc(l.writeLocks, func(c *writeLock) bool {
		return sameCollection(c.key, key) && (c.collection || key.Name != "" && (c.key.Name == key.Name || c.key.Name == "" && l.stored(key) == nil))
	})
}

// lockForWrite waits until no other write to the object is in flight, and then locks it.
func (l *recorder) lockForWrite(ctx context.Context, c writeLock) (release func(), err error) {
	err = l.await(ctx, func() bool {
		if l.isLocked(c.key) || c.collection && slices.ContainsFunc(l.writeLocks, func(other *writeLock) bool { return sameCollection(other.key, c.key) }) {
			return false
		}
		l.writeLocks = append(l.writeLocks, &c)
		return true
	})
	return func() {
		l.update(func() {
			l.writeLocks = slices.DeleteFunc(l.writeLocks, func(other *writeLock) bool { return other == &c })
		})
	}, err
}

// latest returns the newest known change to an object, even if that is not in the trace yet.
func (l *recorder) latest(key trace.Key) change {
	for _, c := range slices.Backward(l.pending) {
		if c.key == key {
			return c
		}
	}
	return change{key, l.stored(key), l.revisions[key]}
}

// observe queues the change from a watch event, unless it is already known.
func (l *recorder) observe(c change) {
	l.update(func() { l.queueIfNew(c) })
}

func (l *recorder) queueIfNew(c change) {
	if last := l.latest(c.key); c.object != nil && c.revision > last.revision || c.object == nil && last.object != nil && c.revision >= last.revision {
		l.pending = append(l.pending, c)
	}
}

// replace takes the result of a list of one kind at a revision. Objects that are not in
// the list count as deleted.
func (l *recorder) replace(kind schema.GroupKind, present []change, revision uint64) {
	slices.SortFunc(present, func(a, b change) int { return cmp.Compare(a.revision, b.revision) })
	listed := map[trace.Key]bool{}
	l.update(func() {
		for _, c := range present {
			listed[c.key] = true
			l.queueIfNew(c)
		}
		known := slices.Clone(l.pending)
		for _, object := range l.shadow.Reader().List(kind, "") {
			known = append(known, change{key: trace.KeyOf(object)})
		}
		for _, c := range known {
			if c.key.Kind == kind && !listed[c.key] {
				l.queueIfNew(change{key: c.key, revision: max(revision, l.latest(c.key).revision)})
			}
		}
	})
}

// awaitRevision waits until a watch has delivered the object at the given revision, or its deletion if revision is 0.
// The caller holds the object's write lock. It returns the change, and whether that has yet to be recorded.
func (l *recorder) awaitRevision(ctx context.Context, key trace.Key, revision uint64) (reached change, isNew bool, err error) {
	err = l.await(ctx, func() bool {
		for _, c := range l.pending {
			if c.key == key && (revision == 0 && c.object == nil || revision != 0 && c.revision >= revision) {
				reached, isNew = c, l.revisions[key] < revision || revision == 0
				return true
			}
		}
		return revision == 0 && l.latest(key).object == nil || revision != 0 && l.revisions[key] >= revision
	})
	return reached, isNew, err
}

// recordWrite records in the trace that a write made a change. Earlier pending changes to the object count as
// that write's too: deleting a Pod, for example, first sets its deletionTimestamp and then removes it.
func (l *recorder) recordWrite(w *trace.Write, made change) {
	l.update(func() {
		l.pending = slices.DeleteFunc(l.pending, func(c change) bool { return c.key == made.key && c.revision <= made.revision })
		l.commit(w, made)
	})
}

// recordNoOp records a write that stored nothing.
func (l *recorder) recordNoOp(w *trace.Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.Time = time.Now()
	l.record(w)
}

func (l *recorder) commit(w *trace.Write, c change) {
	// The error is ignored: if the CRD cannot be compiled, the proxy reports that for each of its objects.
	_ = l.shadow.Set(c.key, c.object, c.revision)
	l.revisions[c.key] = c.revision
	if object := w.Object(); object != nil {
		l.keys[object.GetUID()], l.lastChanges[object.GetUID()] = c.key, c.revision
		for _, owner := range object.GetOwnerReferences() {
			l.lastChanges[owner.UID] = c.revision
		}
	}
	w.Revision, w.Time = c.revision, time.Now()
	l.record(w)
}

func (l *recorder) apiServerWrite(c change) *trace.Write {
	kind, _ := l.shadow.Stored(c.key.Kind)
	w := &trace.Write{
		Origin: trace.Origin{Actor: apiServerActor}, Verb: trace.Update, Key: c.key, Resource: kind.Served, HasStatus: kind.HasStatus,
		Before: l.stored(c.key), Asked: c.object, After: c.object,
	}
	if w.Before == nil {
		w.Verb = trace.Create
	} else if w.After == nil {
		w.Verb = trace.Delete
	}
	return w
}

// awaitRecorded waits until every write that may have produced the given revision is in the trace.
func (l *recorder) awaitRecorded(ctx context.Context, key trace.Key, revision uint64) error {
	return l.await(ctx, func() bool { return l.revisions[key] >= revision || !l.isLocked(key) })
}

// lastChangeOf returns the latest change to any of the objects, or to what they own.
func (l *recorder) lastChangeOf(uids ...types.UID) (revision uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, uid := range uids {
		revision = max(revision, l.lastChanges[uid])
	}
	return revision
}

// awaitWrites waits until no write is in flight to the object that has the UID.
func (l *recorder) awaitWrites(ctx context.Context, uid types.UID) error {
	return l.await(ctx, func() bool {
		key, known := l.keys[uid]
		return !known || !l.isLocked(key)
	})
}

// byUID returns the stored object that has the UID, or nil.
func (l *recorder) byUID(uid types.UID) client.Object {
	l.mu.Lock()
	defer l.mu.Unlock()
	if object := l.stored(l.keys[uid]); object != nil && object.GetUID() == uid {
		return object
	}
	return nil
}
