package judge

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// reconcileHistory tracks one controller's reconciles of one object.
type reconcileHistory struct {
	writer
	last      trace.Pass
	failures  int // consecutive failed reconciles
	succeeded int // all successful reconciles
	// lastOnTimer is when a timer last caused a reconcile. lastChange is when a reconcile last stored a change that was not
	// a heartbeat, part of a schedule, or part of a reported or allowed loop.
	lastOnTimer, lastChange time.Time
	// longestIdleRequeue is the longest RequeueAfter that has expired since the cluster last changed. Waiting that long again is
	// unlikely to show anything new.
	longestIdleRequeue time.Duration
	refusal            *Entry
	denial             trace.Denial
	unsupported        trace.Unsupported
}

// hasIdledFor reports whether the run may end without waiting for a pending RequeueAfter. It may if a timer has already woken the
// controller and nothing has changed since. A RequeueAfter of over an hour must still be awaited if it is more than twice as long as
// any that has expired so far.
func (history *reconcileHistory) hasIdledFor(requeue time.Duration, lastChange time.Time) bool {
	return history.lastOnTimer.After(lastChange) && requeue <= max(2*history.longestIdleRequeue, time.Hour)
}

func (j *Judge) reconcilesOf(origin trace.Origin) *reconcileHistory {
	key := writer{origin.Actor, origin.Subject}
	if j.reconciles[key] == nil {
		j.reconciles[key] = &reconcileHistory{writer: key}
	}
	return j.reconciles[key]
}

func (j *Judge) sortedReconciles() []*reconcileHistory {
	return slices.SortedFunc(maps.Values(j.reconciles), func(a, b *reconcileHistory) int {
		return cmp.Or(cmp.Compare(a.actor.Name, b.actor.Name), cmp.Compare(a.actor.Controller, b.actor.Controller), cmp.Compare(a.subject, b.subject))
	})
}

func (j *Judge) observeReconcile(pass trace.Pass) {
	j.outcome.Passes++
	j.outcome.Active[pass.Actor.Name] = true
	history := j.reconcilesOf(pass.Origin)
	if pass.Wake.Trigger == trace.ByTimer {
		if !history.lastOnTimer.After(j.step.lastChange) {
			history.longestIdleRequeue = 0
		}
		history.lastOnTimer, history.longestIdleRequeue = pass.End, max(history.longestIdleRequeue, history.last.Requeue)
	}
	history.last = pass
	if pass.Failure == nil {
		history.failures, history.succeeded = 0, history.succeeded+1
		j.noteIdleReconcile(&pass, pass.End)
		return
	}
	history.failures++
	j.noteError(pass.Origin, pass.End, *pass.Failure)
}

func (j *Judge) observeLogged(e trace.LoggedError) { j.noteError(e.Origin, e.Time, e.Failure) }

func (j *Judge) observeUnsupported(u trace.Unsupported) {
	j.note(Note{Topic: NotSimulated, Text: u.What})
	if u.Refused && u.Actor.Role == trace.Candidate {
		j.reconcilesOf(u.Origin).unsupported = u
		if u.Pass == 0 {
			j.noteError(u.Origin, u.Time, trace.Failure{Message: u.What, Outside: true})
		}
	}
}

// judgeFailures reports the reconciles and requests that still fail after the last step. A failure in an earlier step is ignored, since
// a later step may supply what was missing.
func (j *Judge) judgeFailures(now time.Time) {
	j.judgeDenials(func(recurring *recurringError) bool { return recurring.persists(now) })
	judged := map[writer]bool{}
	for _, history := range j.sortedReconciles() {
		switch failure := history.last.Failure; {
		case failure != nil && failure.Terminal:
			j.note(Note{Topic: TerminalError, Origin: history.last.Origin, Text: failure.Message})
			judged[history.writer] = true
		// Failures from before the last step are ignored, since they may be from a controller that an upgrade removed.
		case history.failures >= minTurns && !history.last.End.Before(j.step.start):
			j.judgeFailure(history, history.last.Origin, *failure, history.failures)
			judged[history.writer] = true
		}
	}
	for _, call := range j.sortedUnstoredCalls(func(call *unstoredCall) bool { return call.reason == refused && call.persistedIn != "" }) {
		// Repeated conflicts are expected, and are no finding, in three cases: the writer is a built-in or platform controller, the writer
		// takes part in a reported loop, or the harness itself causes the conflicts by touching objects to force reconciles.
		touched := call.last.Pass == 0 && call.persistedIn == trace.Forcing
		racing := (call.actor.Role != trace.Candidate || touched || j.isInReportedLoop(call.last.Origin)) && isRace(call.last)
		if !racing && !judged[writer{call.actor, call.last.Subject}] && !j.blameRefusalOnScenario(call.last) &&
			!j.isReportedDenial(call.last.Refusal.Message) {
			j.addStuck(call.finding(reports.Stuck, j.mark.Step), call.last)
		}
	}
	for _, recurring := range j.sortedErrors() {
		history := j.reconcilesOf(recurring.origin)
		if recurring.failure.Terminal && recurring.origin.Pass == 0 {
			j.note(Note{Topic: TerminalError, Origin: recurring.origin, Text: recurring.failure.Message})
		}
		if recurring.denial != nil || judged[history.writer] || recurring.failure.Terminal {
			continue
		}
		// A recurring error does not mean that the controller is stuck if its reconciles of the same
		// object have changed something since the error first appeared.
		working := history.lastChange.After(recurring.times[0]) || j.isInReportedLoop(recurring.origin) ||
			strings.Contains(recurring.failure.Message, conflictText)
		if persists := recurring.persists(now); persists && (recurring.failure.Panicked || !working) {
			j.judgeFailure(history, recurring.origin, recurring.failure, recurring.count)
		} else if recurring.origin.Pass == 0 && recurring.restarted && !working {
			j.note(Note{Topic: ErrorAtStart, Origin: recurring.origin, Text: recurring.failure.Message})
		}
	}
}

// isRace reports whether a write was refused because someone else had just changed or deleted the object.
func isRace(e *Entry) bool {
	return e.Refusal.Reason == metav1.StatusReasonConflict || e.Refusal.Reason == metav1.StatusReasonNotFound && e.Verb != trace.Create
}

// judgeFailure decides what an error that keeps recurring amounts to: a Stuck finding, an inconclusive run, or only a note.
func (j *Judge) judgeFailure(history *reconcileHistory, origin trace.Origin, failure trace.Failure, count int) {
	f := &Finding{Type: reports.Stuck, Key: j.keyOfSubject(history.subject), Step: j.mark.Step, Origin: origin, Turns: count, Failure: &failure}
	f.Origin.Site, f.errorText, f.errorSubject = failure.Site, failure.Message, history.subject
	refusal := history.refusal
	if origin.Pass == 0 && refusal == nil {
		refusal = j.reconcilesOf(trace.Origin{Actor: trace.Actor{Role: origin.Actor.Role, Name: origin.Actor.Name}}).refusal
	}
	switch {
	case failure.Panicked:
	case j.isReportedDenial(failure.Message), history.denial.Verb != "" && origin.Pass != 0 && history.denial.Pass == origin.Pass &&
		j.isReportedDenial("cannot "+history.denial.Verb+" resource "+history.denial.Resource):
		return
	case origin.Pass != 0 && history.unsupported.Pass == origin.Pass:
		j.markInconclusive(trace.Doubt{Grounds: trace.OutsideCall, Origin: origin, Text: history.unsupported.What})
		return
	case refusal != nil && refusal.Pass == origin.Pass && isCausedBy(failure, refusal):
		if !j.blameRefusalOnScenario(refusal) && (!isRace(refusal) || !j.isInReportedLoop(origin)) {
			f.Key, f.Origin, f.Writes, f.Cycle = refusal.Key, refusal.Origin, []*Entry{refusal}, []*Entry{refusal}
			j.outcome.Notes = slices.DeleteFunc(j.outcome.Notes, func(n Note) bool { return n.Topic == WastedCall && n.Origin.Site == refusal.Site })
			j.addStuck(f, refusal)
		}
		return
	case failure.Advisory:
		j.note(Note{Topic: LoggedAdvice, Origin: origin, Text: failure.Message})
		return
	case j.blameErrorOnScenario(origin, failure):
		return
	case failure.Handled:
		if !j.allows(f) && j.loggedErrorDoubt == nil {
			j.loggedErrorDoubt = &trace.Doubt{Grounds: trace.ErrorsLogged, Origin: origin, Key: f.Key, Text: failure.Message}
		}
		return
	}
	if !j.allows(f) {
		j.addFinding(&j.outcome.Findings, f)
	}
}

// isCausedBy reports whether the reconcile's failure comes from the refused write. The controller may instead have ignored the refusal
// and failed for another reason.
func isCausedBy(failure trace.Failure, refusal *Entry) bool {
	return refusal.Pass != 0 && whyUnstored(refusal) == refused || strings.Contains(failure.Message, refusal.Refusal.Message)
}

// SetRefusal fills in a Stuck finding's fields and error text from the write that keeps being refused.
func (f *Finding) SetRefusal(refusal *Entry) {
	f.Paths, f.errorText = refusedPaths(refusal), string(refusal.Refusal.Reason)
	if len(f.Paths) == 0 {
		f.errorText, f.errorSubject = refusal.Refusal.Message, refusal.Key.Path()
	}
}

func (j *Judge) addStuck(f *Finding, refusal *Entry) {
	f.SetRefusal(refusal)
	// If a built-in controller's write is rejected, blame whoever wrote the object's owner.
	if !refusal.by(trace.Candidate) && refusal.Asked != nil {
		if owner := ownerOf(refusal.Asked); owner != nil {
			if f.Start = startingWrite(j.byUID[owner.UID]); f.Start != nil {
				f.Origin = f.Start.Origin
			}
		}
	}
	if !j.allows(f) {
		j.addFinding(&j.outcome.Findings, f)
	}
}

// refusedPaths returns the fields for which a write was rejected. If the API server names only a parent, such as "spec", it returns the
// fields that the write changed under that parent.
func refusedPaths(e *Entry) (paths []string) {
	switch reason := e.Refusal.Reason; {
	case reason == metav1.StatusReasonAlreadyExists && e.object != nil && e.Asked != nil:
		for _, c := range fieldpath.Diff(fieldpath.Fields(e.object.current), fieldpath.Fields(e.Asked)) {
			if !equalExceptOmitted(c.Old, c.New) && !c.Path.Under("status") && !c.Path.Under("stringData") {
				paths = addPath(paths, c.Path.String())
			}
		}
		return paths
	case reason == metav1.StatusReasonNotFound && e.object != nil && e.Subresource != "":
		return []string{e.Subresource}
	case e.Refusal.Details == nil:
		return nil
	}
	changes := e.Requested()
	if n := len(e.Stages); n > 0 && e.Before != nil {
		changes = fieldpath.Significant(fieldpath.Diff(fieldpath.Fields(e.Before), fieldpath.Fields(e.Stages[n-1].After)))
	}
	for _, cause := range e.Refusal.Details.Causes {
		named := strings.TrimPrefix(cause.Field, ".")
		whole := named == "" || named == "[]" || named == "<nil>" // what the server says when an error is about the whole object
		inside := slicesx.Filter(changes, func(c fieldpath.Change) bool {
			return whole || fieldpath.Within(fieldpath.WithoutItems(c.Path.String()), fieldpath.WithoutItems(named))
		})
		for _, change := range inside {
			paths = addPath(paths, change.Path.String())
		}
		if len(inside) == 0 && !whole {
			paths = addPath(paths, named)
		}
	}
	return paths
}

// keyOfSubject finds the object being reconciled. Its kind is a guess, since a reconcile request has only a name.
func (j *Judge) keyOfSubject(subject string) trace.Key {
	if key, ok := j.byName[subject]; ok {
		return key
	}
	return trace.Key{Name: subject}
}
