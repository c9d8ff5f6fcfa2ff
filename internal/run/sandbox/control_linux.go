package sandbox

import (
	"encoding/json"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// The file descriptors that a sandbox's init process inherits.
const (
	controlFD = 3 + iota // a socket for requests; when it closes, the sandbox ends
	statusFD             // a pipe for the program's wait status; it closes when no process is left
	outputFD             // a pipe for the program's output
)

const maxMessage = 1 << 20

// request is a message from kubesettle to a sandbox's init process. Exactly one of its fields is set.
type request struct {
	// Open sets the sandbox up, and must be the first request.
	Open *openRequest
	// Socket asks for a socket of this type in the sandbox's network.
	Socket int
	// Dial asks for a TCP connection to this address.
	Dial  string
	Start *startRequest
}

type openRequest struct {
	Folder   string
	Features Features
}

type startRequest struct {
	Spec
	Intercept bool
	// Now is the starting time of the program's virtual clock, in Unix nanoseconds.
	Now int64
}

// reply is the init process's answer to a request. A file descriptor and a process ID may be attached to it.
type reply struct {
	Failure string
	Errno   syscall.Errno
	// ClockAt is the address in the sandboxed program's memory at which kubesettle writes the virtual time, for the program to read.
	ClockAt int64
	// PID is the program's process ID in the init process's PID namespace.
	PID int
}

// attachments are a file descriptor and a process ID that are sent with a message over a Unix socket. The kernel converts both to numbers
// that are valid in the receiving process. Zero means none.
type attachments struct{ fd, pid int }

// controlSocket is either end of the Unix socket between kubesettle and a sandbox's init process. Its calls block.
type controlSocket int

func (c controlSocket) send(message any, attached attachments) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var extra []byte
	if attached.fd != 0 {
		extra = unix.UnixRights(attached.fd)
	}
	if attached.pid != 0 {
		extra = append(extra, unix.UnixCredentials(&unix.Ucred{Pid: int32(attached.pid), Uid: uint32(unix.Getuid()), Gid: uint32(unix.Getgid())})...)
	}
	return ignoringEINTR(func() error { return unix.Sendmsg(int(c), data, extra, nil, unix.MSG_NOSIGNAL) })
}

func (c controlSocket) receive(message any, buffer []byte) (attached attachments, err error) {
	extra := make([]byte, 128)
	var size, extraSize int
	err = ignoringEINTR(func() (err error) {
		size, extraSize, _, _, err = unix.Recvmsg(int(c), buffer, extra, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil {
		return attached, err
	} else if size == 0 {
		return attached, io.ErrUnexpectedEOF
	}
	parts, _ := unix.ParseSocketControlMessage(extra[:extraSize])
	for _, part := range parts {
		if fds, err := unix.ParseUnixRights(&part); err == nil {
			attached.fd = fds[0]
		} else if sender, err := unix.ParseUnixCredentials(&part); err == nil {
			attached.pid = int(sender.Pid)
		}
	}
	return attached, json.Unmarshal(buffer[:size], message)
}

// ignoringEINTR repeats a system call that a signal has interrupted.
func ignoringEINTR(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // system calls return bare numbers
			return err
		}
	}
}
