//go:build !amd64

package sandbox

import "golang.org/x/sys/unix"

// endSyscall is never called on this architecture. It fires timers in virtual time, which only amd64 supports.
func endSyscall(int, int, unix.Errno) {}
