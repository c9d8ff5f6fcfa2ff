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

// apiTransport forwards a binary's requests to the API server, and learns from
// them whether it has started and is busy.
type apiTransport struct {
	process  *binaryProcess
	election *election

	mu       sync.Mutex
	state    candidate.Activity
	inFlight int
	// sentResourceRequest is whether the binary has sent a request other than for API discovery. requestedResources holds the resources
	// that it has sent any request for.
	sentResourceRequest bool
	requestedResources  map[string]bool

	stacksMu  sync.Mutex
	callSites map[string]trace.Site
	stacks    func() (*gostack.Process, error)
}

func newAPITransport(c *binaryProcess) *apiTransport {
	return &apiTransport{
		process: c, requestedResources: map[string]bool{}, callSites: map[string]trace.Site{}, election: newElection(c.host.Reader, c.node.electionHistoryOf(c.name)),
		stacks: sync.OnceValues(func() (*gostack.Process, error) {
			table, err := c.lineTable()
			if err != nil {
				return nil, err
			}
			return table.Attach(c.sandbox.PID(), sandbox.Memory(c.sandbox.PID()))
		}),
	}
}

func (c *apiTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	info, instance := requestInfoOf(r), c.process.instance
	c.beginRequest(info)
	if info.Verb != "create" {
		c.process.host.Asked.Note(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, scopeOf(r, info))
	}
	defer c.finishRequest()
	next, electing := http.RoundTripper(instance), c.election.isOwnLockRequest(info)
	switch writes := r.Method != http.MethodGet; {
	case electing && !instance.CutOff():
		// Lease renewals bypass the throttling of a busy candidate, which would make it lose its lease.
		next, r = c.process.host.Server, r.WithContext(instance.Attribute(r.Context()))
	case writes && info.Resource != "events":
		r = r.WithContext(trace.WithOrigin(r.Context(), trace.Origin{Site: c.callSite(r)}))
		stored := c.process.host.Stored.Load()
		defer func() {
			if info.Resource != "leases" && c.process.host.Stored.Load() != stored {
				c.process.node.noteChange()
			}
		}()
		fallthrough
	default:
		c.process.node.noteWork()
	}
	before := c.election.lockFor(info)
	response, err := next.RoundTrip(r)
	if err == nil && response.StatusCode < http.StatusMultipleChoices && c.election.observe(info, before, response) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.state.Starting = time.Now()
	}
	return response, err
}

// callSite finds the line of a Go binary that sent the request.
func (c *apiTransport) callSite(r *http.Request) trace.Site {
	if c.process.runtime != sandbox.Go || !c.process.features.Clock {
		return trace.Site{}
	}
	c.stacksMu.Lock()
	defer c.stacksMu.Unlock()
	stacks, err := c.stacks()
	if err != nil {
		c.process.host.Remark("findings name no line of " + c.process.name + ": " + err.Error())
		return trace.Site{}
	}
	// The sending goroutine is found only once it waits for the response. If it does not yet, use the line of the last
	// request with this method and path.
	key := r.Method + " " + r.URL.Path
	if frames := stacks.Sender(r.Method, r.URL.Path); frames != nil {
		c.callSites[key] = candidate.SiteOf(frames)
	}
	return c.callSites[key]
}

func (c *apiTransport) beginRequest(info *request.RequestInfo) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight++
	c.sentResourceRequest = c.sentResourceRequest || info.IsResourceRequest
	c.state.Watching = c.state.Watching || info.Verb == "watch"
	if resource := info.APIGroup + "/" + info.Resource; !c.requestedResources[resource] {
		c.requestedResources[resource], c.state.Starting = true, time.Now()
	}
}

func (c *apiTransport) finishRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	c.state.Called = time.Now()
}

func (c *apiTransport) activity() candidate.Activity {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	if c.inFlight > 0 {
		state.Called = time.Now()
	}
	switch lock := c.election.awaitedLock(state.Watching); {
	case len(c.requestedResources) == 0:
		state.Awaits = "has not called the API server"
	case !c.sentResourceRequest:
		state.Awaits = "has asked the API server for no object"
	case lock != "":
		state.Awaits = "has not won its leader election, for " + lock + ","
	}
	return state
}

// releaseLocks frees the binary's leader lease on the real clock, so that
// the next start need not wait for it to expire.
func (c *apiTransport) releaseLocks() {
	if !c.process.inVirtualTime() {
		c.election.release(c.process.host.Server)
	}
}
