package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// unstoredReason says why a write stored nothing.
type unstoredReason int

const (
	futile   unstoredReason = iota // the write asked for a change, and the API server dropped or undid it
	needless                       // the write asked for what was already so
	refused
)

type unstoredCallKey struct {
	reason      unstoredReason
	actor       trace.Actor
	site        trace.Site
	key         trace.Key
	subresource string
}

// unstoredCall counts how often one line of code makes the same write without storing anything.
type unstoredCall struct {
	unstoredCallKey
	first *Entry
	// last is the latest of these writes. A write made during the operator's start-up is used only if there is no other.
	last  *Entry
	calls int
	// recent holds the times of the write's last few repeats. It is cleared when the run enters a new phase, such as the forced reconciles.
	recent []callTime
	// persistedIn names the phase of the run in whose second half the write was still repeating: trace.Forcing (the forced reconciles) or
	// trace.Waiting (the wait for timers). If the write always stopped sooner, persistedIn is unset and the write is not reported.
	persistedIn trace.Period
}

type callTime struct {
	time        time.Time
	round, pass int
}

// noteUnstoredCall counts a write if it stored nothing. It returns true if the write belongs in Outcome.Log, which keeps only the first
// few repeats of such a call.
func (j *Judge) noteUnstoredCall(e *Entry) bool {
	key := unstoredCallKey{refused, e.Actor, e.Site, e.Key, e.Subresource}
	if e.Asked != nil && e.Asked.GetName() == "" || e.Verb == trace.Create && e.Asked != nil && e.Asked.GetGenerateName() != "" {
		key.key.Name = e.Asked.GetGenerateName() + "*"
	}
	if e.Refusal == nil {
		delete(j.unstoredCalls, key)
	} else {
		j.reconcilesOf(e.Origin).refusal = e
	}
	if e.Stored() || e.by(trace.Scenario) {
		return true
	}
	if e.Period == trace.Holding {
		return false
	}
	if o := j.objects[e.Key]; o != nil && !o.gone {
		e.object = o
	}
	j.reuseComparison(key, e)
	key.reason = whyUnstored(e)
	j.step.errorSinceChange = j.step.errorSinceChange || key.reason == refused && !isRace(e)
	call := j.unstoredCalls[key]
	if call == nil {
		call = &unstoredCall{unstoredCallKey: key, first: e}
		j.unstoredCalls[key] = call
	}
	if len(call.recent) == 0 || e.Pass == 0 || e.Pass != slicesx.Last(call.recent).pass {
		call.calls++
		call.recent = slicesx.AppendBounded(call.recent, callTime{e.Time, e.round, e.Pass}, minTurns)
	}
	if call.last == nil || e.Wake.Trigger != trace.ByStartup || call.last.Wake.Trigger == trace.ByStartup {
		// Keep a copy of the log entry. To save memory, the original's Before and After objects may be dropped before this write is judged.
		whole := *e
		call.last = &whole
	}
	return call.calls <= minTurns && (e.by(trace.Candidate) || e.Refusal != nil)
}

// reuseComparison avoids diffing a request against the stored object again when the same no-op write repeats: it copies the previous
// repeat's diff into e. The simulator records the same object pointers for a repeated request, so comparing pointers is enough.
func (j *Judge) reuseComparison(key unstoredCallKey, e *Entry) {
	for _, key.reason = range []unstoredReason{futile, needless} {
		if call := j.unstoredCalls[key]; call != nil && call.last.requestedCached && call.last.Asked == e.Asked && call.last.Before == e.Before {
			e.requested, e.requestedCached = call.last.requested, true
		}
	}
}

func whyUnstored(e *Entry) unstoredReason {
	switch {
	case e.Refusal == nil && e.by(trace.Candidate) && (e.Verb == trace.Update || e.Verb == trace.Patch) && len(e.Requested()) > 0:
		return futile
	case e.Refusal == nil, e.Refusal.Reason == metav1.StatusReasonAlreadyExists:
		return needless
	case e.Refusal.Reason == metav1.StatusReasonNotFound && e.object == nil && e.Verb != trace.Create && e.Verb != trace.Apply:
		return needless
	}
	return refused
}

// markPersistentCalls is called at the end of each phase of the run, such as the forced reconciles. It marks the no-op writes that were
// still repeating in the second half of the phase. Only those are reported, since the others stopped by themselves.
func (j *Judge) markPersistentCalls(now time.Time) {
	rounds, middle := j.mark.Round+1, j.periodStart.Add(now.Sub(j.periodStart)/2)
	for _, call := range j.unstoredCalls {
		switch {
		case j.mark.Period == trace.Forcing:
			late := slicesx.Filter(call.recent, func(m callTime) bool { return m.round >= rounds/2 })
			if call.calls > 1 && len(late) >= min(minTurns, (rounds+1)/2) {
				call.persistedIn = trace.Forcing
			}
		case j.mark.Period == trace.Waiting || !j.hasPeriods:
			if call.calls >= minTurns && len(call.recent) > 1 && slicesx.Last(call.recent).time.After(middle) {
				call.persistedIn = trace.Waiting
			}
		}
		call.recent = nil
	}
}

func (j *Judge) sortedUnstoredCalls(keep func(*unstoredCall) bool) []*unstoredCall {
	calls := slicesx.Filter(slices.Collect(maps.Values(j.unstoredCalls)), keep)
	slices.SortFunc(calls, func(a, b *unstoredCall) int {
		return cmp.Or(compareKeys(a.key, b.key), cmp.Compare(a.site.File, b.site.File), cmp.Compare(a.site.Line, b.site.Line), bySequence(a.first, b.first))
	})
	return calls
}

// judgeUnstoredCalls runs once a step of the scenario has settled. It reports each write that a candidate keeps making without storing
// anything, as a finding, a warning or a note. Writes that fail with a real error are left to judgeFailures.
func (j *Judge) judgeUnstoredCalls() {
	for _, call := range j.sortedUnstoredCalls(func(call *unstoredCall) bool {
		return call.persistedIn != "" && call.reason != refused && call.actor.Role == trace.Candidate
	}) {
		f := call.finding(reports.Futile, j.mark.Step)
		for _, c := range call.last.Requested() {
			if call.reason == futile && (call.last.MayWrite(c.Path) || !call.last.storedElsewhere(c)) {
				f.Paths = addPath(f.Paths, c.Path.String())
			}
		}
		f.Wasted = len(f.Paths) == 0
		f.OnlyOmitsDefaults = !f.Wasted && onlyOmitsDefaults(call.last)
		switch {
		case j.isPartOfReportedLoop(call):
		case f.Wasted && !j.config.Strict:
			j.note(Note{Topic: WastedCall, Entry: call.first})
		case j.allows(f):
		case f.OnlyOmitsDefaults && !j.config.Strict:
			j.addFinding(&j.outcome.Warnings, f)
		default:
			j.addFinding(&j.outcome.Findings, f)
		}
	}
}

// isPartOfReportedLoop reports whether a finding already covers this write that stores nothing. It does if the write is one of a reported
// loop's writes, or is to an object that a reported loop recreates.
func (j *Judge) isPartOfReportedLoop(call *unstoredCall) bool {
	return slices.ContainsFunc(j.knownGroups, func(g *group) bool {
		return g.state == reported && slices.ContainsFunc(g.allSeries(), func(s *series) bool {
			return slices.ContainsFunc(s.writes, func(e *Entry) bool {
				return e.Key == call.key && (s.creates != nil || e.Actor == call.actor && e.Site == call.site)
			})
		})
	})
}

// storedElsewhere is for a field that this write sent to the wrong subresource, such as a status field in a plain update. It reports
// whether the stored field has changed since. If so, the controller also writes it through the right subresource, and nothing is lost.
func (e *Entry) storedElsewhere(c fieldpath.Change) bool {
	if e.object == nil {
		return false
	}
	now := fieldpath.Get(fieldpath.Fields(e.object.current), c.Path)
	return hashOf(now) != hashOf(c.Old)
}

// onlyOmitsDefaults reports whether an update of a built-in kind differs from the stored object only by omitting fields that the API
// server defaults. The object is already as the writer wants it, so this is only a warning.
func onlyOmitsDefaults(e *Entry) bool {
	kind := e.Before.GetObjectKind().GroupVersionKind()
	if !clientgoscheme.Scheme.Recognizes(kind) && kind.Group != "apiextensions.k8s.io" && kind.Group != "apiregistration.k8s.io" {
		return false
	}
	others := slicesx.Filter(ServerChanges(e), func(c ServerChange) bool {
		return c.Edit.Stage != trace.StageDefaulting && c.Edit.Stage != trace.StageRules
	})
	return slicesx.All(e.Requested(), func(c fieldpath.Change) bool {
		// A Secret's stringData is write-only, and is stored as its data.
		return e.MayWrite(c.Path) && (equalExceptOmitted(c.Old, c.New) || c.Path.Under("stringData")) &&
			!slices.ContainsFunc(others, func(other ServerChange) bool {
				return fieldpath.Overlap(other.Change.Path.String(), c.Path.String())
			})
	})
}

// equalExceptOmitted reports whether the requested value equals the stored value, apart from fields that the request leaves out or
// empty.
func equalExceptOmitted(stored, asked any) bool {
	switch asked := asked.(type) {
	case []any:
		list, _ := stored.([]any)
		return len(asked) == 0 || slices.EqualFunc(list, asked, equalExceptOmitted)
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for name, value := range asked {
			if !equalExceptOmitted(fields[name], value) {
				return false
			}
		}
		return true
	}
	return isZero(asked) || hashOf(asked) == hashOf(stored)
}

func (call *unstoredCall) finding(findingType reports.FindingType, step string) *Finding {
	return &Finding{
		Type: findingType, Key: call.key, Step: step, Period: call.persistedIn, Origin: call.last.Origin,
		Writes: []*Entry{call.last}, Cycle: []*Entry{call.last}, Turns: call.calls, Duration: call.last.Time.Sub(call.first.Time),
	}
}
