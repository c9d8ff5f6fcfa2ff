package apiserver

import (
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/sim/store"
)

// watcher is the queue between the store and one watch's response body.
type watcher struct {
	*request
	query  *listQuery
	format responseFormat
	held   bool
	// wake is signalled when the goroutine that reads the response body may have something to send.
	wake chan struct{}

	mu          sync.Mutex
	queue       []queueItem
	queuedBytes int
	// released is how many items at the head of the queue may be sent to the client. It applies only if w.held is true, which means that
	// kubesettle chooses when each event is delivered, by calling HeldWatch.Release.
	released int
	// queueClosed means that the watch ends once the queued items are sent.
	// stopped means that it has ended, and any queued items were dropped.
	queueClosed, stopped bool
}

// queueItem is something that a watch has yet to send: a change, the initial list of objects, or the error that ends the watch.
type queueItem struct {
	change   store.Change
	initial  *initialState
	err      error
	queuedAt time.Time
}

type initialState struct {
	entries  []*store.Entry
	revision uint64
	bookmark bool
}

func (d queueItem) memoryBytes() int {
	if d.change.Revision == 0 {
		return 0
	}
	return d.change.MemoryBytes()
}

func (r *request) watch(q *listQuery, f responseFormat, holder Holder) (*watchBody, error) {
	w := &watcher{request: r, query: q, format: f, held: holder != nil, wake: make(chan struct{}, 1)}
	if err := r.server.subscribe(w); err != nil {
		return nil, err
	}
	body := &watchBody{watcher: w}
	if w.held {
		// holder returns a callback for announcing that an event was queued. Ignore it: in the simulator, the write that causes an event
		// already announces it.
		holder(heldWatch{w})
	} else if seconds := q.TimeoutSeconds; seconds != nil && *seconds > 0 {
		body.timeout = time.After(time.Duration(min(*seconds, 1<<31)) * time.Second)
	}
	return body, nil
}

// subscribe registers a watcher, and queues its initial objects or the changes since its
// resourceVersion. Both happen under one lock, so that no change is lost in between.
func (s *Server) subscribe(w *watcher) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		w.stop()
		return nil
	}
	q, kind := w.query, w.endpoint.storedKind()
	switch streaming := q.SendInitialEvents != nil; {
	case streaming && *q.SendInitialEvents, !streaming && q.revision == 0:
		entries, revision := s.store.Entries(kind, w.namespace)
		if q.revision > revision {
			return resourceVersionTooLarge(q.revision, revision)
		}
		if bookmark := streaming && q.AllowWatchBookmarks; bookmark || len(entries) > 0 {
			w.push(queueItem{initial: &initialState{entries, revision, bookmark}})
		}
	case q.revision != 0:
		missed, ok := s.store.ChangesSince(kind, q.revision)
		if !ok {
			w.push(queueItem{err: resourceVersionTooOld(q.revision)})
		}
		for _, change := range missed {
			w.queueIfSelected(change)
		}
	}
	s.watchers = append(slices.DeleteFunc(s.watchers, (*watcher).hasEnded), w)
	return nil
}

func resourceVersionTooOld(revision uint64) error {
	return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d", revision))
}

// broadcast queues a change for the watchers that select its object. The caller holds the server's lock.
func (s *Server) broadcast(change store.Change) {
	for _, w := range s.watchers {
		if w.endpoint.storedKind() == change.Key.Kind {
			w.queueIfSelected(change)
		}
	}
}

// finishWatches ends a kind's watches once they have sent what is queued. The caller holds the server's lock.
func (s *Server) finishWatches(kind schema.GroupKind) {
	for _, w := range s.watchers {
		if w.endpoint.storedKind() == kind {
			w.changeAndWake(func() { w.queueClosed = true })
		}
	}
}

// queueIfSelected queues a change, unless the watch's namespace or selector excludes the object. A field selector on a CRD's
// selectableFields is checked later, when the event is sent, because reading those fields may need a conversion webhook.
func (w *watcher) queueIfSelected(change store.Change) {
	if w.namespace != "" && w.namespace != change.Key.Namespace || change.Revision <= w.query.revision {
		return
	}
	matches := func(entry *store.Entry) bool { return entry != nil && w.query.selector.matches(entry.Object) }
	if w.query.selector.readsCustomFields || matches(change.New) || matches(change.Old) {
		w.push(queueItem{change: change})
	}
}

func (w *watcher) push(d queueItem) {
	if w.ctx.Err() != nil {
		w.stop()
	}
	w.changeAndWake(func() {
		if w.queueClosed {
			return
		}
		// If the queue holds too many bytes, end the watch with "too old resource version". The client then lists again.
		if w.queuedBytes += d.memoryBytes(); w.queuedBytes > store.MaxBufferedBytes {
			w.queue, w.queuedBytes, w.released = nil, 0, 0
			d = queueItem{err: resourceVersionTooOld(d.change.Revision)}
		}
		d.queuedAt = time.Now()
		w.queue, w.queueClosed = append(w.queue, d), d.err != nil
	})
}

// changeAndWake runs the given function with the watcher's lock held, and then wakes the goroutine that sends events to the client. There
// is no wake-up while kubesettle is holding back all of the watch's events.
func (w *watcher) changeAndWake(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	if !w.held || w.released > 0 || w.queueClosed {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) stop() {
	w.changeAndWake(func() { w.queueClosed, w.stopped, w.queue, w.released = true, true, nil, 0 })
}

func (w *watcher) hasEnded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stopped || w.ctx.Err() != nil
}

// pop takes the next item that may be sent. ok is false if there is none, and ended then says whether the watch is over.
func (w *watcher) pop() (next queueItem, ok, ended bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 || w.held && w.released == 0 {
		return queueItem{}, false, w.queueClosed && len(w.queue) == 0
	}
	next, w.queue[0] = w.queue[0], queueItem{}
	w.queue, w.queuedBytes, w.released = w.queue[1:], w.queuedBytes-next.memoryBytes(), max(w.released-1, 0)
	return next, true, false
}
