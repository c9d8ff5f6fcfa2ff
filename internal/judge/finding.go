package judge

import (
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

const maxCycle, maxCycleHops = 8, 2

// Finding is one fault, reported once for all the objects that it affects.
type Finding struct {
	Type reports.FindingType
	// Key is the first object affected. A generated name is given as a pattern, such as "web-*".
	Key    trace.Key
	Others int
	Paths  []string
	Step   string
	// Origin is the candidate's write or reconcile at fault, if there is one.
	Origin trace.Origin

	// Writes are the loop's most recent writes, and Cycle the writes of one repetition.
	Writes, Cycle []*Entry
	// Start is the write that set off a loop which others then keep going without any candidate.
	Start    *Entry
	Turns    int
	Duration time.Duration
	Period   trace.Period
	// Also lists the other repeated changes that this loop causes.
	Also []Consequence

	// Varying lists, for a Recreate, the fields in which each create request differs from the one before.
	Varying []string
	// Edited lists, for a Recreate, what others change in the object between its creation and its deletion.
	Edited []*Entry
	// Spellings lists, for a Recreate, the values that the deleted object spells differently from their source.
	Spellings []Spelling
	// Periodic marks objects that are created on a timer. Returning marks a
	// field that goes back to an earlier value.
	Periodic, Returning bool

	// Wasted marks a Futile write that sends what is already stored. Defaulted
	// marks one that only omits fields which the API server fills in by default.
	Wasted, Defaulted bool
	// Failure is the error that keeps coming back (Stuck), or that of a failed assertion (Unmet).
	Failure *trace.Failure
	// errorText is the error by which two Stuck findings are compared. errorAbout is the
	// object's name, which the comparison ignores.
	errorText, errorAbout string
	// Denial is the request that RBAC keeps refusing.
	Denial *trace.Denial
}

// Consequence is a repeated change that happens only because of another loop.
type Consequence struct {
	Type  reports.FindingType
	Key   trace.Key
	Paths []string
	Actor trace.Actor
}

// Same reports whether two findings have one root cause: the same line does the
// same to the same fields of one kind, whatever the objects' names.
func (f *Finding) Same(other *Finding) bool {
	a, b := f.Origin.Site, other.Origin.Site
	sameLine := a.File == "" || b.File == "" || sameSite(&a, &b)
	if f.Type != other.Type || f.Key.Kind != other.Key.Kind || f.Origin.Actor != other.Origin.Actor || !sameLine || shapeOf(f.errorText, f.errorAbout) != shapeOf(other.errorText, other.errorAbout) {
		return false
	}
	if f.Type == reports.Unmet {
		return f.Step == other.Step
	}
	return len(f.Paths) == 0 || len(other.Paths) == 0 || slices.ContainsFunc(f.Paths, func(ours string) bool {
		return slices.ContainsFunc(other.Paths, func(theirs string) bool {
			return fieldpath.Overlap(fieldpath.WithoutItems(ours), fieldpath.WithoutItems(theirs))
		})
	})
}

// ErrorShape returns a Stuck or Unmet finding's error with UIDs, hashes and numbers blanked out.
// Credentials are hidden first, since one would no longer be recognised once its digits are blanked.
func (f *Finding) ErrorShape(scrub func(string) string) string {
	if f.Type == reports.Unmet && f.Failure != nil {
		return shapeOf(scrub(f.Failure.Message), "")
	}
	return shapeOf(scrub(f.errorText), f.errorAbout)
}

func (f Finding) withoutCallers() *Finding {
	f.Origin.Site.Caller = nil
	return &f
}

func sameSite(a, b *trace.Site) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.File == b.File && a.Line == b.Line && sameSite(a.Caller, b.Caller)
}

// report turns a group of repeated writes with one root cause into a finding. The run
// continues, and those writes no longer keep the cluster from counting as settled.
func (j *Judge) report(g *group, period trace.Period) {
	g.finding = j.findingOf(g, period)
	j.explain(g, reported)
	j.add(&j.outcome.Findings, g.finding)
}

// add appends a finding to the list, or merges it into an earlier finding with the same root cause.
func (j *Judge) add(list *[]*Finding, f *Finding) {
	same := f.Same
	if list == &j.outcome.Warnings {
		// Compare warnings by the line that writes, whoever calls it. One helper function often omits
		// the defaulted fields for all its callers, and is the one place to fix.
		same = func(other *Finding) bool { return f.withoutCallers().Same(other.withoutCallers()) }
	}
	if i := slices.IndexFunc(*list, same); i >= 0 {
		first := (*list)[i]
		if first.Step == f.Step && first.Key != f.Key {
			first.Others++
		}
		for _, path := range f.Paths {
			if !slices.ContainsFunc(first.Paths, func(known string) bool { return fieldpath.WithoutItems(known) == fieldpath.WithoutItems(path) }) {
				first.Paths = addPath(first.Paths, path)
			}
		}
		return
	}
	for _, e := range slices.Concat(tail(f.Writes, sampledWrites), f.Cycle, f.Edited) {
		e.pinned = true
	}
	*list = append(*list, f)
	if stop := j.config.StopAt; stop != nil && list == &j.outcome.Findings && stop(f) {
		j.giveUp(trace.Doubt{Grounds: trace.Stopped})
	}
}

func (j *Judge) findingOf(g *group, period trace.Period) *Finding {
	s, lead := g.root, g.root.lead()
	anchor := s.anchor()
	f := &Finding{
		Type: s.kind, Key: s.key, Paths: s.paths, Step: j.mark.Step, Period: period, Writes: slices.Clone(s.entries), Origin: anchor.Origin,
		Turns: lead.turns + lead.doubted, Duration: lead.last.Sub(lead.since), Returning: lead.trend() == returned,
	}
	if f.Cycle = lead.cycle; f.Cycle == nil || f.Cycle[0].trimmed || f.Cycle[0].writer() != anchor.writer() {
		f.Cycle = j.oneTurn(s, anchor)
	}
	if cr := lead.creates; cr != nil {
		f.Periodic = cr.timely >= minTurns && 2*cr.timely >= cr.batches && !cr.ruledOut
	}
	if s.kind == reports.Recreate {
		f.Varying = lead.creates.varying
		for _, e := range slices.Backward(s.entries) {
			// If a candidate deletes the object that it created, the report points at the delete.
			if e.deletes() {
				if f.Edited = editsBefore(e); e.by(trace.Candidate) && e.Actor == anchor.Actor {
					f.Origin = e.Origin
				}
				if e.by(trace.Candidate) && !e.trimmed {
					f.Spellings = j.spellingsIn(e)
				}
				break
			}
		}
	}
	if !s.byCandidate() {
		if f.Start = startingWrite(anchor.object); f.Start != nil {
			f.Origin = f.Start.Origin
		}
	}
	g.describe(f)
	return f
}

// describe adds to a finding how many other objects are affected, and which other changes the loop causes.
func (g *group) describe(f *Finding) {
	f.Others = len(partition(slices.Concat([]*symptom{g.root}, g.twins), func(s *symptom) trace.Key { return s.key })) - 1
	f.Also = nil
	for _, s := range g.followers {
		if s.key != g.root.key || s.rank() == ownChange && g.root.kind != reports.Recreate {
			f.Also = append(f.Also, Consequence{s.kind, s.key, s.paths, s.anchor().Actor})
		}
	}
}

// editsBefore returns what platforms and other candidates did to an object between its create and a delete.
func editsBefore(deletion *Entry) (edits []*Entry) {
	for e := deletion.previous; e != nil && !e.Created() && len(edits) < maxCycle; e = e.previous {
		if !e.by(trace.Stock) && e.Actor != deletion.Actor {
			edits = append(edits, e)
		}
	}
	return edits
}

// oneTurn returns the last complete repetition of a loop: the looping writer's own writes, and
// the writes by others that woke it in between.
func (j *Judge) oneTurn(s *symptom, anchor *Entry) []*Entry {
	turns := filter(s.entries, func(e *Entry) bool {
		return e.ID != 0 && e.writer() == anchor.writer() && e.Site == anchor.Site && e.Created() == anchor.Created() && e.deletes() == anchor.deletes()
	})
	if len(turns) < 2 {
		return []*Entry{anchor}
	}
	first, next := turns[len(turns)-2], lastOf(turns)
	// One line of code may write several different values before the cycle repeats.
	for _, e := range turns[max(len(turns)-1-maxCycle, 0) : len(turns)-1] {
		if len(next.Changes()) > 0 && reflect.DeepEqual(e.Changes(), next.Changes()) {
			first = e
		}
	}
	between := j.log[first.ID-1 : next.ID-1]
	chosen := filter(between, func(e *Entry) bool { return slices.Contains(s.entries, e) })
	chosen = chosen[:min(len(chosen), maxCycle)]
	add := func(e *Entry) {
		if e != nil && e.ID > first.ID && e.ID < next.ID && len(chosen) < maxCycle && !slices.Contains(chosen, e) {
			chosen = append(chosen, e)
		}
	}
	for _, e := range append(slices.Clone(chosen), next) {
		if e.deletes() && e.by(trace.Candidate) && e.cause == nil {
			add(lastStockStatus(e)) // the status that the controller was probably polling for
		}
		for cause, hops := e.cause, 0; cause != nil && hops < maxCycleHops && !e.by(trace.Stock); cause, hops = cause.cause, hops+1 {
			if add(cause); cause.by(trace.Stock) {
				break
			}
		}
	}
	if !s.byCandidate() {
		// What a controller writes in response to a rejected request belongs to the same repetition.
		refused := false
		for _, e := range between {
			if e.Actor == first.Actor && e.Subject == first.Subject && (refused || e.Refusal != nil) {
				add(e)
				refused = e.Refusal != nil
			}
		}
	}
	slices.SortFunc(chosen, inOrder)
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

// startingWrite returns the latest write by a candidate or the scenario that created the object or one of its
// owners, or changed it outside status and metadata. That write set off the loop which others keep going.
func startingWrite(o *object) (latest *Entry) {
	incidental := func(c fieldpath.Change) bool { return c.Path.Under("status") || c.Path.Under("metadata") }
	o.selfOrOwner(func(o *object) bool {
		for e := o.last; e != nil; e = e.previous {
			outside := e.by(trace.Candidate) || e.by(trace.Scenario)
			if outside && (e.Created() || !all(e.Changes(), incidental)) {
				if latest == nil || e.sequence > latest.sequence {
					latest = e
				}
				break
			}
		}
		return false
	})
	return latest
}

// incidental matches what differs between two attempts at the same thing: UIDs, hashes, suffixes and numbers.
var incidental = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{8,}\b|-[bcdfghjklmnpqrstvwxz2456789]{5,10}\b|` + clockText.String() + `|\d+`)
