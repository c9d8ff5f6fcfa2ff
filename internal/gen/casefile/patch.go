package casefile

import (
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// MergePatch is a JSON merge patch, decoded.
type MergePatch map[string]any

// Merge returns an object's decoded JSON, content, with a JSON merge patch applied. It changes neither argument.
func Merge(content, patch map[string]any) map[string]any {
	merged := make(map[string]any, len(content))
	maps.Copy(merged, content)
	for name, value := range patch {
		switch inner, isMap := value.(map[string]any); {
		case value == nil:
			delete(merged, name)
		case isMap:
			old, _ := merged[name].(map[string]any)
			merged[name] = Merge(old, inner)
		default:
			merged[name] = value
		}
	}
	return merged
}

// Diff returns the JSON merge patch that turns one decoded JSON object into another.
func Diff(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for name, value := range from {
		if value != nil && to[name] == nil {
			patch[name] = nil
		}
	}
	for name, value := range to {
		old, wasMap := from[name].(map[string]any)
		switch inner, isMap := value.(map[string]any); {
		case crd.Equal(value, from[name]):
		case wasMap && isMap:
			patch[name] = Diff(old, inner)
		default:
			patch[name] = value
		}
	}
	return patch
}

// MarshalYAML implements yaml.Marshaler, with its own rule for quoting strings. The YAML library's quoting does not always
// round-trip the odd spaces and line breaks that the fuzzer generates.
func (p MergePatch) MarshalYAML() (any, error) { return yamlNode(map[string]any(p)) }

var (
	safeUnquoted = regexp.MustCompile(`^([A-Za-z/][A-Za-z0-9/_.-]*|[0-9][0-9.]*([smh]|[KMGT]i?))$`)
	yamlKeyword  = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func yamlNode(value any) (*yaml.Node, error) {
	node, children := new(yaml.Node), []any(nil)
	switch v := value.(type) {
	case string:
		if node.SetString(v); !safeUnquoted.MatchString(v) || yamlKeyword.MatchString(v) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case []any:
		node.Kind, children = yaml.SequenceNode, v
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, name := range slices.Sorted(maps.Keys(v)) {
			children = append(children, name, v[name])
		}
	default:
		return node, node.Encode(value)
	}
	for _, child := range children {
		content, err := yamlNode(child)
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, content)
	}
	return node, nil
}
