package envtest

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// RoundTrip forwards a request to the real kube-apiserver, and records any write in the run's trace.
func (p *ControlPlane) RoundTrip(request *http.Request) (*http.Response, error) {
	return p.RoundTripHeld(request, nil)
}

// RoundTripHeld is like RoundTrip, but a watch that the request opens is passed to holder, which chooses when the client sees each event.
// It implements [apiserver.Transport].
func (p *ControlPlane) RoundTripHeld(request *http.Request, holder apiserver.Holder) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	p.recorder.recording.Store(true)
	if err := context.Cause(p.ctx); err != nil {
		return nil, err
	}
	origin := trace.OriginFrom(request.Context())
	call, known := p.shadow.ParseRequest(request)
	if err := p.ensureControllerManager(origin, call); err != nil {
		return nil, err
	}
	if err := p.shadow.Authorize(request); err != nil {
		return errorResponse(request, statusOf(err)), nil
	}
	reads := request.Method == http.MethodGet || request.Method == http.MethodHead || request.Method == ""
	switch {
	case call.Streams:
		// For a request such as pods/exec, the real server would dial a kubelet or a Pod. Neither is running, so the simulator answers.
		return p.shadow.RoundTrip(request)
	case reads && known:
		return p.read(request, call, holder)
	case reads:
		return p.forwardDiscovery(request)
	}
	body, err := readBody(request)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	setRequestBody(request, body)
	if call.IsStored {
		response, _, err := p.write(request, call, body)
		return response, err
	}
	response, err := p.forwardAsSender(request, call)
	if err == nil && !known && response.StatusCode < http.StatusMultipleChoices {
		parts := strings.Split(request.URL.Path, "/")
		p.reportUnsupported(origin, false, "writes under %s, which are made but not judged", strings.Join(parts[:min(len(parts), 4)], "/"))
	}
	return response, err
}

// ServeHTTP serves a client that connects over a socket. It does what RoundTrip does, and also supports streaming calls such as
// pods/exec.
func (p *ControlPlane) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if call, _ := p.shadow.ParseRequest(request); call.Streams {
		p.shadow.ServeHTTP(w, request)
	} else {
		serve.Handler(struct{ http.RoundTripper }{p}).ServeHTTP(w, request)
	}
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	return io.ReadAll(request.Body)
}

func (p *ControlPlane) read(request *http.Request, call apiserver.Call, holder apiserver.Holder) (*http.Response, error) {
	ctx := request.Context()
	request = request.Clone(ctx)
	setRequestBody(request, nil)
	if query := request.URL.Query(); call.Verb == "watch" && query.Get("resourceVersion") == "" && !query.Has("sendInitialEvents") {
		// With an old etcd, kube-apiserver cannot tell whether its watch cache is up to date, so it fails a watch that has no resourceVersion.
		// Version 0 accepts a stale cache. That is safe here, since this proxy delays the response to each write until the cache has it.
		query.Set("resourceVersion", "0")
		request.URL.RawQuery = query.Encode()
	}
	if trace.OriginFrom(ctx).Actor.Role == trace.Candidate && isInformerRequest(request, call) {
		defer p.latency.beginWarmUp()()
	}
	response, err := p.forwardHidingRedirects(request, call)
	if err != nil {
		return nil, err
	}
	switch {
	case call.Verb == "get" && response.StatusCode == http.StatusNotFound && p.options.Missed != nil:
		p.options.Missed(trace.OriginFrom(ctx), call.Key)
	case call.Verb == "watch" && response.StatusCode == http.StatusOK && holder != nil:
		p.holdWatch(response, call, holder)
	}
	return response, nil
}

// isInformerRequest recognises an informer's requests: watches, and lists with resourceVersion=0.
func isInformerRequest(request *http.Request, call apiserver.Call) bool {
	return call.Verb == "watch" || call.Verb == "list" && request.URL.Query().Get("resourceVersion") == "0"
}
