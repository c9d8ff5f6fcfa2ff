package specgen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

const (
	// maxSimplerValues limits how many simpler values are tried in place of one scalar.
	maxSimplerValues = 8
	// maxLinkedFields limits how many fields that share a validation rule are tried together while shrinking. Every subset of them is
	// reverted in turn, so the cost is exponential.
	maxLinkedFields = 6
)

// Shrink tries to simplify an object (content) that makes a test fail, in one pass over its fields. It calls keep with each valid
// variation that is simpler, or closer to the original object (origin). If keep returns true, shrinking continues from that variation.
func (s *Space) Shrink(content, origin map[string]any, keep func(map[string]any) bool) {
	usable := s.embeddedTypesValid(content)
	shrinkFields(s.root, content, origin, func(smaller any) bool {
		content := smaller.(map[string]any)
		return s.Accepts(content, nil) && (!usable || s.embeddedTypesValid(content)) && keep(content)
	})
}

// shrink simplifies one field's value in a failing test case. It calls keep with simpler values, and returns the last for which keep
// returned true, meaning that the test still fails. Nil stands for an absent field.
func shrink(s *schemaNode, value, origin any, keep func(any) bool) any {
	if crd.Equal(value, origin) || (origin != nil || !s.isEntry()) && keep(origin) {
		return origin
	}
	if s.rule != nil {
		return firstKept(s.rule.Values, value, keep)
	}
	if origin == nil && s.entry != nil {
		value = shrinkToPlain(s, value, keep)
	}
	switch v := value.(type) {
	case map[string]any:
		before, _ := origin.(map[string]any)
		if s.jsonType == objectType || s.jsonType == mapType {
			return shrinkFields(s, v, before, keep)
		}
		return firstKept(schemalessValues, value, keep)
	case []any:
		if before, _ := origin.([]any); s.jsonType == listType {
			return shrinkItems(s, v, before, keep)
		}
	case int64:
		if s.jsonType == integerType && len(s.enum()) == 0 && !s.inEmbedded {
			return shrinkInteger(v, origin, keep)
		}
	}
	if value == nil || !s.scalar() {
		return value
	}
	values := s.valueSet().values
	return firstKept(values[:min(len(values), maxSimplerValues)], value, keep)
}

// firstKept tries each simpler value in turn, simplest first, and returns the first that the keep callback accepts. It returns the current
// value if none is accepted, or on reaching the current value in the list.
func firstKept(simpler []any, value any, keep func(any) bool) any {
	for _, other := range simpler {
		if crd.Equal(other, value) || keep(other) {
			return other
		}
	}
	return value
}

// shrinkToPlain tries to replace a list or map with a standard one of one to three entries, such as ["alpha", "beta"]. That way,
// failures found with different seeds shrink to the same result.
func shrinkToPlain(s *schemaNode, value any, keep func(any) bool) any {
	if !s.entry.scalar() || s.entry.rule != nil || s.inEmbedded {
		return value
	}
	values, keys := s.entry.valueSet().values, s.likelyMapKeys()
	var plain []any
	for n := range min(len(descend([]any{value}, "")), len(values), len(keys), 3) {
		entries := map[string]any{}
		for i := range n + 1 {
			entries[keys[i]] = values[i]
		}
		if s.jsonType == mapType {
			plain = append(plain, entries)
		} else if list := slices.Clone(values[:n+1]); n < len(value.([]any))-1 || compareTexts(list, value) < 0 {
			plain = append(plain, list)
		}
	}
	if entries, ok := value.(map[string]any); ok && len(plain) == len(entries) && len(plain) > 0 && compareTexts(plain[len(plain)-1], value) > 0 {
		// The largest of the standard maps has as many entries as the current map, and is no simpler, so do not try it.
		plain = plain[:len(plain)-1]
	}
	return firstKept(plain, value, keep)
}

func compareTexts(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }

func shrinkFields(s *schemaNode, fields, origin map[string]any, keep func(any) bool) map[string]any {
	names := slices.Compact(slices.Sorted(slices.Values(append(sortedKeys(fields), sortedKeys(origin)...))))
	try := func(other map[string]any) bool {
		kept := keep(other)
		if kept {
			fields = other
		}
		return kept
	}
	// First try to reset each whole field to its original value. That avoids shrinking inside fields that have nothing to do with the
	// failure.
	for _, name := range names {
		if !crd.Equal(fields[name], origin[name]) {
			try(withField(fields, name, origin[name]))
		}
	}
	// A validation rule may require two fields together, so that neither can be reverted alone. Try them in combinations.
	linked := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return crd.Equal(fields[name], origin[name]) || !s.inValidationRule(name) })
	linked = linked[:min(len(linked), maxLinkedFields)]
	for subset := 1<<len(linked) - 1; subset > 0; subset-- {
		other := fields
		for i, name := range linked {
			if subset>>i&1 == 1 {
				other = withField(other, name, origin[name])
			}
		}
		if !crd.Equal(other, fields) {
			try(other)
		}
	}
	for _, name := range names {
		if child := s.child(name); child != nil && fields[name] != nil {
			shrink(child, fields[name], origin[name], func(smaller any) bool { return try(withField(fields, name, smaller)) })
		}
	}
	if s.jsonType == mapType {
		for _, name := range sortedKeys(fields) {
			free := slices.IndexFunc(s.likelyMapKeys(), func(key string) bool { return key == name || fields[key] == nil && origin[key] == nil })
			if origin[name] == nil && free >= 0 && s.likelyMapKeys()[free] != name {
				try(withField(withField(fields, name, nil), s.likelyMapKeys()[free], fields[name]))
			}
		}
	}
	return fields
}

// inValidationRule reports whether a validation rule (CEL, oneOf or anyOf) may involve the object's field of that name.
func (s *schemaNode) inValidationRule(name string) bool {
	field := s.field(name)
	return field != nil && (len(s.constraints.OneOf)+len(s.constraints.AnyOf) > 0 || strings.Contains(field.celRules(), "."+name))
}

func shrinkItems(s *schemaNode, items, origin []any, keep func(any) bool) []any {
	try := func(other []any) bool {
		kept := keep(other)
		if kept {
			items = other
		}
		return kept
	}
	originOf := func(item any) any {
		if i := slices.IndexFunc(origin, func(other any) bool { return s.sameEntry(other, item) }); i >= 0 {
			return origin[i]
		}
		return nil
	}
	for i := len(items) - 1; i >= 0; i-- {
		if originOf(items[i]) == nil || slices.ContainsFunc(items[:i], func(other any) bool { return crd.Equal(other, items[i]) }) {
			try(append(slices.Clone(items[:i]), items[i+1:]...))
		}
	}
	for i := range items {
		item := items[i]
		shrink(s.entry, item, originOf(item), func(smaller any) bool {
			// Shrink all copies of a duplicated item together, since the duplication may be what causes the failure.
			other := slices.Clone(items)
			for j := range other {
				if crd.Equal(other[j], items[i]) && originOf(item) == nil || j == i {
					other[j] = smaller
				}
			}
			return try(other)
		})
	}
	return items
}

// shrinkInteger moves an integer that fails the test as close to its original value as it can, by bisection. The keep callback reports
// whether the test still fails. If the field was originally unset, the target is zero.
func shrinkInteger(value int64, origin any, keep func(any) bool) int64 {
	good, _ := origin.(int64)
	if origin == nil && (value == 0 || keep(good)) {
		return 0
	}
	step := int64(cmp.Compare(value, good))
	if next := good + step; next == value || keep(next) {
		return next
	}
	for good += step; value-good != step; {
		if middle := good + (value-good)/2; keep(middle) {
			value = middle
		} else {
			good = middle
		}
	}
	return value
}
