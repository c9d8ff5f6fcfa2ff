//go:build !amd64

package sandbox

import "golang.org/x/sys/unix"

// endSyscall is never needed, since only on amd64 can a clock be installed.
func endSyscall(int, int, unix.Errno) {}
