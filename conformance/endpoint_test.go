package conformance_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// endpoint is the connection to one server, real or simulated.
type endpoint struct {
	host      string
	transport http.RoundTripper
}

func endpointFor(t *testing.T, config *rest.Config) endpoint {
	t.Helper()
	transport, err := rest.TransportFor(config)
	if err != nil {
		t.Fatal(err)
	}
	return endpoint{strings.TrimSuffix(config.Host, "/"), transport}
}

func (e endpoint) send(t *testing.T, method, path, contentType string, body []byte) (int, []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, e.host+path, bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Content-Type": {contentType}, "Accept": {runtime.ContentTypeJSON}, "User-Agent": {"creator"}}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, answer
}

func (e endpoint) mustCreate(t *testing.T, path, body string) {
	t.Helper()
	if code, answer := e.send(t, http.MethodPost, path, runtime.ContentTypeJSON, []byte(body)); code != http.StatusCreated {
		t.Fatalf("POST %s: %s", path, answer)
	}
}

func (e endpoint) addNamespace(t *testing.T, name string) {
	t.Helper()
	e.mustCreate(t, "/api/v1/namespaces", `{"metadata": {"name": "`+name+`"}}`)
	e.mustCreate(t, "/api/v1/namespaces/"+name+"/serviceaccounts", `{"metadata": {"name": "default"}}`)
}

// collectionRoot returns the URL path that comes before a resource's plural, such as "/apis/apps/v1/namespaces/shop/".
func collectionRoot(version schema.GroupVersion, namespaced bool, namespace string) string {
	path := "/apis/" + version.String()
	if version.Group == "" {
		path = "/api/" + version.Version
	}
	if namespaced {
		path += "/namespaces/" + namespace
	}
	return path + "/"
}
