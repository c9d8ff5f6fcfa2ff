package learn

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

var (
	// metadataPaths are the paths of an object's labels and annotations, and of its Pod template's. Webhooks often use these to decide
	// whether to mutate the object.
	metadataPaths = [][]string{
		{"metadata", "labels"}, {"metadata", "annotations"},
		{"spec", "template", "metadata", "labels"}, {"spec", "template", "metadata", "annotations"},
	}
	// generatedKey matches label and annotation keys with generated values, such as pod-template-hash. A learned rule must not depend on
	// such a value, since it would be different in another cluster.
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

// valueExpression returns the CEL expression with which a rule's condition reads the field at path. The expression starts at "item" if
// the field is inside a list item, and otherwise at "object".
func valueExpression(path fieldpath.Path) string {
	for i, step := range slices.Backward(path) {
		if step.InList {
			return celAccessor("item", path[i+1:])
		}
	}
	return celAccessor("object", path)
}

// celQuote returns text as a CEL string literal. It can use strconv.Quote, because CEL accepts Go's escape sequences.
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

// featuresOf returns the properties of a written object that a webhook is likely to select by, such as labels and the owner's kind. The
// map's keys are the CEL expressions that read those properties.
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

// feature is a property of an object, such as one label, that a learned rule's condition can test. expression reads it in CEL, and
// valueOf reads it in Go.
type feature struct {
	expression string
	valueOf    func(observation) string
}

// featuresFor lists the properties, such as labels, that might explain why the cluster changed some of the observed objects and not
// others. The likeliest explanations come first.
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
	// Sort keys with a vendor's domain first, such as sidecar.istio.io/inject, because webhooks select by them. Generic labels, such as
	// "app" and "app.kubernetes.io/name", are more likely to match by coincidence.
	isOwn := func(expression string) int {
		return strings.Count(expression, "app.kubernetes.io/") - strings.Count(expression, "/")*2
	}
	for _, expression := range slices.SortedFunc(maps.Keys(expressions), func(a, b string) int { return cmp.Or(isOwn(a)-isOwn(b), cmp.Compare(a, b)) }) {
		features = append(features, feature{expression, func(i observation) string { return i.features[expression] }})
	}
	// Some webhooks add an item only if the list is empty, or has some other length, so offer the list's length as a condition. Do not
	// offer it for lists such as tolerations, whose length Kubernetes' default admission plugins also change.
	if first.isItem && first.to != nil && !slices.Contains([]string{"tolerations", "volumes", "volumeMounts"}, first.path.Leaf()) {
		features = append(features, feature{"string(size(" + valueExpression(first.path) + "))", func(i observation) string {
			items, _ := fieldpath.Get(i.before, i.path).([]any)
			return strconv.Itoa(len(items))
		}})
	}
	return append(features, feature{first.nameExpression(), func(i observation) string { return i.name }})
}

// condition limits a learned rule to the objects in which one property, such as a label, has one of the listed values.
type condition struct {
	feature
	values []string
}

func (c condition) holds(i observation) bool { return slices.Contains(c.values, c.valueOf(i)) }

// findConditions looks for conditions, such as a label's value, that explain why the cluster changed some objects and not others. Every
// changed object meets the conditions. The second result lists the unchanged objects that meet them too, ideally none.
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
			// The score is the number of unchanged objects that the condition excludes, divided by the number of values that it lists. So
			// "label == x" beats "label in [x, y, z]".
			score := float64(len(unchanged)-len(slicesx.Filter(unchanged, c.holds))) / float64(len(c.values))
			// To break a tie, prefer a label or annotation that none of the unchanged objects has.
			if slicesx.All(unchanged, func(i observation) bool { return c.valueOf(i) == "" }) {
				score *= 1.001
			}
			if score > bestScore {
				best, bestScore = c, score
			}
		}
		if bestScore == 0 {
			break
		}
		conditions, unchanged = append(conditions, best), slicesx.Filter(unchanged, best.holds)
	}
	return conditions, unchanged
}
