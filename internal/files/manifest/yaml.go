package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decode parses a file into its documents.
func decode(name string, data []byte) ([]*Node, error) {
	text, err := normalized(name, data)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkEntryCount(name, text), refuseHelmStatus(name, text)); err != nil {
		return nil, err
	}
	roots, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	resolver := resolver{file: name, anchors: map[*yaml.Node]resolved{}}
	var documents []*Node
	for _, root := range roots {
		document, err := resolver.resolve(root, 1)
		if err != nil {
			return nil, err
		}
		if document.content != nil {
			documents = append(documents, &document.Node)
		}
	}
	return documents, nil
}

var jsonStart = regexp.MustCompile(`^[\s\[]*\{\s*"`)

// parse parses text as JSON if it starts like JSON, and otherwise, or if that fails, as YAML. The YAML parser alone would not do: it
// rejects some of JSON's string escapes, and several JSON values with no "---" between them.
func parse(name, text string) ([]*yaml.Node, error) {
	if !jsonStart.MatchString(text) {
		return parseYAML(name, text)
	}
	roots, jsonErr := parseJSON(name, text)
	if jsonErr == nil {
		return roots, nil
	}
	roots, err := parseYAML(name, text)
	if err != nil && !strings.Contains(text, "\n---") {
		return nil, jsonErr
	}
	return roots, err
}

func parseYAML(name, text string) ([]*yaml.Node, error) {
	// The parser rejects the "%YAML 1.2" directive, though it reads such files well.
	text = strings.ReplaceAll("\n"+text, "\n%YAML 1.2", "\n%YAML 1.1")[1:]
	roots, err := yamlDocuments(text)
	if err == nil {
		return roots, nil
	}
	from := 1
	if len(roots) > 0 {
		from = roots[len(roots)-1].Line
	}
	lines := strings.SplitAfter(text, "\n")
	line, cause := splitYAMLError(err)
	if strings.Contains(cause, "exceeded max depth") {
		return nil, tooDeep(name, line)
	}
	if exact, ok := firstBadLine(lines, from, err); ok {
		line = exact
	}
	// Look for a hint in the previous line too. After a line that is a bare word, such as a key without its colon, the parser reports
	// the error on the next line.
	line = min(line, len(lines))
	hint := cmp.Or(syntaxHint(lines[line-1]), syntaxHint(lines[max(line-2, 0)]))
	return nil, fmt.Errorf("%s:%d: invalid YAML: %s%s", name, line, cause, hint)
}

// yamlDocuments parses a YAML stream. It also returns the documents that come before an error.
func yamlDocuments(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, err
		}
		roots = append(roots, document.Content...)
	}
}

func splitYAMLError(err error) (line int, cause string) {
	cause = strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err != nil {
		return 1, cause
	}
	_, cause, _ = strings.Cut(cause, ": ")
	return max(line, 1), cause
}

// maxSearchBytes limits how much text firstBadLine searches for a parse error, so that it stays quick on a huge file.
const maxSearchBytes = 1 << 20

// firstBadLine finds the line that causes a parse error, by bisection. The parser itself
// names the start of the enclosing block, which can be far above.
func firstBadLine(lines []string, from int, failure error) (line int, ok bool) {
	from = min(from, len(lines))
	skipped, rest := strings.Repeat("\n", from-1), lines[from-1:]
	for i, size := 0, 0; i < len(rest); i++ {
		if size += len(rest[i]); size > maxSearchBytes {
			rest = rest[:i]
		}
	}
	bad := sort.Search(len(rest), func(i int) bool {
		_, err := yamlDocuments(skipped + strings.Join(rest[:i+1], ""))
		return err != nil && err.Error() == failure.Error()
	})
	return from + bad, bad < len(rest)
}

const (
	templateHint    = "this looks like a template: render it first, as with helm template"
	placeholderHint = "YAML takes the braces of %s for its own: put the whole value in quotes"
)

// placeholder matches kubesettle's own placeholders, such as {{port}}. It does not match a Helm template such as {{ .Values.port }}, which
// has dots or spaces inside its braces.
var placeholder = regexp.MustCompile(`\{\{[a-z][\w:-]*\}\}`)

// syntaxHint returns a hint for the common mistakes whose parse errors are hard to understand.
func syntaxHint(line string) string {
	switch start := strings.TrimLeft(line, " "); {
	case placeholder.MatchString(line):
		return "; " + fmt.Sprintf(placeholderHint, placeholder.FindString(line))
	case strings.HasPrefix(line, "NOTES:"):
		return "; a chart's NOTES are not YAML: use helm template, which prints only the manifests"
	case strings.Contains(line, "{{"):
		return "; " + templateHint
	case strings.HasPrefix(start, "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(start, "//"):
		return "; neither YAML nor JSON has // comments"
	case strings.HasPrefix(start, "<<<<<<<"):
		return "; this is an unresolved merge conflict"
	case strings.HasPrefix(start, "```"):
		return "; remove the Markdown fence"
	case strings.Contains(line, noBreakSpace):
		return "; " + noBreakHint
	}
	return ""
}

func tooDeep(name string, line int) error {
	return fmt.Errorf("%s:%d: nested deeper than the limit of %d levels", name, line, maxDepth)
}
