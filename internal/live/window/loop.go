package window

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// These limit how many loops are kept, and how many affected objects are tracked for each.
const maxLoops, maxAffectedObjects = 200, 2000

// proof is the evidence of a loop that one rule has found in one object's history.
type proof struct {
	findingType reports.FindingType
	// name replaces the object's name if the proof is about many objects, as with "web-*" for a leak.
	name  string
	paths []string
	// A turn is one repetition of the loop. turns has one write of each turn, writes all that
	// take part, and cycle those of one turn.
	turns, writes, cycle []*pastWrite
	// count and since are the number of repetitions and the time of the first, including those that the history has
	// dropped. They are zero if the rule does not know them.
	count int
	since time.Time
	// evidence says what the writes show. doubt, if set, says why that is no proof.
	evidence, doubt string

	// storedNothing marks writes that stored nothing, and wasted marks writes that did not even ask for a change.
	// oscillating marks a field that keeps going back to an earlier value.
	storedNothing, wasted, oscillating bool
	lifetimes                          []*lifetime
	// parent is the owner for which Kubernetes keeps the loop going.
	parent *objectHistory
}

// loop is one root cause, with all the objects that it affects.
type loop struct {
	signature string
	// affected lists the objects in the order in which they were found.
	affected []*affectedObject
	byKey    map[key]*affectedObject
	// allowed marks a loop that the user has allowed. It is not reported, but still explains
	// the loops that it causes.
	allowed, isStatus bool
	evidence          string
	finding           *judge.Finding
	// webhooks are those that are known to change its writes.
	webhooks []string
}

type affectedObject struct {
	key
	owner       string
	turns       int
	since, last time.Time
}

func (m *affectedObject) update(p *proof) {
	m.turns = max(m.turns+count(p.turns, func(turn *pastWrite) bool { return turn.at.After(m.last) }), p.count)
	if m.since.IsZero() {
		if m.since = p.turns[0].at; !p.since.IsZero() {
			m.since = p.since
		}
	}
	m.last = lastOf(p.turns).at
}

func (p *proof) key(o *objectHistory) key {
	if p.name != "" {
		return key{o.collection, p.name}
	}
	return o.key
}

// writers returns the names of the writers in one repetition of the loop.
func (p *proof) writers() []string {
	names := mapSlice(p.cycle, func(pw *pastWrite) string {
		return reports.Writer{Name: pw.by.Name, Controller: pw.by.Controller}.String()
	})
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// signature identifies a loop by its type, writers and fields, so that the same loop on other
// objects has the same one.
func (p *proof) signature(o *objectHistory) string {
	return fmt.Sprint(o.cluster, p.findingType, o.resource, p.writers(), mapSlice(p.paths, fieldpath.WithoutItems), p.doubt)
}

// record adds a proof to the loop that it belongs to, or starts a new loop.
func (j *Judge) record(o *objectHistory, p *proof) {
	k := p.key(o)
	paths, allowed := j.applyAllowances(k, p)
	for _, l := range j.loops {
		if m := l.byKey[k]; m != nil && l.finding.Type == p.findingType && l.allowed == allowed && (l.signature == p.signature(o) || l.overlaps(p)) {
			m.update(p)
			return
		}
	}
	signature := p.signature(o)
	at := slices.IndexFunc(j.loops, func(l *loop) bool { return l.signature == signature && l.allowed == allowed })
	if at < 0 {
		if len(j.loops) == maxLoops {
			j.droppedProofs++
			return
		}
		p.paths = paths
		l := &loop{signature: signature, byKey: map[key]*affectedObject{}, allowed: allowed, isStatus: p.cycle[0].isStatus, evidence: p.evidence}
		l.finding, l.webhooks = j.findingOf(o, p), webhooksOf(p.cycle)
		at, j.loops = len(j.loops), append(j.loops, l)
		if j.config.Found != nil && !allowed {
			j.config.Found(j.secrets.Scrub(j.describe(k, p)))
		}
	}
	if l := j.loops[at]; len(l.affected) < maxAffectedObjects {
		m := &affectedObject{key: k, owner: o.owner.name}
		m.update(p)
		l.affected, l.byKey[k] = append(l.affected, m), m
	}
}

// overlaps reports whether a proof on one of a loop's objects may be the same loop, seen at another time.
func (l *loop) overlaps(p *proof) bool {
	shares := slices.ContainsFunc(p.cycle, func(pw *pastWrite) bool { return pw.by.Actor == l.finding.Origin.Actor })
	return shares && (len(p.paths) == 0 || len(l.finding.Paths) == 0 || slices.ContainsFunc(p.paths, func(path string) bool { return slices.Contains(l.finding.Paths, path) }))
}

// applyAllowances returns the fields that no allowance covers, and whether the whole proof is covered.
func (j *Judge) applyAllowances(k key, p *proof) (paths []string, allowed bool) {
	covered := func(field string) bool {
		at := slices.IndexFunc(j.config.Allow, func(a judge.Allowance) bool { return a.Matches(p.findingType, j.traceKey(k), field) })
		if at >= 0 {
			j.allowanceUsed[at] = true
		}
		return at >= 0
	}
	if len(p.paths) == 0 {
		return nil, covered("")
	}
	paths = slices.DeleteFunc(slices.Clone(p.paths), covered)
	return paths, len(paths) == 0
}

// describe says in one clause who does what.
func (j *Judge) describe(k key, p *proof) string {
	object, writers := j.traceKey(k).String(), strings.Join(p.writers(), " and ")
	switch p.findingType {
	case reports.Recreate:
		return fmt.Sprintf("%s is deleted and created again and again, by %s", object, writers)
	case reports.Fight:
		return fmt.Sprintf("%s take turns to change %s", writers, object)
	case reports.Growth:
		return fmt.Sprintf("%s keeps adding to %s", writers, object)
	case reports.Futile:
		return fmt.Sprintf("%s keeps writing %s and stores nothing", writers, object)
	case reports.Stuck:
		return fmt.Sprintf("%s is refused its %s of %s", writers, p.cycle[0].verb, object)
	}
	return fmt.Sprintf("%s keeps changing %s", writers, object)
}

func webhooksOf(writes []*pastWrite) (names []string) {
	for _, pw := range writes {
		if pw.bodies == nil {
			continue
		}
		for _, webhook := range pw.bodies.Webhooks {
			if webhook.Mutated && !slices.Contains(names, webhook.Name) {
				names = append(names, webhook.Name)
			}
		}
	}
	return names
}

// causes reports whether another loop goes on only because this one does.
func (l *loop) causes(other *loop) bool {
	const compared = 20
	return slices.ContainsFunc(l.affected[:min(len(l.affected), compared)], func(root *affectedObject) bool {
		m := other.affected[0]
		if m.cluster != root.cluster || m.namespace != root.namespace || m.since.After(root.last) || root.since.After(m.last) {
			return false
		}
		isChild := m.owner == root.name || isNamedAfter(m.name, root.name)
		switch other.finding.Type {
		case reports.Recreate:
			return isChild && m.resource != root.resource && m.turns <= 4*root.turns && root.turns <= 4*m.turns
		case reports.Churn, reports.Futile:
			return m.key == root.key && !l.allowed || other.isStatus && (isChild || root.owner == m.name || isNamedAfter(root.name, m.name))
		}
		return false
	})
}
