package fuzz

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/harness/platform"
	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/run/stages"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

// loadedScenario is the user's scenario with its manifests loaded. Its methods check that a fuzz case is valid, and apply the case's
// changes to the scenario.
type loadedScenario struct {
	base     harness.Scenario
	plan     *engine.Plan
	editable []*editableObject
	inputs   casefile.Inputs
	// platforms are the platform behaviours that cases may add, the simplest first.
	platforms []platform.Behavior
	children
}

func loadScenario(base harness.Scenario, s *settings) (sc *loadedScenario, err error) {
	base.Backend = harness.Backend(gotest.Backend(string(base.Backend)))
	sc = &loadedScenario{base: base, platforms: s.platforms}
	if sc.plan, err = stages.Plan(base); err != nil {
		return nil, err
	}
	sc.base.Start = sc.plan.Start // Pin the start time, whose default would change each hour.
	if sc.editable, err = findEditableObjects(sc.plan); err != nil {
		return nil, err
	}
	sc.inputs = inputsOf(sc.plan, sc.editable)
	for _, option := range s.fields {
		if err := option.apply(sc.editable); err != nil {
			return nil, err
		}
	}
	if sc.platforms == nil {
		sc.platforms = platform.Variants()
	}
	for i, given := range sc.platforms {
		if err := behavior.Behavior(given).Parts().Err; err != nil {
			return nil, fmt.Errorf("Platforms: %w", err)
		}
		if given.String() == "" {
			return nil, fmt.Errorf("Platforms: behaviour %d is empty; make it with a function of package platform", i+1)
		}
	}
	return sc, nil
}

func (sc *loadedScenario) scenarioPlatforms() (names []string) {
	for _, behavior := range sc.base.Platform {
		names = append(names, behavior.String())
	}
	return names
}

// findEditable returns the scenario's object that ref names, or nil. A fuzz case can add a renamed copy of an object; for such a copy,
// findEditable returns the original.
func (sc *loadedScenario) findEditable(c casefile.Case, ref casefile.Ref) *editableObject {
	if i := objectIndex(c, ref); i >= 0 {
		ref = cmp.Or(c.Objects[i].CopyOf, ref)
	}
	if i := slices.IndexFunc(sc.editable, func(s *editableObject) bool { return s.ref == ref }); i >= 0 {
		return sc.editable[i]
	}
	return nil
}

func objectIndex(c casefile.Case, ref casefile.Ref) int {
	return slices.IndexFunc(c.Objects, func(o casefile.Object) bool { return o.Object == ref })
}

// contentAfter returns an object as it would be after the first few steps of a fuzz case; steps says how many. If the case made the object
// by copying another, the result still has the original's name.
func (sc *loadedScenario) contentAfter(c casefile.Case, ref casefile.Ref, steps int) map[string]any {
	start := sc.findEditable(c, ref).Object.Object
	if i := objectIndex(c, ref); i >= 0 {
		start = casefile.Merge(start, c.Objects[i].Patch)
	}
	content := start
	for _, step := range c.Steps[:steps] {
		if step.Object == ref && step.Do == casefile.Create {
			content = start
		} else if step.Object == ref {
			content = casefile.Merge(content, step.Patch)
		}
	}
	return content
}

// withContent returns a copy of the case in which the object starts with the given content.
func (sc *loadedScenario) withContent(c casefile.Case, ref casefile.Ref, content map[string]any) casefile.Case {
	c = c.Clone()
	i := objectIndex(c, ref)
	if i < 0 {
		i, c.Objects = len(c.Objects), append(c.Objects, casefile.Object{Object: ref})
	}
	c.Objects[i].Patch = casefile.Diff(sc.findEditable(c, ref).Object.Object, content)
	c.Objects = slices.DeleteFunc(c.Objects, func(o casefile.Object) bool { return len(o.Patch) == 0 && o.CopyOf == "" })
	return c
}

func (sc *loadedScenario) object(c casefile.Case, ref casefile.Ref) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(sc.contentAfter(c, ref, 0))}
	_, namespace, name := ref.Parts()
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// checkReferences returns an error if a saved case refers to something that the scenario does not have.
func (sc *loadedScenario) checkReferences(c casefile.Case) error {
	var refs []casefile.Ref
	for _, o := range c.Objects {
		refs = append(refs, cmp.Or(o.CopyOf, o.Object), o.Object)
	}
	for _, step := range c.Steps {
		refs = append(refs, step.Object)
	}
	for _, ref := range refs {
		if ref != "" && sc.findEditable(c, ref) == nil {
			return fmt.Errorf("the scenario has no %s", ref)
		}
	}
	for _, o := range c.Objects {
		if sc.findEditable(c, o.Object).child {
			return fmt.Errorf("%s is no starting object, so only a step can change it", o.Object)
		}
	}
	for _, step := range c.Steps {
		if step.Do == casefile.Create && sc.findEditable(c, step.Object).child {
			return fmt.Errorf("%s is no starting object, so it cannot be created again", step.Object)
		}
	}
	_, err := sc.behaviors(c)
	return err
}

func (sc *loadedScenario) behaviors(c casefile.Case) ([]platform.Behavior, error) {
	behaviors := slices.Clone(sc.base.Platform)
	for _, name := range c.Platform {
		named := func(b platform.Behavior) bool { return b.String() == name }
		if slices.ContainsFunc(behaviors, named) {
			continue
		}
		if i := slices.IndexFunc(sc.platforms, named); i >= 0 {
			behaviors = append(behaviors, sc.platforms[i])
			continue
		}
		behavior, err := platform.Parse(name)
		if err != nil {
			return nil, err
		}
		behaviors = append(behaviors, behavior)
	}
	return behaviors, nil
}

// isValid reports whether the API server would accept each of the case's objects and steps.
func (sc *loadedScenario) isValid(c casefile.Case) bool {
	for _, o := range c.Objects {
		if space := sc.findEditable(c, o.Object).space; space != nil && !space.Accepts(sc.contentAfter(c, o.Object, 0), nil) {
			return false
		}
	}
	for i, step := range c.Steps {
		if !step.Do.HasObject() {
			continue
		}
		s := sc.findEditable(c, step.Object)
		if s == nil || isDeletedAfter(c.Steps[:i], step.Object) != (step.Do == casefile.Create) {
			return false
		}
		if step.Do == casefile.Patch && s.space != nil && !s.space.Accepts(sc.contentAfter(c, step.Object, i+1), sc.contentAfter(c, step.Object, i)) {
			return false
		}
	}
	return true
}

// caseHash returns a hash by which duplicate cases are found. It hashes objects as the API server would store them, so spelling
// out a default does not make a new case.
func (sc *loadedScenario) caseHash(c casefile.Case) [sha256.Size]byte {
	rest := c
	rest.Objects = nil
	texts := []string{rest.String()}
	for _, o := range c.Objects {
		s := sc.findEditable(c, o.Object)
		if stored := s.space.StoredJSON(sc.contentAfter(c, o.Object, 0)); o.CopyOf != "" || stored != s.space.StoredJSON(s.Object.Object) {
			texts = append(texts, string(o.Object)+stored)
		}
	}
	slices.Sort(texts)
	return sha256.Sum256(fmt.Append(nil, texts))
}

func isDeletedAfter(steps []casefile.Step, ref casefile.Ref) bool {
	for _, step := range slices.Backward(steps) {
		if step.Object == ref {
			return step.Do == casefile.Delete
		}
	}
	return false
}

func (sc *loadedScenario) hasBinary() bool {
	return slices.ContainsFunc(sc.plan.Candidates, func(p candidate.Program) bool { return p.External })
}
