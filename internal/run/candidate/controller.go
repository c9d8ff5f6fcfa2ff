package candidate

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// sleepingReconcileWait is how long a candidate's other reconciles are kept from starting while one reconcile sleeps. The sleeper may
	// hold a mutex, and virtual time cannot advance while another goroutine is blocked on a mutex.
	sleepingReconcileWait = 5 * time.Second
	// kubesettle forces reconciles in batches, called rounds. A round normally covers up to forcedPerRound of a controller's objects. With
	// very many objects, the rounds are made larger, so that roundsToReachAll rounds cover every object.
	forcedPerRound   = 400
	roundsToReachAll = 8
	// enoughWritingReconciles saves time on an object that is in a loop: once this many of its reconciles have written something, no more are
	// forced. maxFullSpeedObjects is how many objects are exempt from that limit in each batch of forced reconciles.
	enoughWritingReconciles, maxFullSpeedObjects = 64, 4
)

type (
	queue        = workqueue.TypedRateLimitingInterface[reconcile.Request]
	queueFactory = func(string, workqueue.TypedRateLimiter[reconcile.Request]) queue
)

// controllerHook wraps one controller's reconciler and work queue, so that its reconciles can be recorded, delayed and forced. instance.mu
// guards the fields.
type controllerHook struct {
	instance *Instance
	name     string
	inner    reconcile.Reconciler
	queue    queue
	// timeout is the controller's ReconciliationTimeout option. kubesettle may delay the start of a reconcile, and that wait must not
	// count. So controllerHook applies the timeout itself, in place of controller-runtime.
	timeout time.Duration

	objects       map[reconcile.Request]*objectState
	seen          []reconcile.Request
	nextForced    int
	pendingForced int // forced reconciles that have not finished
}

// objectState is what a controllerHook knows of one object that its controller reconciles.
type objectState struct {
	recentReconciles
	wake         trace.Wake // what has queued the object since its last reconcile began
	seen, forced bool
	// requeueAt is when the RequeueAfter of the object's last reconcile is due, or zero if there was none.
	requeueAt time.Time
}

type runningReconcile struct {
	origin trace.Origin
	start  time.Time
	object *objectState
}

// hookController wraps the reconciler and the work queue of a controller-runtime controller. It returns false if the runnable is
// not such a controller. It uses reflection, because the controller's type is internal although its fields are exported.
func (i *Instance) hookController(runnable any) bool {
	value := reflect.ValueOf(runnable)
	if value.Kind() != reflect.Pointer || value.Elem().Kind() != reflect.Struct {
		return false
	}
	name, okName := field[string](value.Elem(), "Name")
	do, okDo := field[reconcile.Reconciler](value.Elem(), "Do")
	newQueue, okQueue := field[queueFactory](value.Elem(), "NewQueue")
	if !okName || !okDo || !okQueue {
		return false
	}
	c := &controllerHook{instance: i, name: *name, inner: *do, objects: map[reconcile.Request]*objectState{}}
	if timeout, ok := field[time.Duration](value.Elem(), "ReconciliationTimeout"); ok {
		c.timeout, *timeout = *timeout, 0
	}
	build := *newQueue
	*do = c
	*newQueue = func(_ string, limiter workqueue.TypedRateLimiter[reconcile.Request]) queue {
		// Give the queue no name. A named queue updates its metrics on a ticker, which would fire all through the virtual
		// hours and slow the run.
		built := build("", limiter)
		i.mu.Lock()
		defer i.mu.Unlock()
		c.queue = built
		return observeQueue(built, c.noteQueued)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.controllers = append(i.controllers, c)
	return true
}

func field[T any](structure reflect.Value, name string) (*T, bool) {
	f := structure.FieldByName(name)
	if !f.CanSet() {
		return nil, false
	}
	pointer, ok := f.Addr().Interface().(*T)
	return pointer, ok
}

func (c *controllerHook) actor() trace.Actor {
	return trace.Actor{Role: trace.Candidate, Name: c.instance.Program.Name, Controller: c.name}
}

func subjectOf(request reconcile.Request) string { return strings.TrimPrefix(request.String(), "/") }

func (c *controllerHook) stateOf(request reconcile.Request) *objectState {
	if c.objects[request] == nil {
		c.objects[request] = new(objectState)
	}
	return c.objects[request]
}

// noteQueued records why a request was queued, such as a watch event, so that a report can say what triggered the reconcile. delayed is
// true if the request was queued with AddAfter or AddRateLimited.
func (c *controllerHook) noteQueued(request reconcile.Request, delayed bool) {
	scheduler := c.instance.host.Scheduler
	wake := scheduler.Cause(false)
	// AddAfter and AddRateLimited are normally the controller's own requeue, which need not be recorded. An event handler may call them too,
	// but only in virtual time can kubesettle tell that the caller was an event handler.
	if delayed && (wake.Trigger != trace.ByEvent || !scheduler.Virtual()) {
		return
	}
	c.instance.mu.Lock()
	defer c.instance.mu.Unlock()
	if s := c.stateOf(request); wake.Trigger == trace.ByEvent || s.wake.Trigger == "" {
		s.wake = wake
	}
}

// force queues a forced reconcile for each of the controller's objects. If there are very many objects, each call takes the next
// batch.
func (c *controllerHook) force() {
	c.instance.mu.Lock()
	slices.SortFunc(c.seen, compareRequests)
	var batch []reconcile.Request
	statusWriters := 0
	for range min(len(c.seen), max(forcedPerRound, (len(c.seen)+roundsToReachAll-1)/roundsToReachAll)) {
		request := c.seen[c.nextForced%len(c.seen)]
		c.nextForced++
		s := c.objects[request]
		if s.writesStatus {
			statusWriters++
		}
		// Keep forcing reconciles, with no delay, for a few objects whose reconciles write status. That can reveal a second loop, in which a
		// timestamp written to the status triggers the next reconcile.
		s.fullSpeed = s.writesStatus && statusWriters <= maxFullSpeedObjects
		if s.writes >= enoughWritingReconciles && !s.fullSpeed && c.instance.host.Pace.slowdown.Load() != nil {
			continue // the object is in a loop and has had many reconciles that wrote, so forcing another would show nothing new
		}
		if batch = append(batch, request); !s.forced {
			s.forced = true
			c.pendingForced++
		}
	}
	c.instance.mu.Unlock()
	for _, request := range batch {
		c.queue.Add(request)
	}
}

// Reconcile waits until kubesettle's scheduler, which decides the order of all reconciles, lets this one start. It then calls the user's
// reconciler and records the result.
func (c *controllerHook) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	wake, forced, err := c.awaitTurn(request)
	if err != nil {
		return reconcile.Result{}, nil
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	current := c.begin(request, wake)
	err = errGoexit
	defer func() { c.end(current, forced, result, err) }()
	err = protect(func() (err error) {
		result, err = c.inner.Reconcile(trace.WithOrigin(ctx, current.origin), request)
		return err
	})
	return result, err
}

// awaitTurn blocks until kubesettle's scheduler, which orders reconciles and may delay them, lets this reconcile start. It returns what
// triggered the reconcile, and whether the reconcile was forced. It returns an error if the candidate is stopped meanwhile.
func (c *controllerHook) awaitTurn(request reconcile.Request) (trace.Wake, bool, error) {
	i, host := c.instance, c.instance.host
	wake, forced, state, objects := c.dequeue(request)
	woken, virtual := time.Now(), host.Scheduler.Virtual()
	if wake.Requeued && !state.requeueAt.IsZero() && state.requeueAt.Before(woken) {
		woken = state.requeueAt // count the delay from when the requeue was due, since it may have waited in the queue behind others
	}
	if wake.Trigger == trace.ByTimer && state.writesOnTimer {
		host.Pace.waitingTimerWriters.Add(1)
		defer host.Pace.waitingTimerWriters.Add(-1)
	}
	err := host.Scheduler.AwaitTurn(i.ctx, i.Program.Name+" "+c.name+" "+request.String(), func() time.Time {
		var due time.Time
		switch wake.Trigger {
		case trace.ByForce:
		case trace.ByTimer:
			due = state.last.Add(state.timerGap(&host.Pace, objects, virtual))
			if postponed := host.TimerSkipper.Postponed(c.actor(), subjectOf(request), state.last, woken); postponed.After(woken) && postponed.After(due) {
				due = postponed
			}
		default:
			due = state.last.Add(state.eventGap(&host.Pace, virtual))
		}
		if forced && host.Pace.slowdown.Load() != nil || c.isForced(request) {
			due = time.Time{} // start at once: this reconcile is forced, or a forced reconcile of the same object is queued behind it
		}
		return i.afterSleepingReconcile(due)
	})
	wake.Held = time.Since(woken)
	return wake, forced, err
}

func (c *controllerHook) isForced(request reconcile.Request) bool {
	c.instance.mu.Lock()
	defer c.instance.mu.Unlock()
	s := c.objects[request]
	return s.forced && (s.byEvent == 0 || c.instance.host.Pace.slowdown.Load() != nil)
}

// dequeue is called when a worker takes a request from the queue. It returns what triggered the reconcile, and whether it was forced. It
// also returns a copy of the object's state and how many objects the controller has, from which the caller works out any delay.
func (c *controllerHook) dequeue(request reconcile.Request) (wake trace.Wake, forced bool, state objectState, objects int) {
	host := c.instance.host
	c.instance.mu.Lock()
	defer c.instance.mu.Unlock()
	s := c.stateOf(request)
	if !s.seen {
		c.seen = append(c.seen, request)
		if s.wake.Trigger != trace.ByEvent {
			s.wake.Trigger = trace.ByStartup
		}
	}
	wake, forced = s.wake, s.forced
	s.wake, s.forced, s.seen = trace.Wake{}, false, true
	switch {
	case wake.Trigger != trace.ByEvent && forced:
		return trace.Wake{Trigger: trace.ByForce}, true, *s, len(c.seen)
	case wake.Trigger == "":
		wake = trace.Wake{Trigger: trace.ByTimer, Requeued: true}
	}
	s.count(&host.Pace, wake.Trigger != trace.ByTimer, host.Scheduler.Virtual())
	return wake, forced, *s, len(c.seen)
}

// afterSleepingReconcile postpones a reconcile's start time, due, if another reconcile of this candidate is asleep or waiting in virtual
// time. The sleeper may hold a mutex, and virtual time cannot advance while a goroutine is blocked on a mutex.
func (i *Instance) afterSleepingReconcile(due time.Time) time.Time {
	i.mu.Lock()
	defer i.mu.Unlock()
	if n := len(i.running); n > 0 && i.host.Scheduler.Virtual() {
		if free := i.running[n-1].start.Add(sleepingReconcileWait); free.After(due) {
			return free
		}
	}
	return due
}

func (c *controllerHook) begin(request reconcile.Request, wake trace.Wake) *runningReconcile {
	i := c.instance
	i.mu.Lock()
	defer i.mu.Unlock()
	s := c.objects[request]
	if s.wake.Trigger == trace.ByEvent {
		// Another watch event came while kubesettle was delaying the start of this reconcile. Record that event as the trigger, since the
		// reconcile will read the newer state.
		wake = trace.Wake{Trigger: trace.ByEvent, Revision: s.wake.Revision, Held: wake.Held}
	}
	s.last, s.wrote = time.Now(), false
	current := &runningReconcile{start: s.last, object: s, origin: trace.Origin{
		Actor:   c.actor(),
		Pass:    int(i.host.reconciles.Add(1)),
		Subject: subjectOf(request),
		Wake:    wake,
	}}
	i.running = append(i.running, current)
	i.host.lastReconcile.Store(current)
	return current
}

func (c *controllerHook) end(current *runningReconcile, forced bool, result reconcile.Result, err error) {
	i := c.instance
	if errors.Is(err, errGoexit) {
		i.fail(fmt.Errorf("in Reconcile: %w", err))
	}
	if i.ctx.Err() == nil {
		i.host.Trace.Pass(trace.Pass{Origin: current.origin, End: time.Now(), Failure: failureOf(err), Requeue: result.RequeueAfter})
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.running = slices.DeleteFunc(i.running, func(other *runningReconcile) bool { return other == current })
	if current.object.requeueAt = (time.Time{}); err == nil && result.RequeueAfter > 0 {
		current.object.requeueAt = time.Now().Add(result.RequeueAfter)
	}
	if forced {
		c.pendingForced--
	}
	i.host.Scheduler.Wake()
}
