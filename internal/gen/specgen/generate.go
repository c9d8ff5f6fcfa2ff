package specgen

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// generator makes random values that are likely, but not certain, to be valid. The caller must validate the resulting object.
type generator struct{ random *rand.Rand }

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func pick[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

// value generates a value for a field. Optional fields within the value are set only down to the given depth.
func (g *generator) value(s *schemaNode, depth int) any {
	switch samples := s.samples(); {
	case s.rule != nil && !s.rule.pins():
		return s.rule.value(g.random)
	case s.scalar():
		return s.valueSet().pick(g.random)
	case len(samples) > 0 && (!s.fromGoType || s.inEmbedded || s.embedded != nil || !g.oneIn(4)):
		return pick(g.random, samples)
	case s.jsonType == listType || s.jsonType == mapType:
		return g.collection(s, 1+g.random.IntN(3), depth)
	case s.jsonType == anyType:
		return pick(g.random, schemalessValues)
	case s.fromGoType && !s.inEmbedded && depth > 0:
		if value := g.fillWithGofuzz(s); value != nil {
			return value
		}
	}
	fields := map[string]any{}
	for _, field := range s.fields {
		// Set about half of a small object's optional fields, and a handful of a large one's.
		if field.required || depth > 0 && field.rule == nil && g.oneIn(max(2, len(s.fields)/4)) {
			fields[field.name] = g.value(field, depth-1)
		}
	}
	return fields
}

var schemalessValues = []any{
	map[string]any{}, map[string]any{"alpha": "alpha"},
	map[string]any{"beta": int64(1), "alpha": []any{"beta", "alpha"}, "gamma": map[string]any{"delta": true}},
}

// clampSize clamps a number of entries to the schema's minimum and maximum for the list or map.
func (s *schemaNode) clampSize(n int) int {
	if most := cmp.Or(s.constraints.MaxItems, s.constraints.MaxProperties); most != nil {
		n = min(n, int(*most))
	}
	if least := cmp.Or(s.constraints.MinItems, s.constraints.MinProperties); least != nil {
		n = max(n, int(*least))
	}
	return n
}

// collection generates a list or a map of about n different entries.
func (g *generator) collection(s *schemaNode, n, depth int) any {
	var value any = map[string]any{}
	if s.jsonType == listType {
		value = []any{}
	}
	for range s.clampSize(n) {
		value = g.withNewEntry(s, value, func() any { return g.value(s.entry, depth) })
	}
	return value
}

// withNewEntry returns the list or map with one more entry, and tries to make that entry unique. If it can only generate duplicates, it
// returns a list unchanged, unless the list needs the entry to reach minItems.
func (g *generator) withNewEntry(s *schemaNode, value any, entry func() any) any {
	others, fresh := descend([]any{value}, ""), entry()
	clashes := func(other any) bool { return s.sameEntry(other, fresh) }
	for range 12 {
		if !slices.ContainsFunc(others, clashes) {
			break
		}
		fresh = entry()
	}
	if s.jsonType == mapType {
		entries, _ := value.(map[string]any)
		return withField(entries, g.newMapKey(s, entries), fresh)
	}
	if slices.ContainsFunc(others, clashes) && len(others) >= s.clampSize(0) {
		return value
	}
	return slices.Insert(others, g.random.IntN(len(others)+1), fresh)
}

// sameEntry reports whether two entries are the same item. It compares their x-kubernetes-list-map-keys, or else
// their names, or else the whole values.
func (s *schemaNode) sameEntry(a, b any) bool {
	first, _ := a.(map[string]any)
	second, _ := b.(map[string]any)
	keys := s.schema.XListMapKeys
	if len(keys) == 0 && first["name"] != nil {
		keys = []string{"name"}
	}
	if len(keys) == 0 {
		return crd.Equal(a, b)
	}
	// If either entry omits a key field, such as a port's protocol, assume that the two agree on it: the default may equal the other's
	// value.
	return !slices.ContainsFunc(keys, func(key string) bool {
		return first[key] != nil && second[key] != nil && !crd.Equal(first[key], second[key])
	})
}

// likelyMapKeys returns plausible keys for a map field, such as "cpu" for a map of quantities. The simplest come first.
func (s *schemaNode) likelyMapKeys() []string {
	if s.entry.jsonType == intOrStringType && s.entry.guessCategory(nil) == quantities {
		return []string{"cpu", "memory", "ephemeral-storage"}
	}
	return plainWords
}

func (g *generator) newMapKey(s *schemaNode, taken map[string]any) string {
	keys := s.likelyMapKeys()
	if len(keys) == len(plainWords) && g.oneIn(8) {
		keys = oddKeys
	}
	for _, word := range s.quotedWords() {
		if g.oneIn(4) {
			keys = append([]string{word.(string)}, keys...)
		}
	}
	if i := slices.IndexFunc(keys, func(key string) bool { return taken[key] == nil }); i >= 0 {
		return keys[i]
	}
	return fmt.Sprintf("key-%d", len(taken))
}

// changedValue returns another value for a field, or nil to remove it.
func (g *generator) changedValue(s *schemaNode, old any) any {
	switch {
	case s.rule != nil:
		return g.value(s, 0)
	case old != nil && !s.required && !s.isEntry() && g.oneIn(4):
		return nil
	case s.scalar():
		return g.value(s, 0)
	case g.oneIn(8):
		return s.empty()
	case s.jsonType == listType || s.jsonType == mapType:
		return g.changedCollection(s, old)
	}
	return g.value(s, 1+g.random.IntN(2))
}

func (s *schemaNode) empty() any {
	if s.jsonType == listType {
		return []any{}
	}
	return map[string]any{}
}

func (g *generator) changedCollection(s *schemaNode, old any) any {
	items, _ := old.([]any)
	entries, _ := old.(map[string]any)
	switch choice := g.random.IntN(8); {
	case choice == 0 && s.mayRepeat():
		return g.withDuplicateItem(s, items)
	case choice == 1 && len(items) > 1:
		return slices.Concat(items[1:], items[:1])
	case choice == 2 && len(items) > 1:
		i := g.random.IntN(len(items))
		return slices.Concat(items[:i], items[i+1:])
	case choice == 2 && len(entries) > 0:
		return withField(entries, pick(g.random, slices.Sorted(maps.Keys(entries))), nil)
	case choice < 6 && len(items)+len(entries) > 0:
		for range 1 + g.random.IntN(2) {
			old = g.withNewEntry(s, old, func() any { return g.value(s.entry, 1) })
		}
		return old
	case choice == 7:
		return g.collection(s, 5, 1)
	}
	return g.value(s, 1)
}

func (s *schemaNode) mayRepeat() bool {
	return s.jsonType == listType && (s.schema.XListType == nil || *s.schema.XListType == "atomic") &&
		(s.entry.embedded == nil || s.entry.embedded.allowsDuplicates)
}

func (g *generator) withDuplicateItem(s *schemaNode, items []any) []any {
	if len(items) == 0 {
		items = []any{g.value(s.entry, 1)}
	}
	return append(slices.Clone(items), pick(g.random, items))
}

// fieldEdit changes one nested field of an object, and creates any enclosing objects, lists and maps that are missing.
type fieldEdit struct {
	*generator
	change func(s *schemaNode, old any) any
	// regenerate, if set, is a parent of the edited field. The parent's old value is replaced by a newly generated one, since it might
	// conflict with the edit. If the parent is an entry of a list or map, a new entry is added instead, and the old entries stay.
	regenerate *schemaNode
}

func (p fieldEdit) apply(s *schemaNode, value any, nodes []*schemaNode) any {
	if len(nodes) == 0 {
		return p.change(s, value)
	}
	if value == nil || s == p.regenerate {
		value = p.enclosingValue(s, nodes)
	}
	next, rest := nodes[0], nodes[1:]
	items, _ := value.([]any)
	fields, _ := value.(map[string]any)
	switch {
	case s.jsonType == objectType:
		return withField(fields, next.name, p.apply(next, fields[next.name], rest))
	case len(items)+len(fields) == 0 || next == p.regenerate:
		return p.withNewEntry(s, value, func() any { return p.apply(next, nil, rest) })
	case s.jsonType == mapType:
		key := pick(p.random, slices.Sorted(maps.Keys(fields)))
		return withField(fields, key, p.apply(next, fields[key], rest))
	}
	i := p.deepestMatch(items, rest)
	items = slices.Clone(items)
	if items[i] = p.apply(next, items[i], rest); items[i] == nil {
		return slices.Delete(items, i, i+1)
	}
	return items
}

// enclosingValue generates a value for s, a parent of the field being edited; nodes is the path from s down to that field. It starts from
// the sample value that already has the most levels of that path. If s has no sample values, only its required fields are set.
func (p fieldEdit) enclosingValue(s *schemaNode, nodes []*schemaNode) any {
	samples := s.samples()
	if len(samples) == 0 {
		if s.jsonType == objectType {
			return p.value(s, 0)
		}
		return s.empty()
	}
	sample := samples[p.deepestMatch(samples, nodes)]
	fields, ok := sample.(map[string]any)
	if !ok || s.jsonType != objectType || p.oneIn(2) {
		return sample
	}
	simplest, _ := samples[0].(map[string]any)
	keepSimplest := p.oneIn(2)
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(name string, _ any) bool {
		field := s.field(name)
		return field != nodes[0] && (field == nil || !field.required) && (!keepSimplest || simplest[name] == nil)
	})
	return fields
}

// deepestMatch returns the index of the value that has the most levels of a nested path. For the path a.b.c, a value that has a.b beats one
// that has only a. Ties are broken at random.
func (g *generator) deepestMatch(values []any, nodes []*schemaNode) int {
	best, reached := 0, -1
	for i, start := 0, g.random.IntN(len(values)); i < len(values) && reached < len(nodes); i++ {
		at := (start + i) % len(values)
		steps := 0
		for found := values[at : at+1]; steps < len(nodes); steps++ {
			if found = descend(found, nodes[steps].descendKey()); len(found) == 0 {
				break
			}
		}
		if steps > reached {
			best, reached = at, steps
		}
	}
	return best
}

// withField returns a copy of the map with a field set, or removed if value is nil.
func withField(fields map[string]any, name string, value any) map[string]any {
	copied := make(map[string]any, len(fields)+1)
	maps.Copy(copied, fields)
	if copied[name] = value; value == nil {
		delete(copied, name)
	}
	return copied
}
