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
	// To stand in for a service that the operator calls, the user can supply a server program (a stub). These set how long that program has
	// to open its port, and how often the port is checked.
	stubPortTimeout, stubPortPollInterval = time.Minute, 20 * time.Millisecond
	// A server outside the simulation, such as a real database, needs real time to answer. So while the operator binary waits for a response,
	// virtual time is slowed to real time, for at most responseTimeout. Once the response arrives, virtual time stays slow for another
	// realPaceAfterResponse.
	responseTimeout, realPaceAfterResponse = 5 * time.Second, 100 * time.Millisecond
	// A stub server (Stub.Command) may open its port before it has finished starting. It counts as fully started once it has answered on
	// answersUntilReady connections. Until then, virtual time is briefly slowed to real time after each answer, so that the stub can catch
	// up.
	answersUntilReady = 20
)

// forward proxies each connection that the listener accepts to a new connection from dial, until the listener is closed.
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
				n.process.group.noteUnanswered(n.process.name, fmt.Sprintf("%s could not reach %s: %v", n.process.name, address, err))
				n.process.recordLoggedError(trace.LoggedError{Failure: trace.Failure{Message: fmt.Sprintf("dial tcp %s: %v", address, err), Outside: true}})
				return
			}
			defer upstream.Close()
			go func() {
				defer client.Close()
				_, _ = io.Copy(client, upstream) // an error closes both connections, so both ends notice it
			}()
			_, _ = io.Copy(upstream, client)
		}()
	}
}

// pacedConn is a connection to a server on the real clock. While a response is awaited, it slows virtual time to real time, so
// that the binary's request does not time out at once.
type pacedConn struct {
	net.Conn
	group *binaryGroup
	// stubProcess is the server at the other end, if the harness started that server from Stub.Command. It is nil for a server on the host's
	// network.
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
	c.group.noteWork()
	// A stub server needs virtual time slowed only until its first response on this connection. After that, the harness watches the stub's
	// threads to see when it is busy.
	if c.stubProcess == nil || !c.hasAnswered() {
		c.group.sandboxes.KeepRealPace(responseTimeout)
	}
	return c.Conn.Write(data)
}

func (c pacedConn) Read(buffer []byte) (int, error) {
	size, err := c.Conn.Read(buffer)
	if first := !c.hasAnswered(); first || c.stubProcess == nil {
		if c.stubProcess != nil && c.stubProcess.answerCount.Add(1) > answersUntilReady {
			// The stub server has answered often enough to be fully started, so let virtual time run at full speed again at once. Many operators
			// open a connection for each call, and a pause after every call would add up.
			c.group.sandboxes.KeepRealPace(0)
		} else {
			c.group.sandboxes.KeepRealPace(realPaceAfterResponse)
		}
		if first {
			close(c.answered)
		}
	}
	return size, err
}

func (g *binaryGroup) dialHostNetwork(address string) (net.Conn, error) {
	connection, err := g.sandboxes.DialHost(address)
	return pacedConn{connection, g, nil, make(chan struct{})}, err
}

// stubProcess is a server that the harness starts from the user's Stub.Command, to stand in for something that the operator calls, such as
// a database. It runs on the real clock.
type stubProcess struct {
	// started is closed once the attempt to start the program has succeeded or failed. Wait for it before reading the fields below.
	started chan struct{}
	sandbox *sandbox.Sandbox
	output  *output
	// port is the number that replaced {{port}} in the program's command, or 0.
	port uint16
	err  error
	// answerCount counts the connections on which the program has sent a response.
	answerCount atomic.Int32
	// openPorts caches the ports that the program has been seen to listen on, since looking
	// one up in /proc takes over 10 ms.
	openPorts sync.Map
}

// dialStubProcess connects to the server program that stands in for a dependency of the operator (Stub.Command). The first call in a run
// starts that program.
func (g *binaryGroup) dialStubProcess(s *binarySpec, given stub.Stub, dialled uint16) (net.Conn, error) {
	key := strings.Join(given.Command, "\x00")
	g.mu.Lock()
	p, running := g.stubProcesses[key]
	if !running {
		p = &stubProcess{started: make(chan struct{})}
		g.stubProcesses[key] = p
	}
	g.mu.Unlock()
	if !running {
		p.err = p.start(g, s, given.Command)
		close(p.started)
	}
	if <-p.started; p.err != nil {
		return nil, p.err
	}
	port := cmp.Or(given.Port, p.port, dialled)
	for deadline := time.Now().Add(stubPortTimeout); !p.listens(port); {
		g.sandboxes.KeepRealPace(responseTimeout)
		select {
		case <-p.sandbox.AllExited():
			return nil, fmt.Errorf("the stub's command has ended; its last lines:\n  %s", strings.Join(p.output.lastLines(), "\n  "))
		case <-time.After(stubPortPollInterval):
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the stub's command has not opened port %d after %s", port, stubPortTimeout)
		}
	}
	connection, err := p.sandbox.Dial(context.Background(), port)
	return pacedConn{connection, g, p, make(chan struct{})}, err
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
	case <-p.sandbox.AllExited():
		return true
	default:
		return false
	}
}

func (p *stubProcess) start(g *binaryGroup, s *binarySpec, command []string) error {
	path, err := findProgram(command[0])
	if err != nil {
		return err
	}
	if p.sandbox, err = g.sandboxes.Create(); err != nil { // g.sandboxes closes the new sandbox when the run ends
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
	p.output = newOutput(nil, g.host.Secrets, func(trace.LoggedError) {})
	return p.sandbox.Start(program, p.output.copyFrom)
}
