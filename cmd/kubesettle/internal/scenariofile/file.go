// Package scenariofile reads the YAML file given to --scenario, which lists a run's manifests, processes, steps and limits.
// docs/cli.md defines the format.
package scenariofile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
	"github.com/kubesettle/kubesettle/internal/run/stub"
)

// AllPlatforms, in a scenario's list of platforms, asks for a run on each built-in platform.
const AllPlatforms = "all"

// File is a validated scenario file, with its manifests loaded. Its paths have been rewritten to be relative to the working directory.
type File struct {
	Name, Namespace string
	Documents       []manifest.Document
	Platforms       []string
	Processes       []Process
	Require         []Condition
	Stubs           []stub.Stub
	RealClock       bool
	Steps           []StepBuilder
	Allow           []harness.Allowance
	Limits          harness.Limits
	Seed            uint64
	Strict          bool
	Backend         string
}

// Load reads the scenario file at path, and the manifests and platform files that it refers to.
func Load(path string) (*File, error) {
	file, err := os.Open(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: %w", path, pathError.Err)
	}
	defer file.Close()
	return reader{filepath.Dir(path), manifest.Load, platform.Parse}.read(path, file)
}

// reader parses a scenario file that lies in dir. Its functions are fields so that the fuzz test can keep them from opening arbitrary
// files.
type reader struct {
	dir           string
	loadManifests func(paths ...string) ([]manifest.Document, error)
	parsePlatform func(selection string) (platform.Behavior, error)
}

func (r reader) read(name string, input io.Reader) (*File, error) {
	root, err := manifest.Format{
		Name: "scenario", Version: version, IfObject: "give it to -f",
		IfSeveral: `list objects under "objects", or their files under "manifests"`,
	}.Decode(name, input)
	if err != nil {
		return nil, err
	}
	var s fileYAML
	if err := root.Into(&s); err != nil {
		return nil, err
	}
	f := &File{
		Name: cmp.Or(s.Name, strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))), Namespace: s.Namespace,
		Seed: s.Seed, Strict: s.Strict, Backend: s.Backend, RealClock: s.RealClock,
		Limits: harness.Limits{
			Horizon: time.Duration(s.Limits.QuietFor), Timeout: time.Duration(s.Limits.Timeout),
			Iterations: int(s.Limits.Iterations), ChangesPerObject: int(s.Limits.ChangesPerObject), ForcedPasses: int(s.Limits.ForcedPasses),
		},
	}
	for _, list := range []struct {
		key string
		add func(int, *manifest.Node) error
	}{
		{"manifests", func(_ int, n *manifest.Node) error { return appendTo(&f.Documents)(r.documents(n)) }},
		{"objects", func(_ int, n *manifest.Node) error { return appendTo(&f.Documents)(n.Objects()) }},
		{"platforms", func(i int, n *manifest.Node) error { return r.addPlatform(f, s.Platforms[i], n) }},
		{"processes", func(i int, n *manifest.Node) error { return r.addProcess(f, s.Processes[i], n) }},
		{"stubs", func(i int, n *manifest.Node) error { return r.addStub(f, s.Stubs[i], n) }},
		{"requireConditions", func(i int, n *manifest.Node) error { return f.addCondition(s.Require[i], n) }},
		{"steps", func(i int, n *manifest.Node) error { return r.addStep(f, s.Steps[i], n) }},
		{"allow", func(i int, n *manifest.Node) error { return f.addAllowance(s.Allow[i], n) }},
	} {
		for i, item := range root.Field(list.key).Items() {
			if err := list.add(i, item); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func appendTo[T any](list *[]T) func([]T, error) error {
	return func(more []T, err error) error {
		*list = append(*list, more...)
		return err
	}
}

// resolvePath joins a relative path to the scenario file's folder. It returns "./manager" rather than "manager", which as a command
// would be looked up on the PATH.
func (r reader) resolvePath(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	if path = filepath.Join(r.dir, path); filepath.Base(path) == path {
		return "." + string(filepath.Separator) + path
	}
	return path
}

// documents returns the Kubernetes objects that a YAML node gives: a path to manifests, an inline object, or a list of either.
func (r reader) documents(n *manifest.Node) (documents []manifest.Document, err error) {
	for _, item := range n.Items() {
		if err := appendTo(&documents)(r.documents(item)); err != nil {
			return nil, err
		}
	}
	switch value := n.Value().(type) {
	case []any:
		return documents, nil
	case string:
		if documents, err = r.loadManifests(r.resolvePath(value)); err != nil {
			return nil, n.Errorf("%w", err)
		}
		return documents, nil
	}
	return n.Objects()
}

func (r reader) addPlatform(f *File, selection string, n *manifest.Node) error {
	selection = platform.Rebase(selection, r.resolvePath)
	if _, err := r.parsePlatform(selection); err != nil && selection != AllPlatforms {
		return n.Errorf("%w", err)
	}
	f.Platforms = append(f.Platforms, selection)
	return nil
}

func (r reader) addProcess(f *File, p Process, n *manifest.Node) error {
	p, err := r.resolveProcess(p, n)
	if err == nil && slices.ContainsFunc(f.Processes, func(other Process) bool { return other.Name == p.Name }) {
		err = n.Errorf("two processes are named %q; give each a name of its own", p.Name)
	}
	f.Processes = append(f.Processes, p)
	return err
}

func (r reader) resolveProcess(p Process, n *manifest.Node) (Process, error) {
	if len(p.Command) == 0 || p.Command[0] == "" {
		return p, n.Errorf("a process needs a command, such as [./bin/manager, --leader-elect=false]")
	}
	p.Name, p.Workdir = cmp.Or(p.Name, filepath.Base(p.Command[0])), r.resolvePath(p.Workdir)
	p.Command[0] = r.resolveProgram(p.Command[0])
	for i, mount := range p.Mounts {
		source, target, hasTarget := strings.Cut(mount, ":/")
		if p.Mounts[i] = r.resolvePath(source); hasTarget {
			p.Mounts[i] += ":/" + target
		}
	}
	return p, nil
}

// resolveProgram is resolvePath for a command, except that a bare name such as "python3" is left to be looked up on the PATH.
func (r reader) resolveProgram(name string) string {
	if strings.ContainsAny(name, `/\`) {
		return r.resolvePath(name)
	}
	return name
}

func (r reader) addStub(f *File, s stub.Stub, n *manifest.Node) error {
	if err := s.Validate(); err != nil {
		return n.Errorf("%w", err)
	}
	if len(s.Command) > 0 {
		s.Command[0] = r.resolveProgram(s.Command[0])
	}
	f.Stubs = append(f.Stubs, s)
	return nil
}

func (f *File) addCondition(text string, n *manifest.Node) error {
	condition, err := ParseCondition(text)
	if err != nil {
		return n.Errorf("%w", err)
	}
	f.Require = append(f.Require, condition)
	return nil
}
