package window

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// These limit how many loops are kept, and how many affected objects are tracked for each.
const maxLoops, maxAffectedObjects = 200, 2000

// proof is the evidence of a loop that one detector, such as detectFight, has found in one object's history.
type proof struct {
	findingType reports.FindingType
	// name, if set, is what the report shows in place of one object's name. It is a pattern such as "web-*", for a loop over many objects,
	// such as Pods that pile up.
	name  string
	paths []string
	// turns holds one write from each repetition of the loop. writes holds every write that is part of the loop. cycle holds the
	// writes of a single repetition, as an example for the report.
	turns, writes, cycle []*pastWrite
	// count is the total number of repetitions, including old ones that are no longer kept in memory. since is the time of the first
	// repetition. Each is zero if unknown.
	count int
	since time.Time
	// evidence is the report's sentence on why the writes look like a loop. doubt, if set, is a sentence on why they may be harmless. The
	// report then shows the loop as a note instead of a finding.
	evidence, doubt string

	// storedNothing is set if the writes left the stored object unchanged. wasted is set if, in addition, each request was identical to the
	// stored object. oscillating is set if a field keeps going back to an earlier value.
	storedNothing, wasted, oscillating bool
	lifetimes                          []*lifetime
	// parent is set if the loop's writer is a Kubernetes controller. It is the workload being reconciled, such as the Deployment that
	// keeps getting new ReplicaSets.
	parent *objectHistory
}

// loop is one root cause, with all the objects that it affects.
type loop struct {
	signature string
	// affected lists the objects in the order in which they were found.
	affected []*affectedObject
	byKey    map[key]*affectedObject
	// allowed is whether an allowance covers the loop. Such a loop is not reported, and neither are the loops that it causes. isStatus
	// is whether the loop writes to the status subresource.
	allowed, isStatus bool
	evidence          string
	finding           *judge.Finding
	// webhooks names the mutating webhooks that were seen to change the loop's writes.
	webhooks []string
}

type affectedObject struct {
	key
	owner       string
	turns       int
	since, last time.Time
}

func (m *affectedObject) update(p *proof) {
	m.turns = max(m.turns+slicesx.Count(p.turns, func(turn *pastWrite) bool { return turn.at.After(m.last) }), p.count)
	if m.since.IsZero() {
		if m.since = p.turns[0].at; !p.since.IsZero() {
			m.since = p.since
		}
	}
	m.last = slicesx.Last(p.turns).at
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

// signature returns a key made of the loop's type, resource, writers and fields. It leaves out the object's name, so that the same
// loop on many objects becomes one finding.
func (p *proof) signature(o *objectHistory) string {
	return fmt.Sprint(o.cluster, p.findingType, o.resource, p.writers(), mapSlice(p.paths, fieldpath.WithoutItems), p.doubt)
}

// record adds the evidence p to the matching loop in j.loops, or adds a new loop if none matches.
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

// overlaps reports whether the new evidence p may describe the known loop l, given that both concern the same object. They must share a
// writer and, if both list fields, a field.
func (l *loop) overlaps(p *proof) bool {
	shares := slices.ContainsFunc(p.cycle, func(pw *pastWrite) bool { return pw.by.Actor == l.finding.Origin.Actor })
	return shares && (len(p.paths) == 0 || len(l.finding.Paths) == 0 || slices.ContainsFunc(p.paths, func(path string) bool { return slices.Contains(l.finding.Paths, path) }))
}

// applyAllowances returns the looping fields that no allowance covers, and whether the allowances cover the whole loop.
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

// describe returns a one-line summary of a loop, of the form "<writer> keeps changing <object>".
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

// causes reports whether other is only a side effect of l, as when Pods are recreated because their Deployment keeps changing.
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
