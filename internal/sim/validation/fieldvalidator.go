package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// fieldValidator is the path of a field under validation, and the list that collects its errors.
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

func (p fieldValidator) add(faults ...*field.Error) { *p.errs = append(*p.errs, faults...) }

func (p fieldValidator) required(detail string) { p.add(field.Required(p.path, detail)) }

func (p fieldValidator) forbidden(detail string) { p.add(field.Forbidden(p.path, detail)) }

func (p fieldValidator) invalid(value any, detail string) {
	p.add(field.Invalid(p.path, value, detail))
}

func (p fieldValidator) duplicate(value any) { p.add(field.Duplicate(p.path, value)) }

func (p fieldValidator) notFound(value any) { p.add(field.NotFound(p.path, value)) }

func (p fieldValidator) tooLong(limit int) { p.add(field.TooLong(p.path, "", limit)) }

func (p fieldValidator) maxLength(value string, limit int) bool {
	if len(value) > limit {
		p.tooLong(limit)
	}
	return len(value) <= limit
}

// requireItems requires a list to have an item.
func (p fieldValidator) requireItems(length int) bool {
	if length == 0 {
		p.required("")
	}
	return length > 0
}

// maxItems limits the length of a list.
func (p fieldValidator) maxItems(length, limit int) bool {
	if length > limit {
		p.add(field.TooMany(p.path, length, limit))
	}
	return length <= limit
}

// invalidForEach adds an Invalid error for each message of one of apimachinery's format checks.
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

// seenValues finds repeats in a short list.
type seenValues[T comparable] []T

// seenBefore records a value, and says whether it was there already.
func (s *seenValues[T]) seenBefore(value T) bool {
	if slices.Contains(*s, value) {
		return true
	}
	*s = append(*s, value)
	return false
}

// optionalField is one alternative of a union.
type optionalField struct {
	name string
	set  bool
}

func countSet(members ...bool) int {
	count := 0
	for _, set := range members {
		if set {
			count++
		}
	}
	return count
}

// firstSetField returns the name of the union's first member that is set, or "", and
// forbids the later ones.
func (p fieldValidator) firstSetField(detail string, members ...optionalField) string {
	first := ""
	for _, m := range members {
		switch {
		case !m.set:
		case first == "":
			first = m.name
		default:
			p.child(m.name).forbidden(detail)
		}
	}
	return first
}

// checkUnique refuses a value that was recorded before.
func (s *seenValues[T]) checkUnique(p fieldValidator, value T) {
	if s.seenBefore(value) {
		p.duplicate(value)
	}
}

// forbidIfSet forbids each member that is set.
func (p fieldValidator) forbidIfSet(detail string, members ...optionalField) {
	for _, m := range members {
		if m.set {
			p.child(m.name).forbidden(detail)
		}
	}
}
