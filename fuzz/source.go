package fuzz

import (
	"crypto/sha256"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/gen/specgen"
)

// caseSource generates the cases (variations of the scenario) that a search runs. It alternates between three methods: making one
// change at a time, making many random changes at once, and mutating an earlier case in which the operator made a new type of write.
type caseSource struct {
	*mutator
	settings *settings
	random   *rand.Rand
	// rotation lists the generators that take turns to supply the next case, and position counts the turns taken so far. On the turn of
	// a nil or exhausted generator, a random case is used instead.
	rotation []*sweep
	position int
	// platformQueue holds copies of earlier cases with platforms added, which tryOnPlatforms has queued to run. Until it is empty, every
	// second case comes from this queue.
	platformQueue []casefile.Case
	tookFromQueue bool
	// corpus holds the cases that converged and showed something new: a type of write or requeue that the operator had not made in any
	// earlier case. Many random cases are made by changing one of these.
	corpus    []casefile.Case
	generated map[[sha256.Size]byte]bool
	// fieldsWithoutValue counts the fields for which no valid value could be generated.
	fieldsWithoutValue int
}

// sweep is a generator for a finite list of cases, such as one case for each platform.
type sweep struct {
	next func() (casefile.Case, bool)
	stop func()
}

// maxDuplicatesInARow is how many duplicate cases may be generated in a row before the search concludes that it has tried them all.
const maxDuplicatesInARow = 300

func newCaseSource(m *mutator, s *settings, seed uint64) *caseSource {
	src := &caseSource{mutator: m, settings: s, random: rand.New(rand.NewPCG(seed, uint64(s.shard))), generated: map[[sha256.Size]byte]bool{}}
	src.isNew(casefile.Case{})
	// A search may be split into shards, as for parallel CI jobs. Every shard generates the same lists of cases from the same seed, and
	// runs only its own share of each list.
	streams := uint64(0)
	start := func(cases func(*rand.Rand) iter.Seq[casefile.Case]) *sweep {
		streams++
		return src.shardOf(cases(rand.New(rand.NewPCG(seed, 1<<32+streams))))
	}
	platforms, singleFields, copiesAndFaults := start(src.platformCases), start(src.singleFieldCases), start(src.copyDeletionAndFaultCases)
	src.rotation = []*sweep{platforms, singleFields, platforms, nil, singleFields, copiesAndFaults, platforms, start(src.embeddedFieldCases), nil, singleFields, start(src.editAndRevertCases), start(src.childChangeCases), nil}
	return src
}

func (s *caseSource) shardOf(cases iter.Seq[casefile.Case]) *sweep {
	next, stop := iter.Pull(func(yield func(casefile.Case) bool) {
		i := 0
		for c := range cases {
			if i++; (i-1)%s.settings.shards == s.settings.shard && !yield(c) {
				return
			}
		}
	})
	return &sweep{next, stop}
}

func (s *caseSource) close() {
	for _, turn := range s.rotation {
		if turn != nil {
			turn.stop()
		}
	}
}

// next returns a case that has not been tried yet, or false if it cannot find one.
func (s *caseSource) next() (casefile.Case, bool) {
	for s.tookFromQueue = !s.tookFromQueue; s.tookFromQueue && len(s.platformQueue) > 0; {
		c := s.platformQueue[0]
		if s.platformQueue = s.platformQueue[1:]; s.isNew(c) {
			return c, true
		}
	}
	for range maxDuplicatesInARow {
		turn := s.rotation[s.position%len(s.rotation)]
		s.position++
		c, ok := casefile.Case{}, false
		if turn != nil {
			c, ok = turn.next()
		}
		if !ok {
			c = s.randomCase()
		}
		if s.isNew(c) {
			return c, true
		}
	}
	return casefile.Case{}, false
}

func (s *caseSource) isNew(c casefile.Case) bool {
	key := s.caseHash(c)
	known := s.generated[key]
	s.generated[key] = true
	return !known
}

func (s *caseSource) varies(d Dimension) bool { return slices.Contains(s.settings.varied, d) }

// randomCase makes a few random changes to the scenario, or to an earlier case from s.corpus. One time in three, it also changes many
// fields and adds several platforms at once, since some loops need such a combination.
func (s *caseSource) randomCase() (c casefile.Case) {
	random := s.random
	mutations := 1 + random.IntN(3)
	switch choice := random.IntN(6); {
	case choice < 2:
		if s.varies(Specs) && len(s.varied) > 0 {
			for range 2 + random.IntN(min(s.varied[0].space.Size(), 16)+1) {
				c = s.changeField(random, c)
			}
		}
		for range random.IntN(5) {
			c = s.addPlatform(random, c)
		}
		mutations--
	case choice < 5 && len(s.corpus) > 0:
		// Start from an earlier case. Pick two at random, favouring recent ones, and keep the one that runs faster. Otherwise repeated
		// mutation would make the cases ever larger and slower.
		recent := func() casefile.Case { return s.corpus[max(random.IntN(len(s.corpus)), random.IntN(len(s.corpus)))] }
		c = slices.MinFunc([]casefile.Case{recent(), recent()}, func(a, b casefile.Case) int { return cost(a) - cost(b) })
	default:
		mutations++
	}
	for range mutations {
		c = pick(random, s.mutations...)(random, c)
	}
	return c
}

// cost estimates how long a case takes to run, relative to other cases. The cluster must settle again after every step, so the number
// of steps multiplies the work that the case's objects, platforms and replicas cause.
func cost(c casefile.Case) int {
	actors := 2 + 2*len(c.Objects) + len(c.Platform)
	if c.SecondReplica {
		actors *= 2
	}
	return actors * (1 + len(c.Steps))
}

// platformCases yields one case for each platform with its default settings. It then yields one for each variant of a platform, such as an
// injector that is set to opt-in.
func (s *caseSource) platformCases(random *rand.Rand) iter.Seq[casefile.Case] {
	var usual, others []casefile.Case
	for i, name := range s.addablePlatforms {
		if c := (casefile.Case{Platform: []string{name}}); i == 0 || platformBaseName(name) != platformBaseName(s.addablePlatforms[i-1]) {
			usual = append(usual, c)
		} else {
			others = append(others, c)
		}
	}
	random.Shuffle(len(usual), func(i, j int) { usual[i], usual[j] = usual[j], usual[i] })
	return slices.Values(append(usual, others...))
}

// tryOnPlatforms queues copies of a case, so that the case runs on every platform. It is called when the case makes the operator create a
// new sort of object, which some platform may mutate.
func (s *caseSource) tryOnPlatforms(c casefile.Case) {
	// To save time, compatible add-ons such as sidecar injectors share one copy of the case. A distribution such as GKE gets a copy to
	// itself, since it may reject the workload.
	var addOns, distributions [][]string
	for i, name := range s.addablePlatforms {
		switch fitting := slices.IndexFunc(addOns, func(group []string) bool { return len(group) < maxAddOnsPerCase && canCombine(name, group) }); {
		case i > 0 && platformBaseName(name) == platformBaseName(s.addablePlatforms[i-1]):
		case isDistribution(name):
			distributions = append(distributions, []string{name})
		case fitting < 0:
			addOns = append(addOns, []string{name})
		default:
			addOns[fitting] = append(addOns[fitting], name)
		}
	}
	for _, group := range slices.Concat(addOns, distributions) {
		queued := c
		queued.Platform = slices.Concat(group, slices.DeleteFunc(slices.Clone(c.Platform), func(own string) bool { return !canCombine(own, group) }))
		slices.Sort(queued.Platform)
		s.platformQueue = append(s.platformQueue, queued)
	}
}

const maxAddOnsPerCase = 6

// objectCases yields one case for each variation of each object. The parameter "of" generates an object's variations, and "build" turns
// a variation into a case. The objects take turns, and custom resources get more turns than built-in kinds.
func (s *caseSource) objectCases(d Dimension, of func(*specgen.Space) iter.Seq[map[string]any], build func(*editableObject, map[string]any) casefile.Case) iter.Seq[casefile.Case] {
	return func(yield func(casefile.Case) bool) {
		if !s.varies(d) {
			return
		}
		pulls := map[*editableObject]func() (map[string]any, bool){}
		for _, object := range s.varied {
			if pulls[object] == nil {
				next, stop := iter.Pull(of(object.space))
				defer stop()
				pulls[object] = next
			}
		}
		for more := true; more; {
			more = false
			for _, object := range s.varied {
				content, ok := pulls[object]()
				if more = more || ok; content != nil && !yield(build(object, content)) {
					return
				}
				if ok && content == nil && d == Specs && object.custom {
					s.fieldsWithoutValue++
				}
			}
		}
	}
}

func (s *caseSource) startingAs(object *editableObject, content map[string]any) casefile.Case {
	return s.withContent(casefile.Case{}, object.ref, content)
}

func (s *caseSource) singleFieldCases(random *rand.Rand) iter.Seq[casefile.Case] {
	return s.objectCases(Specs, func(space *specgen.Space) iter.Seq[map[string]any] { return space.SingleFieldChanges(random) }, s.startingAs)
}

func (s *caseSource) embeddedFieldCases(random *rand.Rand) iter.Seq[casefile.Case] {
	return s.objectCases(Specs, func(space *specgen.Space) iter.Seq[map[string]any] { return space.EmbeddedFieldChanges(random) }, s.startingAs)
}

// editAndRevertCases yields cases that change one field after the cluster has settled, and then change it back.
func (s *caseSource) editAndRevertCases(random *rand.Rand) iter.Seq[casefile.Case] {
	return s.objectCases(Histories, func(space *specgen.Space) iter.Seq[map[string]any] { return space.SingleFieldChanges(random) },
		func(object *editableObject, content map[string]any) casefile.Case {
			return s.withEdit(s.withEdit(casefile.Case{}, object.ref, content), object.ref, object.Object.Object)
		})
}

// childChangeCases yields cases in which someone else changes an object that the operator created, as by deleting it or removing its
// labels. Each case makes one such change.
func (s *caseSource) childChangeCases(*rand.Rand) iter.Seq[casefile.Case] {
	return func(yield func(casefile.Case) bool) {
		for _, step := range s.childChanges {
			if !s.varies(Histories) || !yield(casefile.Case{Steps: []casefile.Step{step}}) {
				return
			}
		}
	}
}

// copyDeletionAndFaultCases yields cases that each do one thing: add a copy of a custom resource, delete an object, inject a fault, or
// run a second replica of the operator.
func (s *caseSource) copyDeletionAndFaultCases(*rand.Rand) iter.Seq[casefile.Case] {
	var none casefile.Case
	var cases []casefile.Case
	for _, object := range s.deletable {
		if s.canCopy(object) {
			for _, ref := range copyRefs(object, false) {
				cases = append(cases, s.withCopy(none, object, ref))
			}
		}
		if s.varies(Histories) {
			cases = append(cases, withDeletion(none, object.ref, "", true), withDeletion(none, object.ref, orphan, true))
		}
	}
	if s.varies(Schedules) {
		lag := cacheLags[0]
		if s.plan.Virtual() {
			lag = cacheLags[1]
		}
		for _, faults := range []casefile.Faults{{CacheLag: lag}, {Conflicts: 2}, {Restarts: 2}, {ServerErrors: 2}} {
			cases = append(cases, casefile.Case{Faults: faults})
		}
	}
	// A binary gets no second replica, which would need ports and a Deployment of its own.
	if s.varies(Histories) && !s.hasBinary() {
		cases = append(cases, casefile.Case{SecondReplica: true})
	}
	return slices.Values(cases)
}

// allowLateCases enables two sorts of case that are held back at the start of a search: deleting an object with foreground propagation,
// and copying a custom resource to another namespace under the same name. Many operators loop on these whatever the spec, so trying
// them early would hide rarer loops.
func (s *caseSource) allowLateCases() {
	if s.lateCasesAllowed {
		return
	}
	var none casefile.Case
	var cases []casefile.Case
	for _, object := range s.deletable {
		if s.varies(Histories) {
			cases = append(cases, withDeletion(none, object.ref, foreground, false))
		}
		if refs := copyRefs(object, true); s.canCopy(object) {
			cases = append(cases, s.withCopy(none, object, refs[len(refs)-1]))
		}
	}
	s.lateCasesAllowed, s.rotation, s.position = true, slices.Insert(s.rotation, 0, s.shardOf(slices.Values(cases))), 0
}

func (s *caseSource) canCopy(object *editableObject) bool {
	return s.varies(Specs) && object.custom && object.space.Size() > 0
}

// dropFailingPlatform stops adding a platform to later cases if that platform alone, with no other change, makes the scenario fail.
// Every later case with the platform would only repeat the same failure. minimal is a failing case after shrinking.
func (s *caseSource) dropFailingPlatform(minimal casefile.Case) {
	rest := minimal
	if rest.Platform = nil; len(minimal.Platform) == 1 && rest.IsZero() {
		failing := func(name string) bool { return platformBaseName(name) == platformBaseName(minimal.Platform[0]) }
		s.addablePlatforms = slices.DeleteFunc(slices.Clone(s.addablePlatforms), failing)
		s.corpus = slices.DeleteFunc(s.corpus, func(c casefile.Case) bool { return slices.ContainsFunc(c.Platform, failing) })
	}
}
