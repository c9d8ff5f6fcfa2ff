package apiserver

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// checkNoPanic sends an arbitrary request, and fails the test if the server had to recover from a panic.
func checkNoPanic(t *testing.T, method, path, query, media, body string) {
	f := withWidgets(t, Options{Unsupported: func(_ trace.Origin, what string, _ bool) {
		if strings.Contains(what, "which panicked") {
			t.Error(what)
		}
	}})
	f.create(deployment("a"))
	f.expect(201, "POST", widgets, widget("a", "{}"))
	ctx, cancel := context.WithCancel(t.Context())
	r := &http.Request{Method: method, URL: &url.URL{Path: path, RawQuery: query}, Header: http.Header{"Content-Type": {media}}, Body: io.NopCloser(strings.NewReader(body))}
	answer := must(f.RoundTrip(r.WithContext(ctx)))
	cancel()
	if text := string(must(io.ReadAll(answer.Body))); answer.StatusCode >= 400 && text != "404 page not found\n" {
		contains(t, text, "Failure")
	}
}

func FuzzPath(f *testing.F) {
	for _, path := range []string{
		"", "//", "/api/v1/watch", "/apis//v1/pods", "/api/v1/namespaces//pods", "/api/v1/componentstatuses/x", "/openapi/v3/x",
		pods + "/a/proxy/x/y", widgets + "/a/scale", deployments + "/a/status/x", "/api/v1/namespaces/default/bindings", "/api/v1/watch/namespaces/default",
	} {
		for _, method := range []string{"GET", "POST", "DELETE"} {
			f.Add(method, path, "")
		}
	}
	for _, query := range []string{"limit=x", "continue=e30", "watch=1&resourceVersion=x", "labelSelector=((", "resourceVersion=99999", "watch=1&timeoutSeconds=99999999999999"} {
		f.Add("GET", widgets, query)
	}
	f.Fuzz(func(t *testing.T, method, path, query string) { checkNoPanic(t, method, path, query, "", "{}") })
}

func FuzzBody(f *testing.F) {
	for _, body := range []string{
		"", "null", "[]", "{}", "k8s\x00\x0a", "a: [", `[{"op":"replace","path":"","value":1}]`, `[{"op":"test","path":"/x"}]`, `[{"op":"add","path":""}]`, `[null]`,
		`{"apiVersion":"example.com/v1","kind":"Widget","metadata":1}`, `{"apiVersion":"example.com/v1","kind":"Widget"}`, `{"metadata":null,"spec":null}`,
		`[{"op":"replace","path":""}]`, `[{"op":"replace","path":"","value":null}]`, `[{"op":"test","path":""}]`,
		`{"spec":{"template":{"spec":{"containers":[{"name":{}},null]}}}}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{widgets, deployments} {
			for _, media := range []string{"application/json", "application/yaml", "application/vnd.kubernetes.protobuf"} {
				checkNoPanic(t, "POST", path, "", media, body)
				checkNoPanic(t, "DELETE", path+"/a", "", media, body)
			}
			for _, media := range []string{mergePatchType, strategicPatchType, jsonPatchType, applyPatchType} {
				checkNoPanic(t, "PATCH", path+"/a", "fieldManager=m", media, body)
				checkNoPanic(t, "PATCH", path+"/a/scale", "fieldManager=m", media, body)
			}
		}
	})
}
