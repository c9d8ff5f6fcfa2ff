package process

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/run/stub"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// serveReplies stands in for an HTTP service that the operator calls at address. It answers with the scenario's canned replies until stop is
// called.
func (n *network) serveReplies(listener net.Listener, address string, answers stub.Stub) (stop func() error) {
	c := n.process
	server := &http.Server{
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c.group.noteWork()
			if !answers.Answer(w, r) {
				c.group.noteUnanswered(c.name, fmt.Sprintf("%s got 404 from %s; to answer it, add to that stub's replies: {method: %s, path: %q, body: {}}", c.name, address, r.Method, r.URL.Path))
				http.NotFound(w, r)
			}
		}),
	}
	host, _, _ := net.SplitHostPort(address)
	secure := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return certificateFor(c.host.Reader, host, hello.ServerName)
	}}
	go func() { _ = server.Serve(optionalTLS{listener, secure}) }() // returns only when stop is called
	return server.Close
}

// optionalTLS is a listener that accepts both TLS and plain connections. The scenario's canned replies for an address do not say whether
// the operator will use HTTPS or HTTP.
type optionalTLS struct {
	net.Listener
	config *tls.Config
}

func (l optionalTLS) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &optionalTLSConn{Conn: connection, config: l.config}, nil
}

type optionalTLSConn struct {
	net.Conn
	config *tls.Config
	// delegate is the plain or the TLS connection. The first Read sets it, and an HTTP server
	// always reads before it writes.
	delegate net.Conn
}

func (c *optionalTLSConn) Read(buffer []byte) (int, error) {
	const handshakeRecord = 0x16
	if c.delegate == nil {
		peeked := peekedConn{c.Conn, bufio.NewReader(c.Conn)}
		c.delegate = peeked
		if first, err := peeked.reader.Peek(1); err == nil && first[0] == handshakeRecord {
			c.delegate = tls.Server(peeked, c.config)
		}
	}
	return c.delegate.Read(buffer)
}

func (c *optionalTLSConn) Write(data []byte) (int, error) { return c.delegate.Write(data) }

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }

// upgradeRecorder records the HTTP status with which the API server refuses to upgrade a connection, as for pods/exec.
type upgradeRecorder struct {
	http.ResponseWriter
	status int
}

func (u *upgradeRecorder) WriteHeader(status int) {
	u.status = status
	u.ResponseWriter.WriteHeader(status)
}

func (u *upgradeRecorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(u.ResponseWriter).Hijack()
}

func (u *upgradeRecorder) Flush() { _ = http.NewResponseController(u.ResponseWriter).Flush() }

// reportUnansweredExec adds a note to the report if the operator's binary ran a command through pods/exec, and the scenario has no canned
// output (a stub) for that command.
func (c *binaryProcess) reportUnansweredExec(r *http.Request, status int) {
	info, command := requestInfoOf(r), r.URL.Query()["command"]
	if info.Resource != "pods" || info.Subresource != "exec" || status == http.StatusNotFound || status == http.StatusForbidden {
		return
	}
	c.group.noteWork()
	stubbed := slices.ContainsFunc(c.Stubs, func(s stub.Stub) bool { return s.Exec != "" })
	if _, answered := stub.ForExec(c.Stubs, info.Name, command); answered || !stubbed && status < http.StatusBadRequest {
		return
	}
	line := c.host.Secrets.Scrub(strings.Join(command, " "))
	c.group.noteUnanswered(c.name, fmt.Sprintf("%s ran a command in a Pod, which nothing answers; to answer it, add to the scenario file: stubs: [{exec: %q, stdout: \"\"}]", c.name, line))
	c.recordLoggedError(trace.LoggedError{Failure: trace.Failure{Message: fmt.Sprintf("exec in Pod %s/%s: no stub answers %q", info.Namespace, info.Name, line), Outside: true}})
}
