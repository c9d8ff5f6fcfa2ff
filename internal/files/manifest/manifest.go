// Package manifest reads Kubernetes objects from files as people have them:
// YAML or JSON, typed by hand, rendered by Helm or dumped by kubectl, from any
// operating system. Scalars get the types that kubectl gives them.
//
// A file may have 32 MiB, two million lines and list entries, and 256 levels.
// Its aliases may add 32 MiB.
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

// Document is one object, ready to be created: whatever an earlier cluster set
// on it is gone. The caller may change it.
type Document struct {
	Object *unstructured.Unstructured
	// Source is "file:line".
	Source string
	// Owners are the ownerReferences taken off Object. Their UIDs exist in no
	// new cluster, so the garbage collector would delete it at once.
	Owners []metav1.OwnerReference
}

// Load reads files and folders in order, each file once. A kustomization is built.
// Another folder gives its .yaml, .yml and .json files that hold objects or, if it
// has none, those of the folders below it. It is an error for a folder, or all
// paths, to hold no objects.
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

// Read reads the objects of one stream, which errors call name. It is an error
// to find none, as when the command that feeds a pipe has failed.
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

// parsedFile is what a well-formed file holds. It is shared, and never changed.
type parsedFile struct {
	documents []Document
	// err says why the file holds something other than objects. notManifest means that it is not a manifest at all.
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
