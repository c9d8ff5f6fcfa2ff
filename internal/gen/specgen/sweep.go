package specgen

import (
	"iter"
	"math/rand/v2"
	"slices"
)

// maxVariants limits how many values SingleFieldChanges tries for a field that has no enum.
const maxVariants = 10

// SingleFieldChanges yields copies of the scenario's object, each with one field changed. It tries one value for every field, outermost
// fields first, then a second value for each, and so on.
func (s *Space) SingleFieldChanges(random *rand.Rand) iter.Seq[map[string]any] {
	g := &generator{random}
	return func(yield func(map[string]any) bool) {
		// Skip the fields inside a Kubernetes type, such as a Pod template, unless the user gave values to try for them.
		fields := slices.DeleteFunc(slices.Clone(s.fields), func(field *schemaNode) bool { return field.inEmbedded && field.rule == nil })
		random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		slices.SortStableFunc(fields, func(a, b *schemaNode) int { return len(a.nodesFromRoot()) - len(b.nodesFromRoot()) })
		for round := 0; len(fields) > 0; round++ {
			var unfinished []*schemaNode
			for _, field := range fields {
				variants := g.variants(field)
				if round >= len(variants) {
					continue
				}
				unfinished = append(unfinished, field)
				changed := s.setField(g, s.base, field, func(*schemaNode, any) any { return variants[round]() }, setOptions{attempts: 4})
				// changed is nil if the value made the object invalid. Yield that nil only for the first value tried in a field that the
				// scenario leaves unset, so that the caller can count such fields.
				if (changed != nil || round == 0 && len(field.scenarioValues) == 0) && !yield(changed) {
					return
				}
			}
			fields = unfinished
		}
	}
}

// variants returns the values worth trying for a field, those likeliest to cause a loop first.
func (g *generator) variants(s *schemaNode) (variants []func() any) {
	constants := func(values ...any) {
		for _, value := range values {
			variants = append(variants, func() any { return value })
		}
	}
	made := func() any { return g.value(s, 2) }
	sized := func(n int) func() any { return func() any { return g.collection(s, n, 1) } }
	switch {
	case s.rule != nil && s.rule.Generate != nil:
		return slices.Repeat([]func() any{made}, maxVariants)
	case s.rule != nil:
		constants(s.rule.Values...)
		return variants
	case s.scalar():
		values := s.valueSet().values
		constants(values[:min(len(values), max(maxVariants, len(s.enum())))]...)
	case s.entry != nil:
		variants = append(variants, sized(3), s.empty, sized(1), sized(2))
		if s.mayRepeat() {
			variants = append(variants, func() any { return g.withDuplicateItem(s, nil) })
		}
	default:
		variants = append(variants, made, func() any { return g.value(s, 0) }, made, s.empty)
	}
	if len(s.scenarioValues) > 0 && !s.required && !s.isEntry() {
		variants = slices.Insert(variants, 1, func() any { return nil })
	}
	return variants
}

// embeddedFieldsPerObject is how many fields EmbeddedFieldChanges sets in one object. A higher number would need fewer test cases, but
// one field would more often hide another's effect.
const embeddedFieldsPerObject = 12

// EmbeddedFieldChanges varies the Kubernetes types inside a custom resource, such as a Pod template. It yields objects that each set
// several of their fields, until every field has been set. The few fields that are invalid in any workload, such as a template's
// ephemeralContainers, are set in separate objects.
func (s *Space) EmbeddedFieldChanges(random *rand.Rand) iter.Seq[map[string]any] {
	g := &generator{random}
	fill := func(field *schemaNode, _ any) any { return g.value(field, 0) }
	return func(yield func(map[string]any) bool) {
		left := slices.DeleteFunc(slices.Clone(s.fields), func(field *schemaNode) bool { return !field.inEmbedded || len(field.scenarioValues) > 0 })
		for len(left) > 0 {
			// Set fields that are neighbours in the schema. They share the same parent structs and lists, which keeps the object
			// small.
			start := random.IntN(len(left))
			content := s.setField(g, s.base, left[start], fill, setOptions{attempts: 16, allowInvalidEmbedded: true})
			included := []*schemaNode{left[start]}
			if left = slices.Delete(left, start, start+1); content == nil {
				continue
			}
			e := setOptions{attempts: 6}
			if !s.embeddedTypesValid(content) {
				e = setOptions{attempts: 1, allowInvalidEmbedded: true}
			}
			for _, field := range left[start:min(start+4*embeddedFieldsPerObject, len(left))] {
				if e.allowInvalidEmbedded && !inSameEmbeddedList(field, included[0]) || !e.allowInvalidEmbedded && len(included) == embeddedFieldsPerObject {
					break
				}
				if len(field.valuesIn(content)) > 0 {
					continue
				}
				more := s.setField(g, content, field, fill, e)
				if more != nil && !slices.ContainsFunc(included, func(earlier *schemaNode) bool { return len(earlier.valuesIn(more)) == 0 }) {
					content, included = more, append(included, field)
				}
			}
			left = slices.DeleteFunc(left, func(field *schemaNode) bool { return len(field.valuesIn(content)) > 0 })
			if !yield(content) {
				return
			}
		}
	}
}

// inSameEmbeddedList reports whether two fields lie in the same list of a Kubernetes type, such as a Pod template's containers.
func inSameEmbeddedList(a, b *schemaNode) bool {
	nodes := b.nodesFromRoot()
	i := slices.IndexFunc(nodes, func(s *schemaNode) bool { return s.inEmbedded && s.jsonType == listType })
	return i >= 0 && slices.Contains(a.nodesFromRoot(), nodes[i])
}
