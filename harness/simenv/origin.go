package simenv

import (
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// originHeader is the HTTP header that holds a request's ID. The server looks the ID up in
// originTracker, to learn whether the operator or the test sent the request.
const originHeader = "Kubesettle-Origin"

// originTracker tells the server whether the operator or the test sent a write. Only the client's call stack shows that,
// so the client stores the answer here under a request ID, and the server looks it up.
type originTracker struct {
	lastID   atomic.Int64
	inFlight sync.Map
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (o *originTracker) wrapTransport(next http.RoundTripper) http.RoundTripper {
	return transportFunc(func(request *http.Request) (*http.Response, error) {
		// Do not attribute an impersonating request to the operator. The server enforces no RBAC on
		// the operator's requests, and a test that impersonates a user wants RBAC enforced.
		if request.Method == http.MethodGet || request.Header.Get(authenticationv1.ImpersonateUserHeader) != "" {
			return next.RoundTrip(request)
		}
		id := strconv.FormatInt(o.lastID.Add(1), 10)
		o.inFlight.Store(id, originOfCaller())
		defer o.inFlight.Delete(id)
		request = request.Clone(request.Context())
		request.Header.Set(originHeader, id)
		return next.RoundTrip(request)
	})
}

func (o *originTracker) wrapHandler(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		origin := suiteOrigin
		if sent, ok := o.inFlight.Load(request.Header.Get(originHeader)); ok {
			origin = sent.(trace.Origin)
		}
		server.ServeHTTP(w, request.WithContext(trace.WithOrigin(request.Context(), origin)))
	})
}

var (
	suiteOrigin     = trace.Origin{Actor: trace.Actor{Role: trace.Scenario, Name: "test"}}
	reconcileMethod = regexp.MustCompile(`(\w+)(?:\[\.\.\.\])?\)?\.Reconcile$`)
)

// originOfCaller tells the operator's writes from the test's, by the call stack. The operator's
// come from a Reconcile method, or from a goroutine with no _test.go file on its stack.
func originOfCaller() trace.Origin {
	var counters [96]uintptr
	frames := candidate.FramesOf(counters[:runtime.Callers(2, counters[:])])
	operator := trace.Actor{Role: trace.Candidate, Name: "operator"}
	for i, frame := range frames {
		if match := reconcileMethod.FindStringSubmatch(frame.Function); match != nil {
			if !strings.HasPrefix(frame.Function, "sigs.k8s.io/controller-runtime") {
				operator.Controller = match[1]
			}
			return trace.Origin{Actor: operator, Site: candidate.SiteOf(frames[:i+1])}
		}
	}
	if slices.ContainsFunc(frames, func(frame runtime.Frame) bool { return strings.HasSuffix(frame.File, "_test.go") }) {
		return suiteOrigin
	}
	return trace.Origin{Actor: operator, Site: candidate.SiteOf(frames)}
}
