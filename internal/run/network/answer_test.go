package network

import (
	"net/http"
	"runtime"
	"testing"
	"time"
)

// The server that fakes an operator's dependency must keep an idle connection open. If it closed the connection, a gRPC client would wait
// for a retry timer before reconnecting. The run would hang, since virtual time stands still while a client reconnects.
func TestASlowClientKeepsItsConnection(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there the server has to close idle connections")
	}
	answer, err := NewAnswer("db.shop.svc:2379", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Client", r.RemoteAddr)
	}))
	if err != nil {
		t.Fatal(err)
	}
	answer.Serve(t.Context())
	transport := &http.Transport{DialContext: http.DefaultTransport.(*http.Transport).DialContext, Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	call := func() string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://db.shop.svc:2379", nil)
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.Header.Get("Client")
	}
	first := call()
	time.Sleep(300 * time.Millisecond)
	if second := call(); first == "" || second != first {
		t.Errorf("the calls came from %q and %q, want one connection", first, second)
	}
}
