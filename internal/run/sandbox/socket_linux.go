package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var loopback = [4]byte{127, 0, 0, 1}

// socket is a TCP connection, a TCP listener or a UDP socket.
type socket struct {
	*file
	local, remote netip.AddrPort
}

func (p *poller) adoptSocket(fd int, mayBeAwake *atomic.Bool) (*socket, error) {
	local, _ := unix.Getsockname(fd)
	remote, _ := unix.Getpeername(fd)                                 // fails harmlessly unless the socket is connected
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // fails harmlessly on a UDP socket
	f, err := p.adopt(fd, mayBeAwake)
	return &socket{f, addressOf(local), addressOf(remote)}, err
}

func addressOf(address unix.Sockaddr) netip.AddrPort {
	if v4, ok := address.(*unix.SockaddrInet4); ok {
		return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), uint16(v4.Port))
	}
	return netip.AddrPort{}
}

func (s *socket) Addr() net.Addr       { return s.LocalAddr() }
func (s *socket) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(s.local) }
func (s *socket) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.remote) }

func (s *socket) Accept() (net.Conn, error) {
	var accepted int
	err := s.await(func(fd int) (err error) {
		accepted, _, err = unix.Accept4(fd, unix.SOCK_CLOEXEC)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.poller.adoptSocket(accepted, s.mayBeAwake)
}

// Read reads from the socket, and makes the kernel acknowledge the data at once. By default the kernel delays a TCP ACK in real time. A
// program that waits for the ACK would look idle, and virtual time would jump ahead.
func (s *socket) Read(buffer []byte) (int, error) {
	size, err := s.file.Read(buffer)
	if size > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) // fails harmlessly if the socket has been closed
	}
	return size, err
}

func (s *socket) ReadFrom(buffer []byte) (size int, sender net.Addr, err error) {
	var from unix.Sockaddr
	err = s.await(func(fd int) (err error) {
		size, from, err = unix.Recvfrom(fd, buffer, 0)
		return err
	})
	return max(size, 0), net.UDPAddrFromAddrPort(addressOf(from)), err
}

func (s *socket) WriteTo(data []byte, receiver net.Addr) (int, error) {
	to := receiver.(*net.UDPAddr).AddrPort()
	return len(data), s.await(func(fd int) error {
		return unix.Sendto(fd, data, 0, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())})
	})
}

// openSocket asks the sandbox's init process to create a socket in the sandbox's network, and calls prepare to bind or connect it.
func (s *Sandbox) openSocket(kind int, prepare func(fd int) error) (*socket, error) {
	_, attached, err := s.sendRequest(request{Socket: kind})
	if err != nil {
		return nil, err
	}
	if err := prepare(attached.fd); err != nil {
		unix.Close(attached.fd)
		return nil, err
	}
	return s.group.poller.adoptSocket(attached.fd, &s.mayBeAwake)
}

// Listen opens a free port on the sandbox's loopback.
func (s *Sandbox) Listen() (net.Listener, error) {
	return s.openSocket(unix.SOCK_STREAM, func(fd int) error {
		return errors.Join(unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}), unix.Listen(fd, unix.SOMAXCONN))
	})
}

// ListenPacket opens a free UDP port on the sandbox's loopback.
func (s *Sandbox) ListenPacket() (net.PacketConn, error) {
	return s.openSocket(unix.SOCK_DGRAM, func(fd int) error { return unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}) })
}

// Dial connects to a port on the sandbox's loopback. It needs no time-out, since the kernel accepts or refuses at once.
func (s *Sandbox) Dial(_ context.Context, port uint16) (net.Conn, error) {
	return s.openSocket(unix.SOCK_STREAM, func(fd int) error {
		_ = unix.SetNonblock(fd, false)
		return ignoringEINTR(func() error { return unix.Connect(fd, &unix.SockaddrInet4{Addr: loopback, Port: int(port)}) })
	})
}

// Listens reports whether a process of the sandbox listens on the TCP port.
func (s *Sandbox) Listens(port uint16) bool {
	const localColumn, stateColumn, inodeColumn, listening = 1, 3, 9, "0A"
	for _, table := range []string{"tcp6", "tcp"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", s.init.Pid, table)) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			row := strings.Fields(line)
			if len(row) > inodeColumn && row[stateColumn] == listening && strings.HasSuffix(row[localColumn], fmt.Sprintf(":%04X", port)) &&
				slices.ContainsFunc(descendantsOf(s.init.Pid), func(pid int) bool { return hasOpenFile(pid, "socket:["+row[inodeColumn]+"]") }) {
				return true
			}
		}
	}
	return false
}

func hasOpenFile(pid int, file string) bool {
	folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
	return slices.ContainsFunc(numericEntries(folder), func(fd int) bool {
		target, _ := os.Readlink(folder + strconv.Itoa(fd))
		return target == file
	})
}
