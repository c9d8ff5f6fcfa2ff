package envtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// serverTimeout limits each wait for the real server. A wait usually takes milliseconds, but can take far longer on a busy machine.
	serverTimeout = 3 * time.Minute
	pollInterval  = 25 * time.Millisecond
)

// forward sends a request to the real server, as its administrator.
func (p *ControlPlane) forward(request *http.Request) (*http.Response, error) {
	out := request.Clone(request.Context())
	out.URL.Scheme, out.URL.Host, out.Host, out.RequestURI = p.address.Scheme, p.address.Host, "", ""
	out.Header.Del("Authorization")
	out.Header.Del("Accept-Encoding")
	response, err := p.transport.RoundTrip(out)
	if err == nil {
		response.Request = request
	}
	return response, err
}

// newRequest returns a request whose body and answer are JSON.
func newRequest(ctx context.Context, method string, target *url.URL, body []byte) *http.Request {
	header := http.Header{"Accept": {runtime.ContentTypeJSON}, "Content-Type": {runtime.ContentTypeJSON}, "User-Agent": {"kubesettle"}}
	request := (&http.Request{Method: method, URL: target, Header: header}).WithContext(ctx)
	setRequestBody(request, body)
	return request
}

func setRequestBody(request *http.Request, body []byte) {
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	request.Header.Del("Content-Length")
	if len(body) == 0 {
		request.Body = http.NoBody
	}
}

// urlOf returns the API path of an object, or of its collection if the key has no name.
func urlOf(resource schema.GroupVersionResource, key trace.Key, subresource string) *url.URL {
	root := path.Join("/apis", resource.Group)
	if resource.Group == "" {
		root = "/api"
	}
	var scope string
	if key.Namespace != "" {
		scope = "namespaces/" + key.Namespace
	}
	return &url.URL{Path: path.Join(root, resource.Version, scope, resource.Resource, key.Name, subresource)}
}

// sendUnrecorded sends the real server a request that is not recorded in the trace. A refusal comes back as an API status error.
func (p *ControlPlane) sendUnrecorded(request *http.Request) ([]byte, error) {
	response, err := p.forward(request)
	if err != nil {
		return nil, err
	}
	body, err := bufferBody(response)
	if err != nil {
		return nil, err
	}
	if refusal := refusalOf(response, body); refusal != nil {
		return nil, &apierrors.StatusError{ErrStatus: *refusal}
	}
	return body, nil
}

// createUnrecorded creates an object without recording the write in the trace.
func (p *ControlPlane) createUnrecorded(object client.Object) error {
	key := trace.KeyOf(object)
	stored, _ := p.shadow.StoredKind(key.Kind)
	fresh := object.DeepCopyObject().(client.Object)
	fresh.SetResourceVersion("")
	body, err := json.Marshal(fresh)
	if err == nil {
		_, err = p.sendUnrecorded(newRequest(p.ctx, http.MethodPost, urlOf(stored.Served, trace.Key{Namespace: key.Namespace}, ""), body))
	}
	if err != nil {
		return fmt.Errorf("creating %s: %w", key, err)
	}
	return nil
}

// poll calls done until it returns true. If the wait fails, the error message begins "waiting for <what>".
func (p *ControlPlane) poll(what string, done func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(p.ctx, pollInterval, serverTimeout, true, func(context.Context) (bool, error) { return done() })
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// bufferBody reads a response's body, and leaves it there to be read again.
func bufferBody(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		response.Body = io.NopCloser(bytes.NewReader(body))
	}
	return body, err
}

func setResponseBody(response *http.Response, body []byte) {
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	response.Header.Del("Content-Length")
	response.Header.Del("Etag")
}

// statusOf renders an error as kube-apiserver would.
func statusOf(err error) *metav1.Status {
	known := apierrors.APIStatus(apierrors.NewInternalError(err))
	errors.As(err, &known)
	status := known.Status()
	status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
	if status.Code < http.StatusBadRequest {
		status.Code = http.StatusInternalServerError
	}
	return &status
}

// errorResponse builds the HTTP response for a request that kubesettle refuses itself.
func errorResponse(request *http.Request, refusal *metav1.Status) *http.Response {
	code := int(refusal.Code)
	response := &http.Response{
		StatusCode: code, Status: strconv.Itoa(code) + " " + http.StatusText(code), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Request: request,
	}
	body, _ := json.Marshal(refusal) // A Status always encodes.
	setResponseBody(response, body)
	return response
}
