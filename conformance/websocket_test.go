package conformance_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kubesettle/kubesettle/conformance/internal/servers"
	"github.com/kubesettle/kubesettle/internal/sim/serve"
)

func TestWebSocketWatches(t *testing.T) {
	simulator := servers.Simulator(t).Transport
	// Try two sorts of control plane. One is also an http.Handler, as in `kubesettle serve`. The other is only a RoundTripper, as
	// when an operator's binary is under test.
	for _, plane := range []http.RoundTripper{simulator, struct{ http.RoundTripper }{servers.Simulator(t).Transport}} {
		server, err := serve.Listen(serve.Handler(plane))
		if err != nil {
			t.Fatal(err)
		}
		checkWebSocketWatches(t, server.Config())
		server.Close()
	}
}

func TestLiveWebSocketWatches(t *testing.T) { checkWebSocketWatches(t, servers.Real(t)) }

func checkWebSocketWatches(t *testing.T, config *rest.Config) {
	const path = "/api/v1/namespaces/sockets/configmaps"
	server := endpointFor(t, config)
	server.addNamespace(t, "sockets")
	server.mustCreate(t, path, `{"metadata": {"name": "a"}}`)
	tls, err := rest.TLSConfigFor(config)
	if err != nil {
		t.Fatal(err)
	}
	tls.NextProtos = nil
	dial := func(target string, header http.Header, want int) *websocket.Conn {
		t.Helper()
		if config.BearerToken != "" {
			header.Set("Authorization", "Bearer "+config.BearerToken)
		}
		connection, response, err := (&websocket.Dialer{TLSClientConfig: tls}).DialContext(t.Context(), "wss"+strings.TrimPrefix(server.host, "https")+target, header)
		if response == nil || response.StatusCode != want {
			t.Fatalf("%s: got %+v, %v; want status %d", target, response, err, want)
		}
		response.Body.Close()
		if connection != nil {
			t.Cleanup(func() { connection.Close() })
		}
		return connection
	}
	const watch = path + "?watch=true&resourceVersion=0"
	dial(watch, http.Header{}, http.StatusForbidden)
	dial(watch+"&labelSelector=!!", http.Header{"Origin": {server.host}}, http.StatusBadRequest)
	text := dial(watch, http.Header{"Origin": {server.host}}, http.StatusSwitchingProtocols)
	binary := dial(watch, http.Header{"Origin": {server.host}, "Accept": {runtime.ContentTypeProtobuf}}, http.StatusSwitchingProtocols)
	server.send(t, http.MethodDelete, path+"/a", "", nil)
	for _, want := range []string{"ADDED", "DELETED"} {
		var event metav1.WatchEvent
		if kind, message, err := text.ReadMessage(); kind != websocket.TextMessage || json.Unmarshal(message, &event) != nil || event.Type != want {
			t.Errorf("got a message of type %d, %q, %v; want %s as text", kind, message, err, want)
		}
		event.Reset()
		if kind, message, err := binary.ReadMessage(); kind != websocket.BinaryMessage || event.Unmarshal(message) != nil || event.Type != want {
			t.Errorf("got a message of type %d, %q, %v; want %s in protobuf", kind, message, err, want)
		}
	}
	brief := dial(watch+"&timeoutSeconds=1&labelSelector=none", http.Header{"Origin": {server.host}}, http.StatusSwitchingProtocols)
	if _, _, err := brief.ReadMessage(); !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
		t.Errorf("a watch that timed out ended with %v", err)
	}
}
