package manifest

import (
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// resolver turns one file's YAML syntax trees into Nodes. It adds up the size that YAML aliases would expand to, without expanding them, so
// that it can reject a "billion laughs" file cheaply.
type resolver struct {
	file       string
	anchors    map[*yaml.Node]resolved
	aliasBytes int
}

// resolved is a Node, with the size in bytes and the depth of nesting that it would have with its YAML aliases expanded.
type resolved struct {
	Node
	bytes, height int
}

func (r *resolver) resolve(syntax *yaml.Node, depth int) (resolved, error) {
	out := resolved{Node: Node{file: r.file, line: syntax.Line}, bytes: valueBytes + len(syntax.Value)}
	if depth > maxDepth {
		return out, tooDeep(r.file, syntax.Line)
	}
	if syntax.Kind == yaml.AliasNode {
		return r.alias(syntax, depth)
	}
	if isTemplate(syntax) {
		if inner := syntax.Content[0].Content; len(inner) > 0 && inner[0].Column == syntax.Column+len("{{") {
			if written := "{{" + inner[0].Value + "}}"; placeholder.MatchString(written) {
				return out, out.Errorf(placeholderHint, written)
			}
		}
		return out, out.Errorf(templateHint)
	}
	children := make([]*Node, len(syntax.Content))
	for i := range children {
		child, err := r.resolve(syntax.Content[i], depth+1)
		if err != nil {
			return out, err
		}
		children[i], out.bytes, out.height = &child.Node, out.bytes+child.bytes, max(out.height, child.height+1)
	}
	var err error
	switch syntax.Kind {
	case yaml.MappingNode:
		out.content, err = buildMapping(syntax, children)
	case yaml.SequenceNode:
		out.content = children
	default:
		if out.content, err = scalarValue(syntax); err != nil {
			err = out.Errorf("%w", err)
		}
	}
	if syntax.Anchor != "" {
		r.anchors[syntax] = out
	}
	return out, err
}

func (r *resolver) alias(syntax *yaml.Node, depth int) (resolved, error) {
	out, complete := r.anchors[syntax.Alias]
	out.file, out.line = r.file, syntax.Line
	r.aliasBytes += out.bytes
	switch {
	case !complete:
		return out, out.Errorf("the alias *%s is inside its own anchor", syntax.Value)
	case r.aliasBytes > maxAliasBytes:
		return out, out.Errorf("aliases expand past the limit of %d MiB", maxAliasBytes>>20)
	case depth+out.height > maxDepth:
		return out, tooDeep(r.file, syntax.Line)
	}
	return out, nil
}

// isTemplate recognises "{{ .Values.name }}", which parses as a mapping whose key is a mapping.
func isTemplate(syntax *yaml.Node) bool {
	return syntax.Kind == yaml.MappingNode && syntax.Style&yaml.FlowStyle != 0 &&
		len(syntax.Content) > 0 && syntax.Content[0].Kind == yaml.MappingNode
}

// buildMapping pairs keys with values. Helm charts often repeat a label, so a key may appear twice with
// the same value. Different values are an error, since tools disagree on which wins.
func buildMapping(syntax *yaml.Node, children []*Node) (map[string]*Node, error) {
	fields := make(map[string]*Node, len(children)/2)
	var merged []*Node
	for i := 0; i+1 < len(children); i += 2 {
		key, value := children[i], children[i+1]
		if syntax.Content[i].Tag == "!!merge" {
			merged = append(merged, value)
			continue
		}
		if shape := key.shape(); shape == shapeMapping || shape == shapeList || shape == shapeNull {
			return nil, key.Errorf("a key must be a string, not %s", shape)
		}
		name := fmt.Sprint(key.content)
		if first, repeated := fields[name]; repeated && !reflect.DeepEqual(first.Value(), value.Value()) {
			return nil, key.Errorf("the key %.80q already has another value on line %d%s", name, first.line, separatorHint(fields))
		}
		value.line = key.line
		fields[name] = value
	}
	return fields, merge(fields, merged)
}

func separatorHint(fields map[string]*Node) string {
	if fields["apiVersion"] != nil && fields["kind"] != nil && fields["metadata"] != nil {
		return "; is a --- missing between two objects?"
	}
	return ""
}

// merge applies YAML's "<<" merge keys, by adding the keys of the merged mappings to fields. A key that is already in fields is kept.
// If several merged mappings have the same key, the first wins.
func merge(fields map[string]*Node, merged []*Node) error {
	for _, value := range merged {
		sources := []*Node{value}
		if value.shape() == shapeList {
			sources = value.Items()
		}
		for _, source := range sources {
			if source.shape() != shapeMapping {
				return source.Errorf("<< can merge only mappings, not %s", source.shape())
			}
			for key, field := range contentAs[map[string]*Node](source) {
				if fields[key] == nil {
					fields[key] = field
				}
			}
		}
	}
	return nil
}
