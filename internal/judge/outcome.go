package judge

import (
	"cmp"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const maxNotes = 100

// Outcome is the judge's result for a run. Package explain turns it into a report.
type Outcome struct {
	Findings []*Finding
	// Warnings are shown like findings, but do not fail the run.
	Warnings []*Finding
	// Doubt says why the run could not be judged in full, or is nil. Any findings are valid either way.
	Doubt *trace.Doubt
	Notes []Note

	// Log holds the run's writes in order. Omitted counts the writes left out of Log, such as Events and most heartbeats.
	Log     []*Entry
	Omitted int
	Passes  int
	// Active holds the names of the candidates that reconciled or wrote something. Wrote counts the candidates' stored writes by kind.
	Active map[string]bool
	Wrote  map[string]int
	// Objects holds the objects that exist at the end of the run, sorted by kind, namespace and name.
	Objects []client.Object
	// Requeued holds each object's last reconcile, if that reconcile succeeded and returned a RequeueAfter.
	Requeued []trace.Pass
}

// Verdict is Diverged if there is a finding, or else Inconclusive if there is a Doubt, or else Converged.
func (o *Outcome) Verdict() reports.Verdict {
	switch {
	case len(o.Findings) > 0:
		return reports.Diverged
	case o.Doubt != nil:
		return reports.Inconclusive
	}
	return reports.Converged
}

// Topic is what a Note is about.
type Topic int

// The topics of notes. Package explain has the sentence for each.
const (
	WastedCall Topic = iota + 1
	Heartbeat
	Upkeep
	Allowed
	UnusedAllowance
	ChangeOnRestart
	ErrorAtStart
	LoggedAdvice
	Scheduled
	Duplicate
	TerminalError
	NotSimulated
	UnmetAnyway
	StuckAnyway
	Remark
)

// Note is something worth telling the user that does not fail the run.
type Note struct {
	Topic     Topic
	Entry     *Entry
	Origin    trace.Origin
	Allowance Allowance
	Text      string
}

// note adds a note to the outcome, unless the same line of code already has a note on that topic or there are maxNotes already.
func (j *Judge) note(note Note) {
	if note.Entry != nil {
		note.Origin = note.Entry.Origin
	}
	same := func(other Note) bool {
		return other.Topic == note.Topic && other.Allowance == note.Allowance && (other.Text == note.Text || note.Entry != nil) &&
			other.Origin.Actor == note.Origin.Actor && other.Origin.Site == note.Origin.Site
	}
	if len(j.outcome.Notes) < maxNotes && !slices.ContainsFunc(j.outcome.Notes, same) {
		j.outcome.Notes = append(j.outcome.Notes, note)
	}
}

// markInconclusive records why the run cannot be judged in full. Only the first reason is kept.
func (j *Judge) markInconclusive(doubt trace.Doubt) {
	if j.outcome.Doubt == nil {
		j.outcome.Doubt = &doubt
	}
}

// giveUp ends the run early, for the given reason.
func (j *Judge) giveUp(doubt trace.Doubt) {
	j.markInconclusive(doubt)
	j.over = true
	if doubt.Grounds == trace.NotStarted || doubt.Grounds == trace.Stalled {
		// An informer never syncs if RBAC denies its list or watch. So even one such denial is reported, since it explains why the operator
		// did not start.
		j.judgeDenials(func(recurring *recurringError) bool {
			return recurring.count >= minTurns || isListing(recurring.denial.Verb)
		})
	}
}

func (j *Judge) observeUnmet(unmet trace.Unmet) {
	f := &Finding{Type: reports.Unmet, Key: unmet.Key, Step: unmet.Step, Failure: &trace.Failure{Message: unmet.Message}}
	// An object's deletion may be stuck because one of its dependents is in a loop. If that loop is already reported, do not report the
	// stuck deletion too.
	heldUp := slices.ContainsFunc(j.knownGroups, func(g *group) bool {
		last := slicesx.Last(g.root.entries)
		return g.state == reported && last.ownerTerminating && last.object.owner == j.objects[unmet.Key]
	})
	if !heldUp && !j.allows(f) {
		j.addFinding(&j.outcome.Findings, f)
	}
}

// Outcome returns the findings, notes and writes of the run so far. Reconciles that keep failing are included only once the run has
// finished.
func (j *Judge) Outcome() *Outcome {
	j.mu.Lock()
	defer j.mu.Unlock()
	o := j.outcome
	o.Log, o.Active, o.Wrote = slices.Clip(j.log), maps.Clone(o.Active), maps.Clone(o.Wrote)
	o.Notes, o.Findings, o.Warnings = slices.Clone(o.Notes), slices.Clone(o.Findings), slices.Clone(o.Warnings)
	o.Notes = slices.DeleteFunc(o.Notes, func(n Note) bool { return n.Topic == Heartbeat && n.Entry.Trigger() == trace.ByEvent })
	o.dropExplainedAssertions()
	o.dropExplainedErrors()
	slices.SortStableFunc(o.Findings, func(a, b *Finding) int { return cmp.Compare(Precedence(a.Type), Precedence(b.Type)) })
	for _, key := range slices.SortedFunc(maps.Keys(j.objects), compareKeys) {
		if object := j.objects[key]; !object.gone {
			o.Objects = append(o.Objects, object.current)
		}
	}
	for _, s := range j.sortedReconciles() {
		if s.last.Requeue > 0 && s.last.Failure == nil {
			o.Requeued = append(o.Requeued, s.last)
		}
	}
	return &o
}

// dropExplainedAssertions turns failed assertions into notes if the operator had no chance to meet them: it never started, or the scenario
// lacks something that it needs.
func (o *Outcome) dropExplainedAssertions() {
	// A reconcile that keeps failing does not excuse an assertion. If it did, adding that failure to a baseline would also hide the
	// failed assertion.
	if o.Doubt == nil || !o.Doubt.Grounds.IsGap() && o.Doubt.Grounds != trace.NotStarted {
		return
	}
	o.Findings = slices.DeleteFunc(o.Findings, func(f *Finding) bool {
		if f.Type == reports.Unmet {
			o.Notes = append(o.Notes, Note{Topic: UnmetAnyway, Text: f.Step + ": " + f.Failure.Message})
		}
		return f.Type == reports.Unmet
	})
}

// dropExplainedErrors turns "stuck" findings into notes where a correct operator would be stuck too: the cluster does not let the workload
// run, or an operator binary lacks a file or a service. A panic or a missing permission stays a finding.
func (o *Outcome) dropExplainedErrors() {
	d := o.Doubt
	if d == nil {
		return
	}
	noWorkload := d.Grounds == trace.WorkloadRefused || d.Grounds == trace.MissingObject && d.Origin.Actor.Role == trace.Stock
	// An operator binary's error often does not name its cause: a refused connection may be logged as a time-out. So if the scenario lacks
	// a service or a file that the binary needs, its errors are blamed on that, whatever their text.
	lacks := d.Origin.Pass == 0 && slices.Contains([]trace.Grounds{trace.OutsideCall, trace.MissingFile}, d.Grounds)
	o.Findings = slices.DeleteFunc(o.Findings, func(f *Finding) bool {
		explained := f.Type == reports.Stuck && f.Denial == nil && f.Failure != nil && !f.Failure.Panicked &&
			(noWorkload || lacks && f.Origin.Pass == 0 && f.Origin.Actor.Name == d.Origin.Actor.Name && len(f.Writes) == 0)
		if explained {
			o.Notes = append(o.Notes, Note{Topic: StuckAnyway, Origin: f.Origin, Text: f.Failure.Message})
		}
		return explained
	})
}

// FindingTypes lists every type of finding, in the order in which a report shows them.
var FindingTypes = []reports.FindingType{
	reports.Recreate, reports.Fight, reports.Growth, reports.Churn, reports.Futile, reports.Stuck, reports.Unmet,
}

// Precedence returns the position of a type in FindingTypes, for sorting findings.
func Precedence(t reports.FindingType) int { return slices.Index(FindingTypes, t) }

func compareKeys(a, b trace.Key) int {
	return cmp.Or(cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Kind.Kind, b.Kind.Kind),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
