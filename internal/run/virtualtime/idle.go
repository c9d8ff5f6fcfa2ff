package virtualtime

import (
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"
)

// Virtual time stands still while a goroutine reads from a socket, and HTTP and gRPC clients keep a goroutine reading from each idle
// connection. So the code in this file shuts such connections down. Clients cope with that, since a server may close an idle connection at
// any time.

// disableKeepAlives keeps http.DefaultTransport from having idle connections, which would stop the virtual clock. It also
// keeps code in a synctest bubble from reusing a connection made outside it, which would crash the process.
var disableKeepAlives = sync.OnceFunc(func() {
	if transport, ok := http.DefaultTransport.(*http.Transport); ok {
		transport.DisableKeepAlives = true
		transport.CloseIdleConnections()
	}
})

var (
	clientReaders = []string{"(*persistConn).readLoop", "ClientConn).readLoop", "(*http2Client).reader"}
	clientCalls   = []string{"http.(*Transport).roundTrip", "http2.(*Transport).RoundTrip", "ResponseBody.Read", "grpc.(*clientStream)", "grpc.invoke"}
)

// These are the pauses between searches for idle connections, which kubesettle makes while virtual time is stuck. A search dumps every
// goroutine's stack and is slow, so it starts with firstPause. After it has found a connection, more are likely, so it uses shortestPause.
const (
	firstPause    = 200 * time.Millisecond
	shortestPause = 2 * time.Millisecond
)

// idleCloser shuts down idle HTTP and gRPC connections whenever a run has made no progress for a moment, since they may
// be what stops the virtual clock.
type idleCloser struct {
	control         *Control
	timer           *time.Timer
	beats           uint64
	minPause, pause time.Duration
}

func newIdleCloser(control *Control) *idleCloser {
	return &idleCloser{control: control, timer: time.NewTimer(firstPause), minPause: firstPause, pause: firstPause}
}

func (s *idleCloser) closeIfStuck() {
	switch beats := s.control.beats.Load(); {
	case beats != s.beats:
		s.beats, s.pause = beats, s.minPause
	case shutDownIdle(s.control.Goroutines()):
		s.minPause, s.pause = shortestPause, shortestPause
	default:
		s.pause = min(2*s.pause, time.Second)
	}
	s.timer.Reset(s.pause)
}

// shutDownIdle shuts down the idle HTTP and gRPC connections that the goroutines read from, and reports whether there were any. It does
// nothing if a request is in flight, or if something other than those connections keeps virtual time from passing.
func shutDownIdle(goroutines []Goroutine) (found bool) {
	if slices.ContainsFunc(goroutines, func(g Goroutine) bool {
		return g.calls(clientCalls...) || !g.Durable && (g.pollDesc == 0 || !g.calls(clientReaders...))
	}) {
		return false
	}
	for _, g := range goroutines {
		if !g.Durable && pollDescLayoutMatches() {
			found = hangUp(g.descriptor()) || found
		}
	}
	return found
}

// runtimePollDesc mirrors the first fields of runtime.pollDesc. The runtime never frees a pollDesc, so an address from a
// stack dump is safe to read.
type runtimePollDesc struct{ _, descriptor uintptr }

func (g Goroutine) descriptor() uintptr {
	return (*(**runtimePollDesc)(unsafe.Pointer(&g.pollDesc))).descriptor
}

// pollDescLayoutMatches reports whether the struct runtimePollDesc matches the private runtime.pollDesc of this version of Go. To find
// out, it reads a pipe's file descriptor through that struct, and compares the result with the pipe's real descriptor.
var pollDescLayoutMatches = sync.OnceValue(func() (readable bool) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return false
	}
	defer reader.Close()
	defer writer.Close()
	file, err := reader.SyscallConn()
	if err != nil {
		return false
	}
	go waitOnPipe(reader)
	for range 1000 {
		time.Sleep(time.Millisecond)
		for _, g := range new(Control).Goroutines() {
			if g.pollDesc != 0 && g.calls("virtualtime.waitOnPipe") {
				return file.Control(func(known uintptr) { readable = g.descriptor() == known }) == nil && readable
			}
		}
	}
	return false
})

func waitOnPipe(pipe *os.File) { _, _ = pipe.Read(make([]byte, 1)) }
