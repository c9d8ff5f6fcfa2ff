package sandbox

import (
	"io"
	"net/netip"
	"os"
	"strconv"
	"sync"
)

// Probe finds out, by trying, which ways of sandboxing an operator binary this system allows, such as Linux namespaces or a virtual clock.
// It must be called on the real clock, not from inside testing/synctest.
func Probe() Features { return probeOnce() }

var probeOnce = sync.OnceValue(func() (found Features) {
	if all := (Features{Namespaces: true, InterceptsConnects: true, Clock: true}); canCreateSandbox(all) {
		return all
	}
	found.Namespaces = canCreateSandbox(Features{Namespaces: true})
	found.InterceptsConnects = canCreateSandbox(Features{Namespaces: found.Namespaces, InterceptsConnects: true})
	found.Clock = canCreateSandbox(Features{Namespaces: found.Namespaces, Clock: true})
	return found
})

// canCreateSandbox reports whether this system allows a sandbox with these features. To find out, it starts the current executable in such
// a sandbox, in a mode where it only prints the time and waits.
func canCreateSandbox(features Features) bool {
	group, err := NewGroup(features, nil)
	if err != nil {
		return false
	}
	defer group.Close()
	s, err := group.Create()
	if err != nil {
		return false
	}
	runtime := RealClock
	if features.Clock {
		runtime = Go
	}
	printed := make(chan struct{})
	err = s.Start(Spec{
		Path: "/proc/self/exe", Args: []string{probeArgv0}, Env: []string{"LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")},
		Runtime: runtime, Route: func(string, netip.AddrPort) uint16 { return 0 },
	}, func(output io.Reader) {
		_, _ = output.Read(make([]byte, 1))
		close(printed)
	})
	if err != nil {
		return false
	}
	select {
	case <-s.Exited():
		return false
	case <-printed:
	}
	// To intercept a sandboxed program's connections or give it a virtual clock, kubesettle needs permission to inspect the program.
	// Reading its current system call from /proc tests for that permission.
	_, err = os.ReadFile(taskFolder(s.pid) + strconv.Itoa(s.pid) + "/syscall")
	if features.Clock {
		return err == nil && s.clock.read().After(s.clock.lastSet)
	}
	return err == nil || !features.InterceptsConnects
}
