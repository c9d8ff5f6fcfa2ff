package serve

import (
	"encoding/json"
	"net/http"
	"net/http/httputil"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Handler serves a control plane's RoundTripper as an http.Handler. It streams watches, and passes on each request's context.
// pods/exec works only if the RoundTripper is also an http.Handler, or answers 101 Switching Protocols with a writable body.
func Handler(plane http.RoundTripper) http.Handler {
	if handler, ok := plane.(http.Handler); ok {
		return handler
	}
	return &httputil.ReverseProxy{
		Transport: plane,
		ErrorLog:  discardLogger(),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "https", loopback+":1"
			r.Out.URL.RawQuery, r.Out.Host = r.In.URL.RawQuery, ""
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			writeStatusError(w, apierrors.NewServiceUnavailable(err.Error()))
		},
	}
}

func writeStatusError(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // An error here means that the client has disconnected.
}
