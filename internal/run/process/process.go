// Package process runs an operator's binary, in any language, as a candidate. It gives the binary what its Pod would have and
// nothing else, records its API requests and logged errors, and cleans up afterwards.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/gostack"
	"github.com/kubesettle/kubesettle/internal/run/sandbox"
	"github.com/kubesettle/kubesettle/internal/run/stub"
)

// Options mirrors harness.ProcessOptions, which documents the fields.
type Options struct {
	Env          []string
	Dir          string
	Namespace    string
	Deployment   types.NamespacedName
	Container    string
	WebhookPort  int
	Mounts       []string
	AllowNetwork []string
	Stubs        []stub.Stub
	Log          io.Writer
}

// binarySpec describes how to run a binary. It is validated once, and shared between runs.
type binarySpec struct {
	Options
	name string
	// path is the executable's absolute path, so that it does not depend on Options.Dir.
	path     string
	argv     []string
	mounts   []sandbox.Mount
	features sandbox.Features
	runtime  sandbox.Runtime
	// interpreter is the command in the #! line, if the operator is a script. It is set only for an interpreter whose clock kubesettle can
	// replace with virtual time, such as Python or Node.js.
	interpreter []string
	lineTable   func() (*gostack.Table, error)
}

// Program returns a candidate that runs the command argv. It returns an error for a mistake that can be detected without running the
// command, such as a missing executable.
func Program(name string, argv []string, options Options) (candidate.Program, error) {
	options.Env, options.Stubs = slices.Clone(options.Env), slices.Clone(options.Stubs)
	s := &binarySpec{Options: options, name: name, argv: slices.Clone(argv), features: sandbox.Probe()}
	s.lineTable = sync.OnceValues(func() (*gostack.Table, error) { return gostack.Load(s.path) })
	err := s.check()
	return candidate.Program{Name: name, Run: s.run, RealClock: s.whyRealClock() != "", External: true, Deployment: options.Deployment}, err
}

func (s *binarySpec) check() (err error) {
	switch {
	case len(s.argv) == 0 || s.argv[0] == "":
		return errors.New("it has no command")
	case s.WebhookPort < 0 || s.WebhookPort > 65535:
		return fmt.Errorf("its webhook port is %d, and must be from 1 to 65535", s.WebhookPort)
	}
	if s.path, err = findProgram(s.argv[0]); err != nil {
		return err
	}
	s.runtime = runtimeOf(s.path)
	if interpreter := interpreterOf(s.path); interpreter != nil && runtimeOf(interpreter[0]) == sandbox.Glibc {
		s.runtime, s.interpreter = sandbox.Glibc, interpreter
	}
	failures := []error{checkDir(s.Dir), checkEnv(s.Env), checkPlaceholders(slices.Concat(s.argv[1:], s.Env))}
	s.Dir, err = filepath.Abs(s.Dir)
	failures = append(failures, err)
	for _, text := range s.Mounts {
		mount, err := parseMount(text)
		s.mounts, failures = append(s.mounts, mount), append(failures, err)
	}
	for _, pattern := range s.AllowNetwork {
		failures = append(failures, stub.ValidateAddress(pattern))
	}
	for _, given := range s.Stubs {
		failures = append(failures, s.checkStub(given))
	}
	return errors.Join(failures...)
}

func (s *binarySpec) checkStub(given stub.Stub) error {
	if err := given.Validate(); err != nil {
		return err
	}
	if given.Address != "" && !s.features.InterceptsConnects {
		return fmt.Errorf("the stub for %s needs Linux 5.7 or later, with seccomp; here, run a server yourself and give the binary its address", given.Address)
	}
	if len(given.Command) == 0 {
		return nil
	}
	_, err := findProgram(given.Command[0])
	return err
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if failure, ok := errors.AsType[*exec.Error](err); ok {
		return "", fmt.Errorf("cannot run %s: %s", name, whyNotRunnable(name, failure.Err))
	}
	return filepath.Abs(path)
}

// whyRealClock says why the binary cannot run in virtual time, and is empty if it can.
func (s *binarySpec) whyRealClock() string {
	switch {
	case !s.features.Clock:
		return "driving a binary's clock needs Linux on amd64, with ptrace allowed"
	case s.runtime == sandbox.RealClock:
		return "a clock can be driven for Go, Java, Node.js and Python 3.11 or later, and " + filepath.Base(s.path) + " is none of those, or is a wrapper"
	}
	return ""
}

// limitations returns a note for the report if this system cannot fully sandbox the binary, so that it could read the user's files, for
// example. Otherwise it returns "".
func (s *binarySpec) limitations() string {
	switch {
	case s.features.Namespaces:
		return ""
	case s.features.InterceptsConnects:
		return "this system allows no user namespaces, so " + s.name + " could read your files by their full paths, send UDP, and share your ports, and had no service-account files; its variables, home and TCP connections were still its own"
	}
	return "this system allows no sandbox, so " + s.name + " could use your network and read your files by their full paths, and had no service-account files; its variables and home were still its own"
}

func (s *binarySpec) namespace() string {
	return cmp.Or(s.Namespace, s.Deployment.Namespace, "default")
}
