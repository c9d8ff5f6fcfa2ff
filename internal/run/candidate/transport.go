package candidate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// A candidate is paused after this many requests in one instant of virtual time. Otherwise a loop inside one
	// reconcile would keep the clock from moving, and the run could never check its limits.
	burstRequests = 200
	maxBurstPause = time.Minute
	// hotWritePause is how long kubesettle holds up each rapid write of a loop that is already reported or allowed, so that the loop costs
	// fewer requests. It is short enough that no client's request times out.
	hotWritePause = 5 * time.Second
	forever       = 1 << 60
)

var (
	errStopped       = errors.New("kubesettle: this instance of the candidate has been stopped")
	errOwnConnection = errors.New("kubesettle: this client opens a connection of its own, which only reaches the simulator through Config.WrapTransport; add to that with Config.Wrap, and do not replace it")
)

type burst struct {
	at               time.Time
	requests, pauses int
}

// Config returns a client configuration whose requests go to the run's server
// under this instance's name, with no socket.
func (i *Instance) Config() *rest.Config {
	return &rest.Config{
		Host:           "https://127.0.0.1:1",
		Transport:      i,
		UserAgent:      i.Program.Name,
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
		WrapTransport:  i.execOverPipes,
		// If the user has replaced WrapTransport, a streaming client such as that of pods/exec tries to dial Host, where nothing listens.
		// client-go calls Proxy before it dials, so Proxy is the place to return an error that explains the mistake.
		Proxy: func(*http.Request) (*url.URL, error) { return nil, errOwnConnection },
	}
}

// RoundTrip passes a candidate's request to the API server. On the way it notes which reconcile and source line sent the
// request, and injects any faults.
func (i *Instance) RoundTrip(request *http.Request) (*http.Response, error) {
	if i.host.Requested != nil {
		i.host.Requested(request)
	}
	if request.Method != http.MethodGet && isEvent(request.URL.Path) && inEventRecorder() {
		return i.sendRecordedEvent(request)
	}
	if err := i.throttle(request); err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	origin := i.origin(request.Context())
	if request.Method == http.MethodGet {
		return i.read(request, origin)
	}
	if origin.Site = trace.OriginFrom(request.Context()).Site; !i.Program.External {
		origin.Site = callSite()
	}
	request = request.WithContext(trace.WithOrigin(request.Context(), origin))
	if isHousekeeping(request.URL.Path) {
		if origin.Pass != 0 {
			i.noteWrite(request.URL.Path, origin)
		}
		return i.host.Server.RoundTrip(request)
	}
	if refusal := i.host.Faults.injectedError(request.Method); refusal != nil {
		return refuse(request, refusal)
	}
	i.slowHotWrite(request.URL.Path, origin)
	i.noteWrite(request.URL.Path, origin)
	response, err := i.host.Server.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusConflict && origin.Pass == 0 {
		// To slow a hot loop, kubesettle may be delivering the candidate's watch events late, which leaves its cache stale. After a
		// Conflict, reset that delay, or every retry would conflict too.
		i.mu.Lock()
		i.recentWrites.byEvent = 0
		i.mu.Unlock()
	}
	if i.host.Faults.shouldCrash() {
		i.mu.Lock()
		i.crashed = true
		i.mu.Unlock()
		i.cancel()
	}
	i.host.Scheduler.Wake()
	return response, err
}

func (i *Instance) read(request *http.Request, origin trace.Origin) (*http.Response, error) {
	ctx := trace.WithOrigin(request.Context(), origin)
	if watch := request.URL.Query().Get("watch"); watch == "true" || watch == "1" {
		// End a stopped instance's watches, whatever context they were opened with.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		detach := context.AfterFunc(i.ctx, cancel)
		context.AfterFunc(ctx, func() { detach() })
		return i.host.Server.RoundTripHeld(request.WithContext(ctx), func(w apiserver.HeldWatch) func() {
			i.host.Scheduler.AddWatch(i.Program.Name, w, i.eventDelay)
			return i.host.Scheduler.Wake
		})
	}
	return i.host.Server.RoundTrip(request.WithContext(ctx))
}

// sendRecordedEvent passes on the write of an Event by client-go's event recorder. It never pauses the write: the
// recorder holds a mutex meanwhile, and a goroutine that blocked on the mutex would stop the virtual clock. A stopped
// instance gets AlreadyExists, the only error that recorders neither retry nor log.
func (i *Instance) sendRecordedEvent(request *http.Request) (*http.Response, error) {
	if i.ctx.Err() != nil {
		return refuse(request, apierrors.NewAlreadyExists(schema.GroupResource{Resource: "events"}, ""))
	}
	return i.host.Server.RoundTrip(request.WithContext(trace.WithOrigin(request.Context(), i.recentOrigin())))
}

// recentOrigin guesses which reconcile recorded an Event: the one that began at the current instant of virtual time. The request's context
// cannot tell, because the event recorder sends Events from a goroutine of its own.
func (i *Instance) recentOrigin() trace.Origin {
	if current := i.host.lastReconcile.Load(); current != nil && current.origin.Actor.Name == i.Program.Name && current.start.Equal(time.Now()) {
		return current.origin
	}
	return trace.Origin{Actor: i.actor()}
}

// throttle pauses an instance that sends many requests while the virtual clock stands still. It returns errStopped if the
// instance has been stopped.
func (i *Instance) throttle(request *http.Request) error {
	stopped := i.ctx.Err() != nil
	// Never pause a discovery request. controller-runtime's RESTMapper holds a mutex meanwhile, and a goroutine that
	// blocked on that mutex would stop the virtual clock.
	if !i.host.Scheduler.Virtual() && !stopped || isDiscovery(request.URL.Path) {
		return nil
	}
	pause, mustPause := i.countRequest()
	switch {
	case stopped && mustPause:
		// The stopped instance keeps retrying although every request fails. End the calling goroutine, or it would spin for ever.
		runtime.Goexit()
	case stopped:
		return errStopped
	case mustPause:
		due := time.Now().Add(pause)
		if i.host.Scheduler.AwaitTurn(i.ctx, i.Program.Name+" burst", func() time.Time { return due }) != nil {
			// The candidate was stopped while this request was paused. End the calling goroutine, and do not return an error. A retry
			// would fail at once on the cancelled context, without reaching this transport, so a retry loop would spin for ever.
			runtime.Goexit()
		}
		i.mu.Lock()
		i.burst.at, i.burst.requests = time.Now(), 0
		i.mu.Unlock()
	}
	return nil
}

func (i *Instance) countRequest() (pause time.Duration, mustPause bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if now := time.Now(); now.Sub(i.burst.at) >= time.Millisecond {
		i.burst = burst{at: now}
	}
	if i.burst.requests++; i.burst.requests < burstRequests {
		return 0, false
	}
	i.burst.pauses++
	return max(growingGap(i.burst.pauses, 1.2, maxBurstPause), i.host.Pace.LoopGap(time.Now())), true
}

// origin returns the reconcile that sent a request. If the request's context does not say, as with context.TODO(), it
// returns the running reconcile that started last, since reconciles start one at a time.
func (i *Instance) origin(ctx context.Context) trace.Origin {
	if origin := trace.OriginFrom(ctx); origin.Pass != 0 && origin.Actor.Name == i.Program.Name {
		return origin
	}
	wake := i.host.Scheduler.Cause(i.Program.External)
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.running) > 0 {
		return i.running[len(i.running)-1].origin
	}
	return trace.Origin{Actor: i.actor(), Wake: wake}
}

// noteWrite counts a candidate's write, so that kubesettle can slow down a candidate that keeps writing. There is one count for each
// reconciled object. If the reconcile is unknown, as in a binary, there is one count for the whole candidate.
func (i *Instance) noteWrite(path string, origin trace.Origin) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if origin.Pass != 0 {
		for _, current := range i.running {
			if s := current.object; current.origin.Pass == origin.Pass {
				if !s.wrote {
					s.writes++
				}
				s.wrote, s.writesOnTimer = true, s.writesOnTimer || origin.Wake.Trigger == trace.ByTimer
				s.writesStatus = s.writesStatus || strings.HasSuffix(path, "/status")
			}
		}
		return
	}
	byEvent := origin.Wake.Trigger == trace.ByEvent
	if path == i.lastWritten {
		i.recentWrites.count(&i.host.Pace, byEvent, i.host.Scheduler.Virtual())
	}
	// Setting recentWrites.wrote lets kubesettle deliver the candidate's watch events late, to slow a hot loop. Set it only if a watch
	// event triggered this write, or the write repeats within a second. Late events would not slow a candidate that writes on a slow timer,
	// and would only make its cache stale.
	i.recentWrites.last, i.recentWrites.wrote, i.lastWritten = time.Now(), byEvent || i.isHot(path), path
}

func (i *Instance) isHot(path string) bool {
	return path == i.lastWritten && time.Since(i.recentWrites.last) < time.Second
}

// slowHotWrite pauses a write that the candidate repeats within a second from a ticker of its own. Such a loop has no watch event or
// requeue that kubesettle could delay instead. The pause saves real time, and applies only once the loop has been reported or allowed.
func (i *Instance) slowHotWrite(path string, origin trace.Origin) {
	i.mu.Lock()
	hot := origin.Pass == 0 && origin.Wake.Trigger == trace.ByTimer && i.isHot(path)
	i.mu.Unlock()
	if hot && i.host.Pace.OnlyKnownLoops.Load() {
		due := time.Now().Add(hotWritePause)
		_ = i.host.Scheduler.AwaitTurn(i.ctx, i.Program.Name+" write", func() time.Time { return due }) // fails only if the instance has been stopped, and then no delay is needed
		i.mu.Lock()
		i.recentWrites.last = time.Now()
		i.mu.Unlock()
	}
}

// eventDelay returns how long to hold back each of the instance's watch events. Events are held to simulate a lagging cache, to check
// that a supposed heartbeat goes on without them, or to slow down a loop in a candidate whose work queue cannot be reached.
func (i *Instance) eventDelay() time.Duration {
	if i.host.Pace.holdsEvents(i.Program.Name) {
		return forever
	}
	lag := i.host.Faults.cacheLag()
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.controllers) > 0 && !i.hasOtherRunnables {
		return lag
	}
	virtual := i.host.Scheduler.Virtual()
	if gap := i.recentWrites.eventGap(&i.host.Pace, virtual); time.Since(i.recentWrites.last) <= gap {
		return max(lag, gap)
	}
	return lag
}

func isDiscovery(path string) bool {
	depth := strings.Count(strings.Trim(path, "/"), "/")
	return depth < 2 || depth == 2 && !strings.HasPrefix(path, "/api/")
}

// isHousekeeping reports whether a write is a Lease, an access review or an
// Event, and so not the candidate's real work.
func isHousekeeping(path string) bool {
	for _, group := range []string{"coordination", "authorization", "authentication"} {
		if strings.HasPrefix(path, "/apis/"+group+".k8s.io/") {
			return true
		}
	}
	return isEvent(path)
}

func isEvent(path string) bool {
	parts := strings.Split(path, "/")
	return strings.HasPrefix(path, "/apis/events.k8s.io/") || len(parts) > 5 && parts[1] == "api" && parts[5] == "events"
}

func refuse(request *http.Request, refusal *apierrors.StatusError) (*http.Response, error) {
	if request.Body != nil {
		request.Body.Close()
	}
	status := refusal.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: int(status.Code),
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(body)),
		Request:    request,
	}, nil
}
