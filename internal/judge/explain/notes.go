package explain

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const maxNotes = 12

func (x *explainer) notes() []string {
	var notes []string
	for _, note := range x.run.Notes {
		if note.Topic != judge.WastedCall || !x.takesPartInLoop(note.Entry) {
			notes = append(notes, x.note(note))
		}
	}
	if len(notes) > maxNotes {
		notes = append(notes[:maxNotes-1], fmt.Sprintf("and %d more notes", len(notes)-maxNotes+1))
	}
	converged := x.run.Verdict() == reports.Converged
	for _, name := range x.run.Candidates {
		if converged && !x.run.Active[name] {
			notes = append(notes, name+" never reconciled and wrote nothing")
		}
	}
	if converged && x.run.LeakedGoroutines {
		notes = append(notes, "a candidate left goroutines running after its context ended")
	}
	if converged && x.run.RealClock && x.run.Limits != nil {
		notes = append(notes, fmt.Sprintf("time was real: it stayed quiet for %s, and longer timers were not seen", x.run.Limits[trace.Horizon]))
	}
	return notes
}

// takesPartInLoop reports whether an API call that changed nothing comes from a line of code that also changes the same object in a
// reported loop. The finding then covers that line, so the report needs no separate note about the wasted call.
func (x *explainer) takesPartInLoop(call *judge.Entry) bool {
	return slices.ContainsFunc(x.run.Findings, func(f *judge.Finding) bool {
		return slices.ContainsFunc(f.Cycle, func(e *judge.Entry) bool {
			return e.Stored() && e.Key == call.Key && e.Actor == call.Actor && e.Verb == call.Verb && e.Site.File == call.Site.File &&
				e.Site.Line == call.Site.Line
		})
	})
}

func (x *explainer) note(note judge.Note) string {
	who, e := whoAndWhere(note.Origin), note.Entry
	switch note.Topic {
	case judge.WastedCall:
		what := "stores nothing"
		if e.Refusal != nil {
			what = "gets " + string(e.Refusal.Reason)
		}
		return fmt.Sprintf("%s wastes a call in every reconcile: its %s of %s %s", who, strings.TrimSpace(e.Subresource+" "+string(e.Verb)), e.Key, what)
	case judge.Heartbeat:
		return fmt.Sprintf("%s keeps a heartbeat in %s of %s", who, note.Text, e.Key)
	case judge.Upkeep:
		return fmt.Sprintf("%s changes %s every %s, which is too seldom to be a loop", who, e.Key, note.Text)
	case judge.ErrorAtStart:
		return fmt.Sprintf("%s logs an error as it starts, and then no more: %s", who, x.message(note.Text))
	case judge.LoggedAdvice:
		return fmt.Sprintf("%s keeps logging a message at the level of an error: %s", who, x.message(note.Text))
	case judge.Allowed:
		return fmt.Sprintf("allowed (%s): %s", scopeOf(note.Allowance), note.Allowance.Reason)
	case judge.UnusedAllowance:
		return fmt.Sprintf("an allowance matched nothing (%s): %s", scopeOf(note.Allowance), note.Allowance.Reason)
	case judge.ChangeOnRestart:
		return fmt.Sprintf("%s changes %s at every start", who, e.Key)
	case judge.Scheduled:
		return fmt.Sprintf("%s makes a %s on a schedule, with bounded history", who, e.Key.Kind.Kind)
	case judge.Duplicate:
		return fmt.Sprintf("%s made a duplicate, %s, while its cache lagged: give it a name that follows from its owner, and not generateName", who, e.Key)
	case judge.TerminalError:
		return fmt.Sprintf("%s gave up on %s: %s", who, note.Origin.Subject, x.message(note.Text))
	case judge.Remark:
		return x.message(note.Text)
	case judge.StuckAnyway:
		return fmt.Sprintf("perhaps as a result, %s keeps failing: %s", who, x.message(note.Text))
	case judge.UnmetAnyway:
		return "as a result, an assertion fails at " + x.message(note.Text)
	}
	return "not simulated: " + x.message(note.Text)
}

func whoAndWhere(origin trace.Origin) string {
	who := writerOf(origin.Actor).String()
	if origin.Site.File != "" {
		who += fmt.Sprintf(" (%s:%d)", path.Base(origin.Site.File), origin.Site.Line)
	}
	return who
}

func scopeOf(a judge.Allowance) string {
	return strings.Join(strings.Fields(strings.Join([]string{string(a.Finding), a.Kind, path.Join(a.Namespace, a.Name), a.Field}, " ")), " ")
}

// inconclusiveReason returns the text for an inconclusive run. Its first line says why, and the second, if any, says what to do.
func (x *explainer) inconclusiveReason(d *trace.Doubt) string {
	who, text := whoAndWhere(d.Origin), x.message(d.Text)
	switch d.Grounds {
	case trace.LimitReached:
		return x.limitReason(d)
	case trace.Stalled:
		return fmt.Sprintf("the run stalled: %s %s\nif it waits for something outside the cluster, stub that", writerOf(d.Origin.Actor), text)
	case trace.ClockStopped:
		return "the run stalled: virtual time cannot pass, because " + text +
			"\ntime stops while a goroutine computes, or waits on a mutex, a socket or a channel made outside the run;" +
			" set Scenario.RealClock for such a candidate, or raise Limits.Stall if it is only slow"
	case trace.NotStarted:
		if d.Limit != "" {
			text += "\nif it is only slow, raise Limits." + string(d.Limit)
		}
		return text + d.Output
	case trace.StepFailed:
		return "the run could not go on: " + text
	case trace.Stopped:
		return "the run was ended at its first finding"
	case trace.MissingLabel:
		return fmt.Sprintf("%s keeps failing for a label that the simulated Nodes lack: %s\nadd a Node that has it to Scenario.Objects, or put it on the Nodes that are there", who, text)
	case trace.NoWork:
		return "no candidate reconciled or wrote anything\nadd an object that one of them watches to Scenario.Objects, and check its predicates and namespaces" + d.Output
	case trace.Unseen:
		if text == "" {
			return fmt.Sprintf("the operator never asked for your custom resources, such as %s\ncheck that its controllers start, and that it handles that kind", d.Key) + d.Output
		}
		return fmt.Sprintf("the operator never saw %s: it looks for that kind only %s\nchange the object to match, or what the operator watches", d.Key, text)
	case trace.Ignored:
		return fmt.Sprintf("the operator wrote nothing that mentions your custom resources, such as %s\n"+
			"check that it handles them, as by their class, labels or annotations; if it did its work, assert that in a step", d.Key) + d.Output
	case trace.ErrorsLogged:
		return fmt.Sprintf("%s keeps logging an error that Reconcile does not return: %s\n"+
			"give it what it lacks; if the error is harmless, accept the finding stuck in Scenario.Allow", who, text)
	case trace.MissingFile:
		target := d.File
		if !strings.Contains(target, "/") && strings.Contains(text, "$PATH") {
			target = "/usr/local/bin/" + target
		}
		remedy := "mount that file for the binary, as PATH:" + target
		if !path.IsAbs(target) {
			remedy = "run it in a folder that has " + target
		}
		return fmt.Sprintf("%s keeps failing for a missing file: %s\nit has no image here, so %s", who, text, remedy)
	case trace.MissingObject:
		missing := "object"
		if d.Key.Name != "" {
			missing = d.Key.String()
		}
		return fmt.Sprintf("%s keeps failing for a missing %s: %s\nadd it to Scenario.Objects, or its kind to Scenario.CRDs", who, missing, text)
	case trace.NothingFound:
		return fmt.Sprintf("%s keeps failing for something that it does not find: %s\nif that is an object in the cluster, add it to Scenario.Objects, or its kind to Scenario.CRDs", who, text)
	case trace.OutsideCall:
		return fmt.Sprintf("%s keeps failing on a call that is not simulated: %s\ngive the candidate a stub for that call", who, text)
	}
	return fmt.Sprintf("the platform refuses the workload\n%s may not write %s: %s", who, d.Key, text)
}

func (x *explainer) limitReason(d *trace.Doubt) string {
	value := x.run.Limits[d.Limit]
	switch d.Limit {
	case "":
		return "the objects that one step added took more memory than a run may use\nuse fewer objects, or smaller ones"
	case trace.Horizon:
		return fmt.Sprintf("heartbeats and known loops made more writes than a run may, before Limits.Horizon (%s) had passed\nuse fewer objects, shorten Limits.Horizon or raise Limits.Iterations", value)
	}
	return fmt.Sprintf("Limits.%s (%s) ran out during what may be real progress\nno loop was proven, so raise Limits.%[1]s", d.Limit, value)
}
