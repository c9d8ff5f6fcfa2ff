//go:build !unix

package sandbox

import "syscall"

// newProcessGroup returns nil, since this system has no process groups. So only the program itself is killed, and not its
// children.
func newProcessGroup() *syscall.SysProcAttr { return nil }

// Terminate ends the program.
func (s *Sandbox) Terminate() { s.kill() }

func (s *Sandbox) kill() { _ = s.leader.Kill() }

func (s *Sandbox) startCleanupShell() (stop func()) { return func() {} }
