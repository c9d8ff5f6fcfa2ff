package manifest

import (
	"fmt"
	"io"
)

// Format is one of kubesettle's own file formats: a single document with a "version" key.
type Format struct {
	// Name is what errors call such a file, as in "scenario".
	Name    string
	Version int64
	// IfObject is the advice that the error gives if the file turns out to hold a Kubernetes object. IfSeveral is the advice if the
	// file has more than one document.
	IfObject, IfSeveral string
}

// Decode returns the file's one document. It checks the version first,
// since the keys of a later version would all look like typos.
func (f Format) Decode(name string, r io.Reader) (*Node, error) {
	nodes, err := Decode(name, r)
	switch {
	case err != nil:
		return nil, err
	case len(nodes) == 0:
		return nil, fmt.Errorf("%s: the %s is empty", name, f.Name)
	}
	root, stated := nodes[0], nodes[0].Field("version")
	number, _ := stated.Value().(int64)
	switch {
	case stated == nil && root.Field("apiVersion") != nil:
		return nil, root.Errorf("this is a Kubernetes object and not a %s; %s", f.Name, f.IfObject)
	case stated == nil:
		return nil, root.Errorf("a %s needs the key \"version: %d\"", f.Name, f.Version)
	case number > f.Version:
		return nil, stated.Errorf("the %s has version %d, and this kubesettle reads version %d; upgrade it", f.Name, number, f.Version)
	case number != f.Version:
		return nil, stated.Errorf("version must be the number %d", f.Version)
	case len(nodes) > 1:
		return nil, nodes[1].Errorf("a %s is one document; %s", f.Name, f.IfSeveral)
	}
	return root, nil
}
