package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// fieldValidator validates one field. It holds the field's path, and a pointer to the list that collects the whole object's errors.
type fieldValidator struct {
	path *field.Path
	errs *field.ErrorList
}

func (p fieldValidator) child(name string, more ...string) fieldValidator {
	return fieldValidator{p.path.Child(name, more...), p.errs}
}

func (p fieldValidator) index(i int) fieldValidator { return fieldValidator{p.path.Index(i), p.errs} }

func (p fieldValidator) key(key string) fieldValidator {
	return fieldValidator{p.path.Key(key), p.errs}
}

func (p fieldValidator) add(errs ...*field.Error) { *p.errs = append(*p.errs, errs...) }

func (p fieldValidator) required(detail string) { p.add(field.Required(p.path, detail)) }

func (p fieldValidator) forbidden(detail string) { p.add(field.Forbidden(p.path, detail)) }

func (p fieldValidator) invalid(value any, detail string) {
	p.add(field.Invalid(p.path, value, detail))
}

func (p fieldValidator) duplicate(value any) { p.add(field.Duplicate(p.path, value)) }

func (p fieldValidator) notFound(value any) { p.add(field.NotFound(p.path, value)) }

func (p fieldValidator) tooLong(limit int) { p.add(field.TooLong(p.path, "", limit)) }

// maxLength adds an error if a string is too long, and reports whether the length is within the limit.
func (p fieldValidator) maxLength(value string, limit int) bool {
	if len(value) > limit {
		p.tooLong(limit)
	}
	return len(value) <= limit
}

// requireItems adds an error if a list is empty, and reports whether the list has items.
func (p fieldValidator) requireItems(length int) bool {
	if length == 0 {
		p.required("")
	}
	return length > 0
}

// maxItems adds an error if a list is too long, and reports whether the length is within the limit.
func (p fieldValidator) maxItems(length, limit int) bool {
	if length > limit {
		p.add(field.TooMany(p.path, length, limit))
	}
	return length <= limit
}

// invalidForEach adds an Invalid error for each message that a format check, such as IsDNS1123Label, returned.
func (p fieldValidator) invalidForEach(value any, details []string) {
	for _, detail := range details {
		p.invalid(value, detail)
	}
}

// formatRule checks a string, and returns a message for each problem.
type formatRule = func(value string) []string

func (p fieldValidator) checkFormat(value string, rule formatRule) {
	if details := rule(value); len(details) > 0 {
		p.invalidForEach(value, details)
	}
}

func (p fieldValidator) optionalFormat(value string, rule formatRule) {
	if value != "" {
		p.checkFormat(value, rule)
	}
}

func (p fieldValidator) nilOrFormat(value *string, rule formatRule) {
	if value != nil {
		p.checkFormat(*value, rule)
	}
}

func (p fieldValidator) requiredFormat(value string, rule formatRule) {
	if p.requireValue(value) {
		p.checkFormat(value, rule)
	}
}

// requireValue adds an error if a string is empty, and reports whether the string is set.
func (p fieldValidator) requireValue(value string) bool {
	if value == "" {
		p.required("")
	}
	return value != ""
}

func (p fieldValidator) immutable(value, old any) {
	if differs(value, old) {
		p.invalid(value, "field is immutable")
	}
}

// differs reports whether two values differ. It treats nil and empty as equal, and compares quantities by amount.
func differs(a, b any) bool { return !equality.Semantic.DeepEqual(a, b) }

func oneOf[T ~string](p fieldValidator, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		p.add(field.NotSupported(p.path, value, allowed))
	}
}

func requiredOneOf[T ~string](p fieldValidator, value T, allowed ...T) {
	if p.requireValue(string(value)) {
		oneOf(p, value, allowed...)
	}
}

func nilOrOneOf[T ~string](p fieldValidator, value *T, allowed ...T) {
	if value != nil {
		oneOf(p, *value, allowed...)
	}
}

type integer interface{ ~int | ~int32 | ~int64 }

const mustNotBeNegative = "must be greater than or equal to 0"

func nonNegative[T integer](p fieldValidator, value T) {
	if value < 0 {
		p.invalid(value, mustNotBeNegative)
	}
}

func nilOrNonNegative[T integer](p fieldValidator, value *T) {
	if value != nil {
		nonNegative(p, *value)
	}
}

func nilOrPositive[T integer](p fieldValidator, value *T) {
	if value != nil && *value <= 0 {
		p.invalid(*value, "must be greater than 0")
	}
}

func between[T integer](p fieldValidator, value, low, high T) {
	if value < low || value > high {
		p.invalid(value, fmt.Sprintf("must be between %d and %d, inclusive", low, high))
	}
}

// seenValues holds the values met so far in a short list, to detect duplicates.
type seenValues[T comparable] []T

// seenBefore records a value, and reports whether it was already recorded.
func (s *seenValues[T]) seenBefore(value T) bool {
	if slices.Contains(*s, value) {
		return true
	}
	*s = append(*s, value)
	return false
}

// optionalField is a field's name, and whether the object sets that field.
type optionalField struct {
	name string
	set  bool
}

func countSet(fields ...bool) int {
	count := 0
	for _, set := range fields {
		if set {
			count++
		}
	}
	return count
}

// firstSetField checks mutually exclusive fields, such as a volume's sources. It returns the name of the first field that is
// set, or "", and adds a Forbidden error for each later field that is set.
func (p fieldValidator) firstSetField(detail string, fields ...optionalField) string {
	first := ""
	for _, f := range fields {
		switch {
		case !f.set:
		case first == "":
			first = f.name
		default:
			p.child(f.name).forbidden(detail)
		}
	}
	return first
}

// checkUnique records a value, and adds a Duplicate error if it was already recorded.
func (s *seenValues[T]) checkUnique(p fieldValidator, value T) {
	if s.seenBefore(value) {
		p.duplicate(value)
	}
}

// forbidIfSet adds a Forbidden error for each of the fields that is set.
func (p fieldValidator) forbidIfSet(detail string, fields ...optionalField) {
	for _, f := range fields {
		if f.set {
			p.child(f.name).forbidden(detail)
		}
	}
}
