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

const maxNamed = 3

// account describes a loop's cause: what was proved by rerunning the scenario with suspects
// removed, or else what the trace suggests.
func (x *explainer) account(l *loop) reports.Cause {
	var account reports.Cause
	ends := "converges"
	if l.cause.Partial {
		ends = "this ends"
	}
	if len(l.cause.Platform) > 0 {
		account.Proven = append(account.Proven, ends+" without "+list(l.cause.Platform))
	}
	for _, spelling := range l.cause.Spellings {
		field, to := spelling.Rewrite()
		account.Proven = append(account.Proven, fmt.Sprintf("%s when %s of %s is spelled %s, and not %s", ends, field.Path, objectOf(field.Key),
			x.value(field.Key, field.Path, to), x.value(field.Key, field.Path, field.Value)))
	}
	if len(l.cause.Fields) > 0 {
		account.Proven = append(account.Proven, ends+" when "+strings.Join(clauses(l.cause.Fields, "does not %s"), ", and "))
	} else {
		account.Suspects = clauses(l.blamed, "%ss")
	}
	if l.cause.Unfinished != "" && len(account.Proven) == 0 {
		account.Suspects = append(account.Suspects, "nothing is proven, since "+x.message(l.cause.Unfinished))
	}
	return account
}

// clauses returns a phrase for each API server stage or admission plugin, saying what it does
// to the fields. verbForm is a format for the verb, such as "does not %s".
func clauses(fields []judge.Field, verbForm string) []string {
	var said []string
	for len(fields) > 0 {
		first := fields[0]
		alike := func(f judge.Field) bool { return f.Stage == first.Stage && f.Effect == first.Effect }
		paths := pathsOf(slices.DeleteFunc(slices.Clone(fields), func(f judge.Field) bool { return !alike(f) }))
		said = append(said, first.Stage+" "+fmt.Sprintf(verbForm, first.Effect)+" "+list(condense(paths)))
		fields = slices.DeleteFunc(slices.Clone(fields), alike)
	}
	return said
}

func list(items []string) string {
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

// pace returns the most common trigger of the candidate's writes in the loop.
func (l *loop) pace() trace.Trigger {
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

// requeues reports whether the candidate was seen to set the timer that wakes it.
func (l *loop) requeues() bool {
	return slices.ContainsFunc(l.Writes, func(e *judge.Entry) bool { return e.Wake.Requeued })
}

func (x *explainer) detail(l *loop) string {
	switch {
	case l.Failure != nil && len(l.Cycle) == 0:
		return x.message(l.Failure.Message)
	case l.Wasted:
		return "the call asks for nothing new, and Scenario.Strict fails such calls"
	case l.Defaulted:
		return "only Kubernetes' own defaults come back, so the call is wasted and nothing spins"
	case l.Type == reports.Stuck:
		return l.otherManagers()
	case l.Type == reports.Futile:
		return ""
	case collected(true)(l):
		return "it depends on a race: it goes on while its rate limit keeps the garbage collector slower than the candidate; on an idle cluster the deletion may end by luck"
	case l.Key.Kind.Kind == "Event":
		return "new Events come faster than one in five seconds, and each is kept for an hour"
	case l.recreatedWhileOwnerIsDeleted():
		return "its owner has a deletionTimestamp: one reconcile deletes it, and the next creates it again"
	case l.Type == reports.Recreate && l.Start == nil && l.Period != trace.Restarting:
		return l.deleteFacts()
	case l.Start != nil:
		return "no candidate takes part in the loop, so stopping the operator does not end it"
	case l.Period == trace.Restarting:
		return "it happens at every start of the candidate, and restarts the workload"
	case l.Type != reports.Churn && l.Type != reports.Growth:
		return ""
	}
	if l.withinOnePass() {
		return "all within one reconcile, which never returns"
	}
	switch l.pace() {
	case trace.ByForce:
		return "it shows on forced reconciles: in a real cluster, each reconcile sets it off"
	case trace.ByTimer:
		if !l.requeues() && l.period() < time.Second {
			return fmt.Sprintf("about every %s, on a timer or as a slow reaction to its own last write", l.period())
		}
		return fmt.Sprintf("paced by a timer, about every %s", l.period())
	}
	if l.pace() != trace.ByEvent {
		return ""
	}
	if l.Period == trace.Forcing {
		return "each write wakes the reconcile that makes the next, once a forced reconcile has set it going"
	}
	return "each write wakes the reconcile that makes the next"
}

// period is the time between two repetitions, without the delays that the harness added.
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

// otherManagers names the other field managers that own the fields of a rejected server-side apply.
func (l *loop) otherManagers() string {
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
	return "the field managers " + list(managers) + " each own a part of it, and the server merges them"
}

func (l *loop) withinOnePass() bool {
	return l.Writes[0].Pass != 0 && l.Writes[0].Pass == l.Writes[len(l.Writes)-1].Pass
}

func (l *loop) also() []string {
	var lines []string
	for _, c := range l.Also {
		if line := consequence(c); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func consequence(c judge.Consequence) string {
	object, writer := objectOf(c.Key), writerOf(c.Actor)
	switch {
	case len(c.Paths) > 0:
		return fmt.Sprintf("%s keeps changing %s of %s", writer, list(c.Paths), object)
	case c.Type == reports.Growth && c.Actor.Role == trace.Stock:
		return fmt.Sprintf("%s keeps making another %s", writer, object) // not called a leak: its history limit may yet be reached
	case c.Type == reports.Growth:
		return fmt.Sprintf("a leak: %s piles up, made by %s", object, writer)
	}
	return fmt.Sprintf("%s is replaced again and again by %s", object, writer)
}
