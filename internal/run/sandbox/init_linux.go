package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// kubesettle starts copies of its own executable with these values of argv[0]. initArgv0 makes the copy act as a sandbox's init process.
// probeArgv0 makes it act as a trial program, which Probe runs to find out which sandbox features this system allows.
const (
	initArgv0  = "kubesettle-sandbox-init"
	probeArgv0 = "kubesettle-sandbox-probe"
)

func init() {
	if len(os.Args) != 1 {
		return
	}
	switch os.Args[0] {
	case initArgv0:
		new(initProcess).serve()
		syscall.Exit(0)
	case probeArgv0:
		fmt.Print(time.Now().Unix())
		time.Sleep(time.Hour)
		syscall.Exit(0)
	}
}

// initProcess is the first process in a sandbox. It sets the sandbox up, starts the program and reaps processes. It cleans up when
// the control socket closes, which happens even if kubesettle is killed.
type initProcess struct {
	openRequest
	// parent is the folder that contains the sandbox's temporary folder. It is kept open, so that the temporary folder can still
	// be removed after pivot_root.
	parent     *os.Root
	programPID int
	mounts     []Mount
	// reaped is closed when no child process is left. It is nil until the program has started.
	reaped chan struct{}
}

func (p *initProcess) serve() {
	runtime.LockOSThread() // ptrace, seccomp and capabilities belong to a thread
	for _, fd := range []int{controlFD, statusFD, outputFD} {
		unix.CloseOnExec(fd)
	}
	defer p.cleanUp()
	buffer := make([]byte, maxMessage)
	for {
		var req request
		if _, err := controlSocket(controlFD).receive(&req, buffer); err != nil {
			return
		}
		var answer reply
		var attached attachments
		var err error
		switch {
		case req.Open != nil:
			err = p.open(*req.Open)
		case req.Start != nil:
			answer.ClockAt, attached, err = p.start(*req.Start)
			answer.PID = p.programPID
		case req.Dial != "":
			attached.fd, err = dial(req.Dial)
		default:
			attached.fd, err = unix.Socket(unix.AF_INET, req.Socket|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		}
		if err != nil {
			answer.Failure, attached = err.Error(), attachments{}
			answer.Errno, _ = err.(syscall.Errno) //nolint:errorlint // only a failed exec returns an unwrapped Errno
		}
		if controlSocket(controlFD).send(answer, attached) != nil {
			return
		}
		if attached.fd != 0 {
			unix.Close(attached.fd)
		}
		if req.Start != nil && err == nil {
			// Start reaping only after the reply has been sent. The reply carries the program's process ID, and the kernel refuses to
			// pass on the ID of a process that has been reaped.
			p.reaped = make(chan struct{})
			go p.reap()
		}
	}
}

func (p *initProcess) open(req openRequest) (err error) {
	p.openRequest = req
	if p.parent, err = os.OpenRoot(filepath.Dir(p.Folder)); err != nil {
		return err
	}
	if !p.Features.Namespaces {
		return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	if err := setLoopbackUp(); err != nil {
		return fmt.Errorf("setting up its network: %w", err)
	}
	// Let the program listen on ports below 1024, as container runtimes do. The write fails harmlessly where /proc/sys is
	// read-only.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	return nil
}

func setLoopbackUp() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	device, _ := unix.NewIfreq("lo")
	device.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, device)
}

func dial(address string) (fd int, err error) {
	connection, err := net.DialTimeout("tcp", address, 10*time.Second)
	if err != nil {
		return 0, err
	}
	defer connection.Close()
	file, err := connection.(*net.TCPConn).File()
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return unix.Dup(int(file.Fd()))
}

func (p *initProcess) start(req startRequest) (clockAt int64, attached attachments, err error) {
	if p.Features.Namespaces {
		if err := p.confine(req.Spec); err != nil {
			return 0, attached, fmt.Errorf("setting up its sandbox: %w", err)
		}
	}
	if req.Intercept {
		if attached.fd, err = interceptConnects(); err != nil {
			return 0, attached, fmt.Errorf("intercepting its connections: %w", err)
		}
	}
	if req.Runtime != RealClock {
		// Virtual time advances only while the program is idle. A program with very short kernel time-outs would keep waking in real time,
		// and never look idle. So let the kernel expire its time-outs up to 10 ms late.
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(10*time.Millisecond), 0, 0, 0)
	}
	p.programPID, err = syscall.ForkExec(req.Path, req.Args, &syscall.ProcAttr{
		Dir: req.Dir, Env: req.Env, Files: []uintptr{0, outputFD, outputFD},
		Sys: &syscall.SysProcAttr{Setpgid: true, Ptrace: req.Runtime != RealClock},
	})
	if err != nil {
		return 0, attached, err
	}
	if req.Runtime != RealClock {
		if clockAt, err = installClock(p.programPID, req.Now); err != nil {
			return 0, attached, fmt.Errorf("taking over its clock: %w", err)
		}
	}
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // back to the default
	if p.Features.Namespaces {
		attached.pid = p.programPID
	}
	return clockAt, attached, nil
}

// confine sets up the program's root file system and host name, and ensures that the program inherits none of the init process's
// capabilities.
func (p *initProcess) confine(spec Spec) error {
	const noRootCapabilities = 0b11 // SECBIT_NOROOT and SECBIT_NOROOT_LOCKED: running as root grants no capabilities
	if err := changeRoot(p.Folder, spec); err != nil {
		return err
	}
	p.mounts = spec.Mounts
	return errors.Join(
		unix.Sethostname([]byte(spec.Hostname[:min(len(spec.Hostname), 63)])),
		unix.Prctl(unix.PR_SET_SECUREBITS, noRootCapabilities, 0, 0, 0),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
	)
}

func (p *initProcess) reap() {
	defer close(p.reaped)
	defer unix.Close(statusFD)
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case pid == p.programPID:
			_, _ = unix.Write(statusFD, binary.NativeEndian.AppendUint32(nil, uint32(status))) // fails only if kubesettle has gone
		}
	}
}

func (p *initProcess) cleanUp() {
	if p.programPID != 0 {
		p.killAll()
	}
	for _, mount := range p.mounts {
		_ = unix.Unmount(mount.Target, unix.MNT_DETACH) // a folder cannot be removed while it is a mount point
	}
	if p.parent != nil {
		_ = removeAll(p.parent, filepath.Base(p.Folder)) // Sandbox.Close tries again, and reports a failure
	}
}

// killAll kills the sandbox's processes. It repeats until no child is left, since orphans
// become this process's children.
func (p *initProcess) killAll() {
	if p.reaped == nil {
		p.reaped = make(chan struct{})
		go p.reap()
	}
	for {
		select {
		case <-p.reaped:
			return
		default:
		}
		if os.Getpid() == 1 && p.Features.Namespaces {
			_ = unix.Kill(-1, unix.SIGKILL) // every other process of this namespace
		} else {
			_ = unix.Kill(-p.programPID, unix.SIGKILL)
			for _, child := range childrenOf(os.Getpid()) {
				_ = unix.Kill(child, unix.SIGKILL)
			}
		}
		time.Sleep(time.Millisecond)
	}
}
