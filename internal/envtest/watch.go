package envtest

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// heldWatch wraps the response body of a real watch, and holds each event back until kubesettle's scheduler releases it. Holding events
// lets kubesettle simulate cache lag, and know which event woke a reconcile.
type heldWatch struct {
	name     string
	ctx      context.Context
	cancel   context.CancelFunc
	upstream io.Closer
	// wake unblocks Read when an event may have been released, or the watch has ended.
	wake   chan struct{}
	unread []byte

	mu    sync.Mutex
	queue []delivery
	// Events are held back until kubesettle's scheduler lets them through. released is how many entries at the head of queue it has let
	// through, which Read may now send to the client.
	released int
	ended    bool
}

// delivery is a batch of watch events that are held back, and later sent to the client, together. It is either a single event, or all the
// initial ADDED events for the existing objects. For the initial events, revision is 0.
type delivery struct {
	bytes    []byte
	revision uint64
	since    time.Time
}

// holdWatch replaces a watch response's body with a heldWatch, so that the scheduler decides when the client gets each event.
func (p *ControlPlane) holdWatch(response *http.Response, call apiserver.Call, holder apiserver.Holder) {
	next := newFrameReader(response)
	if next == nil {
		return
	}
	request := response.Request
	h := &heldWatch{name: request.URL.Path, upstream: response.Body, wake: make(chan struct{}, 1)}
	h.ctx, h.cancel = context.WithCancel(request.Context())
	response.Body = h
	arrived := holder(h)
	warmed := p.latency.beginWarmUp()
	go func() {
		defer warmed()
		defer h.update(func() { h.ended = true })
		for initial := request.URL.Query().Get("sendInitialEvents") == "true"; ; initial = false {
			if !initial {
				warmed()
			}
			d, err := p.nextDelivery(h.ctx, call, next, initial)
			if err != nil {
				return
			}
			d.since = time.Now()
			h.update(func() { h.queue = append(h.queue, d) })
			arrived()
		}
	}()
}

func (p *ControlPlane) nextDelivery(ctx context.Context, call apiserver.Call, next func() (frame, error), initial bool) (delivery, error) {
	var d delivery
	for {
		event, err := next()
		if err != nil {
			return d, err
		}
		d.bytes = append(d.bytes, event.bytes...)
		switch kind := watch.EventType(event.Type); {
		case kind == watch.Error:
			return d, nil
		case kind == watch.Bookmark:
			if !initial || metadataOf(event.Object.Raw).Annotations[metav1.InitialEventsAnnotationKey] != "" {
				return d, nil
			}
		case !initial:
			// Wait until the write is in the trace, which must list it before any write that this event triggers.
			object := metadataOf(event.Object.Raw)
			d.revision = revisionOf(object.ResourceVersion)
			return d, p.recorder.awaitRecorded(ctx, trace.Key{Kind: call.Key.Kind, Namespace: object.Namespace, Name: object.Name}, d.revision)
		}
	}
}

func (h *heldWatch) update(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *heldWatch) String() string { return h.name }

func (h *heldWatch) Next() (since time.Time, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released == len(h.queue) || h.Closed() {
		return time.Time{}, false
	}
	return h.queue[h.released].since, true
}

// Peek returns the resourceVersion of the next event that is being held back from the client, or 0 if there is none. The second result is
// always false, since only runs in virtual time use it, and envtest runs in real time.
func (h *heldWatch) Peek() (revision uint64, createsOrDeletes bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released == len(h.queue) {
		return 0, false
	}
	return h.queue[h.released].revision, false
}

func (h *heldWatch) Release() (revision uint64) {
	h.update(func() {
		if h.released < len(h.queue) {
			revision = h.queue[h.released].revision
			h.released++
		}
	})
	return revision
}

func (h *heldWatch) Closed() bool { return h.ctx.Err() != nil }

func (h *heldWatch) Read(p []byte) (int, error) {
	for len(h.unread) == 0 {
		if h.Closed() || !h.advance() {
			return 0, io.EOF
		}
		if len(h.unread) == 0 {
			select {
			case <-h.wake:
			case <-h.ctx.Done():
			}
		}
	}
	n := copy(p, h.unread)
	h.unread = h.unread[n:]
	return n, nil
}

// advance moves the next queued events to h.unread for Read to return, if kubesettle's scheduler has let any through to the client. It
// reports false once the watch has ended and nothing is queued.
func (h *heldWatch) advance() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released == 0 {
		return !h.ended || len(h.queue) > 0
	}
	h.unread, h.queue, h.released = h.queue[0].bytes, h.queue[1:], h.released-1
	return true
}

func (h *heldWatch) Close() error {
	h.cancel()
	return h.upstream.Close()
}
