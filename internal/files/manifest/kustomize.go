package manifest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/kubesettle/kubesettle/internal/files/input"
)

func isKustomizationFile(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// kustomizationIn returns the path of a folder's kustomization file, or "". It ignores a kustomization that lists nothing, since
// scaffolding tools leave such empty files beside the real manifests.
func kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		documents, err := DecodeFile(path)
		if err != nil || slices.ContainsFunc(documents, (*Node).listsAnything) {
			return path
		}
	}
	return ""
}

func (n *Node) listsAnything() bool {
	return slices.ContainsFunc(n.keys(), func(key string) bool {
		return key != "apiVersion" && key != "kind" && !n.Field(key).isNull() && (n.Field(key).shape() != shapeList || len(n.Field(key).Items()) > 0)
	})
}

// isKustomization reports whether the node is a kustomization. It goes by the file's
// name too, since apiVersion is optional in a kustomization.
func (n *Node) isKustomization() bool {
	return strings.HasPrefix(n.Field("apiVersion").text(), "kustomize.config.k8s.io/") || isKustomizationFile(n.file) && n.Field("apiVersion") == nil
}

// builds caches the latest build of each kustomization. Its mutex is also held while kustomize runs, because kustomize keeps its schema in
// global variables.
var builds = struct {
	sync.Mutex
	byPath map[[2]string]*build
}{byPath: map[[2]string]*build{}}

const maxBuilds = 64

// build is one run of kustomize. It holds the output, and wraps the file system so that it can check every file that kustomize reads.
type build struct {
	filesys.FileSystem
	content   *parsedFile
	checksums map[string][sha256.Size]byte
	// firstErr keeps the first error, because kustomize drops a failed read and tries something else.
	firstErr error
}

// kustomize builds the kustomization at path, as kubectl kustomize does by default: with no plugins and no Helm. Unlike kubectl, it
// refuses to fetch anything remote.
func kustomize(path string) (*parsedFile, error) {
	builds.Lock()
	defer builds.Unlock()
	key := [2]string{path, input.Resolve(path)}
	if known := builds.byPath[key]; known != nil && known.isCurrent() {
		return known.content, nil
	}
	b := &build{FileSystem: filesys.MakeFsOnDisk(), checksums: map[string][sha256.Size]byte{}}
	// The path is absolute, so that kustomize never mistakes a folder's name for a Git repository.
	output, err := b.run(input.Resolve(filepath.Dir(path)))
	if b.firstErr != nil {
		return nil, b.firstErr
	} else if err != nil {
		return nil, fmt.Errorf("%s: kustomize cannot build it: %w", path, err)
	}
	if b.content, err = parseFile(path+" (built)", output); err != nil {
		return nil, err
	} else if len(b.content.documents) == 0 {
		return nil, cmp.Or(b.content.err, noObjects(path))
	}
	for i := range b.content.documents {
		b.content.documents[i].Source = path + ":1"
	}
	if len(builds.byPath) >= maxBuilds {
		clear(builds.byPath)
	}
	builds.byPath[key] = b
	return b.content, nil
}

func (b *build) run(dir string) (output []byte, err error) {
	defer func() { // kustomize panics on some malformed patches
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(b, dir)
	if err != nil {
		return nil, err
	}
	return resources.AsYaml()
}

func (b *build) isCurrent() bool {
	for path, hash := range b.checksums {
		if text, err := input.ReadFile(path, maxFileBytes); err != nil || sha256.Sum256(text) != hash {
			return false
		}
	}
	return true
}

// CleanedAbs rejects a kustomization that names a remote resource, since kustomize has no offline option. kustomize calls this method before
// it reads each file, with symlinks still unresolved. So kustomization.yaml is recognised by its name even if it is a symlink.
func (b *build) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if isKustomizationFile(path) && b.Exists(path) {
		nodes, err := DecodeFile(path)
		b.firstErr = cmp.Or(b.firstErr, err, refuseRemote(nodes))
	}
	return b.FileSystem.CleanedAbs(path)
}

// ReadFile reads a file for kustomize and records its checksum. Once a file has been
// refused, every later read fails too.
func (b *build) ReadFile(path string) ([]byte, error) {
	if !b.Exists(path) || b.IsDir(path) {
		return b.FileSystem.ReadFile(path)
	}
	text, err := input.ReadFile(path, maxFileBytes)
	if bytes.Contains(text, []byte(konfig.BuiltinPluginApiVersion)) {
		nodes, _ := decode(path, text) // the input of a configMapGenerator, say, need not be YAML
		err = refuseRemote(nodes)
	}
	if b.firstErr = cmp.Or(b.firstErr, err); b.firstErr != nil {
		return nil, b.firstErr
	}
	b.checksums[path] = sha256.Sum256(text)
	// Read the file again: text has been converted to UTF-8, and a configMapGenerator or secretGenerator needs the original bytes.
	return b.FileSystem.ReadFile(path)
}

var (
	// pathKeys are the keys whose values kustomize loads as paths, in a kustomization or a
	// built-in plugin's settings.
	pathKeys = []string{
		"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
		"patchesstrategicmerge", "path", "paths", "files", "env", "envs", "targetfilepath",
	}
	remoteAddress = regexp.MustCompile(`(?i)^([^=\n]*=)?(git::|(https?|ssh|file):|github\.com[/:]|[a-z][a-z0-9-]*@[^/]+[:/])`)
)

func refuseRemote(documents []*Node) error {
	for _, n := range documents {
		if err := refuseRemote(slices.Concat(n.Items(), n.Field("items").Items())); err != nil {
			return err
		}
		if isKustomizationFile(n.file) || n.Field("apiVersion").text() == konfig.BuiltinPluginApiVersion {
			if remote := n.findRemote(false); remote != nil {
				return remote.Errorf("this entry is remote, and kubesettle fetches nothing: copy it into the folder, or load the output of kubectl kustomize")
			}
		}
	}
	return nil
}

// findRemote returns the first value under n that kustomize would fetch from a URL or a Git repository, or nil. isPath says whether n
// is under a key, such as "resources", whose values kustomize loads.
func (n *Node) findRemote(isPath bool) *Node {
	if text := n.text(); isPath && text != "" {
		inline, _ := decode("", []byte(text)) // the entry may be a plugin's inline configuration and not a path
		if remoteAddress.MatchString(text) || refuseRemote(inline) != nil {
			return n
		}
	}
	for _, item := range n.Items() {
		if found := item.findRemote(isPath); found != nil {
			return found
		}
	}
	for _, key := range n.keys() {
		if found := n.Field(key).findRemote(slices.Contains(pathKeys, strings.ToLower(key))); found != nil {
			return found
		}
	}
	return nil
}
