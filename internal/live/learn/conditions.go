package learn

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

var (
	// metadataPaths lead to the labels and annotations by which objects opt in and out.
	metadataPaths = [][]string{
		{"metadata", "labels"}, {"metadata", "annotations"},
		{"spec", "template", "metadata", "labels"}, {"spec", "template", "metadata", "annotations"},
	}
	// generatedKey matches the labels whose values no other cluster would repeat.
	generatedKey     = regexp.MustCompile(`(hash|uid|checksum|revision|generation)$`)
	plainField       = regexp.MustCompile(`^[a-z][A-Za-z0-9]*$`)
	celReservedWords = strings.Fields("as break const continue else false for function if import in let loop namespace null package return true var void while")
)

func pathOf(names ...string) (path fieldpath.Path) {
	for _, name := range names {
		path = append(path, fieldpath.Step{Field: name})
	}
	return path
}

// celAccessor returns the CEL expression that reads a path of fields. The expression gives "" if the field is absent.
func celAccessor(root string, path fieldpath.Path) string {
	if len(path) == 0 {
		return root
	}
	for _, step := range path {
		if plainField.MatchString(step.Field) && !slices.Contains(celReservedWords, step.Field) {
			root += ".?" + step.Field
		} else {
			root += "[?" + celQuote(step.Field) + "]"
		}
	}
	return strings.Replace(root, "object.?metadata", "object.metadata", 1) + ".orValue('')"
}

// valueExpression returns the CEL expression that reads the field which a mutation of the path changes.
func valueExpression(path fieldpath.Path) string {
	for i, step := range slices.Backward(path) {
		if step.InList {
			return celAccessor("item", path[i+1:])
		}
	}
	return celAccessor("object", path)
}

// celQuote makes a CEL string. Go's escapes are CEL's too.
func celQuote(text string) string {
	quoted := strconv.Quote(text)
	if strings.Contains(text, "'") {
		return quoted
	}
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "'"
}

func celOneOf(expression string, values []string) string {
	if len(values) == 1 {
		return expression + " == " + celQuote(values[0])
	}
	return expression + " in " + celList(values)
}

func celList(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = celQuote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// featuresOf returns the values that a webhook is likely to select objects
// by, keyed by the CEL expression that reads each.
func (l *learner) featuresOf(s *sample) map[string]string {
	if s.features != nil {
		return s.features
	}
	s.features = map[string]string{}
	for _, path := range metadataPaths {
		entries, _, _ := unstructured.NestedStringMap(s.before, path...)
		for key, value := range entries {
			entry := appendStep(pathOf(path...), fieldpath.Step{Field: key})
			if _, hides := redactText(l.secrets, s.kind.GroupKind(), entry, value); !hides && len(value) <= 253 && !generatedKey.MatchString(key) {
				s.features[celAccessor("object", entry)] = value
			}
		}
	}
	for _, path := range []fieldpath.Path{serviceAccountPath, pathOf("spec", "type"), pathOf("type")} {
		if value, ok := fieldpath.Get(s.before, path).(string); ok {
			s.features[celAccessor("object", path)] = value
		}
	}
	if owners := s.sent().GetOwnerReferences(); len(owners) > 0 {
		s.features["object.metadata.?ownerReferences[?0].?kind.orValue('')"] = owners[0].Kind
	}
	return s.features
}

// feature is a property that a condition can test, such as a label: its CEL expression, and a function that reads it.
type feature struct {
	expression string
	valueOf    func(observation) string
}

// featuresFor lists the features that might tell the observations apart, the likeliest first.
func (l *learner) featuresFor(observations []observation) (features []feature) {
	first := observations[0]
	if first.container != "" {
		features = append(features, feature{"item.name", func(i observation) string { return i.container }})
	}
	expressions := map[string]bool{}
	for _, i := range observations {
		for expression := range l.featuresOf(i.sample) {
			expressions[expression] = true
		}
	}
	// Try keys with a domain first, as opt-in keys have one. A workload's own labels are more
	// likely to match by coincidence.
	isOwn := func(expression string) int {
		return strings.Count(expression, "app.kubernetes.io/") - strings.Count(expression, "/")*2
	}
	for _, expression := range slices.SortedFunc(maps.Keys(expressions), func(a, b string) int { return cmp.Or(isOwn(a)-isOwn(b), cmp.Compare(a, b)) }) {
		features = append(features, feature{expression, func(i observation) string { return i.features[expression] }})
	}
	// A condition may also test a list's length, except for the lists that Kubernetes' default admission plugins add
	// to before a learned rule sees them.
	if first.isItem && first.to != nil && !slices.Contains([]string{"tolerations", "volumes", "volumeMounts"}, first.path.Leaf()) {
		features = append(features, feature{"string(size(" + valueExpression(first.path) + "))", func(i observation) string {
			items, _ := fieldpath.Get(i.before, i.path).([]any)
			return strconv.Itoa(len(items))
		}})
	}
	return append(features, feature{first.nameExpression(), func(i observation) string { return i.name }})
}

// condition holds for the observations whose feature has one of the values.
type condition struct {
	feature
	values []string
}

func (c condition) holds(i observation) bool { return slices.Contains(c.values, c.valueOf(i)) }

// findConditions finds conditions that hold for all the changed observations, and for as few of the unchanged as
// possible. It returns them, and the unchanged observations that they do not rule out.
func (l *learner) findConditions(changed, unchanged []observation) (conditions []condition, remaining []observation) {
	if len(unchanged) == 0 {
		return nil, nil
	}
	var candidates []condition
	for _, f := range l.featuresFor(slices.Concat(changed, unchanged)) {
		candidates = append(candidates, condition{f, distinct(changed, f.valueOf)})
	}
	for len(unchanged) > 0 {
		var best condition
		var bestScore float64
		for _, c := range candidates {
			// Prefer a condition on one shared value to one that lists several.
			score := float64(len(unchanged)-len(filter(unchanged, c.holds))) / float64(len(c.values))
			// Slightly prefer a key that the unchanged objects do not have at all.
			if every(unchanged, func(i observation) bool { return c.valueOf(i) == "" }) {
				score *= 1.001
			}
			if score > bestScore {
				best, bestScore = c, score
			}
		}
		if bestScore == 0 {
			break
		}
		conditions, unchanged = append(conditions, best), filter(unchanged, best.holds)
	}
	return conditions, unchanged
}
