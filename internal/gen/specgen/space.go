package specgen

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/gen/kubegen"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// Space is the set of valid variations of one object. It is not safe for concurrent use.
type Space struct {
	base   map[string]any
	schema *crd.Schema
	goType reflect.Type
	root   *schemaNode
	byPath map[string]*schemaNode

	// fields are the fields that can be changed. weights holds the running sum of their weights,
	// for picking one at random.
	fields  []*schemaNode
	weights []float64
	// embedded are the fields of a custom resource that hold a Kubernetes type, such as a PodTemplateSpec. Only the outermost are listed: a
	// Container within that template is not.
	embedded        []*schemaNode
	fieldsWithRules []*schemaNode
	baseErrors      []validationError
	covered         map[*schemaNode]bool
}

// New returns the Space of an object, which generates valid variations of it. schema is nil for a built-in kind, and goType may be nil for
// a custom resource. sections lists the top-level fields to vary besides labels and annotations; nil means all but the status.
func New(base *unstructured.Unstructured, schema *crd.Schema, goType reflect.Type, sections []string) *Space {
	s := &Space{base: base.Object, schema: schema, goType: derefType(goType), byPath: map[string]*schemaNode{}}
	s.root = newSchemaNode(nil, "", s.rootSchema(sections), s.goType, []any{s.base})
	kinds := kubegen.Kinds()
	if i := slices.IndexFunc(kinds, func(k kubegen.Kind) bool { return reflect.TypeOf(k.Empty()).Elem() == s.goType }); i >= 0 {
		s.root.samples = sync.OnceValue(func() []any {
			return generateSamples(func(g kubegen.Gen, _ int) any { return g.Object(kinds[i], base.GetNamespace(), base.GetName()) })
		})
	}
	s.root.walk(func(field *schemaNode) bool {
		if !field.isEntry() {
			s.byPath[field.path] = field
		}
		if field.embedded != nil && !field.inEmbedded && schema != nil {
			s.embedded = append(s.embedded, field)
		}
		return true
	})
	s.baseErrors = slices.Concat(s.serverErrors(s.base, nil), s.serverErrors(s.base, s.base), s.embeddedErrors(s.base))
	s.indexFields()
	return s
}

func (s *Space) rootSchema(sections []string) *structural.Structural {
	var root structural.Structural
	switch {
	case s.schema != nil && !isSchemaless(s.schema.Structural):
		root = *s.schema.Structural
	case s.goType != nil:
		root = *schemaOfType(s.goType)
	default:
		root = *schemaOfValues([]any{s.base})
	}
	root.Properties = maps.Clone(root.Properties)
	maps.DeleteFunc(root.Properties, func(name string, _ structural.Structural) bool {
		return name == "apiVersion" || name == "kind" || name == "status" || sections != nil && !slices.Contains(sections, name)
	})
	if root.Properties == nil {
		root.Properties = map[string]structural.Structural{}
	}
	texts := structural.Structural{Generic: structural.Generic{Type: "object"}}
	texts.AdditionalProperties = &structural.StructuralOrBool{Structural: &structural.Structural{Generic: structural.Generic{Type: "string"}}}
	root.Properties["metadata"] = structural.Structural{
		Generic: structural.Generic{Type: "object"}, Properties: map[string]structural.Structural{"labels": texts, "annotations": texts},
	}
	return &root
}

// indexFields lists the fields that can be changed, and gives each a weight for being picked at random. The custom resource's own
// fields get the most. An embedded Pod template has about a thousand fields, which together get only as much as a few ordinary fields.
func (s *Space) indexFields() {
	s.fields, s.weights = nil, nil
	weightOf, total := map[*schemaNode]float64{nil: 1}, 0.0
	s.root.walk(func(field *schemaNode) bool {
		weight := weightOf[field.parent]
		switch {
		case field.path == "metadata":
			weight *= 0.3
		case field.inEmbedded && !field.isEntry():
			weight *= min(0.5, 1.5/float64(len(field.parent.fields)))
		case len(field.nodesFromRoot()) > 2:
			weight *= 0.8
		}
		weightOf[field] = weight
		if field.rule != nil && field.rule.pins() {
			return false
		}
		// Do not offer the whole spec or metadata as one field to change. Replacing it would lose the scenario's values, which the
		// operator needs to make progress.
		whole := field.parent == nil || field.path == "metadata" || field.parent == s.root && field.jsonType == objectType && len(field.scenarioValues) > 0
		if field.rule != nil || !whole {
			total += weight
			s.fields, s.weights = append(s.fields, field), append(s.weights, total)
		}
		return field.rule == nil
	})
}

// Size is a rough count of the fields that can be changed, or 0 if there are none. A field that is seldom picked counts as less than one.
// The fuzzer uses Size to change more fields at once in a larger object.
func (s *Space) Size() int {
	if len(s.fields) == 0 {
		return 0
	}
	return 1 + int(s.weights[len(s.weights)-1])
}

// Change returns a valid copy of the object in content with one random field changed, or nil if it finds no valid change. Other fields change
// too if validation requires that. If update is true, the API server must also accept the copy as an update of the original.
func (s *Space) Change(random *rand.Rand, content map[string]any, update bool) map[string]any {
	g := &generator{random}
	for try := 0; try < 4 && len(s.fields) > 0; try++ {
		i, _ := slices.BinarySearch(s.weights, random.Float64()*s.weights[len(s.weights)-1])
		if changed := s.setField(g, content, s.fields[i], g.changedValue, setOptions{attempts: 4, update: update}); changed != nil {
			return changed
		}
	}
	return nil
}

type setOptions struct {
	attempts int
	update   bool
	// allowInvalidEmbedded accepts, as a last resort, an object that passes its CRD's validation but holds an invalid Kubernetes type, such
	// as a Pod template that no Deployment would accept.
	allowInvalidEmbedded bool
}

// setField returns a valid copy of the object with one field changed, or nil if every attempt fails.
func (s *Space) setField(g *generator, content map[string]any, field *schemaNode, change func(*schemaNode, any) any, e setOptions) map[string]any {
	var old, lastResort map[string]any
	if e.update {
		old = content
	}
	nodes := field.nodesFromRoot()
	for attempt := range e.attempts {
		p := fieldEdit{generator: g, change: change}
		// The new value may be invalid only in combination with the fields around it. So the third attempt also regenerates the field's
		// parent at random, the fourth its grandparent, and so on.
		if around := nodes[min(1, len(nodes)-1) : len(nodes)-1]; attempt >= 2 && len(around) > 0 {
			p.regenerate = around[len(around)-1-(attempt-2)%min(len(around), 5)]
		}
		changed, _ := p.apply(s.root, content, nodes).(map[string]any)
		changed = s.reapplyRules(g, changed, content, field)
		if crd.Equal(field.valuesIn(changed), field.valuesIn(content)) {
			continue
		}
		usable := s.embeddedTypesValid(changed)
		if !usable && (!e.allowInvalidEmbedded || lastResort != nil) {
			continue
		}
		if changed = s.repair(g, changed, old, field); changed == nil {
			continue
		}
		if usable {
			return changed
		}
		lastResort = changed
	}
	return lastResort
}

// maxRepairs limits how many other fields are changed in trying to make one change valid.
const maxRepairs = 16

// repair changes other fields until the object passes validation, leaving the given field as it is. It tries the fields that the
// validation errors name, and keeps each change that adds no errors. It returns nil if the object stays invalid.
func (s *Space) repair(g *generator, content, old map[string]any, field *schemaNode) map[string]any {
	if !s.keepsPins(content) {
		return nil
	}
	errs, wanted := s.serverErrors(content, old), field.valuesIn(content)
	for try := 0; len(errs) > 0 && try < maxRepairs && s.schema != nil; try++ {
		toRepair := s.fieldToRepair(g, pick(g.random, errs))
		if toRepair == nil || toRepair == field && field.scalar() {
			continue
		}
		remove := !toRepair.required && len(toRepair.valuesIn(content)) > 0 && g.oneIn(2)
		changed, _ := fieldEdit{generator: g, change: func(s *schemaNode, _ any) any {
			if remove {
				return nil
			}
			return g.value(s, 0)
		}}.apply(s.root, content, toRepair.nodesFromRoot()).(map[string]any)
		changed = s.reapplyRules(g, changed, content, toRepair)
		kept := crd.Equal(field.valuesIn(changed), wanted) || len(field.valuesIn(changed)) > 0 && slices.Contains(toRepair.nodesFromRoot(), field)
		if !kept || !s.keepsPins(changed) {
			continue
		}
		if left := s.serverErrors(changed, old); len(left) <= len(errs) && s.embeddedTypesValid(changed) {
			content, errs = changed, left
		}
	}
	if len(errs) > 0 {
		return nil
	}
	return content
}

// fieldToRepair picks a field whose change could fix a validation error.
func (s *Space) fieldToRepair(g *generator, f validationError) *schemaNode {
	at := s.byPath[f.path]
	for path := f.path; at == nil; at = s.byPath[path] {
		path = path[:max(strings.LastIndex(path, "."), 0)]
	}
	var rules strings.Builder
	for around := at; around != nil; around = around.entry {
		for _, rule := range around.schema.XValidations {
			rules.WriteString(rule.Rule)
		}
	}
	var named []*schemaNode
	at.walk(func(field *schemaNode) bool {
		mentioned := field != at && !field.isEntry() && strings.Contains(rules.String(), "."+field.name)
		if mentioned {
			named = append(named, field)
		}
		return mentioned || field == at || field.isEntry()
	})
	if len(named) == 0 {
		named = at.fields
	}
	if len(named) > 0 {
		at = pick(g.random, named)
	}
	ruledAbove := slices.ContainsFunc(at.nodesFromRoot(), func(around *schemaNode) bool { return around != at && around.rule != nil })
	if at == s.root || at.path == "metadata" || ruledAbove {
		return nil
	}
	return at
}

func sortedKeys(fields map[string]any) []string { return slices.Sorted(maps.Keys(fields)) }
