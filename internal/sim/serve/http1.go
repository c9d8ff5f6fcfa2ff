package serve

import (
	"net"
	"net/http"
)

// HTTP1 is like [Listen], but serves on the caller's loopback listener and disables HTTP/2.
// Concurrent requests then use separate connections, and clients send no HTTP/2 pings.
func HTTP1(listener net.Listener, handler http.Handler) (*Server, error) {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return serveOn(listener, handler, protocols)
}
