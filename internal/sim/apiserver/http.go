package apiserver

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// response is an HTTP response that RoundTrip or ServeHTTP has yet to send.
type response struct {
	code        int
	contentType string
	warnings    []string
	retryAfter  int32
	body        []byte
	// stream is the body of a watch response. If it is set, body is unused.
	stream io.ReadCloser
	// upgrade, if set, takes over the connection for pods/exec. Only ServeHTTP can run it, since RoundTrip has no connection.
	upgrade http.HandlerFunc
}

// RoundTrip answers a request on the caller's goroutine, with no socket.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) { return s.RoundTripHeld(r, nil) }

// RoundTripHeld implements [Transport]. It is like RoundTrip, but for a watch, a non-nil holder decides when the client gets each event.
// Such a watch ignores its timeoutSeconds.
func (s *Server) RoundTripHeld(r *http.Request, holder Holder) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	answer := s.responseFor(r, holder)
	if answer.upgrade != nil {
		s.reportUnsupported(r.Context(), true, "pods/exec without a socket")
		answer = plainJSON.errorResponse(apierrors.NewBadRequest("Upgrade request required"))
	}
	result := &http.Response{
		StatusCode: answer.code, Status: strconv.Itoa(answer.code) + " " + http.StatusText(answer.code),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: r,
		Header: http.Header{}, Body: answer.stream, ContentLength: -1,
	}
	answer.setHeaders(result.Header)
	if answer.stream == nil {
		result.Body, result.ContentLength = io.NopCloser(bytes.NewReader(answer.body)), int64(len(answer.body))
	}
	return result, nil
}

// ServeHTTP answers a request from another process. It checks no credentials.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := s.responseFor(r, nil)
	if answer.upgrade != nil {
		answer.upgrade(w, r)
		return
	}
	answer.setHeaders(w.Header())
	w.WriteHeader(answer.code)
	// Write errors are ignored below: they mean that the client has disconnected.
	if answer.stream == nil {
		_, _ = w.Write(answer.body)
		return
	}
	defer answer.stream.Close()
	out := flushingWriter{w}
	if _, err := out.Write(nil); err == nil {
		_, _ = io.Copy(out, answer.stream)
	}
}

type flushingWriter struct{ to http.ResponseWriter }

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.to.Write(p)
	if flusher, ok := f.to.(http.Flusher); ok {
		flusher.Flush()
	}
	return n, err
}

func (a *response) setHeaders(header http.Header) {
	header.Set("Content-Type", a.contentType)
	if a.retryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(a.retryAfter)))
	}
	for _, warning := range a.warnings {
		if value, err := utilnet.NewWarningHeader(299, "-", strings.Join(strings.Fields(warning), " ")); err == nil {
			header.Add("Warning", value)
		}
	}
}

func (s *Server) responseFor(r *http.Request, holder Holder) (answer response) {
	defer func() {
		// Patch libraries and admission plugins can panic. Like kube-apiserver, answer with an error and keep serving.
		if cause := recover(); cause != nil {
			s.reportUnsupported(r.Context(), true, "%s %s, which panicked: %v", r.Method, r.URL.Path, cause)
			answer = plainJSON.errorResponse(apierrors.NewInternalError(fmt.Errorf("the request caused a panic: %v", cause)))
		}
	}()
	answer, err := s.route(r, holder)
	if s.isPlainTextNotFound(r, err) {
		return response{code: http.StatusNotFound, contentType: "text/plain; charset=utf-8", body: []byte("404 page not found\n")}
	}
	if err != nil {
		return plainJSON.errorResponse(err)
	}
	return answer
}

// isPlainTextNotFound reports whether the request was for an unknown path under /apis, outside the built-in
// API groups. kube-apiserver answers such a request with a plain-text 404, and not a Status.
func (s *Server) isPlainTextNotFound(r *http.Request, err error) bool {
	rest, grouped := strings.CutPrefix(r.URL.Path, "/apis/")
	if !grouped || !apierrors.IsNotFound(err) || statusOf(err).Details.Name != "" {
		return false
	}
	group, _, _ := strings.Cut(rest, "/")
	return !slices.ContainsFunc(s.release.endpoints, func(e *endpoint) bool { return e.Kind.Group == group })
}

// respond turns an encoded object into a response. If err is not nil, it returns err instead.
func (f responseFormat) respond(code int, p encodedObject, err error) (response, error) {
	if err != nil {
		return response{}, err
	}
	body, err := f.toBody(p)
	return response{code: code, contentType: f.media, body: body}, err
}

// send answers with the whole object, even if the client asked for a Table or for metadata only.
func (f responseFormat) send(code int, object runtime.Object) (response, error) {
	p, err := f.marshal(object)
	return f.respond(code, p, err)
}

func (f responseFormat) errorResponse(err error) response {
	status := statusOf(err)
	answer, _ := f.send(int(status.Code), status) // Encoding a Status cannot fail.
	if status.Details != nil {
		answer.retryAfter = status.Details.RetryAfterSeconds
	}
	return answer
}

func sendJSON(value any) (response, error) {
	body, err := marshalJSON(value)
	return response{code: http.StatusOK, contentType: runtime.ContentTypeJSON, body: body}, err
}

func sendText(text string) (response, error) {
	return response{code: http.StatusOK, contentType: "text/plain; charset=utf-8", body: []byte(text)}, nil
}
