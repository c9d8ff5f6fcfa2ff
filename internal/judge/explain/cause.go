package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// maxNamed is how many items a list in a sentence may name. A longer list ends in "and 5 more".
const maxNamed = 3

// describeCause returns the text of a finding's Cause and Suspects lines. The Cause line says what reruns of the scenario proved. The
// Suspects line lists changes by the API server that may cause the loop, but are not proven to.
func (x *explainer) describeCause(l *loop) reports.Cause {
	var cause reports.Cause
	ends := "converges"
	if l.cause.Partial {
		ends = "this ends"
	}
	if len(l.cause.Platform) > 0 {
		cause.Proven = append(cause.Proven, ends+" without "+joinWithAnd(l.cause.Platform))
	}
	for _, spelling := range l.cause.Spellings {
		field, to := spelling.Rewrite()
		cause.Proven = append(cause.Proven, fmt.Sprintf("%s when %s of %s is spelled %s, and not %s", ends, field.Path, objectOf(field.Key),
			x.value(field.Key, field.Path, to), x.value(field.Key, field.Path, field.Value)))
	}
	if len(l.cause.ServerEdits) > 0 {
		cause.Proven = append(cause.Proven, ends+" when "+strings.Join(describeServerChanges(l.cause.ServerEdits, "does not %s"), ", and "))
	} else {
		cause.Suspects = describeServerChanges(l.blamed, "%ss")
	}
	if l.cause.Unfinished != "" && len(cause.Proven) == 0 {
		cause.Suspects = append(cause.Suspects, "nothing is proven, since "+x.message(l.cause.Unfinished))
	}
	return cause
}

// describeServerChanges describes what the API server did to fields, in phrases such as "schema defaulting adds spec.replicas". verbForm is
// a format for each phrase's verb: "%ss" gives "adds", and "does not %s" gives "does not add".
func describeServerChanges(fields []judge.ServerEdit, verbForm string) []string {
	var phrases []string
	for len(fields) > 0 {
		first := fields[0]
		alike := func(f judge.ServerEdit) bool { return f.Stage == first.Stage && f.Effect == first.Effect }
		paths := pathsOf(slices.DeleteFunc(slices.Clone(fields), func(f judge.ServerEdit) bool { return !alike(f) }))
		phrases = append(phrases, first.Stage+" "+fmt.Sprintf(verbForm, first.Effect)+" "+joinWithAnd(collapseResources(paths)))
		fields = slices.DeleteFunc(slices.Clone(fields), alike)
	}
	return phrases
}

func joinWithAnd(items []string) string {
	switch n := len(items); {
	case n == 0:
		return ""
	case n == 1:
		return items[0]
	case n > maxNamed:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxNamed-1], ", "), n-maxNamed+1)
	default:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
}

// usualTrigger returns what most often woke the candidate for its writes in the loop, such as a timer or a watch event.
func (l *loop) usualTrigger() trace.Trigger {
	counts := map[trace.Trigger]int{}
	var commonest trace.Trigger
	for _, e := range l.Writes {
		if e.Actor.Role == trace.Candidate {
			if counts[e.Trigger()]++; counts[e.Trigger()] > counts[commonest] {
				commonest = e.Trigger()
			}
		}
	}
	return commonest
}

// requeues reports whether the candidate is known to set the timer that wakes it, as with RequeueAfter.
func (l *loop) requeues() bool {
	return slices.ContainsFunc(l.Writes, func(e *judge.Entry) bool { return e.Wake.Requeued })
}

// detail returns the finding's Detail line, which mostly says what keeps the loop going, or "" if there is nothing to add.
func (x *explainer) detail(l *loop) string {
	switch {
	case l.Failure != nil && len(l.Cycle) == 0:
		return x.message(l.Failure.Message)
	case l.Wasted:
		return "the call asks for nothing new, and Scenario.Strict fails such calls"
	case l.OnlyOmitsDefaults:
		return "only Kubernetes' own defaults come back, so the call is wasted and nothing spins"
	case l.Type == reports.Stuck:
		return l.describeSharedManagers()
	case l.Type == reports.Futile:
		return ""
	case garbageCollected(true)(l):
		return "it depends on a race: it goes on while its rate limit keeps the garbage collector slower than the candidate; on an idle cluster the deletion may end by luck"
	case l.Key.Kind.Kind == "Event":
		return "new Events come faster than one in five seconds, and each is kept for an hour"
	case l.recreatedWhileOwnerIsDeleted():
		return "its owner has a deletionTimestamp: one reconcile deletes it, and the next creates it again"
	case l.Type == reports.Recreate && l.Start == nil && l.Period != trace.Restarting:
		return l.describeDelete()
	case l.Start != nil:
		return "no candidate takes part in the loop, so stopping the operator does not end it"
	case l.Period == trace.Restarting:
		return "it happens at every start of the candidate, and restarts the workload"
	case l.Type != reports.Churn && l.Type != reports.Growth:
		return ""
	}
	if l.withinOneReconcile() {
		return "all within one reconcile, which never returns"
	}
	switch l.usualTrigger() {
	case trace.ByForce:
		return "it shows on forced reconciles: in a real cluster, each reconcile sets it off"
	case trace.ByTimer:
		if !l.requeues() && l.period() < time.Second {
			return fmt.Sprintf("about every %s, on a timer or as a slow reaction to its own last write", l.period())
		}
		return fmt.Sprintf("paced by a timer, about every %s", l.period())
	}
	if l.usualTrigger() != trace.ByEvent {
		return ""
	}
	if l.Period == trace.Forcing {
		return "each write wakes the reconcile that makes the next, once a forced reconcile has set it going"
	}
	return "each write wakes the reconcile that makes the next"
}

// period returns the median time between two turns of the loop. The harness postpones frequent reconciles to save real time, so period
// subtracts those delays to give the time that a real cluster would show.
func (l *loop) period() time.Duration {
	var gaps []time.Duration
	var last *judge.Entry
	for _, e := range l.Writes {
		if e.Actor != l.Origin.Actor || e.Verb == trace.Delete || last != nil && e.Time.Equal(last.Time) {
			continue
		}
		if last != nil {
			gaps = append(gaps, e.Time.Sub(last.Time)-e.Wake.Held)
		}
		last = e
	}
	if len(gaps) == 0 {
		return l.Duration / time.Duration(max(l.Turns-1, 1))
	}
	slices.Sort(gaps)
	if median := gaps[len(gaps)/2]; median < time.Second {
		return median.Round(time.Millisecond)
	}
	return gaps[len(gaps)/2].Round(time.Second)
}

// describeSharedManagers returns a sentence that names the field managers which share the fields of a rejected server-side apply. It
// returns "" unless there are at least two.
func (l *loop) describeSharedManagers() string {
	if len(l.Cycle) == 0 || l.Cycle[0].Verb != trace.Apply || l.Cycle[0].Before == nil {
		return ""
	}
	var managers []string
	for _, entry := range l.Cycle[0].Before.GetManagedFields() {
		owns := func(path string) bool {
			fields := strings.Split(fieldpath.WithoutItems(path), ".")
			return strings.Contains(entry.FieldsV1.String(), `"f:`+fields[min(len(fields)-1, 1)]+`"`)
		}
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil && slices.ContainsFunc(l.Paths, owns) {
			managers = append(managers, entry.Manager)
		}
	}
	if len(managers) < 2 {
		return ""
	}
	return "the field managers " + joinWithAnd(managers) + " each own a part of it, and the server merges them"
}

func (l *loop) withinOneReconcile() bool {
	return l.Writes[0].Pass != 0 && l.Writes[0].Pass == l.Writes[len(l.Writes)-1].Pass
}

func (l *loop) also() []string {
	var lines []string
	for _, c := range l.Also {
		if line := describeConsequence(c); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func describeConsequence(c judge.Consequence) string {
	object, writer := objectOf(c.Key), writerOf(c.Actor)
	switch {
	case len(c.Paths) > 0:
		return fmt.Sprintf("%s keeps changing %s of %s", writer, joinWithAnd(c.Paths), object)
	case c.Type == reports.Growth && c.Actor.Role == trace.Stock:
		// Do not call this a leak. The built-in controller may yet delete old objects, as a Deployment's does with old ReplicaSets.
		return fmt.Sprintf("%s keeps making another %s", writer, object)
	case c.Type == reports.Growth:
		return fmt.Sprintf("a leak: %s piles up, made by %s", object, writer)
	}
	return fmt.Sprintf("%s is replaced again and again by %s", object, writer)
}
