// Package manifest reads Kubernetes objects from YAML or JSON files. The files may be written by hand, rendered by Helm or dumped by
// kubectl, on any operating system. Scalars get the types that kubectl gives them.
//
// A file is limited to 32 MiB, to two million lines and list entries, and to 256 levels of nesting. Expanding its YAML aliases may add
// at most another 32 MiB.
package manifest

import (
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/files/input"
)

// Document is one object from a file, ready to be created. If the file came from kubectl get, the fields that the server had set, such
// as uid and status, have been removed. The caller may change the Document.
type Document struct {
	Object *unstructured.Unstructured
	// Source is "file:line".
	Source string
	// Owners are the ownerReferences that were removed from Object. The UIDs in them do not exist in a new cluster, so if they were kept,
	// the garbage collector would delete the object at once.
	Owners []metav1.OwnerReference
}

// Load reads the objects in the given files and folders, in order, and reads each file once. A folder with a kustomization is built
// with kustomize. From any other folder, Load reads the .yaml, .yml and .json files that hold objects, and looks in subfolders only if
// there are none. It returns an error if a folder holds no objects, or if all the paths together hold none.
func Load(paths ...string) ([]Document, error) {
	var loaded loader
	for _, path := range paths {
		if err := loaded.loadPath(path); err != nil {
			return nil, err
		}
	}
	if len(paths) > 0 && len(loaded.documents) == 0 {
		return nil, noObjects(strings.Join(paths, ", "))
	}
	return loaded.documents, nil
}

// Read reads the objects of one stream. name identifies the stream in error messages. A stream with no objects is an error, since the
// command that feeds a pipe has then probably failed.
func Read(name string, r io.Reader) ([]Document, error) {
	data, err := input.Read(name, r, maxFileBytes)
	if err != nil {
		return nil, err
	}
	content, err := parseCached(name, data)
	switch {
	case err != nil:
		return nil, err
	case content.err != nil:
		return nil, content.err
	case len(content.documents) == 0:
		return nil, noObjects(name)
	}
	return content.copyDocuments(), nil
}

// parsedFile is the content of a file that is valid YAML or JSON. It is cached and shared, so it must not be changed.
type parsedFile struct {
	documents []Document
	// err is set if the file's documents are not all valid Kubernetes objects. notManifest is set if none of them even resembles an
	// object, as in a Helm values file.
	err         error
	notManifest bool
	// patches are the files that a kustomization names as patches.
	patches []string
}

func parseFile(name string, data []byte) (*parsedFile, error) {
	nodes, err := decode(name, data)
	if err != nil {
		return nil, err
	}
	nodes = slices.DeleteFunc(nodes, (*Node).isHelmPullOutput)
	parsed := &parsedFile{notManifest: !slices.ContainsFunc(nodes, (*Node).resemblesObject)}
	parsed.documents, parsed.err = objectsOf(nodes, "", "")
	for _, node := range nodes {
		parsed.patches = append(parsed.patches, node.patchFiles()...)
	}
	return parsed, nil
}

func (c *parsedFile) copyDocuments() []Document {
	documents := slices.Clone(c.documents)
	for i := range documents {
		document := &documents[i]
		document.Object, document.Owners = document.Object.DeepCopy(), slices.Clone(document.Owners)
		for j, owner := range document.Owners {
			owner.DeepCopyInto(&document.Owners[j])
		}
	}
	return documents
}

func readFile(path string) (*parsedFile, error) {
	data, err := input.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return parseCached(path, data)
}

func noObjects(name string) error { return fmt.Errorf("%s: found no Kubernetes objects", name) }
