package judge

import (
	"cmp"
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	maxCauseHops = 40
	linkSamples  = 9
)

// group is a root cause: one symptom, its twins on other objects, and what follows.
type group struct {
	root             *symptom
	twins, followers []*symptom
	// excused marks a loop that is allowed, or is a schedule at work.
	excused bool

	entries map[*Entry]bool
	passes  map[int]bool
	objects map[*object]bool
}

func (g *group) ofLikeObjects() bool { return g.root.brood != nil }

func (g *group) symptoms() []*symptom {
	return slices.Concat([]*symptom{g.root}, g.twins, g.followers)
}

func (g *group) index(s *symptom) {
	for _, e := range s.entries {
		g.entries[e], g.objects[e.object] = true, true
		if e.Pass != 0 {
			g.passes[e.Pass] = true
		}
	}
}

// convict records a finding for each root cause that lasts through the window
// and is accepted, and reports whether there was one. It mutes the excused ones.
func (j *Judge) convict(w window, accept func(*group) bool) bool {
	var guilty []*group
	for _, g := range j.groups(w) {
		if g.excused {
			j.mute(g)
		} else {
			guilty = append(guilty, g)
		}
	}
	if guilty = filter(guilty, accept); len(guilty) == 0 {
		return false
	}
	for _, g := range guilty {
		j.outcome.Findings = append(j.outcome.Findings, j.findingOf(g))
	}
	j.findFutileBeside(guilty, w)
	return true
}

func (j *Judge) groups(w window) []*group {
	symptoms, progress := lifecycleSymptoms(w)
	for _, s := range fieldSymptoms(w) {
		// A field that counts real progress is no loop.
		counts := s.kind != reports.Fight && slices.ContainsFunc(progress, func(b *brood) bool { return s.status || b.maker.Role == trace.Candidate })
		if !counts {
			symptoms = append(symptoms, s)
		}
	}
	slices.SortStableFunc(symptoms, func(a, b *symptom) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(precedence(a.kind), precedence(b.kind)),
			cmp.Compare(a.depth(), b.depth()), compareKeys(a.key, b.key))
	})

	var groups []*group
next:
	for _, s := range symptoms {
		for _, g := range groups {
			if g.drives(s) {
				g.followers = append(g.followers, s)
				g.index(s)
				continue next
			}
		}
		excused := j.excuses(s)
		for _, g := range groups {
			if g.excused == excused && g.root.isTwin(s) {
				g.twins = append(g.twins, s)
				g.index(s)
				continue next
			}
		}
		g := &group{root: s, excused: excused, entries: map[*Entry]bool{}, passes: map[int]bool{}, objects: map[*object]bool{}}
		g.index(s)
		groups = append(groups, g)
	}
	return groups
}

// rank orders symptoms by how likely each is a cause and not a consequence.
func (s *symptom) rank() int {
	switch {
	case s.status && s.kind != reports.Fight:
		if s.onlyBookkeeping() {
			return 5
		}
		return 4
	case s.derived:
		return 1
	case s.driven():
		return 0
	case s.has(trace.Platform):
		return 2
	}
	return 3
}

// onlyBookkeeping reports whether the symptom is a status that tracks a changing generation.
func (s *symptom) onlyBookkeeping() bool {
	return len(s.paths) == 1 && s.paths[0] == "status.observedGeneration"
}

// depth is the number of owners above the symptom's objects.
func (s *symptom) depth() (depth int) {
	s.entries[0].object.lineage(func(*object) bool { depth++; return false })
	return depth
}

// isTwin reports whether the same lines do the same to another object.
func (s *symptom) isTwin(other *symptom) bool {
	if s.kind != other.kind || s.key.Kind != other.key.Kind {
		return false
	}
	return slices.Equal(authors(s.entries), authors(other.entries)) && (s.entries[0].Site.File != "" || slices.Equal(s.paths, other.paths))
}

// drives reports whether a symptom is a consequence of the group.
func (g *group) drives(s *symptom) bool {
	// All that comes and goes under an owner that is being deleted has one cause.
	if owner := g.root.collectedFor(); owner != nil && !g.root.isTwin(s) && (!s.driven() || s.kind == reports.Recreate && s.anchor().Actor == g.root.anchor().Actor) &&
		s.entries[len(s.entries)-1].object.lineage(func(o *object) bool { return o == owner }) {
		return true
	}
	if s.rank() == 0 {
		// A candidate's own loop stands alone, unless it is more of the same on one object.
		return !g.excused && s.kind != reports.Fight && s.kind != reports.Recreate &&
			(s.key == g.root.key || g.objects[s.entries[0].object] && g.root.kind == reports.Recreate || g.copies(s))
	}
	sample := s.entries[max(len(s.entries)-linkSamples, 0):]
	return most(sample, func(e *Entry) bool {
		if !s.driven() && e.object.lineage(func(o *object) bool { return g.objects[o] }) {
			return true
		}
		return g.reaches(e)
	})
}

// collectedFor returns the owner whose deletion has the symptom's objects deleted, or nil.
func (s *symptom) collectedFor() *object {
	last := s.entries[len(s.entries)-1]
	if s.kind != reports.Recreate || !last.OwnerGoing() {
		return nil
	}
	return last.object.owner
}

// reaches reports whether the write goes back to one of the group's, by the
// events that woke each writer or by sharing a pass.
func (g *group) reaches(e *Entry) bool {
	for hops := 0; e != nil && hops < maxCauseHops; e, hops = e.cause, hops+1 {
		if g.entries[e] || g.passes[e.Pass] {
			return true
		}
	}
	return false
}

// copies reports whether the symptom passes on a value that the root keeps changing.
func (g *group) copies(s *symptom) bool {
	const minTelling = 16 // shorter texts, and timestamps, agree by chance
	values := map[string]bool{}
	for _, e := range g.root.entries {
		for _, change := range e.Changes() {
			if text, _ := change.New.(string); len(text) >= minTelling && !timestamp.MatchString(text) {
				values[text] = true
			}
		}
	}
	return most(s.entries, func(e *Entry) bool {
		return slices.ContainsFunc(editsOf(e), func(c edit) bool { text, _ := c.New.(string); return values[text] })
	})
}
