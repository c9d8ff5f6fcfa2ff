package fuzz

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
)

// mutator makes small random changes to fuzz cases. A case is a variation of the scenario, such as an edited spec or an added platform.
type mutator struct {
	*loadedScenario
	// mutations lists the changes to choose from. A change that should be chosen more often is listed several times.
	mutations []mutation
	// varied lists the objects whose fields may change. An object that should be chosen more
	// often is listed several times.
	varied []*editableObject
	// deletable are the objects worth deleting: those that an operator is likely to watch.
	deletable []*editableObject
	// addablePlatforms names the platforms that do not conflict with the scenario's own.
	addablePlatforms []string
	// lateCasesAllowed enables two mutations: deleting with foreground propagation, and copying a custom resource to another namespace under
	// the same name. Both often cause loops that would hide rarer ones, so they are disabled early in a search.
	lateCasesAllowed bool
}

// mutation makes one random change to a case. If the change is not possible, the case is returned as it was.
type mutation func(*rand.Rand, casefile.Case) casefile.Case

const maxSteps = 4

func newMutator(sc *loadedScenario, varied []Dimension) *mutator {
	m := &mutator{loadedScenario: sc}
	var custom, builtIn []*editableObject
	for _, s := range sc.editable {
		if s.space != nil && s.custom {
			custom = append(custom, s)
		} else if s.space != nil {
			builtIn = append(builtIn, s)
		}
	}
	// Weight the list so that three changes in four go to custom resources.
	m.varied = append(slices.Repeat(custom, max(1, 3*len(builtIn)/max(1, len(custom)))), builtIn...)
	m.varied = slices.DeleteFunc(m.varied, func(s *editableObject) bool { return s.space.Size() == 0 })
	m.deletable = append(slices.Clone(custom), slices.DeleteFunc(builtIn, func(s *editableObject) bool {
		return s.Object.Object["spec"] == nil && len(custom) > 0 || s.GetKind() == "Namespace"
	})...)
	for _, behavior := range sc.platforms {
		if slices.Contains(varied, Clusters) && canCombine(behavior.String(), sc.scenarioPlatforms()) {
			m.addablePlatforms = append(m.addablePlatforms, behavior.String())
		}
	}
	for _, kind := range []struct {
		dimension Dimension
		weight    int
		move      mutation
	}{
		{Specs, 13, m.changeField}, {Specs, 1, m.addCopy}, {Clusters, 9, m.addPlatform},
		{Histories, 3, m.addEdit}, {Histories, 1, m.addUndo}, {Histories, 1, m.addDeletion}, {Histories, 1, m.addRestart},
		{Histories, 2, m.addChildChange}, {Histories, 1, m.addUpgrade},
		{Schedules, 2, m.addFault}, {Schedules, 1, m.reseed},
	} {
		if slices.Contains(varied, kind.dimension) {
			m.mutations = append(m.mutations, slices.Repeat([]mutation{kind.move}, kind.weight)...)
		}
	}
	return m
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// pickObject picks one of the objects at random. If the case has a copy of that object, the returned Ref names
// the copy half of the time.
func (m *mutator) pickObject(random *rand.Rand, c casefile.Case, editable []*editableObject) (*editableObject, casefile.Ref) {
	if len(editable) == 0 {
		return nil, ""
	}
	s := pick(random, editable...)
	if i := slices.IndexFunc(c.Objects, func(o casefile.Object) bool { return o.CopyOf == s.ref }); i >= 0 && random.IntN(2) == 0 {
		return s, c.Objects[i].Object
	}
	return s, s.ref
}

func (m *mutator) changeField(random *rand.Rand, c casefile.Case) casefile.Case {
	s, ref := m.pickObject(random, c, m.varied)
	if s == nil {
		return c
	}
	content := s.space.Change(random, m.contentAfter(c, ref, 0), false)
	if content == nil {
		return c
	}
	if changed := m.withContent(c, ref, content); len(c.Steps) == 0 || m.isValid(changed) {
		return changed
	}
	return c
}

// copyRefs returns the names to try for a copy of a custom resource, the simplest first. The long names make the operator truncate
// a child's name or a label value.
func copyRefs(s *editableObject, withOtherNamespace bool) []casefile.Ref {
	kind, namespace, name := s.ref.Parts()
	prefix := copyNamePrefix(name)
	refs := []casefile.Ref{casefile.NewRef(kind, namespace, prefix+"-2")}
	for _, length := range []int{52, 63, 80} {
		refs = append(refs, casefile.NewRef(kind, namespace, prefix+"-"+strings.Repeat("x", length-len(prefix)-1)))
	}
	if withOtherNamespace && s.namespaced {
		refs = append(refs, casefile.NewRef(kind, "other", name))
	}
	return refs
}

func copyNamePrefix(name string) string { return name[:min(len(name), 40)] }

func (m *mutator) addCopy(random *rand.Rand, c casefile.Case) casefile.Case {
	s, _ := m.pickObject(random, c, m.varied)
	if s == nil || !s.custom {
		return c
	}
	refs := copyRefs(s, m.lateCasesAllowed)
	return m.withCopy(c, s, pick(random, append(refs, refs[0], refs[0])...))
}

func (m *mutator) withCopy(c casefile.Case, s *editableObject, ref casefile.Ref) casefile.Case {
	if m.findEditable(c, ref) != nil {
		return c
	}
	content := m.contentAfter(c, s.ref, 0)
	c = c.Clone()
	c.Objects = append(c.Objects, casefile.Object{Object: ref, CopyOf: s.ref})
	return m.withContent(c, ref, content)
}

// addPlatform adds a random platform to the case, and removes the case's platforms that conflict with the new one.
func (m *mutator) addPlatform(random *rand.Rand, c casefile.Case) casefile.Case {
	if len(m.addablePlatforms) == 0 {
		return c
	}
	// Choose the platform first and its settings second, so that a platform with many settings is not chosen more often.
	var families []string
	for _, name := range m.addablePlatforms {
		families = append(families, platformBaseName(name))
	}
	chosen := pick(random, slices.Compact(families)...)
	settings := slices.DeleteFunc(slices.Clone(m.addablePlatforms), func(name string) bool { return platformBaseName(name) != chosen })
	name := pick(random, append(settings, settings[0])...)
	c.Platform = append(slices.DeleteFunc(slices.Clone(c.Platform), func(other string) bool { return !canCombine(name, []string{other}) }), name)
	slices.Sort(c.Platform)
	return c
}

func withSteps(c casefile.Case, steps ...casefile.Step) casefile.Case {
	if len(c.Steps)+len(steps) <= maxSteps {
		c.Steps = slices.Concat(c.Steps, steps)
	}
	return c
}

func (m *mutator) withEdit(c casefile.Case, ref casefile.Ref, content map[string]any) casefile.Case {
	if content == nil || isDeletedAfter(c.Steps, ref) {
		return c
	}
	old := m.contentAfter(c, ref, len(c.Steps))
	patch := casefile.Diff(old, content)
	if space := m.findEditable(c, ref).space; space == nil || space.StoredJSON(content) == space.StoredJSON(old) || !space.Accepts(content, old) {
		return c
	}
	return withSteps(c, casefile.Step{Do: casefile.Patch, Object: ref, Patch: patch})
}

func (m *mutator) addEdit(random *rand.Rand, c casefile.Case) casefile.Case {
	s, ref := m.pickObject(random, c, m.varied)
	if s == nil {
		return c
	}
	return m.withEdit(c, ref, s.space.Change(random, m.contentAfter(c, ref, len(c.Steps)), true))
}

// addUndo adds a step that restores an edited object to its original form. That exercises the operator's clean-up code, which is rarely
// tested.
func (m *mutator) addUndo(random *rand.Rand, c casefile.Case) casefile.Case {
	if len(m.changedObjects(c)) == 0 {
		c = m.addEdit(random, c)
	}
	s, ref := m.pickObject(random, c, m.changedObjects(c))
	if s == nil {
		return c
	}
	return m.withEdit(c, ref, s.Object.Object)
}

const (
	foreground = "Foreground"
	orphan     = "Orphan"
)

func (m *mutator) addDeletion(random *rand.Rand, c casefile.Case) casefile.Case {
	s, ref := m.pickObject(random, c, m.deletable)
	if s == nil || isDeletedAfter(c.Steps, ref) {
		return c
	}
	propagation := pick(random, "", "", orphan, foreground)
	if propagation == foreground && !m.lateCasesAllowed {
		propagation = ""
	}
	return withDeletion(c, ref, propagation, random.IntN(2) == 0)
}

func withDeletion(c casefile.Case, ref casefile.Ref, propagation string, createAgain bool) casefile.Case {
	steps := []casefile.Step{{Do: casefile.Delete, Object: ref, Propagation: propagation}}
	if createAgain {
		steps = append(steps, casefile.Step{Do: casefile.Create, Object: ref})
	}
	return withSteps(c, steps...)
}

func (m *mutator) addRestart(_ *rand.Rand, c casefile.Case) casefile.Case {
	return withSteps(c, casefile.Step{Do: casefile.Restart})
}

func (m *mutator) addChildChange(random *rand.Rand, c casefile.Case) casefile.Case {
	if len(m.childChanges) == 0 {
		return c
	}
	if step := pick(random, m.childChanges...); !isDeletedAfter(c.Steps, step.Object) {
		return withSteps(c, step)
	}
	return c
}

// addUpgrade adds two steps to a case: a simulated operator upgrade, which renames the operator's field managers, and an edit of an object.
// The edit is needed because a server-side apply conflicts with the old manager only when it changes a value.
func (m *mutator) addUpgrade(random *rand.Rand, c casefile.Case) casefile.Case {
	if len(m.applyManagers) == 0 {
		return c
	}
	return m.addEdit(random, withSteps(c, casefile.Step{Do: casefile.Upgrade}))
}

var cacheLags = []casefile.Duration{
	casefile.Duration(100 * time.Millisecond), casefile.Duration(time.Second), casefile.Duration(5 * time.Second),
}

func (m *mutator) addFault(random *rand.Rand, c casefile.Case) casefile.Case {
	f := &c.Faults
	if random.IntN(5) >= 2 {
		*pick(random, &f.Conflicts, &f.ServerErrors, &f.Restarts) = pick(random, 1, 2, 5)
	} else if m.plan.Virtual() {
		f.CacheLag = pick(random, cacheLags...)
	} else {
		f.CacheLag = cacheLags[0]
	}
	return c
}

func (m *mutator) reseed(random *rand.Rand, c casefile.Case) casefile.Case {
	c.Seed = new(1 + random.Uint64N(9999))
	return c
}
