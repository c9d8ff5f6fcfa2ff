package process

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/run/stub"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const dnsPort = 53

// network decides where each of an operator binary's connections leads: to the API server, to the binary itself, to a stub (a fake server
// that the scenario declares), to an address that the user has allowed, or nowhere.
type network struct {
	process    *binaryProcess
	apiPort    uint16
	nameServer *nameServer

	mu sync.Mutex
	// portsByAddress maps each HOST:PORT that the binary has dialled to the loopback port that serves it. Behind that port is a fake server
	// from the scenario, or a proxy to a host that the user has allowed.
	portsByAddress map[string]uint16
	closers        []func() error
}

func newNetwork(c *binaryProcess, apiPort uint16) (*network, error) {
	socket, err := c.sandbox.ListenPacket()
	if err != nil {
		return nil, fmt.Errorf("listening on loopback: %w", err)
	}
	n := &network{process: c, apiPort: apiPort, nameServer: c.nameServer, portsByAddress: map[string]uint16{}, closers: []func() error{socket.Close}}
	c.nameServer.socket = socket
	go n.nameServer.serve()
	return n, nil
}

func (n *network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, closer := range n.closers {
		_ = closer() // errors do not matter, since the binary is being stopped too
	}
}

func portOf(address net.Addr) uint16 { return portIn(address.String()) }

func portIn(address string) uint16 {
	port, _ := strconv.ParseUint(address[strings.LastIndexByte(address, ':')+1:], 10, 16)
	return uint16(port)
}

// route returns the sandbox's port that a connection is sent to, or 0 to
// refuse it. It implements sandbox.Spec.Route.
func (n *network) route(protocol string, to netip.AddrPort) uint16 {
	c := n.process
	if protocol == "udp" {
		if to.Port() == dnsPort || to.Port() == portOf(n.nameServer.socket.LocalAddr()) {
			return portOf(n.nameServer.socket.LocalAddr())
		}
		return to.Port() // the packet goes to the sandbox's loopback and is lost, as UDP metrics often are
	}
	host, ownPort := n.hostNameOf(to)
	address := net.JoinHostPort(host, strconv.Itoa(int(to.Port())))
	if host == "localhost" && to.Port() == n.apiPort || slices.Contains([]string{"kubernetes:443", "kubernetes.default:443", "kubernetes.default.svc:443"}, address) {
		return n.apiPort
	}
	c.group.noteWork()
	port, err := n.loopbackPortFor(address, host == "localhost", to)
	switch {
	case err == nil:
		return port
	case ownPort != 0 && c.sandbox.Listens(ownPort):
		return ownPort
	case errors.Is(err, errNoStub):
		c.group.noteUnanswered(c.name, stubAdvice(c.name, address))
	}
	// A refused connection to localhost is not recorded as an error: libraries often look there for a tracing or metrics agent,
	// and carry on without one. If the connection matters, the binary logs an error itself.
	if host != "localhost" {
		c.recordLoggedError(trace.LoggedError{Failure: trace.Failure{Message: fmt.Sprintf("dial tcp %s: %v", address, err), Outside: true}})
	}
	return 0
}

// stubAdvice tells the user how to declare a stub, or fake server, for an address that the binary could not reach. For a Pod's address it
// suggests a wildcard that covers the whole namespace, since one stub can usually serve all those Pods.
func stubAdvice(binary, address string) string {
	if labels := strings.Split(address, "."); len(labels) > 2 && strings.HasPrefix(labels[len(labels)-1], "pod:") {
		address = "*." + strings.Join(labels[len(labels)-2:], ".")
	}
	return fmt.Sprintf("%s tried to reach %s, which nothing answers; to answer it, add to the scenario file: stubs: [{address: %[2]q, replies: [{status: 200, body: {}}]}]"+
		", or for a protocol other than HTTP, command: [SERVER, ARG...] in place of replies", binary, address)
}

// hostNameOf returns the host name that a user would write for an IP address, such as db.shop.svc. If the address leads to the
// binary's own Pod, ownPort is the port on that Pod, and otherwise 0.
func (n *network) hostNameOf(to netip.AddrPort) (host string, ownPort uint16) {
	c, ip := n.process, to.Addr().String()
	if ip == "127.0.0.1" || ip == "::1" || to.Addr().IsUnspecified() {
		return "localhost", to.Port()
	}
	host = strings.TrimSuffix(n.nameServer.nameOf(to.Addr()), ".cluster.local")
	for _, service := range controller.List[*corev1.Service](c.host.Reader, serviceKind, "") {
		full := service.Name + "." + service.Namespace + ".svc"
		if service.Spec.ClusterIP == ip {
			host = full
		}
		if host == full || host+".svc" == full || host == service.Name && service.Namespace == c.pod.Namespace {
			return host, c.pod.targetPort(service, int32(to.Port()))
		}
	}
	if host != "" {
		return host, 0
	}
	for _, pod := range controller.List[*corev1.Pod](c.host.Reader, podKind, "") {
		if pod.Status.PodIP == ip {
			if pod.UID == c.pod.UID {
				ownPort = to.Port()
			}
			return pod.Name + "." + pod.Namespace + ".pod", ownPort
		}
	}
	return ip, 0
}

var errNoStub = errors.New("connection refused, since no stub answers this address")

// loopbackPortFor returns the loopback port to which the binary's connections to an address are redirected. The first call for an address
// opens the port. Behind it is a fake server from the scenario, or a proxy to a host that the user has allowed.
func (n *network) loopbackPortFor(address string, local bool, to netip.AddrPort) (uint16, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for known, port := range n.portsByAddress {
		// The binary may also dial the loopback port itself. That happens because the sandbox redirects a connect call by overwriting its
		// sockaddr in the program's memory, and a C program may reuse that sockaddr for its next connection.
		if known == address || local && port == to.Port() {
			return port, nil
		}
	}
	matches := func(pattern string) bool {
		return stub.MatchesAddress(pattern, address) || stub.MatchesAddress(pattern, to.String())
	}
	c := n.process
	at := slices.IndexFunc(c.Stubs, func(s stub.Stub) bool { return s.Address != "" && matches(s.Address) })
	if at < 0 && !slices.ContainsFunc(c.AllowNetwork, matches) {
		return 0, errNoStub
	}
	listener, err := c.sandbox.Listen()
	if err != nil {
		return 0, err
	}
	n.portsByAddress[address], n.closers = portOf(listener.Addr()), append(n.closers, listener.Close)
	switch {
	case at < 0:
		go n.forward(listener, address, func() (net.Conn, error) { return c.group.dialHostNetwork(address) })
	case len(c.Stubs[at].Command) > 0:
		go n.forward(listener, address, func() (net.Conn, error) { return c.group.dialStubProcess(c.binarySpec, c.Stubs[at], to.Port()) })
	default:
		n.closers = append(n.closers, n.serveReplies(listener, address, c.Stubs[at]))
	}
	return n.portsByAddress[address], nil
}
