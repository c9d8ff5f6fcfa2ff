//go:build unix && !linux

package sandbox

import (
	"os/exec"
	"strconv"
	"syscall"
)

// newProcessGroup returns the attributes that start a program in a process group of its own. That also keeps the terminal's Ctrl-C
// from reaching the program, whose exit would look like a failure.
func newProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// Terminate asks the program to end.
func (s *Sandbox) Terminate() { _ = syscall.Kill(-s.leader.Pid, syscall.SIGTERM) }

func (s *Sandbox) kill() { _ = syscall.Kill(-s.leader.Pid, syscall.SIGKILL) }

// startCleanupShell starts a shell that kills the program and removes its folder if kubesettle dies first, as on SIGKILL or a
// test's time-out. The shell notices because its standard input closes.
func (s *Sandbox) startCleanupShell() (stop func()) {
	shell := exec.Command("/bin/sh", "-c", `read -r _ || { kill -s KILL -- "-$1"; rm -rf -- "$2"; }`,
		"kubesettle-guard", strconv.Itoa(s.leader.Pid), s.folder)
	shell.SysProcAttr = newProcessGroup()
	input, err := shell.StdinPipe()
	if err != nil || shell.Start() != nil {
		return func() {}
	}
	return func() {
		_, _ = input.Write([]byte("\n")) // fails only if the shell has already exited
		_ = shell.Wait()
	}
}
