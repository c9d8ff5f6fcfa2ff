package sandbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Sandbox is a temporary folder, a network, and at most one program with the processes that it starts.
type Sandbox struct {
	group    *Group
	features Features
	folder   string
	init     *os.Process

	mu        sync.Mutex // allows one request to the init process at a time
	control   controlSocket
	closeOnce sync.Once

	status, output, connectCalls  *file
	pid                           int
	exited, allExited, outputRead chan struct{}
	err                           error

	// The remaining fields are used only when the run is in virtual time.
	clock                 *clock
	mayBeAwake, hasExited atomic.Bool
	needsRealClockErr     atomic.Pointer[error]
	threads               threadReader
	idle                  idleState
	realPaceUntil         time.Duration
}

// Create returns an empty sandbox. The caller must Close it.
func (g *Group) Create() (*Sandbox, error) { return g.create(g.features) }

func (g *Group) create(features Features) (*Sandbox, error) {
	s := &Sandbox{group: g, features: features, control: -1, exited: make(chan struct{}), allExited: make(chan struct{}), outputRead: make(chan struct{})}
	var err error
	if s.folder, err = newFolder(); err != nil {
		return nil, err
	}
	if err = s.startInit(); err == nil {
		_, _, err = s.sendRequest(request{Open: &openRequest{s.folder, features}})
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sandboxes = append(slices.Clone(g.sandboxes), s)
	return s, nil
}

func (s *Sandbox) startInit() error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.control = controlSocket(ends[0])
	control := os.NewFile(uintptr(ends[1]), "control")
	defer control.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	status, err := s.pipe(&s.status)
	if err != nil {
		return err
	}
	defer status.Close()
	output, err := s.pipe(&s.output)
	if err != nil {
		return err
	}
	defer output.Close()
	if err := unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		return err
	}
	// Start a new session, so that the terminal's Ctrl-C does not reach the program. Its exit would look like a failure.
	attributes := &syscall.SysProcAttr{Setsid: true}
	if s.features.Namespaces {
		attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP}
	}
	s.init, err = os.StartProcess("/proc/self/exe", []string{initArgv0}, &os.ProcAttr{
		Env:   []string{"GOMAXPROCS=1", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")},
		Files: []*os.File{null, output, output, controlFD: control, statusFD: status, outputFD: output},
		Sys:   attributes,
	})
	return err
}

func (s *Sandbox) pipe(reader **file) (writer *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	if *reader, err = s.group.poller.adopt(ends[0], &s.mayBeAwake); err != nil {
		unix.Close(ends[1])
		return nil, err
	}
	return os.NewFile(uintptr(ends[1]), "pipe"), nil
}

func (s *Sandbox) sendRequest(req request) (answer reply, attached attachments, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.control.send(req, attachments{}); err == nil {
		attached, err = s.control.receive(&answer, make([]byte, 4096))
	}
	switch {
	case err != nil:
		err = fmt.Errorf("the sandbox's init process does not answer: %w", err)
	case answer.Errno != 0:
		err = answer.Errno
	case answer.Failure != "":
		err = errors.New(answer.Failure)
	}
	return answer, attached, err
}

// Folder returns the sandbox's temporary folder, which Close removes.
func (s *Sandbox) Folder() string { return s.folder }

// Start starts the program. It calls read, in a new goroutine, with the program's standard output and error.
func (s *Sandbox) Start(spec Spec, read func(io.Reader)) error {
	now, features := time.Now(), s.features
	spec.Mounts = append(slices.Clone(spec.Mounts), Mount{Source: s.folder, Target: s.folder, Writable: true})
	answer, attached, err := s.sendRequest(request{Start: &startRequest{spec, spec.Route != nil && features.InterceptsConnects, now.UnixNano()}})
	if err != nil {
		return err
	}
	if s.pid = answer.PID; features.Namespaces {
		s.pid = attached.pid
	}
	s.threads.pid = s.pid
	s.mayBeAwake.Store(true)
	go s.awaitExit()
	go func() {
		defer close(s.outputRead)
		read(s.output)
	}()
	if attached.fd != 0 {
		if s.connectCalls, err = s.group.poller.adopt(attached.fd, &s.mayBeAwake); err != nil {
			return err
		}
		go s.serveConnects(s.connectCalls, spec.Route)
	}
	if spec.Runtime != RealClock {
		s.clock = newClock(s.pid, answer.ClockAt, now, spec.Runtime)
	}
	return nil
}

func (s *Sandbox) awaitExit() {
	var word [4]byte
	_, err := io.ReadFull(s.status, word[:])
	switch status := syscall.WaitStatus(binary.NativeEndian.Uint32(word[:])); {
	case s.needsRealClockErr.Load() != nil:
		s.err = *s.needsRealClockErr.Load()
	case err != nil:
		s.err = errors.New("the end of its sandbox")
	case status != 0:
		s.err = &ExitError{status}
	}
	s.hasExited.Store(true)
	close(s.exited)
	_, _ = io.Copy(io.Discard, s.status)
	close(s.allExited)
}

// PID returns the program's process ID in kubesettle's PID namespace.
func (s *Sandbox) PID() int { return s.pid }

// Exited returns a channel that is closed when the program has ended.
func (s *Sandbox) Exited() <-chan struct{} { return s.exited }

// AllExited returns a channel that is closed when the program and all the processes that it started have ended.
func (s *Sandbox) AllExited() <-chan struct{} { return s.allExited }

// Err says how the program failed, once it has exited.
func (s *Sandbox) Err() error { return s.err }

// MarkMaybeAwake keeps virtual time from advancing until the program is seen to be idle again. Call it after anything that may wake the
// program without the sandbox noticing, such as a change to a file that the program watches.
func (s *Sandbox) MarkMaybeAwake() { s.mayBeAwake.Store(true) }

// Terminate asks the program to end.
func (s *Sandbox) Terminate() {
	if !s.hasExited.Load() {
		_ = unix.Kill(-s.pid, unix.SIGTERM) // fails only if the program has just exited
		s.mayBeAwake.Store(true)
	}
}

// Close kills the sandbox's remaining processes, waits for their output to be read, and removes the folder.
func (s *Sandbox) Close() (err error) {
	s.closeOnce.Do(func() {
		g := s.group
		g.mu.Lock()
		g.sandboxes = slices.DeleteFunc(slices.Clone(g.sandboxes), func(other *Sandbox) bool { return other == s })
		g.mu.Unlock()

		s.mu.Lock()
		unix.Close(int(s.control))
		s.control = -1
		s.mu.Unlock()
		if s.init != nil {
			_, err = s.init.Wait()
		}
		if s.pid != 0 {
			s.output.wake()
			s.status.wake()
			<-s.outputRead
			<-s.allExited
		}
		for _, f := range []*file{s.status, s.output, s.connectCalls} {
			if f != nil {
				f.Close()
			}
		}
		s.threads.close()
		err = cmp.Or(err, removeFolder(s.folder))
	})
	return err
}
