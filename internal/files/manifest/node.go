package manifest

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/kubesettle/kubesettle/internal/files/input"
)

// Node is a YAML or JSON value that knows where it was written. Its methods
// accept a nil Node, which stands for an absent value.
type Node struct {
	file string
	line int
	// content is nil, a bool, int64, float64, string, []*Node or map[string]*Node.
	content any
}

// Decode returns the non-empty documents of a YAML or JSON file. Error messages begin with the given name and a line number.
func Decode(name string, r io.Reader) ([]*Node, error) {
	data, err := input.Read(name, r, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return decode(name, data)
}

// DecodeFile is Decode for the file at path.
func DecodeFile(path string) ([]*Node, error) {
	data, err := input.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return decode(path, data)
}

// Source gives "file:line". The line of a mapping's value is that of its key.
func (n *Node) Source() string {
	if n == nil {
		return ""
	}
	return fmt.Sprintf("%s:%d", n.file, n.line)
}

// Errorf returns an error that begins with the node's source.
func (n *Node) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", n.Source(), fmt.Errorf(format, args...))
}

// Field returns a mapping's value for key, or nil.
func (n *Node) Field(key string) *Node { return contentAs[map[string]*Node](n)[key] }

// Items returns a list's items, or nil.
func (n *Node) Items() []*Node { return contentAs[[]*Node](n) }

// Value returns a fresh copy of the content as unstructured data.
func (n *Node) Value() any {
	switch content := contentAs[any](n).(type) {
	case map[string]*Node:
		fields := make(map[string]any, len(content))
		for key, field := range content {
			fields[key] = field.Value()
		}
		return fields
	case []*Node:
		items := make([]any, len(content))
		for i, item := range content {
			items[i] = item.Value()
		}
		return items
	default:
		return content
	}
}

func (n *Node) keys() []string { return slices.Sorted(maps.Keys(contentAs[map[string]*Node](n))) }

func (n *Node) text() string { return contentAs[string](n) }

func (n *Node) isNull() bool { return n == nil || n.content == nil }

// The types of value that a Node can hold, worded as they appear in error messages.
const (
	shapeNull    = "nothing"
	shapeMapping = "a mapping"
	shapeList    = "a list"
	shapeString  = "a string"
	shapeBool    = "true or false"
	shapeNumber  = "a number"
)

func (n *Node) shape() string {
	switch contentAs[any](n).(type) {
	case map[string]*Node:
		return shapeMapping
	case []*Node:
		return shapeList
	case string:
		return shapeString
	case bool:
		return shapeBool
	case int64, float64:
		return shapeNumber
	}
	return shapeNull
}

// checkShape returns an error unless the node is absent or holds the given type of value, such as shapeString. The parameter "what" is
// the value's name in the error message.
func (n *Node) checkShape(what, shape string) error {
	switch found := n.shape(); {
	case found == shape || found == shapeNull:
		return nil
	case shape == shapeString && found == shapeNumber: // do not show the value, which may be a Secret's
		return n.Errorf("%s must be a string, but YAML reads it as a number: put it in quotes", what)
	case shape == shapeString && found == shapeBool:
		return n.Errorf("%s must be a string, but YAML reads it as %v: put it in quotes", what, n.content)
	default:
		return n.Errorf("%s must be %s, not %s", what, shape, found)
	}
}

func contentAs[T any](n *Node) (content T) {
	if n != nil {
		content, _ = n.content.(T)
	}
	return content
}
