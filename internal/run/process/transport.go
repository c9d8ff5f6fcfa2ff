package process

import (
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/gostack"
	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var requestInfoFactory = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// requestInfoOf parses a request's path. It ignores errors, since the server will reject a malformed path.
func requestInfoOf(r *http.Request) *request.RequestInfo {
	info, _ := requestInfoFactory.NewRequestInfo(r)
	return info
}

func scopeOf(r *http.Request, info *request.RequestInfo) candidate.Scope {
	query := r.URL.Query()
	return candidate.Scope{Namespace: info.Namespace, Name: info.Name, Labels: query.Get("labelSelector"), Fields: query.Get("fieldSelector")}
}

// apiTransport forwards a binary's requests to the API server. From those requests it also infers whether the binary has finished
// starting, and whether it is busy.
type apiTransport struct {
	process  *binaryProcess
	election *election

	mu       sync.Mutex
	state    candidate.Activity
	inFlight int
	// sentResourceRequest is whether the binary has got past API discovery. requestedResources holds every resource that the binary has
	// asked about. As long as it keeps asking about new resources, it is taken to be still starting.
	sentResourceRequest bool
	requestedResources  map[string]bool

	stacksMu  sync.Mutex
	callSites map[string]trace.Site
	stacks    func() (*gostack.Process, error)
}

func newAPITransport(c *binaryProcess) *apiTransport {
	return &apiTransport{
		process: c, requestedResources: map[string]bool{}, callSites: map[string]trace.Site{}, election: newElection(c.host.Reader, c.group.electionHistoryOf(c.name)),
		stacks: sync.OnceValues(func() (*gostack.Process, error) {
			table, err := c.lineTable()
			if err != nil {
				return nil, err
			}
			return table.Attach(c.sandbox.PID(), sandbox.Memory(c.sandbox.PID()))
		}),
	}
}

func (t *apiTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	info, instance := requestInfoOf(r), t.process.instance
	t.beginRequest(info)
	if info.Verb != "create" {
		t.process.host.RequestedScopes.Note(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, scopeOf(r, info))
	}
	defer t.finishRequest()
	next, isOwnLock := http.RoundTripper(instance), t.election.isOwnLockRequest(info)
	switch writes := r.Method != http.MethodGet; {
	case isOwnLock && !instance.Stopped():
		// Send the binary's leader election requests straight to the API server. Its other requests may be delayed, to slow down a
		// candidate that loops, but a delayed renewal could cost it the Lease.
		next, r = t.process.host.Server, r.WithContext(instance.Attribute(r.Context()))
	case writes && info.Resource != "events":
		r = r.WithContext(trace.WithOrigin(r.Context(), trace.Origin{Site: t.callSite(r)}))
		stored := t.process.host.Stored.Load()
		defer func() {
			if info.Resource != "leases" && t.process.host.Stored.Load() != stored {
				t.process.group.noteChange()
			}
		}()
		fallthrough
	default:
		t.process.group.noteWork()
	}
	before := t.election.lockFor(info)
	response, err := next.RoundTrip(r)
	if err == nil && response.StatusCode < http.StatusMultipleChoices && t.election.observe(info, before, response) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.state.LastStartupRequest = time.Now()
	}
	return response, err
}

// callSite returns the source line in a Go binary that sent the request, or the zero Site if that cannot be found.
func (t *apiTransport) callSite(r *http.Request) trace.Site {
	if t.process.runtime != sandbox.Go || !t.process.features.Clock {
		return trace.Site{}
	}
	t.stacksMu.Lock()
	defer t.stacksMu.Unlock()
	stacks, err := t.stacks()
	if err != nil {
		t.process.host.Remark("findings name no line of " + t.process.name + ": " + err.Error())
		return trace.Site{}
	}
	// The source line comes from the stack of the binary's goroutine that is waiting for this response. If no goroutine is waiting yet,
	// reuse the line found for the last request with the same method and path.
	key := r.Method + " " + r.URL.Path
	if frames := stacks.Sender(r.Method, r.URL.Path); frames != nil {
		t.callSites[key] = candidate.SiteOf(frames)
	}
	return t.callSites[key]
}

func (t *apiTransport) beginRequest(info *request.RequestInfo) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight++
	t.sentResourceRequest = t.sentResourceRequest || info.IsResourceRequest
	t.state.Watching = t.state.Watching || info.Verb == "watch"
	if resource := info.APIGroup + "/" + info.Resource; !t.requestedResources[resource] {
		t.requestedResources[resource], t.state.LastStartupRequest = true, time.Now()
	}
}

func (t *apiTransport) finishRequest() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	t.state.LastRequest = time.Now()
}

func (t *apiTransport) activity() candidate.Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.state
	if t.inFlight > 0 {
		state.LastRequest = time.Now()
	}
	switch lock := t.election.awaitedLock(state.Watching); {
	case len(t.requestedResources) == 0:
		state.NotReadyReason = "has not called the API server"
	case !t.sentResourceRequest:
		state.NotReadyReason = "has asked the API server for no object"
	case lock != "":
		state.NotReadyReason = "has not won its leader election, for " + lock + ","
	}
	return state
}

// releaseLocks frees the binary's leader election Lease, so that a restarted binary need not wait for the Lease to expire. It does nothing
// in virtual time, where waiting is free.
func (t *apiTransport) releaseLocks() {
	if !t.process.inVirtualTime() {
		t.election.release(t.process.host.Server)
	}
}
