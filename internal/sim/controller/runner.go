package controller

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 5 * time.Minute
	// syncBurst is how many times a key may be synced with no delay. After that it is synced
	// once a second, so that virtual time still passes while a controller loops.
	syncBurst = 100
	// The simulated garbage collector falls behind when several dependents of one owner are created at once, as the real one does under its
	// rate limit. backlogLatencies is how long it stays behind, as a multiple of its Runner.Latency.
	backlogLatencies = 10
)

// Runner is the work queue of a set of controllers. Observe may be called from
// any goroutine. The other methods must not be called concurrently.
type Runner struct {
	// Latency maps a controller's name to how late it sees a newly created object, which simulates its client-side rate limit. If several
	// dependents of one owner are created at once, the controller falls behind, and for a while sees updates and deletes late too.
	Latency map[string]time.Duration
	// Slowed names the controllers that must wait for the duration SlowedBy between two syncs of the same key. kubesettle slows the
	// controllers that take part in a known loop, so that hours of virtual time pass in few turns.
	Slowed   []string
	SlowedBy time.Duration
	// Postponed, if set, returns when a requeue should really run. A run uses it to skip some firings of a schedule, such as a CronJob that
	// runs every minute. The parameter "set" is when the requeue was asked for, and "due" is the time that was asked for.
	Postponed func(actor trace.Actor, subject string, set, due time.Time) time.Time
	// Failed, if set, is called for each sync that fails. The sync is retried anyway.
	Failed func(error)

	reader      Reader
	clientFor   func(trace.Origin) Client
	controllers []registeredController

	mu           sync.Mutex
	events       []Event
	eventArrived chan struct{}

	tasks     map[taskKey]*task
	queue     taskQueue
	lastOrder uint64
	// urgentTasks holds the garbage collector's queued syncs of owners that have just had a dependent deleted. These run before the
	// operator sees the deletion, so that a foreground deletion can finish before the operator recreates the dependent.
	urgentTasks []*task
}

type registeredController struct {
	role       trace.Role
	controller Controller
	// A rate-limited controller falls behind if an owner gets a new dependent while the sync for its previous dependent is still queued.
	// The controller then sees every event late, until behindUntil. lastCreateTask holds the sync for each owner's newest dependent, by the
	// owner's UID.
	behindUntil    time.Time
	lastCreateTask map[types.UID]*task
}

type taskKey struct {
	controllerIndex int
	key             Key
}

// task is the work queue's state for one key of one controller. It is kept between syncs, for backoff and rate limiting.
type task struct {
	taskKey
	due       time.Time
	order     uint64
	heapIndex int // the position in Runner.queue, or -1 if the task is not queued
	wake      trace.Wake
	failures  int
	// bucketFullAt is when the key's token bucket will be full again. The bucket limits the rate of syncs: it holds syncBurst tokens, each
	// sync takes one, and one is added every second.
	bucketFullAt time.Time
}

// NewRunner returns a Runner whose controllers write through clientFor.
func NewRunner(reader Reader, clientFor func(trace.Origin) Client) *Runner {
	return &Runner{reader: reader, clientFor: clientFor, tasks: map[taskKey]*task{}, eventArrived: make(chan struct{}, 1)}
}

// Add registers controllers. They also get the observed events that have not been handed to any controller yet.
func (r *Runner) Add(role trace.Role, controllers ...Controller) {
	for _, controller := range controllers {
		r.controllers = append(r.controllers, registeredController{role: role, controller: controller, lastCreateTask: map[types.UID]*task{}})
	}
}

// Observe queues a change to a stored object, to be handed to the controllers later. It neither
// blocks nor reads the cluster, so the API server may call it with its lock held.
func (r *Runner) Observe(event Event) {
	r.mu.Lock()
	r.events = append(r.events, event)
	r.mu.Unlock()
	select {
	case r.eventArrived <- struct{}{}:
	default:
	}
}

// Due returns when the next sync should run. It reports false if no sync is queued.
func (r *Runner) Due() (time.Time, bool) {
	r.queueObservedEvents()
	if len(r.queue) == 0 {
		return time.Time{}, false
	}
	return r.queue[0].due, true
}

// Urgent reports whether a queued sync must run before the controllers under test get their next event.
// That lets the garbage collector finish a foreground deletion before an operator recreates the deleted
// dependent. A real garbage collector also wins that race, unless it has a backlog.
func (r *Runner) Urgent() bool {
	r.queueObservedEvents()
	r.urgentTasks = slices.DeleteFunc(r.urgentTasks, func(t *task) bool { return t.heapIndex < 0 || t.due.After(time.Now()) })
	return len(r.urgentTasks) > 0
}

func isOwner(key Key, dependent client.Object) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.Kind == key.Kind.Kind && ref.Name == key.Name
	})
}

// Step runs one sync that is due, and reports whether there was one.
func (r *Runner) Step() bool {
	due, ok := r.Due()
	now := time.Now()
	if !ok || due.After(now) {
		return false
	}
	t := r.queue[0]
	heap.Pop(&r.queue)
	if t.bucketFullAt.Before(now) {
		t.bucketFullAt = now
	}
	t.bucketFullAt = t.bucketFullAt.Add(time.Second)

	m := r.controllers[t.controllerIndex]
	if slices.Contains(r.Slowed, m.controller.Name()) {
		t.bucketFullAt = now.Add(r.SlowedBy + syncBurst*time.Second)
	}
	origin := trace.Origin{Actor: trace.Actor{Role: m.role, Name: m.controller.Name()}, Subject: t.key.Path(), Wake: t.wake}
	again, err := m.controller.Sync(r.clientFor(origin), t.key)
	if err != nil {
		again = min(firstBackoff<<min(t.failures, 20), maxBackoff)
		t.failures++
		if r.Failed != nil {
			r.Failed(err)
		}
	} else {
		t.failures = 0
	}
	if again > 0 {
		due := time.Now().Add(again)
		if r.Postponed != nil {
			due = r.Postponed(origin.Actor, origin.Subject, now, due)
		}
		r.schedule(t, due, t.wake)
	}
	return true
}

// Run calls Step whenever a sync is due, until ctx ends.
func (r *Runner) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if r.Step() {
			continue
		}
		var alarm <-chan time.Time
		if due, ok := r.Due(); ok {
			alarm = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
		case <-r.eventArrived:
		case <-alarm:
		}
	}
}

func (r *Runner) queueObservedEvents() {
	r.mu.Lock()
	events := r.events
	r.events = nil
	r.mu.Unlock()
	for _, event := range events {
		wake := trace.Wake{Trigger: trace.ByEvent, Revision: event.Revision}
		for i, m := range r.controllers {
			for _, key := range m.controller.Wake(r.reader, event) {
				id := taskKey{i, key}
				if r.tasks[id] == nil {
					r.tasks[id] = &task{taskKey: id, heapIndex: -1}
				}
				t := r.tasks[id]
				delay := r.latencyFor(&r.controllers[i], t, event)
				if delay > 0 && event.New == nil && t.heapIndex >= 0 {
					// The controller is behind, because of its simulated rate limit, so it must see this deletion late. A sync that is
					// already queued would see the deletion too early. Remove that sync, so that it is queued again below with the delay.
					heap.Remove(&r.queue, t.heapIndex)
				}
				r.schedule(t, time.Now().Add(delay), wake)
				if delay == 0 && event.New == nil && r.Latency[m.controller.Name()] > 0 && isOwner(key, event.Old) {
					r.urgentTasks = append(r.urgentTasks, t)
				}
			}
		}
	}
}

// latencyFor returns how long a controller takes to see an event, which simulates the real garbage collector's rate limit. That limit
// decides whether a foreground deletion ends. The collector keeps up with an operator that keeps recreating one dependent, but not with one
// that keeps recreating several.
func (r *Runner) latencyFor(m *registeredController, t *task, event Event) time.Duration {
	latency, now := r.Latency[m.controller.Name()], time.Now()
	if latency == 0 || event.Old != nil && !now.Before(m.behindUntil) {
		return 0
	}
	if event.Old == nil {
		for _, owner := range event.New.GetOwnerReferences() {
			if sibling := m.lastCreateTask[owner.UID]; sibling != nil && sibling != t && sibling.heapIndex >= 0 {
				m.behindUntil = now.Add(backlogLatencies * latency)
			}
			m.lastCreateTask[owner.UID] = t
		}
	}
	return latency
}

// schedule queues a task for the given time. If the task is already queued, the earlier of the two times is kept. No requeue is lost
// that way, because the earlier sync asks for it again if it is still needed.
func (r *Runner) schedule(t *task, due time.Time, wake trace.Wake) {
	if earliest := t.bucketFullAt.Add(-syncBurst * time.Second); due.Before(earliest) {
		due = earliest
	}
	if t.heapIndex >= 0 && !due.Before(t.due) {
		return
	}
	r.lastOrder++
	t.due, t.order, t.wake = due, r.lastOrder, wake
	if t.heapIndex >= 0 {
		heap.Fix(&r.queue, t.heapIndex)
	} else {
		heap.Push(&r.queue, t)
	}
}

// taskQueue is a heap of tasks, ordered by due time and then by when they were queued.
type taskQueue []*task

func (q *taskQueue) Len() int { return len(*q) }

func (q *taskQueue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return a.due.Before(b.due) || a.due.Equal(b.due) && a.order < b.order
}

func (q *taskQueue) Swap(i, j int) {
	s := *q
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = i, j
}

func (q *taskQueue) Push(x any) {
	t := x.(*task)
	t.heapIndex = len(*q)
	*q = append(*q, t)
}

func (q *taskQueue) Pop() any {
	t := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	t.heapIndex = -1
	return t
}
