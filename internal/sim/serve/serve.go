// Package serve lets other processes on the same machine, such as kubectl or an operator binary, reach a
// control plane. It listens only on loopback, uses TLS, and requires a random bearer token.
package serve

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const (
	loopback = "127.0.0.1"
	// closeTimeout is how long Close waits for responses that are still being sent.
	closeTimeout      = time.Second
	readHeaderTimeout = time.Minute
)

// Server is an HTTPS listener with its own certificate and bearer token. To tell clients
// apart, give each client its own Server, with a handler that labels the requests.
type Server struct {
	url, token string
	caPEM      []byte
	handler    http.Handler
	http       *http.Server

	// lifetime is the parent context of every request. Close cancels it by calling endLifetime.
	lifetime    context.Context
	endLifetime context.CancelFunc
	mu          sync.Mutex // mu keeps a request from starting once Close has begun.
	requests    sync.WaitGroup
	stopped     chan struct{}
}

type connectionKey struct{}

// Listen serves handler on a free loopback port until Close is called. Requests without the server's
// bearer token are refused, and the token is removed before handler sees a request.
func Listen(handler http.Handler) (*Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, fmt.Errorf("listening on loopback: %w", err)
	}
	return serveOn(listener, handler, nil)
}

func serveOn(listener net.Listener, handler http.Handler, protocols *http.Protocols) (*Server, error) {
	certificate, authority, err := newCertificate()
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("making a serving certificate: %w", err)
	}
	lifetime, endLifetime := context.WithCancel(context.Background())
	s := &Server{
		url: "https://" + listener.Addr().String(), token: rand.Text(), caPEM: authority,
		handler: withWebSocketWatches(handler), lifetime: lifetime, endLifetime: endLifetime, stopped: make(chan struct{}),
	}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		ReadHeaderTimeout: readHeaderTimeout,
		Protocols:         protocols,
		ErrorLog:          discardLogger(),
		BaseContext:       func(net.Listener) context.Context { return lifetime },
		ConnContext: func(ctx context.Context, connection net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, connection)
		},
	}
	go func() {
		defer close(s.stopped)
		_ = s.http.ServeTLS(listener, "", "") // ServeTLS retries temporary errors itself, so it returns only after Close.
	}()
	return s, nil
}

// discardLogger returns a logger that drops net/http's messages about clients that disconnect.
func discardLogger() *log.Logger { return slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) }

// URL returns the address that the server listens on, such as https://127.0.0.1:40123.
func (s *Server) URL() string { return s.url }

// Config returns a client-go configuration with the server's address, token and CA.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: s.url, BearerToken: s.token, TLSClientConfig: rest.TLSClientConfig{CAData: s.caPEM}}
}

// Close ends every watch and connection. Once it returns, the handler is not
// running and is never called again. It may be called more than once.
func (s *Server) Close() {
	s.mu.Lock()
	s.endLifetime()
	s.mu.Unlock()
	// A client that has stopped reading would block its response for ever, so force the connections closed.
	force := time.AfterFunc(closeTimeout, func() { _ = s.http.Close() })
	s.requests.Wait()
	force.Stop()
	_ = s.http.Close()
	<-s.stopped
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
		writeStatusError(w, apierrors.NewUnauthorized("Unauthorized"))
		return
	}
	if err := s.registerRequest(); err != nil {
		writeStatusError(w, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	defer s.requests.Done()
	if connection, ok := r.Context().Value(connectionKey{}).(net.Conn); ok && r.Header.Get("Upgrade") != "" {
		// http.Server.Close does not close a hijacked connection, so close it here.
		defer context.AfterFunc(s.lifetime, func() { _ = connection.Close() })()
	}
	r.Header.Del("Authorization")
	s.handler.ServeHTTP(w, r)
}

func (s *Server) registerRequest() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		return errors.New("the server is shutting down")
	}
	s.requests.Add(1)
	return nil
}
