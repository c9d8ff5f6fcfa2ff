// Package scheduler decides what runs next: one watch event, one reconcile or one
// sync of a built-in controller at a time, in a fair order that the seed fixes.
package scheduler

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// actionDuration is the virtual time that each reconcile or sync takes, so that the clock moves even if the controllers are
	// never idle.
	actionDuration = time.Millisecond
	// realPause is how long the scheduler lets other goroutines run on the real clock, where it cannot call synctest.Wait.
	realPause = 500 * time.Microsecond
	// When there is no work, Scheduler.Step sleeps no longer than this, so that its caller can check limits such as the run's timeout.
	maxVirtualSleep = 5 * time.Minute
	maxRealSleep    = 20 * time.Millisecond
	// On the real clock, the scheduler cannot see when a controller has finished handling a watch event. So it assumes that any write
	// within realAttributionWindow after an event was caused by that event.
	realAttributionWindow = 200 * time.Millisecond
)

// Watch is a candidate's watch on the API server. Its events wait in a queue until the scheduler delivers them, one at a time.
type Watch interface {
	String() string
	// Next reports whether an event is waiting, and since when.
	Next() (since time.Time, ok bool)
	// Peek returns the waiting event's resourceVersion, and whether the event creates or deletes an object.
	Peek() (revision uint64, createsOrDeletes bool)
	// Release delivers the waiting event, and returns its resourceVersion.
	Release() (revision uint64)
	Closed() bool
}

// Scheduler lets one watch event, reconcile or built-in controller run at a time. Only one goroutine may call Step; any may call
// the other methods.
type Scheduler struct {
	// OnProgress is called repeatedly while the scheduler waits for a busy external process, so that a long wait is not reported as a
	// hang. Set it before the first Step.
	OnProgress func()

	virtual          bool
	random           *rand.Rand
	stockControllers *controller.Runner
	wakeups          chan struct{}
	syncing          atomic.Bool

	mu      sync.Mutex
	watches []heldWatch
	waiters []*waiter
	peers   []Peer
	cause   trace.Wake
	causeAt time.Time
	// inDelivery is true while a watch event is being handled: from its delivery until every goroutine that it woke is blocked again.
	inDelivery bool
	// peerCacheStale is set while an operator in a separate process handles one watch event and later events have yet to be delivered.
	peerCacheStale atomic.Bool
}

type heldWatch struct {
	Watch
	name string
	lag  func() time.Duration
}

type waiter struct {
	name    string
	due     func() time.Time
	granted chan struct{}
}

// New returns a Scheduler. Set virtual for a run in virtual time. The Scheduler must then be created and used under testing/synctest.
func New(virtual bool, seed uint64, stock *controller.Runner) *Scheduler {
	return &Scheduler{
		OnProgress:       func() {},
		virtual:          virtual,
		random:           rand.New(rand.NewPCG(seed, 0x5c4ed)),
		stockControllers: stock,
		wakeups:          make(chan struct{}, 1),
	}
}

// AddWatch puts a candidate's watch under the scheduler's control. Each of its events is delayed by lag.
func (s *Scheduler) AddWatch(owner string, watch Watch, lag func() time.Duration) {
	s.mu.Lock()
	defer s.Wake()
	defer s.mu.Unlock()
	s.watches = append(s.watches, heldWatch{watch, owner + " " + watch.String(), lag})
	// Sort by name, so that the order in which watches happen to open does not affect which event is delivered next.
	slices.SortStableFunc(s.watches, func(a, b heldWatch) int { return cmp.Compare(a.name, b.name) })
}

// AwaitTurn blocks until the scheduler lets the caller run, or until ctx ends. The function due gives the earliest time at which the
// caller may run. Waiting callers are sorted by name, so that their order of arrival does not affect which one runs next.
func (s *Scheduler) AwaitTurn(ctx context.Context, name string, due func() time.Time) error {
	w := &waiter{name, due, make(chan struct{})}
	s.mu.Lock()
	s.waiters = append(s.waiters, w)
	slices.SortStableFunc(s.waiters, func(a, b *waiter) int { return cmp.Compare(a.name, b.name) })
	s.mu.Unlock()
	s.Wake()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		s.removeWaiter(w)
		return ctx.Err()
	}
}

func (s *Scheduler) removeWaiter(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = slices.DeleteFunc(s.waiters, func(other *waiter) bool { return other == w })
}

// Wake interrupts [Scheduler.Step] if it is sleeping for lack of work. Call it when there may be new work.
func (s *Scheduler) Wake() {
	select {
	case s.wakeups <- struct{}{}:
	default:
	}
}

// Cause returns the trigger of a reconcile or write that starts now: the watch event being delivered, or else a timer.
// Set ofPeer for an operator in a separate process. Its reconciles cannot be observed, so a watch event gets the blame for all that the
// operator does within the next PeerAttributionWindow.
func (s *Scheduler) Cause(ofPeer bool) trace.Wake {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch since := time.Since(s.causeAt); {
	case !s.virtual && since <= realAttributionWindow, s.virtual && (s.inDelivery || ofPeer && since <= PeerAttributionWindow):
		return s.cause
	}
	return trace.Wake{Trigger: trace.ByTimer}
}

// Virtual reports whether time is virtual.
func (s *Scheduler) Virtual() bool { return s.virtual }

// WaitUntilIdle waits until every other goroutine is blocked, and every [Peer], such as an operator's process, is idle.
func (s *Scheduler) WaitUntilIdle() {
	if s.virtual {
		s.waitUntilAllIdle()
	} else {
		time.Sleep(realPause)
	}
}

// EventsPending reports whether any watch event has yet to be delivered to a candidate.
func (s *Scheduler) EventsPending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasPendingEvent()
}

// PeerCacheStale reports whether an operator in a separate process is handling a watch event while later events have yet to be
// delivered. Its cache is then stale.
func (s *Scheduler) PeerCacheStale() bool { return s.peerCacheStale.Load() }

func (s *Scheduler) hasPendingEvent() bool {
	return slices.ContainsFunc(s.watches, func(w heldWatch) bool {
		_, pending := w.Next()
		return pending && !w.Closed()
	})
}

// Step delivers one watch event, or runs one reconcile or one sync of a built-in controller. If nothing is ready, it waits, at
// most until the deadline. Watch events go first, so that a reconcile never reads a stale cache unless the scenario asks for lag.
func (s *Scheduler) Step(deadline time.Time) {
	select {
	case <-s.wakeups:
	default:
	}
	s.WaitUntilIdle()
	now := time.Now()
	watches, waiters, next := s.ready(now)
	stockDue, stockWaits := s.stockControllers.Due()
	stockWaits = stockWaits && !s.syncing.Load()
	choices := len(waiters)
	if stockWaits && !stockDue.After(now) {
		choices++
	} else if stockWaits && stockDue.Before(next) {
		next = stockDue
	}

	switch {
	case stockWaits && s.stockControllers.Urgent():
		s.syncStock()
	case len(watches) > 0:
		s.deliver(watches)
	case choices > 0:
		if i := s.random.IntN(choices); i < len(waiters) {
			s.removeWaiter(waiters[i])
			close(waiters[i].granted)
			s.WaitUntilIdle()
		} else {
			s.syncStock()
		}
		if s.virtual {
			time.Sleep(actionDuration)
		}
	default:
		s.sleep(min(next.Sub(now), deadline.Sub(now)))
	}
}

// ready returns the watches that have an event due for delivery, and the callers of AwaitTurn that may run now. next is the latest time at
// which to check again.
func (s *Scheduler) ready(now time.Time) (watches []Watch, waiters []*waiter, next time.Time) {
	s.mu.Lock()
	s.watches = slices.DeleteFunc(s.watches, heldWatch.Closed)
	held, waiting := slices.Clone(s.watches), slices.Clone(s.waiters)
	s.mu.Unlock()

	next = now.Add(maxRealSleep)
	if s.virtual {
		next = now.Add(maxVirtualSleep)
	}
	isDue := func(due time.Time) bool {
		if due.After(now) && due.Before(next) {
			next = due
		}
		return !due.After(now)
	}
	for _, w := range held {
		if since, pending := w.Next(); pending && isDue(since.Add(w.lag())) {
			watches = append(watches, w.Watch)
		}
	}
	for _, w := range waiting {
		if isDue(w.due()) {
			waiters = append(waiters, w)
		}
	}
	for _, peer := range s.currentPeers() {
		isDue(peer.Due())
	}
	return watches, waiters, next
}

func (s *Scheduler) deliver(ready []Watch) {
	// Hold the lock while delivering the event. The controller that receives it may at once call s.Cause to learn what woke it, and must
	// wait until s.cause names this event.
	s.mu.Lock()
	s.cause, s.causeAt, s.inDelivery = trace.Wake{Trigger: trace.ByStartup}, time.Now(), true
	var revision uint64
	if len(s.peers) == 0 {
		revision = ready[s.random.IntN(len(ready))].Release()
	} else {
		s.random.Shuffle(len(ready), func(i, j int) { ready[i], ready[j] = ready[j], ready[i] })
		revision = releaseInOrder(ready)
	}
	if revision != 0 {
		s.cause = trace.Wake{Trigger: trace.ByEvent, Revision: revision}
	}
	// If more watch events are waiting, an operator in a separate process will handle this event with a stale cache. Look for waiting events
	// now, before the operator runs and its own writes add more.
	s.peerCacheStale.Store(len(s.peers) > 0 && s.hasPendingEvent())
	s.mu.Unlock()
	s.WaitUntilIdle()
	s.peerCacheStale.Store(false)
	s.mu.Lock()
	s.inDelivery = false
	s.mu.Unlock()
}

func (s *Scheduler) sleep(d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s.wakeups:
	}
	s.WaitUntilIdle()
}
