package candidate

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// Binary is a candidate that runs as a separate process.
type Binary interface {
	Activity() Activity
	// Webhook returns a handler that forwards to the process, if it serves the path.
	Webhook(path string) (http.Handler, bool)
	// LastOutput returns the last lines that the process printed, formatted to be appended to an error message.
	LastOutput() string
}

// Activity is what a binary's API requests show about its state.
type Activity struct {
	// NotReadyReason says why the process is not ready, as in "has not called the API server". It is empty once the process is ready.
	NotReadyReason string
	// Exited is whether the process has exited, and so will never be ready.
	Exited bool
	// LastStartupRequest is when the process last made a request typical of start-up. LastRequest is when it last had any request in flight.
	LastStartupRequest, LastRequest time.Time
	// Watching is whether the process has opened a watch. If not, it polls, and a watch event cannot force it to reconcile.
	Watching bool
}

// Attach tells the instance that its separate process has started. A candidate that is a binary (Program.External) calls Attach in place
// of SetReady.
func (i *Instance) Attach(binary Binary) {
	i.binary.Store(&binary)
	i.host.Scheduler.Wake()
}

// Binary returns the process that was given to Attach, or nil if the candidate is not a binary or has not started yet.
func (i *Instance) Binary() Binary {
	if binary := i.binary.Load(); binary != nil {
		return *binary
	}
	return nil
}

// Host returns the API server, scheduler and other state that all candidates of the run share.
func (i *Instance) Host() *Host { return i.host }

// Attribute returns a context whose requests are recorded in the trace as made by this instance. [Instance.RoundTrip] does that itself, so
// Attribute is only for requests that bypass it.
func (i *Instance) Attribute(ctx context.Context) context.Context {
	return trace.WithOrigin(ctx, i.origin(ctx))
}

// Stopped reports whether the instance's requests are now rejected, because it was stopped or an injected fault killed it.
func (i *Instance) Stopped() bool { return i.ctx.Err() != nil }

// Resource is something that lasts for a whole run, across restarts of the candidates, and must be closed at the end. The state that
// the run's binaries share is an example.
type Resource interface{ Close() }

type sharedResources struct {
	mu  sync.Mutex
	all []Resource
}

// Shared returns the run's only Resource of type R. If there is none yet, it calls create to make it.
func Shared[R Resource](h *Host, create func() (R, error)) (R, error) {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	for _, resource := range h.shared.all {
		if found, ok := resource.(R); ok {
			return found, nil
		}
	}
	created, err := create()
	if err == nil {
		h.shared.all = append(h.shared.all, created)
	}
	return created, err
}

// Close ends the shared resources. Call it once every instance has been stopped.
func (h *Host) Close() {
	h.shared.mu.Lock()
	all := h.shared.all
	h.shared.all = nil
	h.shared.mu.Unlock()
	for _, resource := range all {
		resource.Close()
	}
}

// LoopTimerGap returns how long to delay a timer that drives a loop in a binary, so that hours of virtual time take few reconciles. The
// argument is the time of the loop's last write. The result is 0 unless the harness is currently slowing loops by delaying their timers.
func (p *Pace) LoopTimerGap(write time.Time) time.Duration {
	if slowed := p.slowdown.Load(); slowed == nil || !slowed.timers {
		return 0
	}
	return p.LoopGap(write)
}

// DelaysEvents reports whether the harness is holding back watch events to space out the turns of a loop, which saves real time. Events
// that wait because the scenario injects cache lag do not count.
func (h *Host) DelaysEvents() bool {
	return !h.Pace.TimersOnTime.Load() && h.Faults.cacheLag() == 0 && h.Scheduler.EventsPending()
}
