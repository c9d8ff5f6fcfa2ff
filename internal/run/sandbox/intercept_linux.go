package sandbox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A seccomp filter pauses each connect(2) call of the program, so that kubesettle can refuse the call or change its address, as
// Spec.Route says. That needs no privileges and no namespaces.

// seccompNotification and seccompResponse are the kernel's seccomp_notif and seccomp_notif_resp.
type seccompNotification struct {
	id     uint64
	thread uint32
	_      [20]byte // unused: flags, and the system call's number, architecture and instruction pointer
	args   [6]uint64
}

type seccompResponse struct {
	id    uint64
	_     int64 // the call's result
	errno int32
	flags uint32
}

// interceptConnects installs a seccomp filter that pauses the connect calls of every process that this thread starts from now on.
// It returns the descriptor from which the paused calls are read.
func interceptConnects() (int, error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_CONNECT, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// The flag TSYNC_ESRCH serves only as a version check: kernels that accept it (5.7 and later) can also let a paused call
	// continue.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

func ioctl[T any](fd int, request uintptr, argument *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(argument))); errno != 0 {
		return errno
	}
	return nil
}

// serveConnects answers the intercepted connect calls, until the file is closed.
func (s *Sandbox) serveConnects(calls *file, route func(string, netip.AddrPort) uint16) {
	for {
		var call seccompNotification
		err := calls.await(func(fd int) error {
			// Poll first, since the ioctl that receives a call blocks even on a non-blocking descriptor.
			state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(state, 0); err != nil {
				return err
			} else if state[0].Revents&unix.POLLIN == 0 {
				return unix.EAGAIN
			}
			if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, &call) != nil {
				return unix.EINTR // a signal has cancelled the paused connect call; retry, as another may be waiting
			}
			return nil
		})
		if err != nil {
			return
		}
		answer := seccompResponse{id: call.id, errno: -int32(unix.ECONNREFUSED)}
		if s.redirectConnect(call, route) {
			answer.errno, answer.flags = 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		_ = calls.await(func(fd int) error { return ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, &answer) }) // fails only if a signal has ended the call
	}
}

// redirectConnect rewrites a connect call's address to the loopback port that
// route gives, and reports whether the call may proceed.
func (s *Sandbox) redirectConnect(call seccompNotification, route func(string, netip.AddrPort) uint16) bool {
	memory := Memory(call.thread)
	at, raw := int64(call.args[1]), make([]byte, unix.SizeofSockaddrAny)
	if _, err := memory.ReadAt(raw[:min(uint32(call.args[2]), unix.SizeofSockaddrAny)], at); err != nil {
		return false
	}
	var host, loopbackHost []byte
	switch binary.NativeEndian.Uint16(raw) {
	case unix.AF_INET:
		host, loopbackHost = raw[4:8], loopback[:]
	case unix.AF_INET6:
		host, loopbackHost = raw[8:24], netip.AddrFrom16(netip.AddrFrom4(loopback).As16()).AsSlice()
	case unix.AF_UNIX:
		// Without Linux namespaces the program sees the host's files, so refuse a Unix socket outside the sandbox's folder. It could be
		// one of the user's own, such as an SSH agent's or Docker's.
		return s.features.Namespaces || bytes.HasPrefix(raw[2:], []byte(s.folder+"/"))
	default:
		return true
	}
	network, protocol := "tcp", make([]byte, 16)
	if _, _ = unix.Getxattr(fmt.Sprintf("/proc/%d/fd/%d", call.thread, int32(call.args[0])), "system.sockprotoname", protocol); bytes.HasPrefix(protocol, []byte("UDP")) {
		network = "udp"
	}
	ip, _ := netip.AddrFromSlice(host)
	asked := netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(raw[2:]))
	port := route(network, asked)
	if port == 0 || port == asked.Port() && (asked.Addr() == netip.AddrFrom4(loopback) || asked.Addr() == netip.IPv6Loopback()) {
		return port != 0
	}
	binary.BigEndian.PutUint16(raw[2:], port)
	copy(host, loopbackHost)
	// Check that the connect call is still paused. If a signal has ended it, the program may have reused the memory that held the
	// address.
	if s.connectCalls.await(func(fd int) error { return ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) }) != nil {
		return false
	}
	_, err := memory.WriteAt(raw[:min(uint32(call.args[2]), unix.SizeofSockaddrInet6)], at)
	return err == nil
}
