package judge

import (
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	// causeSamples is how many of the latest writes are examined to decide whether one repeated change causes another.
	causeSamples = 9
	// maxSideEffectTurns is how often a side effect of a loop may repeat in one turn of that loop. A change that repeats much more
	// often must have another cause.
	maxSideEffectTurns = 8
)

// group holds the repeated writes that have one root cause, such as a fight over a Deployment and the ReplicaSet updates that follow from
// the fight. A group becomes at most one finding.
type group struct {
	// root is the repeated write that drives the loop, and that the finding names.
	root *repeatedChange
	// onOtherObjects holds copies of the same loop on other objects: the same code making the same change. sideEffects holds the writes
	// that repeat only as a result of the loop.
	onOtherObjects, sideEffects []*repeatedChange
	state                       groupState
	finding                     *Finding
	// turns counts how often the loop itself, without its side effects, has repeated since it was reported, allowed or recognised as a
	// schedule.
	turns int
}

// groupState says what has been decided about a group of repeated writes: nothing yet, a reported loop, an allowed loop or a schedule.
type groupState int

const (
	undecided groupState = iota
	reported
	allowed
	scheduled
)

func newGroup(root *repeatedChange) *group { return &group{root: root} }

func (g *group) isLoop() bool { return g.state != scheduled }

func (g *group) changes() []*repeatedChange {
	return slices.Concat([]*repeatedChange{g.root}, g.onOtherObjects, g.sideEffects)
}

func (g *group) allSeries() (all []*series) {
	for _, change := range g.changes() {
		all = append(all, change.series...)
	}
	return all
}

// groupByCause groups repeated writes by root cause, and returns the new groups. If a write has the same cause as a known group, such as a
// loop that is already reported, the write joins that group instead.
func (j *Judge) groupByCause(active []*series) (groups []*group) {
	var indexes []*groupIndex
	for _, g := range j.knownGroups {
		indexes = append(indexes, indexOf(g))
	}
	for _, change := range j.repeatedChangesOf(active) {
		if slicesx.All(change.series, func(s *series) bool { return s.group != nil }) {
			continue
		}
		own := newGroup(change)
		if change.allowance != 0 {
			own.state = allowed
		} else if change.firstSeries().isSchedule() {
			own.state = scheduled
		}
		sameElsewhere := func(index *groupIndex) bool {
			return index.root.isSameOnOtherObject(change) && (index.state == own.state || index.state == reported && own.state == undecided)
		}
		var parent *groupIndex
		if i := slices.IndexFunc(indexes, sameElsewhere); i >= 0 {
			parent = indexes[i]
			parent.onOtherObjects = append(parent.onOtherObjects, change)
		} else if i := slices.IndexFunc(indexes, func(index *groupIndex) bool { return own.state != scheduled && index.causes(change) }); i >= 0 {
			parent = indexes[i]
			parent.sideEffects = append(parent.sideEffects, change)
		} else {
			for _, s := range change.series {
				// This write starts a new group, so take it out of its old group, if any. For example, when a second writer joins a loop
				// that was already reported or allowed, the loop must be judged again.
				s.group = nil
			}
			groups, indexes = append(groups, own), append(indexes, indexOf(own))
			continue
		}
		if parent.add(change); slices.Contains(j.knownGroups, parent.group) {
			parent.claim(change)
			j.step.knownLoopUpdates++
			if parent.finding != nil {
				parent.updateFinding(parent.finding)
			}
		}
	}
	return groups
}

// markKnown records that a group of repeated writes is a reported loop, an allowed loop or a schedule. From then on the cluster can count
// as settled although those writes continue. Another actor's writes to the same field are still judged.
func (j *Judge) markKnown(g *group, why groupState) {
	g.state, j.knownGroups = why, append(j.knownGroups, g)
	for _, change := range g.changes() {
		g.claim(change)
	}
	j.step.suspectedLoopAt = 0
	j.step.knownLoopUpdates++
	switch why {
	case allowed:
		j.useAllowance(g.root.allowance)
	case scheduled:
		j.note(Note{Topic: Scheduled, Entry: g.root.firstShownWrite()})
	}
}

// claim marks a repeated write as part of g, which is a reported loop, an allowed loop or a schedule. The cluster can then count as settled
// even though the write keeps repeating.
func (g *group) claim(change *repeatedChange) {
	for _, s := range change.series {
		s.group, s.sideEffect, s.sideEffectTurns = g, slices.Contains(g.sideEffects, change), 0
	}
	for _, e := range change.entries {
		e.known = true
		e.object.inKnownLoop = e.object.inKnownLoop || !change.firstSeries().status || change.findingType == reports.Fight
	}
}

// countTurn counts one more repeat of a write in the group. It also rechecks a write that was taken for a side effect of the loop. If that
// write repeats far more often than the loop, or triggers itself, it leaves the group and is judged separately.
func (g *group) countTurn(s *series, e *Entry) {
	if !s.sideEffect {
		g.turns++
		return
	}
	if s.groupTurn != g.turns {
		s.groupTurn, s.sideEffectTurns = g.turns, 0
	}
	if s.sideEffectTurns++; s.sideEffectTurns > 2*maxSideEffectTurns*s.objectCount() && e.by(trace.Candidate) || s.loopsWithout(g) {
		s.group, s.independent = nil, true
		g.sideEffects = slices.DeleteFunc(g.sideEffects, func(change *repeatedChange) bool { return slices.Contains(change.series, s) })
		if g.finding != nil {
			g.updateFinding(g.finding)
		}
	}
}

// unmarkSchedule withdraws the decision that some repeated creates are a harmless schedule, so that they can again be reported as a loop.
func (j *Judge) unmarkSchedule(g *group) {
	for _, s := range g.allSeries() {
		s.group = nil
	}
	j.knownGroups = slices.DeleteFunc(j.knownGroups, func(other *group) bool { return other == g })
	shown := g.root.firstShownWrite()
	j.outcome.Notes = slices.DeleteFunc(j.outcome.Notes, func(n Note) bool { return n.Topic == Scheduled && n.Origin.Site == shown.Site })
}

// groupIndex makes it quick to check whether a loop caused some other write. It holds four sets: the loop's recent writes, and the
// reconciles, objects and writers that those writes involve.
type groupIndex struct {
	*group
	entries    map[*Entry]bool
	reconciles map[int]bool
	objects    map[*object]bool
	writers    map[writer]bool
}

func indexOf(g *group) *groupIndex {
	index := &groupIndex{g, map[*Entry]bool{}, map[int]bool{}, map[*object]bool{}, map[writer]bool{}}
	for _, change := range g.changes() {
		index.add(change)
	}
	return index
}

func (index *groupIndex) add(change *repeatedChange) {
	for _, s := range change.series {
		for _, e := range s.writes {
			index.entries[e], index.objects[e.object], index.writers[e.writer()] = true, true, true
			if e.Pass != 0 {
				index.reconciles[e.Pass] = true
			}
		}
	}
}

// causes reports whether a repeated change is only a side effect of the group's loop, and so needs no finding of its own.
func (index *groupIndex) causes(change *repeatedChange) bool {
	last := slicesx.Last(change.entries)
	sample := slicesx.Tail(change.entries, causeSamples)
	// All the children that are recreated while one owner is being deleted have the same cause.
	if root := slicesx.Last(index.root.entries); index.root.findingType == reports.Recreate && root.ownerTerminating &&
		(change.findingType == reports.Recreate || !change.byCandidate()) &&
		last.object.selfOrOwner(func(o *object) bool { return o == root.object.owner }) {
		return true
	}
	if index.state != undecided && change.firstSeries().independent ||
		slices.ContainsFunc(change.series, func(s *series) bool { return s.loopsWithout(index.group) }) {
		return false
	}
	if !change.byCandidate() {
		return slicesx.Most(sample, func(e *Entry) bool { return index.writesObjectOrOwner(e) || index.ledTo(e) })
	}
	// A change that repeats much faster than the loop cannot be a side effect of the loop.
	if change.firstSeries().meanGap()*maxSideEffectTurns < index.root.firstSeries().meanGap() && index.root.firstSeries().meanGap() > silenceSlack {
		return false
	}
	switch rank := change.rank(); {
	case index.state != undecided && change.findingType == reports.Growth:
		return false // objects that pile up get a finding of their own, even if another loop causes them
	case rank >= statusChange && change.reorders() && !index.root.reorders():
		return false // a list whose order keeps changing is a separate bug
	case rank >= statusChange:
		// A repeated status write is a side effect if the loop's writes trigger it. A controller that polls shows no trigger, so two weaker
		// signs also count: the loop's own writer writes the status, or the status belongs to the looping object or its owner.
		return slicesx.Most(sample, index.ledTo) || index.state != allowed && (index.writers[last.writer()] || index.isOwnedBy(last.object))
	case rank == derivedChange, index.state == scheduled && change.findingType != reports.Fight:
		return slicesx.Most(sample, index.ledTo)
	case index.root.findingType == reports.Recreate && change.firstSeries().creates == nil && index.objects[last.object]:
		// An update of an object that the loop keeps recreating repeats only because the object is recreated.
		return true
	case change.findingType == reports.Fight || change.findingType == reports.Recreate:
		return false
	}
	return index.isCopiedBy(change) || index.state == undecided && slicesx.All(sample, func(e *Entry) bool { return index.entries[e] })
}

// writesObjectOrOwner reports whether the loop or one of its side effects writes to the object that e wrote, or to that object's owners.
func (index *groupIndex) writesObjectOrOwner(e *Entry) bool {
	return e.object.selfOrOwner(func(o *object) bool { return index.objects[o] })
}

// isOwnedBy reports whether the object that the loop writes is owned by the given object, or is that object itself.
func (index *groupIndex) isOwnedBy(owner *object) bool {
	return slicesx.Last(index.root.firstSeries().writes).object.selfOrOwner(func(o *object) bool { return o == owner })
}

// ledTo reports whether one of the loop's writes led to the write e, either through watch events or by being in the same reconcile.
func (index *groupIndex) ledTo(e *Entry) bool {
	ours := func(other *Entry) bool {
		return index.entries[other] || index.reconciles[other.Pass] || other.by(trace.Stock) && index.writesObjectOrOwner(other)
	}
	if ours(e) || e.findCause(ours) != nil {
		return true
	}
	return e.Pass == 0 && slices.ContainsFunc(index.root.firstSeries().writes, e.isCloseTo)
}

// isCopiedBy reports whether a repeated change only copies, into another object, a value that the group's loop keeps changing.
func (index *groupIndex) isCopiedBy(change *repeatedChange) bool {
	const minLength = 16 // shorter strings, and timestamps, can be equal by chance
	var values []string
	for _, e := range index.root.firstSeries().writes {
		for _, c := range e.Changes() {
			if text, _ := c.New.(string); len(text) >= minLength && !clockText.MatchString(text[:min(len(text), maxKeptValue)]) {
				values = append(values, text)
			}
		}
	}
	return change.key != index.root.key && slicesx.Most(change.entries, func(e *Entry) bool {
		for _, c := range e.Changes() {
			if text, _ := c.New.(string); slices.ContainsFunc(values, func(value string) bool { return strings.Contains(text, value) }) {
				return true
			}
		}
		return false
	})
}
