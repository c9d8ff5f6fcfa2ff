package envtest

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// To react, a controller gets a watch event, syncs and makes a few API calls. Ten round trips cover that.
	tripsPerReaction = 10
	// latencyWindow is how long a slow write goes on raising the estimate of the reaction time.
	latencyWindow = 10 * time.Second
	maxReaction   = 30 * time.Second
	// namespaceReaction covers the five seconds that the namespace controller waits, and its retry.
	namespaceReaction = 12 * time.Second
)

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

// Reaction is how long the control plane may now take to react to a change. A shorter
// time without writes does not show that the cluster has settled.
func (p *ControlPlane) Reaction() time.Duration {
	reaction := p.latency.reactionTime(time.Now())
	terminating := func(namespace client.Object) bool { return namespace.GetDeletionTimestamp() != nil }
	if p.Runs("namespace-controller") && slices.ContainsFunc(p.Reader().List(namespaceKind, ""), terminating) {
		reaction += namespaceReaction
	}
	return reaction
}

// Warming returns the last time at which a controller was starting or
// filling its cache, and so could not react.
func (p *ControlPlane) Warming() time.Time {
	s := &p.latency
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.warming > 0 {
		return time.Now()
	}
	return s.lastWarmUpEnd
}

// latencyMeter tracks how long writes to the real server have been taking.
type latencyMeter struct {
	mu sync.Mutex
	// warming counts the controllers and caches that are starting now, and lastWarmUpEnd is when the last one finished.
	warming       int
	lastWarmUpEnd time.Time
	inFlight      []*time.Time
	// slowest holds recent writes, each slower than all that came after it.
	slowest []timedWrite
}

type timedWrite struct {
	end  time.Time
	took time.Duration
}

// timeWrite measures one write, until the returned function is called.
func (s *latencyMeter) timeWrite() (done func()) {
	start := new(time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight = append(s.inFlight, start)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		last := timedWrite{time.Now(), time.Since(*start)}
		s.inFlight = slices.DeleteFunc(s.inFlight, func(other *time.Time) bool { return other == start })
		s.slowest = append(slices.DeleteFunc(s.slowest, func(t timedWrite) bool { return t.took <= last.took }), last)
	}
}

// beginWarmUp records that a controller or cache is starting, until the returned function is called.
func (s *latencyMeter) beginWarmUp() (done func()) {
	add := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.warming, s.lastWarmUpEnd = s.warming+n, time.Now()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

func (s *latencyMeter) reactionTime(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slowest = slices.DeleteFunc(s.slowest, func(t timedWrite) bool { return now.Sub(t.end) > max(latencyWindow, tripsPerReaction*t.took) })
	var slowest time.Duration
	if len(s.slowest) > 0 {
		slowest = s.slowest[0].took
	}
	if len(s.inFlight) > 0 {
		slowest = max(slowest, now.Sub(*s.inFlight[0]))
	}
	return min(tripsPerReaction*slowest, maxReaction)
}
