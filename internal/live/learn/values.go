package learn

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

// variable is a CEL expression that a learned value may contain, such as request.name, with its value in one observed write.
type variable struct{ expression, value string }

func (s *sample) nameExpression() string {
	if s.operation == "" {
		return "object.metadata.name"
	}
	return "request.name"
}

func (s *sample) namespaceExpression() string {
	if s.operation == "" {
		return "object.metadata.namespace"
	}
	return "request.namespace"
}

func identityVariables(s *sample) []variable {
	return []variable{{s.nameExpression(), s.sent().GetName()}, {s.namespaceExpression(), s.sent().GetNamespace()}}
}

// candidateVariables lists the inputs from which the cluster may have built a string, such as the object's name, its namespace or a label.
// It returns sets of these inputs to try, the likeliest first. One set is empty, for a string that is a constant.
func candidateVariables(i observation) [][]variable {
	identity := identityVariables(i.sample)
	all := [][]variable{identity, identity[:1], identity[1:], nil}
	others := []variable{{"item.name", i.container}, {"object.metadata.?generateName.orValue('')", i.sent().GetGenerateName()}}
	if account, ok := fieldpath.Get(i.before, serviceAccountPath).(string); ok {
		others = append(others, variable{celAccessor("object", serviceAccountPath), account})
	}
	labels := i.sent().GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		others = append(others, variable{celAccessor("object", pathOf("metadata", "labels", key)), labels[key]})
	}
	for _, other := range others {
		all = append(all, []variable{other}, append([]variable{other}, identity...))
	}
	return all
}

// withVariables turns a string into a template, by replacing each variable's value with its expression. If request.name is "web",
// "web-tls" becomes "${request.name}-tls". Only whole words are replaced, so "webhook" stays as it is.
func withVariables(text string, variables []variable) string {
	isWord := func(at int) bool {
		return at >= 0 && at < len(text) && ('a' <= text[at]|0x20 && text[at]|0x20 <= 'z' || '0' <= text[at] && text[at] <= '9')
	}
	var template strings.Builder
	plain := 0
	for at := 0; at < len(text); at++ {
		var longest variable
		for _, v := range variables {
			end := at + len(v.value)
			if len(v.value) > len(longest.value) && strings.HasPrefix(text[at:], v.value) && !isWord(at-1) && (!isWord(end) || !isWord(end-1)) {
				longest = v
			}
		}
		// Put no expression right after a "$", since in a template "$${" is the escape for a literal "${".
		if longest.value != "" && !strings.HasSuffix(text[:at], "$") {
			template.WriteString(escapeTemplate(text[plain:at]) + "${" + longest.expression + "}")
			plain = at + len(longest.value)
			at = plain - 1
		}
	}
	return template.String() + escapeTemplate(text[plain:])
}

func escapeTemplate(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// observedValue is a value that the cluster set in one write, or a field or item nested in that value.
type observedValue struct {
	observation
	value any
}

// templateFinder generalises the values that the cluster gave a field in different writes into one template. For example, "web-tls" in
// the object web and "db-tls" in the object db become "${request.name}-tls".
type templateFinder struct {
	secrets *redact.Secrets
	// varying holds the paths within the value, such as "/env/0/value", whose strings differ even between identical writes. Those strings
	// are taken to be random.
	varying map[string]bool
	// These say whether the template that was last built contains a random value, a timestamp or a redacted credential. Such a template
	// cannot reproduce the observed values exactly.
	random, timestamp, redacted bool
}

func newTemplateFinder(secrets *redact.Secrets, all []observation) *templateFinder {
	type write struct{ place, groupName, container string }
	byWrite := map[write][]observedValue{}
	var walk func(place string, r observedValue)
	walk = func(place string, r observedValue) {
		switch value := r.value.(type) {
		case string:
			key := write{place, r.namespace + "/" + r.groupName, r.container}
			byWrite[key] = append(byWrite[key], r)
		case []any:
			for i, item := range value {
				walk(place+"/"+strconv.Itoa(i), observedValue{r.observation, item})
			}
		case map[string]any:
			for name, field := range value {
				walk(place+"/"+name, observedValue{r.observation, field})
			}
		}
	}
	for _, i := range all {
		walk("", observedValue{i, i.to})
	}
	g := &templateFinder{secrets: secrets, varying: map[string]bool{}}
	repeated := map[string]bool{}
	for key, seen := range byWrite {
		if len(distinct(seen, func(r observedValue) string { return r.value.(string) })) < len(seen) {
			repeated[key.place] = true
		}
		// A string is random if the cluster set it differently for the same input. Two writes count as the same input if they sent the same
		// value, or if the later one sent back what the cluster had set in the earlier one.
		for n, a := range seen {
			if slices.ContainsFunc(seen[:n], func(b observedValue) bool { return deepEqual(a.from, b.from) || deepEqual(a.from, b.to) }) {
				g.varying[key.place] = true
			}
		}
	}
	maps.DeleteFunc(g.varying, func(place string, _ bool) bool { return repeated[place] })
	return g
}

// template returns one value, whose strings may contain expressions such as ${request.name}, that reproduces what the cluster set in every
// one of the observed writes. It returns false if it finds none.
func (g *templateFinder) template(observations []observation) (any, bool) {
	g.random, g.timestamp, g.redacted = false, false, false
	values := make([]observedValue, len(observations))
	for n, i := range observations {
		values[n] = observedValue{i, i.to}
	}
	return g.valueTemplate("", observations[0].path, values)
}

// valueTemplate is the recursive part of templateFinder.template: it finds a template for one map, list or scalar within the values that
// the cluster set. path locates that part in the whole object. place locates it within the value that was set: for an injected container,
// place might be "/env/0/value".
func (g *templateFinder) valueTemplate(place string, path fieldpath.Path, values []observedValue) (_ any, ok bool) {
	inner := func(step fieldpath.Step) []observedValue {
		parts := slices.Clone(values)
		for n, r := range values {
			parts[n].value = fieldpath.Get(r.value, fieldpath.Path{step})
		}
		return parts
	}
	switch first := values[0].value.(type) {
	case map[string]any:
		template := map[string]any{}
		ok = slicesx.All(values, func(r observedValue) bool {
			other, is := r.value.(map[string]any)
			return is && len(other) == len(first)
		})
		if name, named := first["name"].(string); named {
			path = appendStep(path, fieldpath.Step{InList: true, Key: "name", Value: name})
		}
		for name := range first {
			if step := (fieldpath.Step{Field: name}); ok {
				template[name], ok = g.valueTemplate(place+"/"+name, appendStep(path, step), inner(step))
			}
		}
		return template, ok
	case []any:
		template := make([]any, len(first))
		ok = slicesx.All(values, func(r observedValue) bool { other, is := r.value.([]any); return is && len(other) == len(first) })
		for n := 0; n < len(first) && ok; n++ {
			template[n], ok = g.valueTemplate(place+"/"+strconv.Itoa(n), path, inner(fieldpath.Step{InList: true, Index: n}))
		}
		return template, ok
	case string:
		if slicesx.All(values, func(r observedValue) bool { _, is := r.value.(string); return is }) {
			return g.stringTemplate(place, path, values)
		}
	}
	return values[0].value, slicesx.All(values, func(r observedValue) bool { return deepEqual(r.value, values[0].value) })
}

func (g *templateFinder) stringTemplate(place string, path fieldpath.Path, values []observedValue) (string, bool) {
	first := values[0]
	for _, clock := range timeFormats {
		if slicesx.All(values, func(r observedValue) bool { return clock.isNear(r.value.(string), r.at) }) {
			g.timestamp = true
			return clock.template, true
		}
	}
	for n, r := range values {
		if n > 0 && r.value == values[n-1].value {
			continue
		}
		if replacement, hides := redactText(g.secrets, r.kind.GroupKind(), path, r.value.(string)); hides {
			if g.redacted = true; g.varying[place] && replacement != secretPlaceholder {
				g.random = true
				return "${random.substring(0, 16)}", true
			}
			return escapeTemplate(replacement), true
		}
	}
	if g.varying[place] {
		g.random = true
		return randomTemplate(values), true
	}
	for _, variables := range candidateVariables(first.observation) {
		template := withVariables(first.value.(string), variables)
		if slicesx.All(values[1:], func(r observedValue) bool { return r.matchesTemplate(template) }) {
			return template, true
		}
	}
	return "", false
}

var expressionPattern = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// matchesTemplate reports whether the template gives the observed value.
func (r observedValue) matchesTemplate(template string) bool {
	if !strings.Contains(template, "${") {
		return template == r.value
	}
	known := slices.Concat(candidateVariables(r.observation)...)
	return r.value == expressionPattern.ReplaceAllStringFunc(template, func(use string) string {
		if strings.HasPrefix(use, "$$") {
			return use[1:]
		} else if at := slices.IndexFunc(known, func(v variable) bool { return use == "${"+v.expression+"}" }); at >= 0 {
			return known[at].value
		}
		return ""
	})
}

// timeFormat is a format in which a webhook may write the current time, with the template that produces it.
type timeFormat struct {
	template string
	parse    func(string) (time.Time, error)
	format   func(time.Time) string
}

var timeFormats = []timeFormat{
	{"${string(now)}", func(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) }, func(t time.Time) string { return t.Format(time.RFC3339) }},
	{"${string(int(now))}", func(text string) (time.Time, error) {
		seconds, err := strconv.ParseInt(text, 10, 64)
		return time.Unix(seconds, 0), err
	}, func(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }},
}

func (c timeFormat) isNear(text string, at time.Time) bool {
	const skew = 10 * time.Minute
	shown, err := c.parse(text)
	return err == nil && shown.Sub(at).Abs() < skew
}

var wordPattern = regexp.MustCompile(`[A-Za-z0-9]+|[^A-Za-z0-9]+`)

// randomTemplate returns a template for strings that are partly random, such as "token-x7k2p" and "token-9fq4d". It keeps the words that
// all the strings share, and replaces each other word with random characters of the same length.
func randomTemplate(values []observedValue) string {
	const digits = 64
	var split [][]string
	for _, r := range values {
		split = append(split, wordPattern.FindAllString(r.value.(string), -1))
	}
	template, used := "", 0
	for n, word := range split[0] {
		if slicesx.All(split, func(other []string) bool { return n < len(other) && other[n] == word }) && !strings.Contains(word, "$") {
			template += withVariables(word, identityVariables(values[0].sample))
			continue
		}
		if used+len(word) > digits {
			used = 0
		}
		end := min(used+len(word), digits)
		template, used = template+fmt.Sprintf("${random.substring(%d, %d)}", used, end), end
	}
	if used == 0 {
		return template + "${random.substring(0, 5)}"
	}
	return template
}
