package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file holds the phrases that all formats share. They are raw text, which
// each format escapes in its own way.

// findingWording holds the phrases that reports use for one type of finding.
type findingWording struct {
	headline string // begins the finding's title, as "fight over" does in "fight over Deployment shop/web"
	meaning  string
	footer   string // the line below the numbered list of a loop's writes, such as "then 1 again" (the loop restarts at write 1)
}

const repeatFooter = "then 1 again"

var findingWordings = map[FindingType]findingWording{
	Recreate: {"recreate loop on", "An object is deleted and created again and again.", repeatFooter},
	Fight:    {"fight over", "Two writers keep undoing each other on a field.", repeatFooter},
	Growth:   {"growth of", "A list, or a number of similar objects, grows without end.", repeatFooter},
	Churn:    {"churn on", "One writer keeps changing a field that nobody else writes.", repeatFooter},
	Futile: {"futile writes to", "In every reconcile, a write asks for a change and stores nothing.",
		repeatFooter + " in each reconcile; no event fires, so it wastes calls and does not spin"},
	Stuck: {"stuck on", "A write is still refused, or Reconcile still fails.", repeatFooter},
	Unmet: {"unmet assertion on", "Writes stopped, but an assertion on the settled state fails.", ""},
}

func (t FindingType) wording() findingWording {
	if wording, ok := findingWordings[t]; ok {
		return wording
	}
	return findingWording{string(t) + " on", "Writes do not converge.", repeatFooter}
}

// title names the type of finding and its object, as in "fight over Deployment shop/web".
func (f *Finding) title() string {
	title := f.Type.wording().headline
	if f.Object == (Object{}) {
		title = title[:strings.LastIndex(title, " ")]
	}
	title = joinNonEmpty(" ", title, f.Object.String())
	if f.Others > 0 {
		title += " and " + pluralize(f.Others, "other", "others")
	}
	return title
}

// repetitionText says how often a loop repeated, as in "25 times in 6m of cluster time".
func (r *Result) repetitionText(f *Finding) string {
	if f.Turns == 0 {
		return ""
	}
	return joinNonEmpty(" in ", pluralize(f.Turns, "time", "times"), r.clockTime(f.Duration))
}

func (r *Result) headline(f *Finding) string {
	return joinNonEmpty(" ", f.title(), parenthesize(r.repetitionText(f)))
}

// summary describes the result in one line, with any count of warnings, and says if the run did not finish.
func (r *Result) summary() string {
	var unfinished string
	if r.unfinished() {
		unfinished = "the run did not finish"
	}
	return joinNonEmpty("; ", r.shortSummary(), unfinished, r.warningCount())
}

// unfinished reports whether a diverged run ended early, so that it may have missed further findings.
func (r *Result) unfinished() bool { return r.Verdict == Diverged && r.Reason != "" }

func (r *Result) warningCount() string {
	if len(r.Warnings) == 0 {
		return ""
	}
	return pluralize(len(r.Warnings), "warning", "warnings")
}

// findingsAndWarnings returns a new slice with the findings, and then the warnings.
func (r *Result) findingsAndWarnings() []Finding { return slices.Concat(r.Findings, r.Warnings) }

func (r *Result) shortSummary() string {
	switch {
	case len(r.Findings) > 1:
		return r.Findings[0].title() + ", and " + pluralize(len(r.Findings)-1, "more finding", "more findings")
	case len(r.Findings) == 1:
		return r.headline(&r.Findings[0])
	case r.Refused:
		return "the platform refuses the workload"
	case r.Verdict == Converged && r.Window:
		return "no loop in this window of " + formatDuration(r.Elapsed)
	case r.Verdict == Converged:
		return joinNonEmpty(" ", "writes stopped and stayed stopped", parenthesize(r.coverageText()))
	}
	first, _, _ := strings.Cut(r.Reason, "\n")
	return cmp.Or(first, "no reason was recorded")
}

// coverageText says how many reconciles and how much time the run covered.
func (r *Result) coverageText() string {
	if r.Progress.Passes == 0 {
		return r.clockTime(r.Elapsed)
	}
	return joinNonEmpty(" in ", pluralize(r.Progress.Passes, "reconcile", "reconciles"), r.clockTime(r.Elapsed))
}

func (r *Result) clockTime(d time.Duration) string {
	switch {
	case d <= 0:
		return ""
	case r.RealClock:
		return formatDuration(d) + " of real time"
	}
	return formatDuration(d) + " of cluster time"
}

// action names a write in a report: its verb and subresource, as in "update scale", or just "status" for any write to the status.
func (w *Write) action() string {
	if w.Subresource == "status" {
		return w.Subresource
	}
	return joinNonEmpty(" ", w.Verb, w.Subresource)
}

// describeWrite gives a write's source line, trigger and outcome, as in "web.go:40, on a timer, stores nothing".
func (f *Finding) describeWrite(w *Write) string {
	var object string
	if !f.Object.matches(w.Object) {
		object = w.Object.String()
	}
	return joinNonEmpty(", ", object, w.Site.short(), f.describeTrigger(w), w.Reason, w.outcome())
}

// describeTrigger says what led to a write, such as "on a timer". The report numbers a loop's writes, so "woken by 2" means that the watch
// event of write 2 triggered this one.
func (f *Finding) describeTrigger(w *Write) string {
	if w.WokenBy != 0 {
		if i := slices.IndexFunc(f.Cycle, func(c Write) bool { return c.ID == w.WokenBy }); i >= 0 {
			return fmt.Sprintf("woken by %d", i+1)
		}
	}
	return triggerWordings[w.Trigger]
}

var triggerWordings = map[string]string{"timer": "on a timer", "forced": "forced reconcile", "start": "at start"}

func (w *Write) outcome() string {
	switch {
	case w.Error != "":
		return "refused: " + w.Error
	case !w.Stored:
		return "stores nothing"
	}
	return ""
}

// overlapsFields reports whether path is, holds or lies within one of the finding's fields.
func (f *Finding) overlapsFields(path string) bool {
	return slices.ContainsFunc(f.Fields, func(field string) bool { return isWithinPath(path, field) || isWithinPath(field, path) })
}

func isWithinPath(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func pluralize(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func parenthesize(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}

// formatDuration formats a duration to about three digits, and shortens "3h0m0s" to "3h".
func formatDuration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	case d >= time.Millisecond:
		d = d.Round(time.Millisecond)
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	return strings.Replace(text, "h0m", "h", 1)
}
