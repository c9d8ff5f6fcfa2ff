package judge

import (
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// A report shows at most maxCycle writes for one turn of a loop. To explain a write, it also shows the earlier write that triggered it
// through a watch event. It follows such a chain of triggers back by at most maxCycleHops writes.
const maxCycle, maxCycleHops = 8, 2

// Finding is one fault, reported once for all the objects that it affects.
type Finding struct {
	Type reports.FindingType
	// Key is the first object affected, and Others counts the rest. A generated name is given as a pattern, such as "web-*".
	Key    trace.Key
	Others int
	Paths  []string
	Step   string
	// Origin identifies the candidate's write or reconcile that is at fault, if there is one.
	Origin trace.Origin

	// Writes are the loop's most recent writes, and Cycle the writes of one turn.
	Writes, Cycle []*Entry
	// Start is the write, by a candidate or the scenario, that set the loop off. It is set only if no candidate takes part in the loop
	// itself, as when the Deployment controller keeps creating ReplicaSets.
	Start    *Entry
	Turns    int
	Duration time.Duration
	Period   trace.Period
	// Also lists the other repeated changes that this loop causes.
	Also []Consequence

	// Varying is for a loop that deletes and recreates an object. It lists the fields in which each create request differs from the last.
	Varying []string
	// Edited is for a loop that deletes and recreates an object. It lists other controllers' writes between the create and the delete.
	Edited []*Entry
	// Spellings is for a loop that deletes and recreates an object. It lists the values that were stored in a different but equivalent
	// form, such as "1536Mi" for a requested "1.5Gi".
	Spellings []Spelling
	// Periodic is whether a timer creates the loop's objects. RepeatsEarlierValues is whether the loop's field keeps going back to earlier
	// values.
	Periodic, RepeatsEarlierValues bool

	// These two refine a finding of type Futile, which is a repeated write that stores nothing. Wasted means that the write sends what is
	// already stored. OnlyOmitsDefaults means that it differs from the stored object only by omitting fields which the API server defaults.
	Wasted, OnlyOmitsDefaults bool
	// Failure is the reconcile error that keeps recurring, for a finding of type Stuck, or the failed assertion, for type Unmet.
	Failure *trace.Failure
	// errorText is the message of a recurring reconcile error, and errorSubject is the name of the object that the error is about. Findings
	// are compared by the message with that name blanked out, so that the same error on two objects is one finding.
	errorText, errorSubject string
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

// Same reports whether two findings have one root cause: they have the same type, and the same line of code writes the same fields of
// one kind. The objects' names do not matter.
func (f *Finding) Same(other *Finding) bool {
	a, b := f.Origin.Site, other.Origin.Site
	sameLine := a.File == "" || b.File == "" || sameSite(&a, &b)
	if f.Type != other.Type || f.Key.Kind != other.Key.Kind || f.Origin.Actor != other.Origin.Actor || !sameLine ||
		normalizeError(f.errorText, f.errorSubject) != normalizeError(other.errorText, other.errorSubject) {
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

// ErrorShape returns the finding's reconcile error or failed assertion with UIDs, hashes and numbers blanked out, so that runs can be
// compared. The scrub function hides credentials. It is applied before the blanking, which would make a credential unrecognisable.
func (f *Finding) ErrorShape(scrub func(string) string) string {
	if f.Type == reports.Unmet && f.Failure != nil {
		return normalizeError(scrub(f.Failure.Message), "")
	}
	return normalizeError(scrub(f.errorText), f.errorSubject)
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

// report adds a finding for a loop that has been proven. The run then continues. From now on the loop's writes are ignored when
// deciding whether the cluster has settled.
func (j *Judge) report(g *group, period trace.Period) {
	g.finding = j.findingOf(g, period)
	j.markKnown(g, reported)
	j.addFinding(&j.outcome.Findings, g.finding)
}

// addFinding appends a finding to the list, or merges it into an earlier finding with the same root cause.
func (j *Judge) addFinding(list *[]*Finding, f *Finding) {
	same := f.Same
	if list == &j.outcome.Warnings {
		// Merge two warnings if one line of code makes both writes, even when it is reached from different callers. Often the mistake is in
		// a shared helper function, so there is only one place to fix.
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
	for _, e := range slices.Concat(slicesx.Tail(f.Writes, sampledWrites), f.Cycle, f.Edited) {
		e.pinned = true
	}
	*list = append(*list, f)
	if stop := j.config.StopAt; stop != nil && list == &j.outcome.Findings && stop(f) {
		j.giveUp(trace.Doubt{Grounds: trace.Stopped})
	}
}

func (j *Judge) findingOf(g *group, period trace.Period) *Finding {
	change, firstSeries := g.root, g.root.firstSeries()
	shown := change.firstShownWrite()
	f := &Finding{
		Type: change.findingType, Key: change.key, Paths: change.paths, Step: j.mark.Step, Period: period, Writes: slices.Clone(change.entries), Origin: shown.Origin,
		Turns: firstSeries.turns + firstSeries.afterTouch, Duration: firstSeries.last.Sub(firstSeries.since), RepeatsEarlierValues: firstSeries.trend() == toEarlierValue,
	}
	if f.Cycle = firstSeries.cycle; f.Cycle == nil || f.Cycle[0].trimmed || f.Cycle[0].writer() != shown.writer() {
		f.Cycle = j.oneTurn(change, shown)
	}
	if creates := firstSeries.creates; creates != nil {
		f.Periodic = creates.onTimer >= minTurns && 2*creates.onTimer >= creates.reconciles && !creates.ruledOut
	}
	if change.findingType == reports.Recreate {
		f.Varying = firstSeries.creates.varying
		for _, e := range slices.Backward(change.entries) {
			// Find the loop's latest delete. If one candidate both creates and deletes the object, blame its Delete call, not its Create call.
			if e.startsDeletion() {
				if f.Edited = editsBefore(e); e.by(trace.Candidate) && e.Actor == shown.Actor {
					f.Origin = e.Origin
				}
				if e.by(trace.Candidate) && !e.trimmed {
					f.Spellings = j.spellingsIn(e)
				}
				break
			}
		}
	}
	if !change.byCandidate() {
		if f.Start = startingWrite(shown.object); f.Start != nil {
			f.Origin = f.Start.Origin
		}
	}
	g.updateFinding(f)
	return f
}

// updateFinding sets the finding's count of other affected objects, and its list of the other changes that the loop causes.
func (g *group) updateFinding(f *Finding) {
	_, objects := slicesx.GroupBy(slices.Concat([]*repeatedChange{g.root}, g.onOtherObjects), func(change *repeatedChange) trace.Key { return change.key })
	f.Others = len(objects) - 1
	f.Also = nil
	for _, change := range g.sideEffects {
		if change.key != g.root.key || change.rank() == ownChange && g.root.findingType != reports.Recreate {
			f.Also = append(f.Also, Consequence{change.findingType, change.key, change.paths, change.firstShownWrite().Actor})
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

// oneTurn returns the writes of a loop's last complete turn, for the report. A turn runs from one write by firstWrite's line of code to
// that line's next write. The result also includes other controllers' writes that triggered the loop's writes through watch events.
func (j *Judge) oneTurn(change *repeatedChange, firstWrite *Entry) []*Entry {
	turns := slicesx.Filter(change.entries, func(e *Entry) bool {
		return e.ID != 0 && e.writer() == firstWrite.writer() && e.Site == firstWrite.Site && e.Created() == firstWrite.Created() &&
			e.startsDeletion() == firstWrite.startsDeletion()
	})
	if len(turns) < 2 {
		return []*Entry{firstWrite}
	}
	first, next := turns[len(turns)-2], slicesx.Last(turns)
	// The loop may rotate a field through several values, such as A, B, C, A. To show the whole rotation, start from the last time that
	// the field changed exactly as it did in the newest write.
	for _, e := range turns[max(len(turns)-1-maxCycle, 0) : len(turns)-1] {
		if len(next.Changes()) > 0 && reflect.DeepEqual(e.Changes(), next.Changes()) {
			first = e
		}
	}
	between := j.log[first.ID-1 : next.ID-1]
	chosen := slicesx.Filter(between, func(e *Entry) bool { return slices.Contains(change.entries, e) })
	chosen = chosen[:min(len(chosen), maxCycle)]
	add := func(e *Entry) {
		if e != nil && e.ID > first.ID && e.ID < next.ID && len(chosen) < maxCycle && !slices.Contains(chosen, e) {
			chosen = append(chosen, e)
		}
	}
	for _, e := range append(slices.Clone(chosen), next) {
		if e.startsDeletion() && e.by(trace.Candidate) && e.cause == nil {
			// No watch event led to this delete, so the controller was probably polling the object's status. Show the last status write.
			add(lastStockStatus(e))
		}
		for cause, hops := e.cause, 0; cause != nil && hops < maxCycleHops && !e.by(trace.Stock); cause, hops = cause.cause, hops+1 {
			if add(cause); cause.by(trace.Stock) {
				break
			}
		}
	}
	if !change.byCandidate() {
		// No candidate takes part in this loop, so a rejected request may be what drives it. Show each of the looping controller's requests
		// that the API server rejected, and that controller's next write.
		refused := false
		for _, e := range between {
			if e.Actor == first.Actor && e.Subject == first.Subject && (refused || e.Refusal != nil) {
				add(e)
				refused = e.Refusal != nil
			}
		}
	}
	slices.SortFunc(chosen, bySequence)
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

// startingWrite returns the write that set off a loop in which no candidate takes part, or nil. It picks the latest write that a candidate
// or the scenario made to o or to one of o's owners. Updates that change only status or metadata do not count.
func startingWrite(o *object) (latest *Entry) {
	isStatusOrMetadata := func(c fieldpath.Change) bool { return c.Path.Under("status") || c.Path.Under("metadata") }
	o.selfOrOwner(func(o *object) bool {
		for e := o.last; e != nil; e = e.previous {
			outside := e.by(trace.Candidate) || e.by(trace.Scenario)
			if outside && (e.Created() || !slicesx.All(e.Changes(), isStatusOrMetadata)) {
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

// variableText matches the parts of a name or an error message that differ from one attempt to the next: UIDs, hashes, generated
// suffixes, times and numbers.
var variableText = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{8,}\b|-[bcdfghjklmnpqrstvwxz2456789]{5,10}\b|` + clockText.String() + `|\d+`)
