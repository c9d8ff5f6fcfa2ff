package sandbox

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// realStep is how far virtual time advances at once while it is slowed to the speed of real time, as by KeepRealPace.
	realStep = 10 * time.Millisecond
)

// Group holds the sandboxes of one run, and keeps their clocks in step with the run's virtual time.
type Group struct {
	// OnProgress is called repeatedly while the Exchange method waits for a busy program, so that the wait is not reported as a hang.
	OnProgress func()

	features Features
	poller   *poller
	// stop ends the goroutine that polls the sockets and pipes. Only a group on the real clock has one.
	stop func()
	// hostNetworkSandbox returns an empty sandbox that shares the host's network.
	hostNetworkSandbox func() (*Sandbox, error)

	mu        sync.Mutex
	sandboxes []*Sandbox
	// now is the virtual time to which the Exchange method last set the programs' clocks.
	now time.Time
	// realPaceUntil is a reading of the real clock. Until then, virtual time must run no faster than real time.
	realPaceUntil time.Duration
}

// NewGroup returns a Group that uses the given features. The caller must Close it.
//
// Pass a wake function if the caller runs in virtual time, under testing/synctest. Data then passes to and from the sandboxed programs
// only during calls of [Group.Exchange], and the group calls wake to ask for such a call.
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

// Exchange sets the sandboxed programs' clocks to the current virtual time, sends them the data buffered for their sockets and pipes, and
// waits until they are idle. It reports whether they sent anything back. Call it only while the run's other goroutines are blocked.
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

// Due returns the virtual time at which the next timer of any sandboxed program should fire, or zero if there is none. The caller fires
// the timer by calling [Group.Exchange] at that time. Unless exact is true, the caller may do so later, to wake the programs less often.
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

// keepsRealPace reports whether virtual time must now run no faster than real time. That is so for a while after a call of KeepRealPace,
// and after a program starts a child process, since child processes use the real clock.
func (g *Group) keepsRealPace() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := realTime()
	return now < g.realPaceUntil || slices.ContainsFunc(g.sandboxes, func(s *Sandbox) bool { return now < s.realPaceUntil })
}

// DialHost connects to an address on the host's network. A dial in virtual time could never time out, since the virtual clock stands still
// during it. So DialHost has a sandbox's init process, which runs on the real clock, make the connection.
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
