package specgen

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// valueSet holds the valid values that the fuzzer tries for one scalar field, the simplest first.
type valueSet struct {
	values []any
	// usual is the number of ordinary values, which an operator is likely to accept. They come first in the slice, and edge cases follow.
	usual int
}

func (p valueSet) pick(random *rand.Rand) any {
	if p.usual > 0 && random.IntN(5) > 0 {
		return p.values[random.IntN(p.usual)]
	}
	return p.values[random.IntN(len(p.values))]
}

func (s *schemaNode) gatherValues() valueSet {
	usual, odd := s.candidateValues()
	validator := validate.NewSchemaValidator(s.schema.ToKubeOpenAPI(), nil, "", strfmt.Default)
	var p valueSet
	add := func(values []any) {
		for _, value := range values {
			known := slices.ContainsFunc(p.values, func(other any) bool { return reflect.DeepEqual(other, value) })
			if !known && validator.Validate(value).IsValid() && s.decodes(value) {
				p.values = append(p.values, value)
			}
		}
	}
	add(usual)
	if len(p.values) < 3 && s.jsonType == stringType && len(s.enum()) == 0 && (s.constraints.Pattern != "" || s.constraints.Format != "") {
		// The values so far were guessed from the field's name, and few of them fit its pattern or format. The guess may be wrong, so add a
		// few strings of every sort, such as image references and host names.
		for _, t := range stringCategories {
			add(anys(t.values[:min(3, len(t.values))]))
		}
		add(anys(formats))
		p.values = p.values[:min(len(p.values), 10)]
	}
	add(s.matchingPattern())
	p.usual = len(p.values)
	if add(odd); len(p.values) == 0 {
		p.values = append(usual, odd...) // none is valid, so keep them all and let the server reject them
	}
	return p
}

func (s *schemaNode) decodes(value any) bool {
	return s.goType == nil || decodeInto(value, reflect.New(s.goType).Interface()) == nil
}

func (s *schemaNode) candidateValues() (usual, odd []any) {
	given := slices.Clone(s.scenarioValues)
	if s.schema.Default.Object != nil {
		given = append(given, s.schema.Default.Object)
	}
	switch enum, samples := s.enum(), s.samples(); {
	case len(enum) > 0:
		return enum, nil
	case s.jsonType == booleanType:
		return []any{true, false}, nil
	case len(samples) > 0:
		return slices.Concat(samples[:min(len(samples), 2*sampleCount)], given), nil
	case s.jsonType == integerType || s.jsonType == numberType:
		return s.numbers(given)
	}
	t := s.guessCategory(given)
	switch {
	case s.jsonType == intOrStringType && (t == nil || t == percentages):
		usual, odd = s.numbers(nil)
		if strings.HasSuffix(strings.ToLower(s.name), "port") {
			return append(usual, "http"), odd
		}
		return slices.Concat(usual, given, anys(percentages.values)), odd
	case t != nil:
		usual, odd = anys(t.values), []any{""}
		if s.jsonType == intOrStringType {
			odd = []any{int64(1), int64(0)}
		}
	default:
		usual, odd = anys(plainWords[:3]), anys(slices.Concat(oddWords, plainWords[3:]))
	}
	for _, length := range []*int64{s.constraints.MinLength, s.constraints.MaxLength} {
		if length != nil && *length <= 1024 {
			odd = append(odd, strings.Repeat("a", int(*length)), strings.Repeat("b", int(*length)))
		}
	}
	return slices.Concat(usual, given, respellings(given), s.quotedWords()), odd
}

func (s *schemaNode) enum() []any {
	listed := slices.Clone(s.constraints.Enum)
	for _, branch := range slices.Concat(s.constraints.AllOf, s.constraints.AnyOf, s.constraints.OneOf) {
		listed = append(listed, branch.Enum...)
	}
	var values []any
	for _, value := range listed {
		if value.Object != nil {
			values = append(values, value.Object)
		}
	}
	return values
}

// guessCategory guesses what sort of string a field holds, such as a duration: from its type, then from its values in the
// scenario, then from its name. It returns nil if it cannot tell.
func (s *schemaNode) guessCategory(given []any) *stringCategory {
	named := categoryOf(s.name)
	if s.isEntry() && s.parent.jsonType == mapType && named != quantities && s.goType != quantityType && s.jsonType == stringType {
		named = nil // this is a value in a map, so s.name is the map's name, which does not say what sort of string the value is
	}
	quantity := s.goType == quantityType || s.jsonType == intOrStringType && strings.Contains(s.constraints.Pattern, "KMGTPE")
	switch {
	case quantity && (named == cpus || named == sizes):
		return named
	case quantity:
		return quantities
	case s.goType == durationType || s.constraints.Format == "duration":
		return durations
	case s.goType == timeType || s.constraints.Format == "date-time":
		return times
	case s.goType == bytesType || s.constraints.Format == "byte":
		return base64Values
	}
	for _, value := range given {
		text, _ := value.(string)
		if _, err := time.ParseDuration(text); err == nil && named != cpus && (named == durations || !strings.HasSuffix(text, "0m")) && text != "0" {
			return durations
		}
		if _, err := resource.ParseQuantity(text); err == nil && strings.HasSuffix(text, "i") {
			return sizes
		}
	}
	return named
}

// respellings returns the given quantities and durations written another way, such as 1000m for 1.
func respellings(given []any) (others []any) {
	for _, value := range given {
		text, _ := value.(string)
		if !strings.ContainsAny(text, "smhikMG") {
			continue
		}
		if d, err := time.ParseDuration(text); err == nil && !strings.HasSuffix(text, "00m") {
			others = append(others, d.String(), fmt.Sprintf("%gs", d.Seconds()))
		} else if q, err := resource.ParseQuantity(text); err == nil {
			others = append(others, q.String(), strconv.FormatFloat(q.AsApproximateFloat64(), 'f', -1, 64))
		}
	}
	return others
}

var (
	quotedWord     = regexp.MustCompile("[\"'`]([A-Za-z0-9/][^\\s\"'`]{0,39})[\"'`]")
	integerLiteral = regexp.MustCompile(`\b\d{1,9}\b`)
)

// celRules returns the CEL rules that may constrain the field.
func (s *schemaNode) celRules() string {
	var text strings.Builder
	for around := s; around != nil; around = around.parent {
		for _, rule := range around.schema.XValidations {
			if around.path == s.path || strings.Contains(rule.Rule, "."+s.name) {
				text.WriteString(rule.Rule + "\n")
			}
		}
	}
	return text.String()
}

// quotedWords returns the words in quotes in the field's CEL rules and description. They are often the only
// record of which values the field accepts.
func (s *schemaNode) quotedWords() (words []any) {
	rules := s.celRules()
	for _, match := range quotedWord.FindAllStringSubmatch(rules+s.schema.Description, 8) {
		// Skip what looks like a host or URL in a description. It may be a real one, which the
		// operator would then call.
		if word := match[1]; strings.Contains(rules, word) || !strings.ContainsAny(word, ".:") {
			words = append(words, word)
			if strings.Contains(rules, "startsWith") {
				words = append(words, word+"alpha")
			}
			if strings.Contains(rules, "endsWith") {
				words = append(words, "alpha"+word)
			}
		}
	}
	return words
}

// objectCountName matches the names of fields whose value is likely to be a number of objects, such as replicas.
var objectCountName = regexp.MustCompile(`(?i)(replicas?|count|size|shards|instances|nodes|members|workers|partitions|servers|parallelism|completions)$`)

// maxObjectCount limits the values tried for a field such as replicas, so that a case does not create hundreds of Pods.
const maxObjectCount = 12

func (s *schemaNode) numbers(given []any) (usual, odd []any) {
	near, far := []float64{1, 2, 3, 0}, []float64{5, 10, 60, 100, 1000}
	if strings.HasSuffix(strings.ToLower(s.name), "port") || strings.HasSuffix(s.name, "ports") {
		near, far = []float64{8080, 80, 443, 30080}, []float64{0, 65535}
	}
	if s.jsonType == numberType {
		near = append(near, 0.5, 0.1)
	}
	for _, value := range given {
		if n, ok := value.(int64); ok {
			near = append(near, float64(n), float64(n+1))
		} else if f, ok := value.(float64); ok {
			near = append(near, f)
		}
	}
	least := 0.0
	if low := s.constraints.Minimum; low != nil {
		least, near = *low, append(near, *low, *low+1, *low+2)
	}
	if high := s.constraints.Maximum; high != nil {
		far = append(far, *high, *high-1, (least+*high)/2)
	}
	for _, digits := range integerLiteral.FindAllString(s.celRules(), 6) {
		n, _ := strconv.ParseFloat(digits, 64) // cannot fail, as the match has nine digits at most
		near = append(near, n, n+1)
	}
	if objectCountName.MatchString(s.name) {
		far = slices.DeleteFunc(far, func(n float64) bool { return n > max(maxObjectCount, least) })
	}
	return s.asNumbers(near), s.asNumbers(far)
}

func (s *schemaNode) asNumbers(numbers []float64) (values []any) {
	for _, n := range numbers {
		if step := s.constraints.MultipleOf; step != nil && *step > 0 {
			n = math.Ceil(n / *step) * *step
		}
		if n == math.Trunc(n) && math.Abs(n) < 1<<53 {
			values = append(values, int64(n))
		} else if s.jsonType == numberType {
			values = append(values, n)
		}
	}
	return values
}

func anys[T any](values []T) []any {
	converted := make([]any, len(values))
	for i, value := range values {
		converted[i] = value
	}
	return converted
}
