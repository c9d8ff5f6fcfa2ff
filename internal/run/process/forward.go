package process

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/run/stub"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// A stub's program gets this long to open its port.
	stubPortTimeout, stubPortPollInterval = time.Minute, 20 * time.Millisecond
	// A server on the real clock needs real time to answer. So after a request to one, virtual time runs no faster
	// than real time: for up to responseTimeout until it answers, and for realPaceAfterResponse more.
	responseTimeout, realPaceAfterResponse = 5 * time.Second, 100 * time.Millisecond
	// A stub's program may open its port before it is ready. It counts as ready once it has
	// answered this many connections.
	answersUntilReady = 20
)

// forward joins each connection to one that dial makes, until the listener is closed.
func (n *network) forward(listener net.Listener, address string, dial func() (net.Conn, error)) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			upstream, err := dial()
			if err != nil {
				n.process.node.noteUnanswered(n.process.name, fmt.Sprintf("%s could not reach %s: %v", n.process.name, address, err))
				n.process.recordLoggedError(trace.LoggedError{Failure: trace.Failure{Message: fmt.Sprintf("dial tcp %s: %v", address, err), Outside: true}})
				return
			}
			defer upstream.Close()
			go func() {
				defer client.Close()
				_, _ = io.Copy(client, upstream) // after an error both connections are closed, which tells the two ends
			}()
			_, _ = io.Copy(upstream, client)
		}()
	}
}

// pacedConn is a connection to a server on the real clock. While an answer is due, it
// makes virtual time run at the speed of real time.
type pacedConn struct {
	net.Conn
	node *node
	// stubProcess is the stub's program, or nil for a server outside the sandbox. Once such a program has answered, virtual
	// time need not stay slow, since its threads show when it is idle.
	stubProcess *stubProcess
	answered    chan struct{}
}

func (c pacedConn) hasAnswered() bool {
	select {
	case <-c.answered:
		return true
	default:
		return false
	}
}

func (c pacedConn) Write(data []byte) (int, error) {
	c.node.noteWork()
	if c.stubProcess == nil || !c.hasAnswered() {
		c.node.group.KeepRealPace(responseTimeout)
	}
	return c.Conn.Write(data)
}

func (c pacedConn) Read(buffer []byte) (int, error) {
	size, err := c.Conn.Read(buffer)
	if first := !c.hasAnswered(); first || c.stubProcess == nil {
		if c.stubProcess != nil && c.stubProcess.answerCount.Add(1) > answersUntilReady {
			c.node.group.KeepRealPace(0) // no slowing once it is ready, since many operators reconnect for each call
		} else {
			c.node.group.KeepRealPace(realPaceAfterResponse)
		}
		if first {
			close(c.answered)
		}
	}
	return size, err
}

func (n *node) dialHostNetwork(address string) (net.Conn, error) {
	connection, err := n.group.DialHost(address)
	return pacedConn{connection, n, nil, make(chan struct{})}, err
}

// stubProcess is a program that the user gave to answer a stub's address. It runs on the real clock.
type stubProcess struct {
	// started is closed once the program has started or failed to, and the fields below are set.
	started chan struct{}
	sandbox *sandbox.Sandbox
	output  *output
	// port is the one that it was given for {{port}}, or 0.
	port uint16
	err  error
	// answerCount counts the connections on which it has answered.
	answerCount atomic.Int32
	// openPorts caches the ports that the program has been seen to listen on, since looking
	// one up in /proc takes over 10 ms.
	openPorts sync.Map
}

// dialStubProcess starts the stub's program if this is the run's first call to it.
func (n *node) dialStubProcess(s *spec, given stub.Stub, dialled uint16) (net.Conn, error) {
	key := strings.Join(given.Command, "\x00")
	n.mu.Lock()
	p, running := n.stubProcesses[key]
	if !running {
		p = &stubProcess{started: make(chan struct{})}
		n.stubProcesses[key] = p
	}
	n.mu.Unlock()
	if !running {
		p.err = p.start(n, s, given.Command)
		close(p.started)
	}
	if <-p.started; p.err != nil {
		return nil, p.err
	}
	port := cmp.Or(given.Port, p.port, dialled)
	for deadline := time.Now().Add(stubPortTimeout); !p.listens(port); {
		n.group.KeepRealPace(responseTimeout)
		select {
		case <-p.sandbox.Drained():
			return nil, fmt.Errorf("the stub's command has ended; its last lines:\n  %s", strings.Join(p.output.lastLines(), "\n  "))
		case <-time.After(stubPortPollInterval):
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the stub's command has not opened port %d after %s", port, stubPortTimeout)
		}
	}
	connection, err := p.sandbox.Dial(context.Background(), port)
	return pacedConn{connection, n, p, make(chan struct{})}, err
}

func (p *stubProcess) listens(port uint16) bool {
	_, open := p.openPorts.Load(port)
	if !open && p.sandbox.Listens(port) {
		p.openPorts.Store(port, true)
		return true
	}
	return open && !p.hasEnded()
}

func (p *stubProcess) hasEnded() bool {
	select {
	case <-p.sandbox.Drained():
		return true
	default:
		return false
	}
}

func (p *stubProcess) start(n *node, s *spec, command []string) error {
	path, err := findProgram(command[0])
	if err != nil {
		return err
	}
	if p.sandbox, err = n.group.Create(); err != nil { // the group closes this sandbox when the run ends
		return err
	}
	values := &placeholders{namespace: s.namespace()}
	program, err := baseSandboxSpec(p.sandbox, s.features, path, s.Dir, slices.Concat(command[:1], values.expand(command[1:])), nil)
	if err = cmp.Or(err, values.err); err != nil {
		return err
	}
	if len(values.usedPorts) > 0 {
		p.port = uint16(values.usedPorts[0])
	}
	program.Mounts = append(program.Mounts, s.mounts...)
	if !s.features.Namespaces {
		program.Route = func(_ string, to netip.AddrPort) uint16 {
			if to.Addr().IsLoopback() && p.sandbox.Listens(to.Port()) {
				return to.Port()
			}
			return 0
		}
	}
	p.output = newOutput(nil, n.host.Secrets, func(trace.LoggedError) {})
	return p.sandbox.Start(program, p.output.copyFrom)
}
