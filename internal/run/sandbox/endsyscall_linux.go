//go:build !amd64

package sandbox

import "golang.org/x/sys/unix"

// endSyscall is a stub that is never called. On amd64 it wakes an operator binary's sleeping thread when a timer is due in virtual time.
// Other architectures do not run binaries in virtual time.
func endSyscall(int, int, unix.Errno) {}
