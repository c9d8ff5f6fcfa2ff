package candidate

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// queueObserver is called for each request that is added to a work queue. delayed is true for AddAfter and AddRateLimited.
type queueObserver func(request reconcile.Request, delayed bool)

// observeQueue wraps a work queue so that queued is called for each request that is added.
func observeQueue(q queue, queued queueObserver) queue {
	if priority, ok := q.(priorityqueue.PriorityQueue[reconcile.Request]); ok {
		return observedPriorityQueue{priority, queued, new(firstRequests)}
	}
	return observedQueue{q, queued, new(firstRequests)}
}

// firstRequests holds the requests that are queued before any worker has started, and then adds them to the queue sorted
// by name. An informer lists its first objects in Go map order, which would make two runs with one seed differ.
type firstRequests struct {
	mu       sync.Mutex
	requests []reconcile.Request
	released bool
}

func (f *firstRequests) hold(requests ...reconcile.Request) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.released {
		f.requests = append(f.requests, requests...)
	}
	return !f.released
}

func (f *firstRequests) release(add func(reconcile.Request)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	slices.SortFunc(f.requests, compareRequests)
	for _, request := range f.requests {
		add(request)
	}
	f.requests, f.released = nil, true
}

func compareRequests(a, b reconcile.Request) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

type observedQueue struct {
	queue
	queued queueObserver
	first  *firstRequests
}

func (q observedQueue) Add(request reconcile.Request) {
	q.queued(request, false)
	if !q.first.hold(request) {
		q.queue.Add(request)
	}
}

func (q observedQueue) Get() (reconcile.Request, bool) {
	q.first.release(q.queue.Add)
	return q.queue.Get()
}

func (q observedQueue) AddAfter(request reconcile.Request, delay time.Duration) {
	q.queued(request, true)
	q.queue.AddAfter(request, delay)
}

func (q observedQueue) AddRateLimited(request reconcile.Request) {
	q.queued(request, true)
	q.queue.AddRateLimited(request)
}

type observedPriorityQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	queued queueObserver
	first  *firstRequests
}

func (q observedPriorityQueue) Add(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{}, request)
}

func (q observedPriorityQueue) AddAfter(request reconcile.Request, delay time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: delay}, request)
}

func (q observedPriorityQueue) AddRateLimited(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, request)
}

func (q observedPriorityQueue) AddWithOpts(options priorityqueue.AddOpts, requests ...reconcile.Request) {
	delayed := options.After > 0 || options.RateLimited
	for _, request := range requests {
		q.queued(request, delayed)
	}
	if !delayed && q.first.hold(requests...) {
		return
	}
	// Ignore priorities. The harness spaces out a looping controller's reconciles to save real time, so its queue may never empty, and a
	// request of low priority would then never be reconciled.
	options.Priority = nil
	q.PriorityQueue.AddWithOpts(options, requests...)
}

func (q observedPriorityQueue) GetWithPriority() (reconcile.Request, int, bool) {
	q.first.release(q.PriorityQueue.Add)
	return q.PriorityQueue.GetWithPriority()
}

func (q observedPriorityQueue) Get() (reconcile.Request, bool) {
	request, _, shutdown := q.GetWithPriority()
	return request, shutdown
}
