package apiserver

import (
	"cmp"
	"net/http"
	"time"

	"github.com/kubesettle/kubesettle/internal/sim/store"
)

// HeldWatch is a watch whose events stay queued until Release is called. It lets kubesettle choose the order in which controllers see
// events.
type HeldWatch interface {
	// String describes the watch, such as "v1 pods in default". The text is the same in every run.
	String() string
	// Next reports whether an event is waiting for Release, and when that event was queued.
	Next() (since time.Time, ok bool)
	// Peek describes the next waiting event without delivering it. It returns the revision of the write that caused the event, and whether
	// the event creates, marks for deletion or removes its object. The revision is 0 if no event is waiting, or if the watch's initial list
	// of objects is next.
	Peek() (revision uint64, createsOrDeletes bool)
	// Release delivers the next event, and returns the revision of the write that caused it. The watch's
	// initial list of objects and the bookmark after it count as one event, with revision 0.
	Release() (revision uint64)
	// Closed reports whether the watch has ended.
	Closed() bool
}

// Holder is a callback that receives each new watch, on the goroutine of the watch request. The watch then delivers an event only when its
// Release method is called.
//
// The callback returns a function, arrived. A backend that queues events asynchronously, as from a real API server, must call that function
// after queueing each event.
type Holder func(HeldWatch) (arrived func())

// Transport is an API server that a client in this process can call. It can hold back a watch's events, so that kubesettle decides when
// each is delivered.
type Transport interface {
	http.RoundTripper
	// RoundTripHeld is like RoundTrip, but a watch that the request opens is passed to holder. That watch
	// delivers an event only when Release is called. With a nil holder, it is the same as RoundTrip.
	RoundTripHeld(request *http.Request, holder Holder) (*http.Response, error)
}

type heldWatch struct{ watcher *watcher }

func (h heldWatch) String() string {
	w := h.watcher
	text := w.endpoint.Kind.GroupVersion().String() + " " + w.endpoint.Plural
	if w.namespace != "" {
		text += " in " + w.namespace
	}
	if !w.query.LabelSelector.Empty() {
		text += " labels " + w.query.LabelSelector.String()
	}
	if !w.query.FieldSelector.Empty() {
		text += " fields " + w.query.FieldSelector.String()
	}
	if w.format.shape == metadataOnly {
		text += " (metadata)"
	}
	return text
}

func (h heldWatch) Next() (since time.Time, ok bool) {
	w := h.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.released == len(w.queue) || w.ctx.Err() != nil {
		return time.Time{}, false
	}
	return w.queue[w.released].queuedAt, true
}

func (h heldWatch) Peek() (revision uint64, createsOrDeletes bool) {
	w := h.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.released == len(w.queue) {
		return 0, false
	}
	change := w.queue[w.released].change
	isLive := func(entry *store.Entry) bool { return entry != nil && entry.Object.GetDeletionTimestamp() == nil }
	return change.Revision, change.Revision != 0 && (change.New == nil || isLive(change.Old) != isLive(change.New))
}

func (h heldWatch) Release() (revision uint64) {
	w := h.watcher
	w.changeAndWake(func() {
		if w.released < len(w.queue) {
			change := w.queue[w.released].change
			revision = cmp.Or(change.WriteRevision, change.Revision)
			w.released++
		}
	})
	return revision
}

func (h heldWatch) Closed() bool { return h.watcher.hasEnded() }
