package sandbox

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// realStep is the size of each step of virtual time while it is slowed to real time.
	realStep = 10 * time.Millisecond
)

// Group holds the sandboxes of one run, and keeps their clocks in step with the run's virtual time.
type Group struct {
	// OnProgress is called repeatedly while Exchange waits for a busy program, so that the run is not given up as stalled.
	OnProgress func()

	features Features
	poller   *poller
	// stop ends the goroutine that polls the sockets and pipes. Only a group on the real clock has one.
	stop func()
	// hostNetworkSandbox returns an empty sandbox that shares the host's network.
	hostNetworkSandbox func() (*Sandbox, error)

	mu        sync.Mutex
	sandboxes []*Sandbox
	// now is the virtual time of the last Exchange. realPaceUntil is the reading of the real clock at which the slowdown that
	// KeepRealPace asked for ends.
	now           time.Time
	realPaceUntil time.Duration
}

// NewGroup returns a Group that uses the given features. The caller must Close it.
//
// If wake is not nil, the group runs in lock-step with the caller's synctest
// bubble: data passes between the bubble and the programs only in Exchange, and
// wake is called when an Exchange is needed.
func NewGroup(features Features, wake func()) (*Group, error) {
	p, err := newPoller(wake)
	if err != nil {
		return nil, err
	}
	g := &Group{OnProgress: func() {}, features: features, poller: p, stop: func() {}, now: time.Now()}
	g.hostNetworkSandbox = sync.OnceValues(func() (*Sandbox, error) { return g.create(Features{}) })
	if wake == nil {
		var stopped atomic.Bool
		var polling sync.WaitGroup
		polling.Go(func() {
			for !stopped.Load() {
				p.poll(2 * realStep)
			}
		})
		g.stop = func() {
			stopped.Store(true)
			polling.Wait()
		}
	}
	return g, nil
}

func (g *Group) currentSandboxes() []*Sandbox {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sandboxes
}

// Exchange sets the programs' clocks to the current virtual time, sends them the buffered data, and waits until they are idle. It
// reports whether they sent anything back. Every other goroutine of the synctest bubble must be blocked.
func (g *Group) Exchange() bool {
	now, sandboxes := time.Now(), g.currentSandboxes()
	moved := g.keepsRealPace() && g.poller.poll(min(now.Sub(g.now), realStep))
	g.now = now
	for _, s := range sandboxes {
		if s.clock != nil {
			s.clock.advance(now)
		}
	}
	g.poller.flush()
	for _, s := range sandboxes {
		s.awaitIdle()
	}
	return g.poller.poll(0) || moved
}

// Due returns the virtual time at which the next timer of any program fires, or zero if there is none. The caller should call Exchange
// then. It may do so later to save work, unless exact is true.
func (g *Group) Due() (due time.Time, exact bool) {
	if g.keepsRealPace() {
		return time.Now().Add(realStep), true
	}
	for _, s := range g.currentSandboxes() {
		if s.clock != nil && !s.clock.due.IsZero() && (due.IsZero() || s.clock.due.Before(due)) {
			due = s.clock.due
		}
	}
	return due, false
}

// KeepRealPace makes virtual time run no faster than real time for d, so that a server on the real clock has time to
// answer. It replaces any earlier request.
func (g *Group) KeepRealPace(d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.realPaceUntil = realTime() + d
}

// keepsRealPace reports whether virtual time must now run no faster than real time, because of KeepRealPace or a new child
// process.
func (g *Group) keepsRealPace() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := realTime()
	return now < g.realPaceUntil || slices.ContainsFunc(g.sandboxes, func(s *Sandbox) bool { return now < s.realPaceUntil })
}

// DialHost connects to an address on the host's network. It has a sandbox's init process dial, since that process runs on the real
// clock. In the caller, virtual time would stand still during the dial, so a time-out would never expire.
func (g *Group) DialHost(address string) (net.Conn, error) {
	dialer, err := g.hostNetworkSandbox()
	if err != nil {
		return nil, err
	}
	_, attached, err := dialer.sendRequest(request{Dial: address})
	if err != nil {
		return nil, err
	}
	return g.poller.adoptSocket(attached.fd, &dialer.mayBeAwake)
}

// Close ends the sandboxes that are left.
func (g *Group) Close() {
	for _, s := range g.currentSandboxes() {
		_ = s.Close() // the run is over, so an error cannot be reported
	}
	g.stop()
	g.poller.close()
}
