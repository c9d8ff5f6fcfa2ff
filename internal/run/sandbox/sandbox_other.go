//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Probe finds no features: only Linux has them.
func Probe() Features { return Features{} }

// Group creates the sandboxes of one run.
type Group struct {
	// OnProgress is never called on this system, which has no virtual time.
	OnProgress func()
}

// NewGroup returns a Group, which on this system always runs in real time.
func NewGroup(Features, func()) (*Group, error) { return new(Group), nil }

// Exchange does nothing and returns false. On Linux it brings the programs' clocks up to the virtual time, which this system lacks.
func (*Group) Exchange() bool { return false }

// Due returns the zero time: on the real clock, the caller need not wake for a program's timers.
func (*Group) Due() (due time.Time, exact bool) { return time.Time{}, false }

// KeepRealPace does nothing. On Linux it slows virtual time to the speed of real time, but this system has only real time.
func (*Group) KeepRealPace(time.Duration) {}

// DialHost connects to an address on the host's network.
func (*Group) DialHost(address string) (net.Conn, error) { return net.Dial("tcp", address) }

// Close does nothing.
func (*Group) Close() {}

// Sandbox is a temporary folder and a process group.
type Sandbox struct {
	folder            string
	output            *os.File
	leader            *os.Process
	exited, allExited chan struct{}
	err               error
	stopCleanupShell  func()
}

// Create returns an empty sandbox. The caller must Close it.
func (*Group) Create() (*Sandbox, error) {
	folder, err := newFolder()
	return &Sandbox{folder: folder, exited: make(chan struct{}), allExited: make(chan struct{})}, err
}

// Folder returns the sandbox's temporary folder, which Close removes.
func (s *Sandbox) Folder() string { return s.folder }

// Listen opens a free port on loopback.
func (*Sandbox) Listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

// ListenPacket opens a free UDP port on loopback.
func (*Sandbox) ListenPacket() (net.PacketConn, error) { return net.ListenPacket("udp", "127.0.0.1:0") }

// Dial connects to a port on loopback.
func (*Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String())
}

// Listens reports whether anything listens on the port.
func (s *Sandbox) Listens(port uint16) bool {
	connection, err := s.Dial(context.Background(), port)
	if err == nil {
		connection.Close()
	}
	return err == nil
}

// Start starts the program. It calls read, in a new goroutine, with the program's standard output and error.
func (s *Sandbox) Start(spec Spec, read func(io.Reader)) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	command := &exec.Cmd{Path: spec.Path, Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Stdout: writer, Stderr: writer, SysProcAttr: newProcessGroup()}
	if err := command.Start(); err != nil {
		reader.Close()
		return err
	}
	s.output, s.leader = reader, command.Process
	s.stopCleanupShell = s.startCleanupShell()
	go func() {
		s.err = command.Wait()
		if failure, ok := errors.AsType[*exec.ExitError](s.err); ok {
			s.err = &ExitError{failure.Sys().(syscall.WaitStatus)}
		}
		close(s.exited)
	}()
	go func() {
		read(reader)
		close(s.allExited)
	}()
	return nil
}

// MarkMaybeAwake does nothing. It is needed only in virtual time, which this system lacks.
func (*Sandbox) MarkMaybeAwake() {}

// PID returns the program's process ID.
func (s *Sandbox) PID() int { return s.leader.Pid }

// Exited returns a channel that is closed when the program has ended.
func (s *Sandbox) Exited() <-chan struct{} { return s.exited }

// AllExited returns a channel that is closed when the program and all the processes that it started have ended.
func (s *Sandbox) AllExited() <-chan struct{} { return s.allExited }

// Err says how the program failed, once it has exited.
func (s *Sandbox) Err() error { return s.err }

// Close kills the sandbox's remaining processes, waits for their output to be read, and removes the folder.
func (s *Sandbox) Close() error {
	if s.leader != nil {
		s.kill()
		<-s.exited
		// A child that has left the process group survives the kill and may keep the output pipe open, so do not wait long for it.
		force := time.AfterFunc(500*time.Millisecond, func() { s.output.Close() })
		<-s.allExited
		force.Stop()
		s.output.Close()
		s.stopCleanupShell()
		s.leader = nil
	}
	return removeFolder(s.folder)
}

// Memory is the ID of a process whose memory is to be read.
type Memory int

// ReadAt always fails, since another process's memory is read only on Linux.
func (Memory) ReadAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
