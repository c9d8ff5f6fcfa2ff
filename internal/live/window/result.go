package window

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/judge/explain"
	"github.com/kubesettle/kubesettle/reports"
)

// A result has notes on at most maxUnprovenLoops suspected loops, and write counts for the maxKinds most written kinds.
const maxUnprovenLoops, maxKinds = 8, 8

// Result checks every object's writes for loops one last time, and returns the report for the period from start to end. Observe must not
// be called afterwards.
func (j *Judge) Result(start, end time.Time) *reports.Result {
	j.now = end
	unproven := j.runFinalChecks()
	loops := j.rootLoops()
	outcome := &judge.Outcome{Wrote: j.busiestKinds()}
	for _, l := range loops {
		f, first := l.finding, l.affected[0]
		f.Turns, f.Duration, f.Others = first.turns, first.last.Sub(first.since), len(l.affected)-1
		outcome.Findings, outcome.Log = append(outcome.Findings, f), append(outcome.Log, f.Writes...)
		if f.Start != nil && !f.Start.Time.Before(start) {
			outcome.Log = append(outcome.Log, f.Start)
		}
	}
	slices.SortStableFunc(outcome.Log, compareEntries)
	for i, e := range outcome.Log {
		e.ID = i + 1
	}
	for i, allowance := range j.config.Allow {
		note := judge.Note{Topic: judge.UnusedAllowance, Allowance: allowance}
		if j.allowanceUsed[i] {
			note.Topic = judge.Allowed
		}
		outcome.Notes = append(outcome.Notes, note)
	}

	result := explain.Result(explain.Run{Outcome: outcome, Secrets: &j.secrets, RealClock: true, Start: start, Elapsed: end.Sub(start), RealCluster: true}, nil)
	for i, l := range loops {
		l.rewriteFinding(&result.Findings[i])
	}
	for _, d := range unproven[:min(len(unproven), maxUnprovenLoops)] {
		result.Notes = append(result.Notes, d.String())
	}
	if more := len(unproven) - maxUnprovenLoops; more > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("%d more repetitions are no findings either", more))
	}
	if j.droppedProofs > 0 {
		result.Reason = fmt.Sprintf("there are more than the %d loops that a report lists", maxLoops)
	}
	if j.memory.evicted > 0 {
		result.Notes = append(result.Notes, "more objects kept changing than are followed at once, so a slow loop may have been missed: judge fewer namespaces at a time")
	}
	j.secrets.ScrubResult(result)
	return result
}

// unprovenLoop is a repetition that looks like a loop, and is not proven to be one.
type unprovenLoop struct {
	what, why string
	affectedObject
	others int
}

func (d *unprovenLoop) String() string {
	var others string
	if d.others > 0 {
		others = fmt.Sprintf(", and so with %d more", d.others)
	}
	return fmt.Sprintf("%s (%d times in %s%s); that is no finding, since %s", d.what, d.turns, formatDuration(d.last.Sub(d.since)), others, d.why)
}

func formatDuration(d time.Duration) string {
	text := roundDuration(d).String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

// runFinalChecks runs every loop detector on every object once more, since Observe does not check after every write. It records the
// proven loops, and returns those that are only suspected.
func (j *Judge) runFinalChecks() []*unprovenLoop {
	objects := slices.SortedFunc(maps.Values(j.objects), func(a, b *objectHistory) int { return compareKeys(a.key, b.key) })
	var unproven []*unprovenLoop
	bySignature := map[string]*unprovenLoop{}
	for _, o := range objects {
		proofs := j.proofsOf(o)
		for _, p := range proofs {
			if p.doubt == "" {
				j.record(o, p)
			}
		}
		for _, p := range proofs {
			k := p.key(o)
			if p.doubt == "" || slices.ContainsFunc(j.loops, func(l *loop) bool { return l.byKey[k] != nil }) {
				continue
			}
			if _, allowed := j.applyAllowances(k, p); allowed {
				continue
			}
			if d := bySignature[p.signature(o)]; d != nil {
				d.others++
				continue
			}
			d := &unprovenLoop{what: j.describe(k, p), why: p.doubt}
			d.update(p)
			unproven, bySignature[p.signature(o)] = append(unproven, d), d
		}
	}
	// Put the suspected loops first, and repeated no-op writes last, since those only waste API calls.
	slices.SortStableFunc(unproven, func(a, b *unprovenLoop) int {
		return cmp.Or(compareBool(a.why == onlyWastesCalls, b.why == onlyWastesCalls), b.turns-a.turns)
	})
	return unproven
}

func (j *Judge) proofsOf(o *objectHistory) []*proof {
	proofs := []*proof{j.detectRecreate(o), j.detectHashCollisions(o), j.detectFutileWrites(o)}
	for _, l := range []*writeLog{&o.updates, &o.statusUpdates} {
		if len(l.writes) < fewTurns {
			continue
		}
		for _, rule := range j.rulesFor(o, l) {
			if p := rule(); p != nil && p.findingType != reports.Futile {
				if proofs = append(proofs, p); p.doubt == "" {
					break
				}
			}
		}
	}
	for _, r := range o.refusals {
		proofs = append(proofs, j.detectStuck(r))
	}
	if o.creates != nil {
		for _, p := range o.creates.possibleLeaks {
			proofs = append(proofs, j.detectLeak(o, p))
		}
	}
	return slices.DeleteFunc(proofs, func(p *proof) bool { return p == nil })
}

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name),
		cmp.Compare(a.resource.Group, b.resource.Group), cmp.Compare(a.resource.Resource, b.resource.Resource))
}

// rootLoops returns the loops to report. A loop that another one causes is listed as a consequence of that one.
func (j *Judge) rootLoops() (roots []*loop) {
	loops := slices.Clone(j.loops)
	slices.SortStableFunc(loops, func(a, b *loop) int {
		return cmp.Or(judge.Precedence(a.finding.Type)-judge.Precedence(b.finding.Type), compareBool(a.isStatus, b.isStatus))
	})
	for _, l := range loops {
		at := slices.IndexFunc(roots, func(root *loop) bool { return root.causes(l) })
		if at < 0 {
			roots = append(roots, l)
		} else if f := l.finding; l.affected[0].key != roots[at].affected[0].key {
			consequence := judge.Consequence{Type: f.Type, Key: f.Key, Paths: f.Paths, Actor: f.Origin.Actor}
			if len(f.Paths) == 0 && f.Type != reports.Recreate {
				consequence.Paths = []string{"the status"}
			}
			roots[at].finding.Also = append(roots[at].finding.Also, consequence)
		}
	}
	return slices.DeleteFunc(roots, func(l *loop) bool { return l.allowed })
}

// rewriteFinding rewrites a finding's text to say what the observed writes show. The usual text speaks of forced
// reconciles and reruns, which only a simulated run has.
func (l *loop) rewriteFinding(f *reports.Finding) {
	first := l.affected[0]
	f.Detail = l.evidence + "\n"
	if first.turns > 1 {
		f.Detail += fmt.Sprintf("about every %s, ", formatDuration(first.last.Sub(first.since)/time.Duration(first.turns-1)))
	}
	f.Detail += "from " + first.since.UTC().Format(time.RFC3339) + " to " + first.last.UTC().Format(time.RFC3339)
	if first.cluster != "" {
		f.Detail += ", in " + first.cluster
	}
	for i := range f.Cycle {
		if w := &f.Cycle[i]; w.Writer.Name == "" {
			w.Writer.Name, w.Reason = "someone", "managedFields do not say who"
		}
	}
	if len(f.Fields) > 0 || f.Type == reports.Stuck {
		return
	}
	for _, name := range l.webhooks {
		f.Cause.Suspects = append(f.Cause.Suspects, "webhook "+name+" changes what is sent")
		f.Writers = append(f.Writers, reports.Writer{Role: reports.Admission, Name: "webhook " + name})
	}
	// Drop advice that says "the field" without naming one. It is of no use when the observed writes do not show which field changes.
	if strings.Contains(f.Remedy, "the field") || f.Remedy == "" {
		f.Remedy = ""
		if e := l.finding.Cycle[0]; e.Object() != nil && e.Object().GetName() == "" {
			f.Remedy = "to see the field, log this kind at level RequestResponse, or run kubesettle watch while the loop goes on"
		}
	}
}

func (j *Judge) busiestKinds() map[string]int {
	writes := map[string]int{}
	for name, r := range j.resources {
		if r.writes > 0 {
			writes[j.kindOf(name)] += r.writes
		}
	}
	kinds := slices.SortedFunc(maps.Keys(writes), func(a, b string) int { return cmp.Or(writes[b]-writes[a], cmp.Compare(a, b)) })
	for _, kind := range kinds[min(len(kinds), maxKinds):] {
		writes["other kinds"] += writes[kind]
		delete(writes, kind)
	}
	return writes
}
