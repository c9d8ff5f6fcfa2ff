package apiserver

import (
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// maxStoredBytes is the size of the largest object that can be stored. It is etcd's default limit on a request.
	maxStoredBytes = 1536 << 10
	// maxAttempts limits how often a write is tried. A webhook that updates the stored
	// object on every call would otherwise make the write retry for ever.
	maxAttempts = 200
)

// errConcurrentChange means that another write changed the stored object during an attempt, so the attempt must be retried.
var errConcurrentChange = errors.New("the object changed during the write")

// write is one attempt at a create, update, patch or delete. It reads the stored object, works
// with no lock held, and commits only if that object has not changed meanwhile.
type write struct {
	*request
	record *trace.Write
	// oldEntry is the stored entry when the attempt began, or nil if there was none. old is its object, in the request's API version.
	oldEntry *store.Entry
	old      client.Object
	// serviceRevision is the revision of the latest change to any Service, as read when this attempt began. A write of a Service
	// is retried if any Service has changed since then, because that Service may have taken the same IP or node port.
	serviceRevision uint64

	// object is the working copy that defaulting, admission and the other stages of the write change. snapshot is a
	// read-only copy from before the current stage, or nil. Comparing the two shows what the stage changed.
	object, snapshot client.Object
	admission        *admission.Request
	// noOpSnapshots, if not nil, collects copies of the object before and after admission. If the write turns out
	// to change nothing, they are cached, so that a repeat of the request can skip defaulting and validation.
	noOpSnapshots *pipelineSnapshots
	// defaultedOnRead is set if a real server would store this object without some defaults, and add them on each read. A client that writes
	// such an object back unchanged then stores those defaults, which raises the resourceVersion.
	defaultedOnRead bool
	// modifyBeforeRemoval makes a removal store the object first, so that watchers get a MODIFIED event
	// before the DELETED one. changeBeforeRemoval is the change for that MODIFIED event.
	modifyBeforeRemoval bool
	changeBeforeRemoval store.Change

	outcome
}

// outcome is the result of a write, as returned to the client.
type outcome struct {
	result client.Object
	// entry is the stored entry that result came from, whose cached encoding
	// the response can use. It is nil for a dry run or a removal.
	entry            *store.Entry
	created, removed bool
}

// runWrite calls attempt, and calls it again whenever another write changes the stored
// object in the meantime. Only the last attempt is recorded in the trace.
func (r *request) runWrite(verb trace.Verb, attempt func(*write) error) (outcome, error) {
	name := r.name
	for attempts := 1; ; attempts++ {
		r.name = name
		w, err := r.newAttempt(verb)
		if err == nil {
			err = attempt(w)
		}
		if errors.Is(err, errConcurrentChange) {
			if attempts < maxAttempts {
				continue
			}
			err = r.modifiedConflict()
		}
		if err != nil {
			w.record.Refusal = statusOf(err)
			err = &apierrors.StatusError{ErrStatus: *w.record.Refusal}
		}
		if !w.record.Stored() {
			w.recordUnstored()
		} else if err == nil {
			w.runCRDControllers()
		}
		return w.outcome, err
	}
}

func (r *request) newAttempt(verb trace.Verb) (*write, error) {
	w := &write{request: r, serviceRevision: r.server.serviceRevision.Load(), record: &trace.Write{
		Origin: trace.OriginFrom(r.ctx), Verb: verb, Resource: r.endpoint.resource(), Subresource: r.subresource,
		PatchType: r.patchType, Patch: r.patch, HasStatus: r.endpoint.hasSubresource("status"),
	}}
	return w, w.load()
}

// load reads the stored object that the request names into w.oldEntry and w.old. Both are nil if there is no such object.
func (w *write) load() (err error) {
	w.old = nil
	if w.oldEntry = w.server.store.Entry(w.key()); w.oldEntry != nil {
		w.old, err = w.server.objectInVersion(w.ctx, w.endpoint, w.oldEntry)
	}
	w.record.Before, w.record.After = w.old, w.old
	return err
}

func (w *write) recordUnstored() {
	if w.dryRun {
		return
	}
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	w.recordInTrace()
}

// recordInTrace passes the write to Options.Record. The caller holds the server's lock.
func (w *write) recordInTrace() {
	w.record.Key, w.record.Time = w.key(), time.Now()
	if w.server.options.Record != nil {
		w.server.options.Record(w.record)
	}
}

// finishUnchanged ends a write that changes nothing. The client gets the stored object back.
func (w *write) finishUnchanged() error {
	w.result, w.entry = w.old, w.oldEntry
	return nil
}

// save stores w.object, unless it equals the stored object or the write is a dry run.
func (w *write) save() error {
	stored, size, err := w.toStorage()
	switch {
	case err != nil:
		return err
	case w.oldEntry != nil && w.oldEntry.DefaultedOnRead == w.defaultedOnRead && sameWhenStored(stored, w.oldEntry.Object):
		return w.finishUnchanged()
	case size > maxStoredBytes:
		return &apierrors.StatusError{ErrStatus: *statusOf(errors.New("etcdserver: request is too large"))}
	}
	w.result, w.created = w.object, w.oldEntry == nil
	if w.dryRun {
		return nil
	}
	schemas, err := compileIfCRD(stored)
	if err != nil {
		return statusError(http.StatusUnprocessableEntity, "Invalid", err.Error())
	}
	return w.commit(func() store.Change {
		change := w.server.put(&store.Entry{Key: w.key(), Object: stored, Size: size, DefaultedOnRead: w.defaultedOnRead})
		if w.object != stored {
			w.object.SetResourceVersion(stored.GetResourceVersion())
		}
		w.record.After, w.entry = w.object, change.New
		w.server.updateCRDEndpoints(change, schemas)
		return change
	})
}

// remove takes the object out of the store.
func (w *write) remove() error {
	w.result, w.removed = w.object, true
	if w.dryRun {
		return nil
	}
	return w.commit(func() store.Change {
		if w.modifyBeforeRemoval {
			w.changeBeforeRemoval = w.server.put(&store.Entry{Key: w.key(), Object: clone(w.object), Size: w.oldEntry.Size})
			w.changeBeforeRemoval.WriteRevision = w.changeBeforeRemoval.Revision + 1
		}
		change, _ := w.server.store.Remove(w.key(), w.server.store.Revision()+1)
		w.record.After = nil
		w.server.updateCRDEndpoints(change, nil)
		return change
	})
}

// commit calls apply under the server's lock to change the store, and then notifies the trace and the watchers.
// It returns errConcurrentChange instead if the stored object has changed since the attempt began.
func (w *write) commit(apply func() store.Change) error {
	s, key := w.server, w.key()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store.Entry(key) != w.oldEntry || key.Kind == serviceKind && s.serviceRevision.Load() != w.serviceRevision {
		return errConcurrentChange
	}
	if s.storageEndpoint(key.Kind) == nil {
		return noSuchPath()
	}
	change := apply()
	if key.Kind == serviceKind {
		s.serviceRevision.Store(change.Revision)
	}
	w.record.Revision = change.Revision
	w.recordInTrace()
	if w.modifyBeforeRemoval {
		s.broadcast(w.changeBeforeRemoval)
	}
	s.broadcast(change)
	return nil
}

// put gives an entry the next revision and stores it. The caller holds the server's lock. put writes
// the object's resourceVersion, so the object must not be shared with another goroutine yet.
func (s *Server) put(entry *store.Entry) store.Change {
	entry.Revision = s.store.Revision() + 1
	entry.Object.SetResourceVersion(formatRevision(entry.Revision))
	return s.store.Put(entry)
}

// toStorage returns w.object as it will be stored, in the storage version, and its
// encoded size. It also replaces w.object with what a later read would return.
func (w *write) toStorage() (stored client.Object, size int, err error) {
	e := w.endpoint
	if w.prunesAfterValidation() {
		prune := func() error { _, err := e.rules.prune(w.object); return err }
		if err := w.runStage(trace.StagePruning, prune); err != nil {
			return nil, 0, err
		}
	}
	sent := w.object
	if w.object, size, err = e.reserialize(sent); err != nil {
		return nil, 0, err
	}
	w.snapshot = nil
	if e.schema == nil {
		// kube-apiserver applies defaults again when it reads an object from etcd, so do the same. In the rare case that this changes the
		// object, rebuild the object without those defaults, so that the trace can record the difference.
		if e.rules.setDefaults(w.object); !sameWhenStored(sent, w.object) {
			if w.snapshot, _, err = e.reserialize(sent); err != nil {
				return nil, 0, err
			}
			w.recordStage(trace.StageDefaulting)
		}
	} else if e == e.storage && e.schema.LacksDefaultStatus(asUnstructured(w.object)) {
		w.defaultedOnRead = true
		w.setDefaults()
	}
	if e == e.storage {
		return w.object, size, nil
	}
	if stored, err = w.server.convert(w.ctx, w.object, e, e.storage); err != nil {
		return nil, 0, err
	}
	if stored, size, err = e.storage.reserialize(stored); err != nil {
		return nil, 0, err
	}
	undefaulted := clone(stored)
	e.storage.rules.setDefaults(stored)
	w.defaultedOnRead = e.crd != nil && !sameWhenStored(undefaulted, stored)
	err = w.runStage(trace.StageConversion, func() error {
		readBack, err := w.server.convert(w.ctx, stored, e.storage, e)
		if err == nil {
			w.object = readBack
		}
		return err
	})
	return stored, size, err
}
