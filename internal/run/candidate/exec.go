package candidate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	gorilla "github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy" //nolint:staticcheck // client-go's executors are built on this form
	"k8s.io/client-go/transport/websocket"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const maxErrorBody = 64 << 10

// execOverPipes connects client-go's SPDY and WebSocket clients, as used for pods/exec, to the simulated API server
// through an in-memory pipe. Those clients ignore Config.Transport, and would otherwise dial a socket.
func (i *Instance) execOverPipes(next http.RoundTripper) http.RoundTripper {
	server, ok := i.host.Server.(http.Handler)
	if !ok {
		return next
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return i.pipeTo(ctx, server) }
	switch upgrader := next.(type) {
	case *spdy.SpdyRoundTripper:
		piped, err := spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{UpgradeTransport: &http.Transport{DialContext: dial}})
		if err != nil {
			return next
		}
		*upgrader = *piped // overwrite in place, because client-go's executor gets the upgraded connection through this same pointer
		return roundTripFunc(func(request *http.Request) (*http.Response, error) {
			request = request.Clone(request.Context())
			request.URL.Scheme = "http"
			return upgrader.RoundTrip(request)
		})
	case *websocket.RoundTripper:
		return roundTripFunc(func(request *http.Request) (*http.Response, error) { return openWebSocket(upgrader, dial, request) })
	}
	return next
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func openWebSocket(holder *websocket.RoundTripper, dial func(context.Context, string, string) (net.Conn, error), request *http.Request) (*http.Response, error) {
	header, target := request.Header.Clone(), *request.URL
	dialer := gorilla.Dialer{NetDialContext: dial, Subprotocols: header[wsstream.WebSocketProtocolHeader]}
	delete(header, wsstream.WebSocketProtocolHeader)
	target.Scheme = "ws"
	connection, response, err := dialer.DialContext(request.Context(), target.String(), header)
	if errors.Is(err, gorilla.ErrBadHandshake) {
		refusal, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // cannot fail: the body is already in memory
		return nil, &httpstream.UpgradeFailureError{Cause: fmt.Errorf("%s: %s", response.Status, refusal)}
	}
	holder.Conn = connection
	return response, err
}

// pipeTo returns an in-memory connection to the handler. The connection is closed when the instance stops.
func (i *Instance) pipeTo(ctx context.Context, handler http.Handler) (net.Conn, error) {
	if i.ctx.Err() != nil {
		return nil, errStopped
	}
	near, far := net.Pipe()
	detach := context.AfterFunc(i.ctx, func() { far.Close() })
	attributed := trace.WithOrigin(i.ctx, i.origin(ctx))
	server := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return attributed }}
	server.SetKeepAlivesEnabled(false)
	_ = server.Serve(&oneConnection{next: instanceConn{far, detach}}) // Serve returns once it has accepted the one connection
	return near, nil
}

// instanceConn is a connection that is closed automatically, by a context.AfterFunc, when the candidate stops. If the connection is closed
// before then, Close cancels the AfterFunc, which would otherwise keep the connection in memory.
type instanceConn struct {
	net.Conn
	detach func() bool
}

func (d instanceConn) Close() error {
	d.detach()
	return d.Conn.Close()
}

// oneConnection is a listener that hands out one connection, and then says that it is closed.
type oneConnection struct {
	once sync.Once
	next net.Conn
}

func (l *oneConnection) Accept() (connection net.Conn, err error) {
	err = net.ErrClosed
	l.once.Do(func() { connection, err = l.next, nil })
	return connection, err
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.next.LocalAddr() }
