package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// Outcome is all that the judge has to say about a run.
type Outcome struct {
	Findings []*Finding
	// Doubt is set if the run proves nothing, its findings aside.
	Doubt *Doubt
	Notes []Note

	// Log is the writes in order, and Omitted counts those not kept.
	Log     []*Entry
	Omitted int
	Passes  int
	// Active holds the candidates that ran a pass or wrote something.
	Active map[string]bool
	// Resources are the custom resources as they were left.
	Resources []*unstructured.Unstructured
	// Requeued are the last passes that asked to run again.
	Requeued []trace.Pass
}

// Verdict sums the outcome up.
func (o *Outcome) Verdict() reports.Verdict {
	switch {
	case len(o.Findings) > 0:
		return reports.Diverged
	case o.Doubt != nil:
		return reports.Inconclusive
	}
	return reports.Converged
}

// Finding is one root cause.
type Finding struct {
	Type reports.FindingType
	// Key is the first object affected. A generated name is a pattern.
	Key    trace.Key
	Others int
	Paths  []string
	Step   string
	// Origin is the candidate's write or pass at fault, if there is one.
	Origin trace.Origin

	// Writes make up the loop, and Cycle is one turn of it.
	Writes, Cycle []*Entry
	// Start began a loop that no candidate takes part in.
	Start    *Entry
	Turns    int
	Duration time.Duration
	Period   trace.Period
	// Also are the symptoms that follow from it.
	Also []Consequence

	// Wasted marks a Futile finding that only the strict option makes one.
	Wasted bool
	// Failure is why a pass is Stuck, or an assertion Unmet.
	Failure *trace.Failure
}

// Consequence is a lasting change that another one drives.
type Consequence struct {
	Type  reports.FindingType
	Key   trace.Key
	Paths []string
	Actor trace.Actor
}

// Limit names a bound by its field in harness.Limits.
type Limit string

// The limits that can run out.
const (
	Iterations       Limit = "Iterations"
	ChangesPerObject Limit = "ChangesPerObject"
	ForcedPasses     Limit = "ForcedPasses"
	Timeout          Limit = "Timeout"
)

// Grounds are what makes a run inconclusive.
type Grounds int

// The grounds for doubt. The first three cut a run short.
const (
	LimitReached Grounds = iota + 1
	Stalled
	ClockStopped
	NoWork
	MissingObject
	OutsideCall
	WorkloadRefused
	NotStarted
)

// Doubt is why a run is inconclusive.
type Doubt struct {
	Grounds Grounds
	Limit   Limit
	Origin  trace.Origin
	Key     trace.Key
	// Text is an error message, or an account of a stall.
	Text string
	// Output is the end of what separate processes printed, on lines of its own.
	Output string
}

// Topic is what a Note is about.
type Topic int

// The topics.
const (
	WastedCall Topic = iota + 1
	Heartbeat
	Allowed
	UnusedAllowance
	ChangeOnRestart
	Scheduled
	Duplicate
	TerminalError
	NotSimulated
	UnmetAnyway
	Remark
)

// Note is something worth knowing that fails nothing.
type Note struct {
	Topic     Topic
	Entry     *Entry
	Origin    trace.Origin
	Allowance Allowance
	Text      string
}

// note keeps one note for each topic and place.
func (j *Judge) note(note Note) {
	if note.Entry != nil {
		note.Origin = note.Entry.Origin
	}
	same := func(other Note) bool {
		return other.Topic == note.Topic && other.Allowance == note.Allowance && other.Text == note.Text &&
			other.Origin.Actor == note.Origin.Actor && other.Origin.Site == note.Origin.Site
	}
	if len(j.outcome.Notes) < maxNotes && !slices.ContainsFunc(j.outcome.Notes, same) {
		j.outcome.Notes = append(j.outcome.Notes, note)
	}
}

const maxNotes = 100

// GiveUp makes the run inconclusive for a reason that the trace does not show.
func (j *Judge) GiveUp(doubt Doubt) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.doubt(doubt)
}

func (j *Judge) doubt(doubt Doubt) {
	if j.outcome.Doubt == nil {
		j.outcome.Doubt = &doubt
	}
}

// Unmet records an assertion that fails on the settled state.
func (j *Judge) Unmet(step string, key trace.Key, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := &Finding{Type: reports.Unmet, Key: key, Step: step, Failure: &trace.Failure{Message: err.Error()}}
	if !j.allows(f.Type, key, &f.Paths) {
		j.outcome.Findings = append(j.outcome.Findings, f)
	}
}

// Outcome ends the judging. Completed is whether every step was judged in full.
func (j *Judge) Outcome(completed bool) *Outcome {
	j.mu.Lock()
	defer j.mu.Unlock()
	if completed {
		j.findRefusedWorkload()
		j.findStuck()
		if len(j.outcome.Active) == 0 {
			j.doubt(Doubt{Grounds: NoWork})
		}
		for i, allowance := range j.config.Allow {
			if !j.used[i] {
				j.note(Note{Topic: UnusedAllowance, Allowance: allowance})
			}
		}
	}
	j.dropExplainedAssertions()

	o := j.outcome
	o.Log, o.Active = slices.Clip(j.log), maps.Clone(o.Active)
	o.Notes, o.Findings = slices.Clone(o.Notes), slices.Clone(o.Findings)
	slices.SortStableFunc(o.Findings, func(a, b *Finding) int { return cmp.Compare(precedence(a.Type), precedence(b.Type)) })
	for _, key := range slices.SortedFunc(maps.Keys(j.objects), compareKeys) {
		if custom, ok := j.objects[key].last.After.(*unstructured.Unstructured); ok {
			o.Resources = append(o.Resources, custom)
		}
	}
	for _, s := range j.sortedSubjects() {
		if s.last.Requeue > 0 && s.last.Failure == nil {
			o.Requeued = append(o.Requeued, s.last)
		}
	}
	return &o
}

// dropExplainedAssertions makes notes of the assertions that could not have
// held, because the candidate is stuck or never got going.
func (j *Judge) dropExplainedAssertions() {
	stuck := slices.ContainsFunc(j.outcome.Findings, func(f *Finding) bool { return f.Type == reports.Stuck })
	if doubt := j.outcome.Doubt; !stuck && (doubt == nil || doubt.Grounds <= ClockStopped) {
		return
	}
	j.outcome.Findings = slices.DeleteFunc(j.outcome.Findings, func(f *Finding) bool {
		if f.Type == reports.Unmet {
			j.note(Note{Topic: UnmetAnyway, Text: f.Step + ": " + f.Failure.Message})
		}
		return f.Type == reports.Unmet
	})
}

func precedence(t reports.FindingType) int {
	return slices.Index([]reports.FindingType{
		reports.Recreate, reports.Fight, reports.Growth, reports.Churn, reports.Futile, reports.Stuck, reports.Unmet,
	}, t)
}

func compareKeys(a, b trace.Key) int {
	return cmp.Or(cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Kind.Kind, b.Kind.Kind),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
