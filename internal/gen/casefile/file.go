package casefile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/files/manifest"
)

const (
	// version is the version of the file format. Version 2 added three things: the upgrade step, a second replica of the operator,
	// and {$input: ...} values, which refer to a field of one of the scenario's starting objects.
	version = 2
	header  = "# A case that kubesettle's fuzzer found. It holds what differs from the scenario,\n" +
		"# and is replayed before every search. Commit it to keep it as a regression test.\n"
)

type file struct {
	Version int `json:"version" yaml:"version"`
	// Found names the finding, such as "fight on Deployment shop/web". It is a note for people, and is never interpreted.
	Found string `json:"found" yaml:"found,omitempty"`
	Case  Case   `json:"case" yaml:"case"`
}

// Saved is a case and the file that it is in.
type Saved struct {
	Case
	Path string
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// Save writes the case to the folder atomically. The file is named after topic and a hash of the case. So parallel fuzz jobs that find
// the same case write the same file, and different cases never overwrite each other.
func Save(folder, topic, found string, c Case) (path string, err error) {
	topic = strings.Trim(unsafeInName.ReplaceAllString(strings.ToLower(topic), "-"), "-")
	sum := sha256.Sum256([]byte(c.String()))
	path = filepath.Join(folder, fmt.Sprintf("%s-%x.yaml", topic, sum[:4]))
	return path, atomicfile.Write(path, Encode(found, c), 0o666)
}

// Encode returns the content of a case's file.
func Encode(found string, c Case) []byte {
	return append([]byte(header), encode(file{version, found, c})...)
}

// Load reads the cases in a folder, in order of name. A missing folder has none.
func Load(folder string) ([]Saved, error) {
	paths, err := input.List(folder, []string{".yaml", ".yml"}, func(string) bool { return false })
	if _, missing := os.Lstat(folder); errors.Is(missing, fs.ErrNotExist) {
		return nil, nil
	}
	var cases []Saved
	for _, path := range paths {
		documents, err := manifest.DecodeFile(path)
		if err != nil {
			return nil, err
		}
		c, err := caseOf(path, documents)
		if err != nil {
			return nil, err
		}
		cases = append(cases, Saved{c, path})
	}
	return cases, err
}

// Decode parses the content of a case's file. The name appears in error messages.
func Decode(name string, data []byte) (Case, error) {
	documents, err := manifest.Decode(name, bytes.NewReader(data))
	if err != nil {
		return Case{}, err
	}
	return caseOf(name, documents)
}

func caseOf(name string, documents []*manifest.Node) (Case, error) {
	if len(documents) != 1 {
		return Case{}, fmt.Errorf("%s: a saved case is one YAML document, and this has %d", name, len(documents))
	}
	// Check the version first, since a file of another version may have other keys.
	fields, _ := documents[0].Value().(map[string]any)
	given := fields["version"]
	_, isNumber := given.(int64)
	switch known := given == int64(1) || given == int64(version); {
	case given == nil || fields["case"] == nil && known:
		return Case{}, fmt.Errorf(`%s: not a saved case: it needs "version" and "case"`, name)
	case !known && !isNumber:
		return Case{}, documents[0].Field("version").Errorf("version must be a whole number, without quotes")
	case !known:
		return Case{}, fmt.Errorf("%s: it has version %v, and this release reads up to version %d; upgrade kubesettle", name, given, version)
	}
	var f file
	if err := documents[0].Into(&f); err != nil {
		return Case{}, err
	}
	if err := f.Case.validate(); err != nil {
		return Case{}, fmt.Errorf("%s: %w", name, err)
	}
	return f.Case, nil
}

func (c Case) validate() error {
	if f := c.Faults; min(f.Conflicts, f.ServerErrors, f.Restarts) < 0 || f.CacheLag < 0 {
		return errors.New("a number in faults is negative")
	}
	if i := slices.IndexFunc(c.Platform, func(name string) bool { return !isPrintableLine(name) }); i >= 0 {
		return fmt.Errorf("platform[%d]: %q is not the name of a platform", i, c.Platform[i])
	}
	for i, object := range c.Objects {
		err := object.Object.validate()
		if object.CopyOf != "" {
			err = errors.Join(err, object.CopyOf.validate())
		}
		if slices.ContainsFunc(c.Objects[:i], func(other Object) bool { return other.Object == object.Object }) {
			err = fmt.Errorf("%s is listed twice", object.Object)
		}
		if err != nil {
			return fmt.Errorf("objects[%d]: %w", i, err)
		}
	}
	for i, step := range c.Steps {
		if err := step.validate(); err != nil {
			return fmt.Errorf("steps[%d]: %w", i, err)
		}
	}
	return nil
}

func isPrintableLine(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func (s Step) validate() error {
	switch {
	case !slices.Contains([]Action{Patch, Delete, Create, Restart, Upgrade}, s.Do):
		return fmt.Errorf("%q is not something to do; choose patch, delete, create, restart or upgrade", s.Do)
	case (s.Do == Patch) != (len(s.Patch) > 0):
		return errors.New(`"patch" goes with "do: patch", and neither without the other`)
	case s.Propagation != "" && (s.Do != Delete || !slices.Contains([]string{"Background", "Foreground", "Orphan"}, s.Propagation)):
		return errors.New(`"propagation" is Background, Foreground or Orphan, and goes with "do: delete"`)
	case !s.Do.HasObject() && s.Object != "":
		return errors.New("a restart or an upgrade has no object")
	case !s.Do.HasObject():
		return nil
	}
	return s.Object.validate()
}

func (r Ref) validate() error {
	if kind, _, name := r.Parts(); kind == "" || name == "" || strings.ContainsAny(name, " /") || !isPrintableLine(string(r)) {
		return fmt.Errorf(`%q does not name an object; write "Kind namespace/name"`, r)
	}
	return nil
}
