package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/files/suggest"
)

// Objects returns the Kubernetes objects in a YAML node. The node may be one object, an object of kind List, or a YAML sequence.
func (n *Node) Objects() ([]Document, error) { return n.objects("", "") }

// objects implements [Node.Objects]. An object with no apiVersion and kind, such as an item of a PodList, gets the ones passed in.
func (n *Node) objects(apiVersion, kind string) ([]Document, error) {
	switch {
	case n.isNull() || n.shape() == shapeMapping && len(n.keys()) == 0:
		return nil, nil
	case n.shape() == shapeList:
		return objectsOf(n.Items(), apiVersion, kind)
	case n.shape() != shapeMapping:
		return nil, n.Errorf("expected a Kubernetes object, but found %s", n.shape())
	case n.isList():
		return n.listObjects()
	}
	object := &unstructured.Unstructured{Object: n.Value().(map[string]any)}
	if kind != "" && n.Field("kind") == nil && n.Field("apiVersion") == nil {
		object.SetAPIVersion(apiVersion)
		object.SetKind(kind)
	} else if err := n.checkType(); err != nil {
		return nil, err
	}
	if err := cmp.Or(n.checkMetadata(object.GetKind()), n.checkBuiltIn(object.GroupVersionKind())); err != nil {
		return nil, err
	}
	owners := object.GetOwnerReferences()
	stripServerState(object)
	return []Document{{Object: object, Source: n.Source(), Owners: owners}}, nil
}

func (n *Node) listObjects() ([]Document, error) {
	if err := n.Field("items").checkShape("items", shapeList); err != nil {
		return nil, err
	}
	kind := strings.TrimSuffix(n.Field("kind").text(), "List")
	if kind != "" {
		if err := n.checkType(); err != nil {
			return nil, err
		}
	}
	return n.Field("items").objects(n.Field("apiVersion").text(), kind)
}

func objectsOf(nodes []*Node, apiVersion, kind string) ([]Document, error) {
	var documents []Document
	for _, node := range nodes {
		found, err := node.objects(apiVersion, kind)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// isList reports whether the node is a list of objects, such as a List or a PodList. A custom resource whose kind ends in "List", such
// as an AllowList, is told apart by its metadata.name.
func (n *Node) isList() bool {
	kind := n.Field("kind").text()
	return kind == "List" || strings.HasSuffix(kind, "List") && n.Field("items") != nil && n.Field("metadata").Field("name").text() == ""
}

func (n *Node) checkType() error {
	if n.isKustomization() {
		return n.Errorf("this is a kustomization, not an object: name the folder that holds it as kustomization.yaml")
	}
	for _, key := range []string{"apiVersion", "kind"} {
		if err := n.Field(key).checkShape(key, shapeString); err != nil {
			return err
		}
		if n.Field(key).text() == "" {
			return n.Errorf("the object has no %s%s", key, n.misspellingHint(key))
		}
	}
	if _, err := schema.ParseGroupVersion(n.Field("apiVersion").text()); err != nil {
		return n.Field("apiVersion").Errorf("apiVersion %.80q is not of the form group/version", n.Field("apiVersion").text())
	}
	return nil
}

// checkMetadata rejects metadata of the wrong type, which Unstructured's getters would silently drop.
func (n *Node) checkMetadata(kind string) error {
	metadata := n.Field("metadata")
	if err := metadata.checkShape("metadata", shapeMapping); err != nil {
		return err
	}
	for _, key := range []string{"name", "generateName", "namespace"} {
		if err := metadata.Field(key).checkShape("metadata."+key, shapeString); err != nil {
			return err
		}
	}
	if metadata.Field("name").text() == "" && metadata.Field("generateName").text() == "" {
		return n.Errorf("the %.80s has no metadata.name%s%s", kind, n.misspellingHint("metadata"), metadata.misspellingHint("name"))
	}
	for _, key := range []string{"labels", "annotations"} {
		entries := metadata.Field(key)
		if err := entries.checkShape("metadata."+key, shapeMapping); err != nil {
			return err
		}
		for _, name := range entries.keys() {
			if err := entries.Field(name).checkShape(fmt.Sprintf("metadata.%s[%.80q]", key, name), shapeString); err != nil {
				return err
			}
		}
	}
	return nil
}

// misspellingHint returns a hint if one of the node's keys looks like a misspelling of want.
func (n *Node) misspellingHint(want string) string {
	others := slices.DeleteFunc(n.keys(), func(key string) bool { return key == "namespace" })
	if found, ok := suggest.Closest(want, others); ok && found != want {
		return fmt.Sprintf("; did you mean %q for %.80q on line %d?", want, found, n.Field(found).line)
	}
	return ""
}

// resemblesObject reports whether the node looks like a Kubernetes manifest, even a faulty one. A folder may also hold other YAML and JSON,
// such as chart values, JSON patches and tools' settings.
func (n *Node) resemblesObject() bool {
	if n.shape() == shapeList {
		return slices.ContainsFunc(n.Items(), (*Node).resemblesObject)
	}
	signs := 0
	for _, key := range []string{"apiVersion", "kind", "metadata", "spec", "items"} {
		if n.Field(key) != nil {
			signs++
		}
	}
	return signs >= 2 && !n.isKustomization()
}
