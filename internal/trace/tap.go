package trace

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Tap keeps every write of one run: the first that starts under its context, and
// not the experiments that follow it.
type Tap struct {
	taken  atomic.Bool
	mu     sync.Mutex
	writes []*Write
}

type tapKey struct{}

// Attach returns the context with which to start the run.
func (t *Tap) Attach(ctx context.Context) context.Context { return context.WithValue(ctx, tapKey{}, t) }

// TakeTap returns the context's Tap, or nil if it has none or a run has taken it.
func TakeTap(ctx context.Context) *Tap {
	if t, ok := ctx.Value(tapKey{}).(*Tap); ok && !t.taken.Swap(true) {
		return t
	}
	return nil
}

// Write keeps a write. A nil Tap drops it.
func (t *Tap) Write(w *Write) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes = append(t.writes, w)
}

// Writes returns the writes so far, in order.
func (t *Tap) Writes() []*Write {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.writes)
}
