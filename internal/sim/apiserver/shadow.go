package apiserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// predictionActor is the sender of the trial writes with which [Shadow.PredictWrite] predicts what a real API server will do. Each trial
// write carries a serial number in its Origin.Pass field, by which its result is found in Shadow.records.
var predictionActor = trace.Actor{Name: "rehearsal"}

// Shadow is a simulated server that holds copies of a real API server's objects. The envtest backend uses it to parse
// the requests that go to the real server, and to predict their results. Only Set changes its objects.
type Shadow struct {
	server          *Server
	predictionCount atomic.Int64
	records         sync.Map // maps the serial number of a predicted write to its *trace.Write
}

// NewShadow returns a Shadow that holds no objects. It also returns a reader of the objects that a
// new simulated cluster would start with, such as the system namespaces.
func NewShadow(options Options) (*Shadow, controller.Reader, error) {
	s := new(Shadow)
	unsupported := options.Unsupported
	options.Admission, options.Lenient, options.Withhold = append(admission.Stock(), stopBeforeStoring{}), true, nil
	options.Record = func(w *trace.Write) { s.records.Store(w.Pass, w) }
	options.Unsupported = func(origin trace.Origin, what string, refused bool) {
		if unsupported != nil && origin.Actor != predictionActor {
			unsupported(origin, what, refused)
		}
	}
	var err error
	if s.server, err = New(options); err != nil {
		return nil, nil, err
	}
	fresh := s.server.store
	s.server.store = store.New()
	s.server.setCustomResources(newCatalog(nil))
	return s, fresh, nil
}

// stopBeforeStoring is an admission plugin that refuses every write. It runs last when the simulator only predicts what a real API server
// will do with a write, so that the prediction stores nothing.
type stopBeforeStoring struct{}

func (stopBeforeStoring) Name() string { return "end of rehearsal" }

func (stopBeforeStoring) Validate(context.Context, *admission.Request) error {
	return errors.ErrUnsupported
}

// Reader returns a reader of the objects that have been copied from the real API server.
func (s *Shadow) Reader() controller.Reader { return s.server.store }

// RoundTrip lets the simulator answer the requests that envtest's real server
// cannot: a simulated platform's /version, pods/log and pods/exec.
func (s *Shadow) RoundTrip(r *http.Request) (*http.Response, error) { return s.server.RoundTrip(r) }

// ServeHTTP lets the simulator answer a request that needs an upgraded connection, as pods/exec does.
func (s *Shadow) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.server.ServeHTTP(w, r) }

// Set copies a change that the real server made. object must be in its storage version, or nil if it was removed.
func (s *Shadow) Set(key trace.Key, object client.Object, revision uint64) error {
	schemas, err := compileIfCRD(object)
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if object != nil {
		s.server.updateCRDEndpoints(s.server.store.Put(&store.Entry{Key: key, Object: object, Revision: revision}), schemas)
	} else if change, found := s.server.store.Remove(key, revision); found {
		s.server.updateCRDEndpoints(change, nil)
	}
	return err
}

// StoredKind describes a kind whose objects can be copied from a real API server into the simulator.
type StoredKind struct {
	// Storage is the kind's storage version. Objects passed to Shadow.Set must be in that version.
	// Served is the version to request from the real server: the storage version if that is served, and otherwise another.
	Storage    schema.GroupVersionKind
	Served     schema.GroupVersionResource
	Namespaced bool
	HasStatus  bool
	// Custom is whether a CRD defines the kind, and HasConversionWebhook whether that CRD has a conversion webhook.
	Custom, HasConversionWebhook bool
}

// StoredKind returns the API version in which a kind is stored, and one in which
// it can be read. It reports false if no version of the kind is served.
func (s *Shadow) StoredKind(kind schema.GroupKind) (StoredKind, bool) {
	e := s.server.storageEndpoint(kind)
	if e == nil {
		return StoredKind{}, false
	}
	for _, version := range slices.Concat([]*endpoint{e}, e.versions) {
		if s.server.endpointForResource(version.resource()) != nil {
			return StoredKind{e.Kind, version.resource(), e.Namespaced, e.hasSubresource("status"), e.crd != nil, e.convertsByWebhook()}, true
		}
	}
	return StoredKind{}, false
}

// InVersion converts an object to another API version. If the object is already in that version, it is returned as it is.
func (s *Shadow) InVersion(ctx context.Context, object client.Object, version schema.GroupVersion) (client.Object, error) {
	kind := object.GetObjectKind().GroupVersionKind()
	if kind.GroupVersion() == version {
		return object, nil
	}
	from := s.server.endpointForKind(kind)
	if from == nil || from.forVersion(version) == nil {
		return nil, noSuchPath()
	}
	return s.server.convert(ctx, object, from, from.forVersion(version))
}

// Call is an API request's verb, resource and object, as parsed from its HTTP method and URL.
type Call struct {
	// Verb is the Kubernetes verb, such as "list" or "deletecollection".
	Verb        string
	Resource    schema.GroupVersionResource
	Key         trace.Key
	Subresource string
	// IsStored is whether the resource is backed by stored objects. It is false for a TokenReview or pods/exec, for example.
	IsStored bool
	// Streams is whether the subresource is one that a kubelet or a Pod serves, such as log or exec.
	Streams bool
}

// ParseRequest parses a request's method and URL. It reports false if the URL is not that of a known resource.
func (s *Shadow) ParseRequest(r *http.Request) (Call, bool) {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	var version schema.GroupVersion
	switch {
	case parts[0] == "api" && len(parts) > 2:
		version, parts = schema.GroupVersion{Version: parts[1]}, parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		version, parts = schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:]
	default:
		return Call{}, false
	}
	c := &httpCall{request: &request{server: s.server}, http: r, params: r.URL.Query()}
	if parts = c.parseNamespaceAndResource(version, parts); c.endpoint == nil || c.parseNameAndSubresource(parts[1:]) != nil {
		return Call{}, false
	}
	streams := subresources[c.subresource].streams
	return Call{
		Verb: c.verb(), Resource: c.endpoint.resource(), Key: c.key(), Subresource: c.subresource,
		IsStored: !c.endpoint.hasTrait(createOnly|readOnly) && c.subresource != "token" && !streams, Streams: streams,
	}, true
}

// PredictWrite predicts what the real server will do with a write. It runs the write on the simulator, with only
// Kubernetes' default admission plugins, and stores nothing. The result's Refusal is the predicted error, and its
// Stages are the predicted changes, such as defaults. The result is nil for a request that is not a write.
func (s *Shadow) PredictWrite(r *http.Request, body []byte) *trace.Write {
	number := int(s.predictionCount.Add(1))
	trial := r.Clone(trace.WithOrigin(context.WithoutCancel(r.Context()), trace.Origin{Actor: predictionActor, Pass: number}))
	trial.Body = io.NopCloser(bytes.NewReader(body))
	trial.Header.Del("Accept")
	trial.Header.Del(authenticationv1.ImpersonateUserHeader)
	query := trial.URL.Query()
	query.Del("dryRun")
	trial.URL.RawQuery = query.Encode()
	s.server.responseFor(trial, nil)
	record, _ := s.records.LoadAndDelete(number)
	w, _ := record.(*trace.Write)
	if w != nil && w.RefusedBy == (stopBeforeStoring{}).Name() {
		w.Refusal, w.RefusedBy = nil, ""
	}
	return w
}

// Authorize checks a request against the RBAC roles that were copied from the real server. If they
// forbid the request, Authorize reports the denial to the Options.Denied callback and returns the error.
func (s *Shadow) Authorize(r *http.Request) error {
	_, err := s.server.authorize(r)
	return err
}

// SenderOf returns the user that a request acts as, after impersonation. The request must already have passed Authorize.
func (s *Shadow) SenderOf(r *http.Request) Sender {
	sender, _ := s.server.senderOf(r.Context()).withImpersonation(r.Header)
	return sender
}

// Scale reads an object's scale subresource.
func (s *Shadow) Scale(key trace.Key) (*autoscalingv1.Scale, error) {
	return s.server.Client(trace.Origin{}).GetScale(key)
}
