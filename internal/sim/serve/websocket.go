package serve

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"

	"golang.org/x/net/websocket"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/framer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// withWebSocketWatches adds support for watches over WebSocket, which Java clients use. The next
// handler gets each as an ordinary HTTP watch, and so needs no special code for them.
func withWebSocketWatches(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isWebSocketWatch(r) {
			next.ServeHTTP(w, r)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		plain := r.Clone(ctx)
		plain.Header.Del("Upgrade")
		plain.Header.Del("Connection")
		answer := &upgradingWriter{client: w, request: r, header: http.Header{}, endWatch: cancel}
		defer answer.finish()
		next.ServeHTTP(answer, plain)
	})
}

func isWebSocketWatch(r *http.Request) bool {
	if !wsstream.IsWebSocketRequest(r) {
		return false
	}
	info, err := requestInfos.NewRequestInfo(r)
	return err == nil && info.Verb == "watch"
}

// upgradingWriter is the ResponseWriter for a WebSocket watch. On status 200 it upgrades the connection
// and sends each event as a WebSocket message. An error response is passed on as plain HTTP.
type upgradingWriter struct {
	client   http.ResponseWriter
	request  *http.Request
	header   http.Header
	endWatch context.CancelFunc

	// body is where Write sends data, and is nil until WriteHeader is called. After status 200, the data goes through the pipe "events" to
	// a goroutine that sends the WebSocket messages. The channel "sent" is closed when that goroutine ends.
	body   io.Writer
	events *io.PipeWriter
	sent   chan struct{}
}

func (u *upgradingWriter) Header() http.Header { return u.header }

func (u *upgradingWriter) WriteHeader(code int) {
	if u.body != nil {
		return
	}
	if code != http.StatusOK {
		maps.Copy(u.client.Header(), u.header)
		u.client.WriteHeader(code)
		u.body = u.client
		return
	}
	stream, events := io.Pipe()
	u.body, u.events, u.sent = events, events, make(chan struct{})
	send := sendJSON
	if strings.HasPrefix(u.header.Get("Content-Type"), runtime.ContentTypeProtobuf) {
		send = sendProtobuf
	}
	go func() {
		defer close(u.sent)
		defer stream.Close()
		defer u.endWatch()
		// websocket.Handler answers 403 to a request with no Origin header, as kube-apiserver does.
		websocket.Handler(func(connection *websocket.Conn) {
			defer connection.Close()
			go func() {
				_, _ = io.Copy(io.Discard, connection) // Copy returns when the client disconnects.
				u.endWatch()
			}()
			send(connection, stream)
		}).ServeHTTP(u.client, u.request)
	}()
}

func (u *upgradingWriter) Write(p []byte) (int, error) {
	u.WriteHeader(http.StatusOK)
	return u.body.Write(p)
}

func (u *upgradingWriter) finish() {
	if u.events != nil {
		u.events.Close()
		<-u.sent
	}
}

// sendJSON sends each JSON event of a watch as a text message, until the watch ends or the client disconnects.
func sendJSON(connection *websocket.Conn, stream io.ReadCloser) {
	var event json.RawMessage
	for decoder := json.NewDecoder(stream); decoder.Decode(&event) == nil; {
		if websocket.Message.Send(connection, string(event)+"\n") != nil {
			return
		}
	}
}

// sendProtobuf sends each protobuf event of a watch as a binary message, until the watch ends or the client disconnects.
func sendProtobuf(connection *websocket.Conn, stream io.ReadCloser) {
	// maxEvent is large enough for any watch event: an event holds one object, and etcd limits an object to 1.5 MiB.
	const maxEvent = 4 << 20
	frames, event := framer.NewLengthDelimitedFrameReader(stream), make([]byte, maxEvent)
	for {
		n, err := frames.Read(event)
		if err != nil || websocket.Message.Send(connection, event[:n]) != nil {
			return
		}
	}
}
