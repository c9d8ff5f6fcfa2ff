package apiserver

import (
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubesettle/kubesettle/internal/sim/store"
)

// watchBody is the response body of a watch. It encodes events on the goroutine that calls Read. It
// waits only on channels, so that testing/synctest can advance virtual time meanwhile.
type watchBody struct {
	*watcher
	timeout <-chan time.Time
	// A watch may begin with an ADDED event for each existing object. The field initial holds the objects that have yet to be sent that way.
	// The field unread is the part of buffer that Read has not returned yet.
	initial        *initialState
	buffer, unread []byte
}

func (b *watchBody) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		b.buffer = b.buffer[:0]
		more, err := b.advance()
		if err != nil {
			b.initial = nil
			b.stop()
			if b.emitError(err) != nil {
				return 0, err
			}
		} else if !more {
			b.stop()
			return 0, io.EOF
		}
		b.unread = b.buffer
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *watchBody) Close() error {
	b.stop()
	return nil
}

// advance puts at most one event in the buffer, or waits for one to be queued. more is false once the watch has ended.
func (b *watchBody) advance() (more bool, err error) {
	if b.ctx.Err() != nil {
		return false, nil
	}
	if b.initial != nil {
		return true, b.emitInitial()
	}
	next, ok, ended := b.pop()
	switch {
	case ended:
		return false, nil
	case !ok:
		return true, b.wait()
	case next.err != nil:
		return true, next.err
	case next.initial != nil:
		b.initial = next.initial
		return true, nil
	}
	return true, b.emitChange(next.change)
}

func (b *watchBody) wait() error {
	select {
	case <-b.wake:
	case <-b.ctx.Done():
	case <-b.timeout:
		return b.timeOut()
	}
	return nil
}

// timeOut ends the watch at its timeoutSeconds. If the client allows bookmarks and
// has received every event, it first gets a bookmark to resume from.
func (b *watchBody) timeOut() error {
	b.server.mu.Lock()
	revision := b.server.store.Revision()
	_, behind, _ := b.pop()
	b.stop()
	b.server.mu.Unlock()
	if behind || !b.query.AllowWatchBookmarks {
		return nil
	}
	return b.emitBookmark(revision, nil)
}

func (b *watchBody) emitInitial() error {
	state := b.initial
	if len(state.entries) == 0 {
		b.initial = nil
		if !state.bookmark {
			return nil
		}
		return b.emitBookmark(state.revision, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	entry := state.entries[0]
	state.entries = state.entries[1:]
	return b.emitChange(store.Change{New: entry})
}

// emitChange sends the watch event for a change. An object that starts or stops matching the
// selector is sent as ADDED or DELETED.
func (b *watchBody) emitChange(change store.Change) error {
	was, err := b.matchesQuery(b.query, change.Old)
	if err != nil {
		return err
	}
	is, err := b.matchesQuery(b.query, change.New)
	switch {
	case err != nil:
		return err
	case is && was:
		return b.emitEntry(watch.Modified, change.New)
	case is:
		return b.emitEntry(watch.Added, change.New)
	case was:
		return b.emitEntry(watch.Deleted, deletedEventEntry(change))
	}
	return nil
}

// deletedEventEntry returns the object to send in a DELETED event. That is the
// object as it was before the change, with the change's resourceVersion.
func deletedEventEntry(change store.Change) *store.Entry {
	type deletedEventKey struct{}
	entry, _ := store.Cached(change.Old, deletedEventKey{}, func() (*store.Entry, error) {
		object := clone(change.Old.Object)
		object.SetResourceVersion(formatRevision(change.Revision))
		return &store.Entry{Key: change.Key, Object: object, Revision: change.Old.Revision}, nil
	})
	return entry
}

func (b *watchBody) emitEntry(kind watch.EventType, entry *store.Entry) error {
	object, err := b.server.renderEntry(b.ctx, b.format, b.endpoint, entry)
	return b.emit(kind, object, err)
}

func (b *watchBody) emitBookmark(revision uint64, annotations map[string]string) error {
	bookmark := b.endpoint.newObject()
	bookmark.SetResourceVersion(formatRevision(revision))
	bookmark.SetAnnotations(annotations)
	object, err := b.format.render(b.endpoint, bookmark)
	return b.emit(watch.Bookmark, object, err)
}

func (b *watchBody) emitError(cause error) error {
	status, err := b.format.marshal(statusOf(cause))
	return b.emit(watch.Error, status, err)
}

func (b *watchBody) emit(kind watch.EventType, object encodedObject, err error) error {
	if err == nil {
		b.buffer, err = b.format.appendWatchEvent(b.buffer, kind, object)
	}
	return err
}
