package judge

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	maxCycle     = 8
	maxCycleHops = 2
)

func (j *Judge) findingOf(g *group) *Finding {
	s := g.root
	anchor := s.anchor()
	f := &Finding{
		Type: s.kind, Key: s.key, Paths: s.paths, Step: j.mark.Step, Period: j.mark.Period,
		Writes: s.entries, Origin: anchor.Origin,
	}
	if f.Period == trace.Restarting {
		f.Period = trace.Settling // it went on after the start; RestartsRollOut marks those that come with it
	}
	f.Others = len(partition(slices.Concat([]*symptom{s}, g.twins), func(s *symptom) trace.Key { return s.key })) - 1

	turns := filter(j.log[j.step.first:], func(e *Entry) bool { return s.repeats(anchor, e) })
	f.Turns, f.Duration = len(turns), turns[len(turns)-1].Time.Sub(turns[0].Time)
	f.Cycle = j.oneTurn(g, turns)
	// A candidate that deletes what it made goes wrong where it decides to delete.
	if i := slices.IndexFunc(s.entries, func(e *Entry) bool { return e.deletes() && e.by(trace.Candidate) && e.Actor == anchor.Actor }); i >= 0 && s.kind == reports.Recreate {
		f.Origin = s.entries[i].Origin
	}
	if !s.driven() {
		if f.Start = j.firstPush(anchor); f.Start != nil {
			f.Origin = f.Start.Origin
		}
	}
	for _, follower := range g.followers {
		if follower.key != s.key {
			f.Also = append(f.Also, Consequence{follower.kind, follower.key, follower.paths, follower.anchor().Actor})
		}
	}
	return f
}

// anchor picks the write with which a turn is said to begin.
func (s *symptom) anchor() *Entry {
	preferences := []func(*Entry) bool{
		func(e *Entry) bool { return e.by(trace.Candidate) && e.Created() },
		// In a fight between candidates, the one that takes a value away is at fault.
		func(e *Entry) bool { return e.by(trace.Candidate) && s.kind == reports.Fight && removesField(e) },
		func(e *Entry) bool { return e.by(trace.Candidate) },
		(*Entry).Created,
		func(*Entry) bool { return true },
	}
	for _, preferred := range preferences {
		if matches := filter(s.entries, preferred); len(matches) > 0 {
			// The same choice whichever writer the window happens to open with.
			return slices.MinFunc(matches, func(a, b *Entry) int {
				return slices.Compare(authors([]*Entry{a}), authors([]*Entry{b}))
			})
		}
	}
	return nil
}

func removesField(e *Entry) bool {
	return slices.ContainsFunc(editsOf(e), func(change edit) bool { return change.New == nil })
}

// repeats reports whether e is the anchor's write in another turn.
func (s *symptom) repeats(anchor, e *Entry) bool {
	if !e.Stored() || e.Actor != anchor.Actor || e.Site != anchor.Site || e.Subresource != anchor.Subresource ||
		e.Created() != anchor.Created() || e.deletes() != anchor.deletes() {
		return false
	}
	if s.brood != nil {
		return e.brood == s.brood
	}
	return e.Key == anchor.Key && e.Subject == anchor.Subject
}

// oneTurn returns the last whole turn: the loop's own writes, and the few that connect them.
func (j *Judge) oneTurn(g *group, turns []*Entry) []*Entry {
	next := turns[len(turns)-1]
	first := turns[max(len(turns)-2, 0)]
	if first == next {
		return []*Entry{first}
	}
	between := j.log[first.ID-1 : next.ID-1]
	chosen := filter(between, func(e *Entry) bool { return e == first || slices.Contains(g.root.entries, e) })
	chosen = chosen[:min(len(chosen), maxCycle)]
	add := func(e *Entry) {
		if e != nil && e.ID > first.ID && e.ID < next.ID && len(chosen) < maxCycle && !slices.Contains(chosen, e) {
			chosen = append(chosen, e)
		}
	}
	for _, e := range append(slices.Clone(chosen), next) {
		if e.deletes() && e.by(trace.Candidate) && e.cause == nil {
			add(lastStockStatus(e)) // what a timer was probably waiting on
		}
		for cause, hops := e.cause, 0; cause != nil && hops < maxCycleHops && !e.by(trace.Stock); cause, hops = cause.cause, hops+1 {
			if add(cause); cause.by(trace.Stock) {
				break
			}
		}
	}
	if !g.root.driven() {
		for _, e := range between {
			if e.Actor == first.Actor && e.Subject == first.Subject && (e.Refusal != nil || e.previous != nil && countsUp(e)) {
				add(e)
			}
		}
	}
	slices.SortFunc(chosen, byID)
	return chosen
}

func lastStockStatus(e *Entry) *Entry {
	for p := e.previous; p != nil && !p.Created(); p = p.previous {
		if p.by(trace.Stock) && p.Subresource == "status" {
			return p
		}
	}
	return nil
}

// countsUp reports whether a write only raises a counter, as a hash collision does.
func countsUp(e *Entry) bool {
	changes := e.Changes()
	return len(changes) == 1 && isTick(changes[0])
}

// firstPush returns the write that gave the loop's object, or its owners, the
// form that others now loop on: a candidate's if there is one.
func (j *Judge) firstPush(anchor *Entry) *Entry {
	var latest *Entry
	anchor.object.lineage(func(o *object) bool {
		for e := o.last; e != nil; e = e.previous {
			outside := e.by(trace.Candidate) || e.by(trace.Scenario)
			if outside && !e.statusOnly() && !onlyMetadata(e) {
				if latest == nil || e.ID > latest.ID {
					latest = e
				}
				break
			}
		}
		return false
	})
	return latest
}

func onlyMetadata(e *Entry) bool {
	edits := editsOf(e)
	return len(edits) > 0 && all(edits, func(change edit) bool { return change.Path.Under("metadata") })
}
