package envtest

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// tripsPerReaction is how many round trips to the API server a controller is assumed to need to react to a change. Ten allow for the
	// watch event, the sync, and a few API calls.
	tripsPerReaction = 10
	// latencyWindow is how long a slow write is remembered. The slowest recent write sets how long the cluster must be quiet before it
	// counts as settled (see ControlPlane.Reaction).
	latencyWindow = 10 * time.Second
	maxReaction   = 30 * time.Second
	// namespaceReaction is how much longer the cluster must be quiet, to count as settled, while a Namespace is terminating. The namespace
	// controller waits five seconds before it starts, and may retry.
	namespaceReaction = 12 * time.Second
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// Reaction estimates how long the real controllers may now take to react to a change. The cluster counts as settled only after at
// least this long without writes.
func (p *ControlPlane) Reaction() time.Duration {
	reaction := p.latency.reactionTime(time.Now())
	terminating := func(namespace client.Object) bool { return namespace.GetDeletionTimestamp() != nil }
	if p.Runs("namespace-controller") && slices.ContainsFunc(p.Reader().List(namespaceKind, ""), terminating) {
		reaction += namespaceReaction
	}
	return reaction
}

// Warming returns the last time at which a controller was starting or filling its cache. A lack of writes before that time does
// not show that the cluster has settled.
func (p *ControlPlane) Warming() time.Time {
	m := &p.latency
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.warming > 0 {
		return time.Now()
	}
	return m.lastWarmUpEnd
}

// latencyMeter tracks how long writes to the real server have been taking.
type latencyMeter struct {
	mu sync.Mutex
	// warming counts the controllers and caches that are starting now, and lastWarmUpEnd is when the last one finished.
	warming       int
	lastWarmUpEnd time.Time
	inFlight      []*time.Time
	// slowest holds each recent write that was slower than all later ones, so its first entry is the slowest of all.
	slowest []timedWrite
}

type timedWrite struct {
	end  time.Time
	took time.Duration
}

// timeWrite measures one write, until the returned function is called.
func (m *latencyMeter) timeWrite() (done func()) {
	start := new(time.Now())
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inFlight = append(m.inFlight, start)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		last := timedWrite{time.Now(), time.Since(*start)}
		m.inFlight = slices.DeleteFunc(m.inFlight, func(other *time.Time) bool { return other == start })
		m.slowest = append(slices.DeleteFunc(m.slowest, func(t timedWrite) bool { return t.took <= last.took }), last)
	}
}

// beginWarmUp records that a controller or cache is starting, until the returned function is called.
func (m *latencyMeter) beginWarmUp() (done func()) {
	add := func(n int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.warming, m.lastWarmUpEnd = m.warming+n, time.Now()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

func (m *latencyMeter) reactionTime(now time.Time) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.slowest = slices.DeleteFunc(m.slowest, func(t timedWrite) bool { return now.Sub(t.end) > max(latencyWindow, tripsPerReaction*t.took) })
	var slowest time.Duration
	if len(m.slowest) > 0 {
		slowest = m.slowest[0].took
	}
	if len(m.inFlight) > 0 {
		slowest = max(slowest, now.Sub(*m.inFlight[0]))
	}
	return min(tripsPerReaction*slowest, maxReaction)
}
