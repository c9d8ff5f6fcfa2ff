package scheduler

import (
	"slices"
	"testing/synctest"
	"time"
)

// PeerAttributionWindow is used to guess what caused a write by an operator in a separate process, whose reconciles cannot be seen. A write
// is attributed to a watch event that came at most this long before it. The window allows for a rate limiter's delay.
const PeerAttributionWindow = 300 * time.Millisecond

// Peer is an external process that follows the run's virtual time, such as an operator's binary. The run's own goroutines get that time
// from testing/synctest, which cannot reach another process. A Peer's methods are called only while all those goroutines are blocked.
type Peer interface {
	// Exchange advances the external process's clock to the current virtual time, and waits in real time until the process is idle. It
	// reports whether the process woke any of the run's goroutines, as by sending a request.
	Exchange() bool
	// Due returns the virtual time of the external process's next timer, or zero if it has none. The scheduler fires that timer by calling
	// Exchange at that time.
	Due() time.Time
}

// AddPeer makes the scheduler keep an external process's clock in step with virtual time, and wait for that process to be idle. The
// scheduler must be in virtual time.
func (s *Scheduler) AddPeer(peer Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peers = append(slices.Clone(s.peers), peer)
}

func (s *Scheduler) currentPeers() []Peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peers
}

// waitUntilAllIdle returns once the run's goroutines and all external processes, such as operators' binaries, are idle at the same time.
func (s *Scheduler) waitUntilAllIdle() {
	for synctest.Wait(); slices.ContainsFunc(s.currentPeers(), Peer.Exchange); synctest.Wait() {
		s.OnProgress()
	}
}

// releaseInOrder delivers the oldest watch event that the scheduler is holding back, and returns the last resourceVersion delivered. An
// operator in a separate process reconciles as soon as each event arrives, so the order matters. Out of order, it could see its own status
// update before it saw the objects that it had created first.
func releaseInOrder(ready []Watch) (revision uint64) {
	watch := oldestPending(ready)
	instant, _ := watch.Next()
	// Deliver creates and deletes from the same instant together. Otherwise a controller that had created five Pods and seen only the
	// first would create four more, and no resourceVersion conflict would stop it.
	_, together := watch.Peek()
	for revision = watch.Release(); together; revision = watch.Release() {
		if watch = oldestPending(ready); watch == nil {
			break
		}
		since, _ := watch.Next()
		if _, createsOrDeletes := watch.Peek(); !createsOrDeletes || !since.Equal(instant) {
			break
		}
	}
	return revision
}

// oldestPending returns the watch whose next undelivered event has the lowest resourceVersion, or nil if no watch has an undelivered event.
func oldestPending(watches []Watch) (found Watch) {
	var least uint64
	for _, watch := range watches {
		revision, _ := watch.Peek()
		if _, waits := watch.Next(); waits && (found == nil || revision < least) {
			found, least = watch, revision
		}
	}
	return found
}

// syncStock runs one reconcile of a built-in Kubernetes controller. If an operator runs as a separate process, the reconcile gets its own
// goroutine, to avoid a deadlock: it may call the operator's webhook, which can answer only while this goroutine advances the operator's
// clock.
func (s *Scheduler) syncStock() {
	if len(s.currentPeers()) == 0 {
		s.stockControllers.Step()
		return
	}
	s.syncing.Store(true)
	go func() {
		defer s.Wake()
		defer s.syncing.Store(false)
		s.stockControllers.Step()
	}()
	s.WaitUntilIdle()
}
