// Package network lets a test's HTTP handlers serve the calls that an in-process candidate makes, such as those to the application
// that it manages.
package network

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Answer is an HTTP handler that serves a candidate's calls to an address.
type Answer struct {
	// host may contain the wildcards of path.Match, as in "*.shop.svc".
	host, port string
	handler    http.Handler
}

// registry holds the active Answers. It is global, because http.DefaultTransport and net.DefaultResolver, which consult it, are
// global too.
var registry struct {
	sync.Mutex
	active []*Answer
	// listening maps each port that candidates dial to the loopback address that really serves it.
	listening map[string]string
}

// NewAnswer returns an Answer for an address such as "db.shop.svc:8008", and starts a local HTTP server for its port. Call it outside any
// testing/synctest bubble, so that the server's goroutines run in real time.
func NewAnswer(address string, handler http.Handler) (*Answer, error) {
	host, port, err := net.SplitHostPort(address)
	_, patternErr := path.Match(host, "")
	if number, portErr := strconv.ParseUint(port, 10, 16); errors.Join(err, patternErr, portErr) != nil || host == "" || number == 0 {
		return nil, fmt.Errorf(`%q is not an address such as "db.shop.svc:8008" or "*:8008"`, address)
	}
	if handler == nil {
		return nil, fmt.Errorf("the handler for %s is nil", address)
	}
	redirectDefaults()
	return &Answer{strings.ToLower(host), port, handler}, listen(port)
}

// Serve makes the handler receive the calls to its address until ctx ends. It does not block.
func (a *Answer) Serve(ctx context.Context) {
	registry.Lock()
	defer registry.Unlock()
	registry.active = append(registry.active, a)
	context.AfterFunc(ctx, func() {
		registry.Lock()
		defer registry.Unlock()
		i := slices.Index(registry.active, a)
		registry.active = slices.Delete(registry.active, i, i+1)
	})
}

// findAnswer returns the first active Answer for a host and port, or nil. An empty port matches any.
func findAnswer(host, port string) *Answer {
	registry.Lock()
	defer registry.Unlock()
	for _, a := range registry.active {
		if matches, _ := path.Match(a.host, strings.ToLower(strings.TrimSuffix(host, "."))); matches && (port == "" || port == a.port) {
			return a
		}
	}
	return nil
}

// processLoopbackIP returns a random loopback address for this process, so that test binaries running in parallel can listen on the same
// port. It falls back to 127.0.0.1 on a system that has no other loopback address.
var processLoopbackIP = sync.OnceValue(func() net.IP {
	ip := net.IPv4(127, byte(128+rand.N(127)), byte(rand.N(256)), byte(1+rand.N(254)))
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip})
	if err != nil {
		return net.IPv4(127, 0, 0, 1)
	}
	listener.Close()
	return ip
})

// idleTimeout returns how long the server keeps an idle HTTP/2 connection, such as gRPC's, or 0 for no limit. An idle connection must be
// closed, because the client's goroutine that reads from it keeps virtual time from advancing. Normally package virtualtime closes it.
func idleTimeout() time.Duration {
	if runtime.GOOS == "windows" {
		// Package virtualtime cannot close connections on Windows. On a busy machine, this short timeout may also drop calls in progress.
		return 200 * time.Millisecond
	}
	return 0
}

func listen(port string) error {
	registry.Lock()
	defer registry.Unlock()
	if registry.listening[port] != "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(processLoopbackIP().String(), port))
	if err != nil {
		// The port is privileged or in use, so listen on any free port. redirectDefaults makes http.DefaultTransport dial that port
		// instead.
		if listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: processLoopbackIP()}); err != nil {
			return fmt.Errorf("listening on loopback: %w", err)
		}
	}
	if registry.listening == nil {
		registry.listening = map[string]string{}
	}
	registry.listening[port] = listener.Addr().String()
	server := &http.Server{Protocols: new(http.Protocols), IdleTimeout: idleTimeout(), ReadHeaderTimeout: time.Minute}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close")
		}
		if a := findAnswer((&url.URL{Host: r.Host}).Hostname(), port); a != nil {
			a.handler.ServeHTTP(w, r)
			return
		}
		http.Error(w, "kubesettle: nothing answers "+r.Host, http.StatusBadGateway)
	})
	go func() { _ = server.Serve(listener) }() // The server runs until the process exits.
	return nil
}

// redirectDefaults patches http.DefaultTransport and net.DefaultResolver, so that calls to the address of an active Answer reach
// its handler.
var redirectDefaults = sync.OnceFunc(func() {
	net.DefaultResolver.PreferGo, net.DefaultResolver.Dial = true, dialNameServer
	transport, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return
	}
	dial, proxy := transport.DialContext, transport.Proxy
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, port, _ := net.SplitHostPort(address); findAnswer(host, port) != nil {
			registry.Lock()
			address = registry.listening[port]
			registry.Unlock()
		}
		return dial(ctx, network, address)
	}
	transport.Proxy = func(r *http.Request) (*url.URL, error) {
		if proxy == nil || findAnswer(r.URL.Hostname(), "") != nil {
			return nil, nil
		}
		return proxy(r)
	}
})
