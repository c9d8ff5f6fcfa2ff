// Package sandbox runs a program as if in a Pod, with a network, mounts and process IDs of its own. If the program's language runtime
// allows, it also runs in the caller's virtual time. A feature that the host does not allow is left out; see [Probe].
//
// On Linux, kubesettle starts a second copy of its own executable for each sandbox. That copy is the sandbox's init process, which
// keeps its namespaces alive. It runs from this package's init function, and never reaches main.
package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Features are what a sandbox can do beyond starting and ending processes.
type Features struct {
	// Namespaces is whether Linux namespaces can give the program mounts, a network and process IDs of its own.
	Namespaces bool
	// InterceptsConnects is whether the program's connect calls can be intercepted, and redirected as Spec.Route says.
	InterceptsConnects bool
	// Clock is whether a program can be put in virtual time.
	Clock bool
}

// Spec is the program that a sandbox runs.
type Spec struct {
	Path      string
	Args, Env []string
	Dir       string
	// Hostname, Hidden and Mounts take effect only where Linux namespaces are available. The program then sees the host's files read-only,
	// except that the folders in Hidden appear empty and those in Mounts are added.
	Hostname string
	Hidden   []string
	Mounts   []Mount
	// Runtime is the program's language runtime. Any value but RealClock puts the program in virtual time, which works only if the caller
	// runs in virtual time too; see [NewGroup].
	Runtime Runtime
	// Route is called for each connection that the program makes. It returns the port on the sandbox's loopback to connect to
	// instead, or 0 to refuse the connection. If Route is nil, nothing is intercepted.
	Route func(network string, address netip.AddrPort) (port uint16) `json:"-"`
}

// Runtime is a program's language runtime, which decides how it waits for its timers.
type Runtime int

// The runtimes that can run in virtual time, and RealClock for any other.
const (
	RealClock Runtime = iota
	Go
	Glibc // Java, Node.js or Python: each thread waits with a time-out on the monotonic clock
)

// Mount shows a file or folder of the host at another path.
type Mount struct {
	Source, Target string
	Writable       bool
}

// ExitError says how a program failed.
type ExitError struct{ Status syscall.WaitStatus }

func (e *ExitError) Error() string {
	if e.Status.Signaled() {
		return "signal: " + e.Status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", e.Status.ExitStatus())
}

// ErrNeedsRealClock is the error of a program that was killed because it cannot run in virtual time: it never pauses, or has
// called exec.
var ErrNeedsRealClock = errors.New("its clock cannot be driven")

// Within reports whether a path is the folder or lies below it.
func Within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

func newFolder() (string, error) {
	folder, err := os.MkdirTemp("", "kubesettle-")
	if err != nil {
		return "", err
	}
	return filepath.Abs(folder)
}

// removeAll removes a folder and all within it, even the read-only folders that a program may have left.
func removeAll(root *os.Root, name string) error {
	if root.RemoveAll(name) == nil {
		return nil
	}
	_ = fs.WalkDir(root.FS(), name, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	return root.RemoveAll(name)
}

func removeFolder(folder string) error {
	parent, err := os.OpenRoot(filepath.Dir(folder))
	if err != nil {
		return err
	}
	defer parent.Close()
	return removeAll(parent, filepath.Base(folder))
}
