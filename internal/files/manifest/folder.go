package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/files/input"
	"github.com/kubesettle/kubesettle/internal/files/suggest"
)

var extensions = []string{".yaml", ".yml", ".json"}

// loader gathers the documents of several paths.
type loader struct {
	documents []Document
	// loadedPaths has the absolute paths of the files in documents.
	loadedPaths []string
}

func (l *loader) loadPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w%s", input.Error(path, err), missingHint(path))
	case err != nil:
		return input.Error(path, err)
	case info.IsDir() && kustomizationIn(path) == "":
		return l.loadFolder(path)
	case info.IsDir():
		path = kustomizationIn(path)
	}
	read := readFile
	if isKustomizationFile(path) {
		read = kustomize
	}
	content, err := read(path)
	if err != nil {
		return err
	}
	return l.add(path, content)
}

func (l *loader) add(path string, content *parsedFile) error {
	if path = input.Resolve(path); !slices.Contains(l.loadedPaths, path) {
		l.loadedPaths = append(l.loadedPaths, path)
		l.documents = append(l.documents, content.copyDocuments()...)
	}
	return content.err
}

func (l *loader) loadFolder(dir string) error {
	for _, deep := range []bool{false, true} {
		// Skip subfolders named "patches", where kubebuilder keeps incomplete CRDs. Skip hidden ones too, such as the ..data of a mounted
		// ConfigMap, which hold duplicates of the files.
		paths, err := input.List(dir, extensions, func(folder string) bool {
			return deep && filepath.Base(folder) != "patches" && !strings.HasPrefix(filepath.Base(folder), ".")
		})
		if err != nil {
			return err
		}
		if found, err := l.loadManifests(paths); found || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w in its %s files", noObjects(dir), strings.Join(extensions, ", "))
}

// loadManifests loads those of the files that are manifests, and reports whether there
// were any. It skips kustomize patches and other tools' files.
func (l *loader) loadManifests(paths []string) (found bool, err error) {
	contents := make([]*parsedFile, len(paths))
	var patches []string
	for i, path := range paths {
		if contents[i], err = readFile(path); err != nil {
			return false, err
		}
		patches = append(patches, contents[i].patches...)
	}
	for i, path := range paths {
		if contents[i].notManifest || slices.Contains(patches, path) {
			continue
		}
		if err := l.add(path, contents[i]); err != nil {
			return false, err
		}
		found = true
	}
	return found, nil
}

// patchFiles lists a kustomization's patches, which look like objects but are fragments.
func (n *Node) patchFiles() []string {
	if !n.isKustomization() {
		return nil
	}
	var paths []string
	for _, patch := range slices.Concat(n.Field("patches").Items(), n.Field("patchesStrategicMerge").Items()) {
		paths = append(paths, filepath.Join(filepath.Dir(n.file), patch.text()+patch.Field("path").text()))
	}
	return paths
}

// missingHint suggests a file with a similar name, or says which folder a relative path starts
// from. go test runs in the package's folder, which surprises people.
func missingHint(path string) string {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir) // if the folder cannot be read, no similar name is suggested
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if meant, ok := suggest.Closest(filepath.Base(path), names); ok && meant != filepath.Base(path) {
		return fmt.Sprintf("; did you mean %s?", filepath.Join(dir, meant))
	}
	if workingDir, err := os.Getwd(); err == nil && !filepath.IsAbs(path) {
		return " (relative to " + workingDir + ")"
	}
	return ""
}
