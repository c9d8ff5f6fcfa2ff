package sandbox

import (
	"io"
	"net/netip"
	"os"
	"strconv"
	"sync"
)

// Probe finds out which features this system allows, by trying them. It must be called outside any synctest bubble.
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

// canCreateSandbox reports whether a sandbox with these features can be made. It runs this
// executable in one as a probe, which prints the time and waits.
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
	// Intercepting connections and driving the clock both need permission to inspect the running program.
	_, err = os.ReadFile(taskFolder(s.pid) + strconv.Itoa(s.pid) + "/syscall")
	if features.Clock {
		return err == nil && s.clock.read().After(s.clock.lastSet)
	}
	return err == nil || !features.InterceptsConnects
}
