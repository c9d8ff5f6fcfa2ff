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

// change is one resourceVersion of an object, as seen in a watch. object is nil for a deletion.
type change struct {
	key      trace.Key
	object   client.Object
	revision uint64
}

// writeLock reserves an object for a write that is in flight. Writes to one object are serialised,
// so any change to the object in the meantime was made by that write.
type writeLock struct {
	// key identifies the locked object. Its Name is empty for a create with generateName, and for a deletecollection.
	key trace.Key
	// collection is true for a deletecollection, which locks every object of the kind in the namespace.
	collection bool
}

// recorder builds the trace, the run's record of who wrote what, when the backend is a real API server. It watches that server, and matches
// each change that it sees with the client's request that made it.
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

// await blocks until done returns true. It calls done under the lock, at once and after each update.
func (r *recorder) await(ctx context.Context, done func() bool) error {
	for {
		r.mu.Lock()
		finished, updated := done(), r.updated
		r.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// update runs f under the lock. It then goes through r.pending, the watch events that are not yet matched with a request. If no client is
// writing to an event's object, no request can explain the event, so it is recorded as a write by kube-apiserver itself.
func (r *recorder) update(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	r.pending = slices.DeleteFunc(r.pending, func(c change) bool {
		if r.isLocked(c.key) {
			return false
		}
		r.commit(r.apiServerWrite(c), c)
		return true
	})
	close(r.updated)
	r.updated = make(chan struct{})
}

func (r *recorder) stored(key trace.Key) client.Object {
	return r.shadow.Reader().Get(key.Kind, key.Namespace, key.Name)
}

func sameCollection(a, b trace.Key) bool { return a.Kind == b.Kind && a.Namespace == b.Namespace }

func (r *recorder) isLocked(key trace.Key) bool {
	return slices.ContainsFunc(r.writeLocks, func(c *writeLock) bool {
		return sameCollection(c.key, key) && (c.collection || key.Name != "" && (c.key.Name == key.Name || c.key.Name == "" && r.stored(key) == nil))
	})
}

// lockForWrite waits until no other write to the object is in flight, and then locks it.
func (r *recorder) lockForWrite(ctx context.Context, c writeLock) (release func(), err error) {
	err = r.await(ctx, func() bool {
		if r.isLocked(c.key) || c.collection && slices.ContainsFunc(r.writeLocks, func(other *writeLock) bool { return sameCollection(other.key, c.key) }) {
			return false
		}
		r.writeLocks = append(r.writeLocks, &c)
		return true
	})
	return func() {
		r.update(func() {
			r.writeLocks = slices.DeleteFunc(r.writeLocks, func(other *writeLock) bool { return other == &c })
		})
	}, err
}

// latest returns the newest known change to an object, even if that is not in the trace yet.
func (r *recorder) latest(key trace.Key) change {
	for _, c := range slices.Backward(r.pending) {
		if c.key == key {
			return c
		}
	}
	return change{key, r.stored(key), r.revisions[key]}
}

// observe takes a change from a watch on the real server. A change that has not been seen before is queued in r.pending, until it is
// matched with the request that made it.
func (r *recorder) observe(c change) {
	r.update(func() { r.queueIfNew(c) })
}

func (r *recorder) queueIfNew(c change) {
	if last := r.latest(c.key); c.object != nil && c.revision > last.revision || c.object == nil && last.object != nil && c.revision >= last.revision {
		r.pending = append(r.pending, c)
	}
}

// replace updates the recorder from a full list of one kind, taken at the given resourceVersion. Known objects that the list lacks
// count as deleted.
func (r *recorder) replace(kind schema.GroupKind, present []change, revision uint64) {
	slices.SortFunc(present, func(a, b change) int { return cmp.Compare(a.revision, b.revision) })
	listed := map[trace.Key]bool{}
	r.update(func() {
		for _, c := range present {
			listed[c.key] = true
			r.queueIfNew(c)
		}
		known := slices.Clone(r.pending)
		for _, object := range r.shadow.Reader().List(kind, "") {
			known = append(known, change{key: trace.KeyOf(object)})
		}
		for _, c := range known {
			if c.key.Kind == kind && !listed[c.key] {
				r.queueIfNew(change{key: c.key, revision: max(revision, r.latest(c.key).revision)})
			}
		}
	})
}

// awaitRevision waits for the watch event that brings the object to the given resourceVersion. If revision is 0, it waits for the object's
// deletion. It returns the event, and whether the event has yet to be added to the trace. The caller must hold the object's write lock.
func (r *recorder) awaitRevision(ctx context.Context, key trace.Key, revision uint64) (reached change, isNew bool, err error) {
	err = r.await(ctx, func() bool {
		for _, c := range r.pending {
			if c.key == key && (revision == 0 && c.object == nil || revision != 0 && c.revision >= revision) {
				reached, isNew = c, r.revisions[key] < revision || revision == 0
				return true
			}
		}
		return revision == 0 && r.latest(key).object == nil || revision != 0 && r.revisions[key] >= revision
	})
	return reached, isNew, err
}

// recordWrite adds a client's write to the trace, with the watch event that it caused. The object's earlier unmatched events count as part
// of the same write, since one request can cause several: deleting a Pod first sets its deletionTimestamp and then removes it.
func (r *recorder) recordWrite(w *trace.Write, made change) {
	r.update(func() {
		r.pending = slices.DeleteFunc(r.pending, func(c change) bool { return c.key == made.key && c.revision <= made.revision })
		r.commit(w, made)
	})
}

// recordNoOp records a write that stored nothing.
func (r *recorder) recordNoOp(w *trace.Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.Time = time.Now()
	r.record(w)
}

func (r *recorder) commit(w *trace.Write, c change) {
	// Update r.shadow, the simulated server that mirrors the real server's objects. That fails only for a CRD that cannot be compiled. The
	// error is ignored here, since each later request for one of that CRD's objects reports it.
	_ = r.shadow.Set(c.key, c.object, c.revision)
	r.revisions[c.key] = c.revision
	if object := w.Object(); object != nil {
		r.keys[object.GetUID()], r.lastChanges[object.GetUID()] = c.key, c.revision
		for _, owner := range object.GetOwnerReferences() {
			r.lastChanges[owner.UID] = c.revision
		}
	}
	w.Revision, w.Time = c.revision, time.Now()
	r.record(w)
}

func (r *recorder) apiServerWrite(c change) *trace.Write {
	kind, _ := r.shadow.StoredKind(c.key.Kind)
	w := &trace.Write{
		Origin: trace.Origin{Actor: apiServerActor}, Verb: trace.Update, Key: c.key, Resource: kind.Served, HasStatus: kind.HasStatus,
		Before: r.stored(c.key), Asked: c.object, After: c.object,
	}
	if w.Before == nil {
		w.Verb = trace.Create
	} else if w.After == nil {
		w.Verb = trace.Delete
	}
	return w
}

// awaitRecorded waits until the object's change with the given resourceVersion is in the trace, or until no write to the object is in
// flight.
func (r *recorder) awaitRecorded(ctx context.Context, key trace.Key, revision uint64) error {
	return r.await(ctx, func() bool { return r.revisions[key] >= revision || !r.isLocked(key) })
}

// lastChangeOf returns the resourceVersion of the latest change to any of the objects or to their dependents, or 0.
func (r *recorder) lastChangeOf(uids ...types.UID) (revision uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, uid := range uids {
		revision = max(revision, r.lastChanges[uid])
	}
	return revision
}

// awaitWrites waits until no write is in flight to the object that has the UID.
func (r *recorder) awaitWrites(ctx context.Context, uid types.UID) error {
	return r.await(ctx, func() bool {
		key, known := r.keys[uid]
		return !known || !r.isLocked(key)
	})
}

// byUID returns the stored object that has the UID, or nil.
func (r *recorder) byUID(uid types.UID) client.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	if object := r.stored(r.keys[uid]); object != nil && object.GetUID() == uid {
		return object
	}
	return nil
}
