package reports

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// fact is one labelled entry of a report, such as "Field  spec.replicas" or "Fix  sort the keys first". Each format lays it out in
// its own way.
type fact struct {
	Label  string
	Values []string
	// Code marks values that are paths, source or commands, and not prose.
	Code bool
}

type facts []fact

// maxListed limits the lists in a report that grow with the cluster, such as pending requeues. The JSON format is not limited.
const maxListed = 6

func textFacts(label string, values ...string) facts {
	values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
	if len(values) == 0 {
		return nil
	}
	return facts{{Label: label, Values: values}}
}

func codeFacts(label string, values ...string) facts {
	made := textFacts(label, values...)
	for i := range made {
		made[i].Code = true
	}
	return made
}

func truncateList(values []string, limit int) []string {
	if len(values) <= limit {
		return values
	}
	return append(slices.Clone(values[:limit-1]), fmt.Sprintf("and %d more", len(values)-limit+1))
}

// factsBeforeCycle returns what a report prints above a loop's writes: the fields involved, and the scenario step that came
// before.
func (f *Finding) factsBeforeCycle() facts {
	label := "Field"
	if len(f.Fields) > 1 {
		label = "Fields"
	}
	before := slices.Concat(codeFacts(label, truncateList(f.Fields, 4)...), textFacts("After", f.Step))
	if len(f.Cycle) == 0 {
		var writers []string
		for _, writer := range f.Writers {
			writers = append(writers, writer.String())
		}
		before = append(before, textFacts("By", joinNonEmpty(", ", joinNonEmpty(", ", writers...), f.Site.short()))...)
	}
	return before
}

// factsAfterCycle returns what a report prints below a loop's writes, such as the cause and the fix.
func (f *Finding) factsAfterCycle() facts {
	cause := textFacts("Cause", f.Cause.Proven...)
	if cause == nil {
		cause = textFacts("Suspects", truncateList(f.Cause.Suspects, 4)...)
	}
	return slices.Concat(textFacts("Detail", f.Detail), textFacts("Also", truncateList(f.Also, 3)...),
		cause, textFacts("Fix", f.Remedy), codeFacts("Allow", f.Allowance), codeFacts("Trigger", f.Trigger), codeFacts("Saved", f.Saved))
}

// closingFacts returns the facts that a report prints once, after any findings.
func (r *Result) closingFacts() facts {
	var closing facts
	if r.unfinished() {
		closing = textFacts("Unfinished", r.Reason, "what comes later was not judged, so there may be more to find")
	} else if reason := strings.TrimPrefix(r.Reason, r.shortSummary()); reason != r.Reason {
		closing = textFacts("Detail", strings.TrimPrefix(reason, "\n"))
	} else {
		closing = textFacts("Reason", r.Reason)
	}
	if len(r.Findings) == 0 {
		closing = append(closing, r.Progress.facts()...)
	}
	if r.Search != nil {
		closing = append(closing, r.searchFacts()...)
	}
	if r.hasTimeError() && !r.Window {
		closing = append(closing, textFacts("Clock", r.startTimeText())...)
	}
	if r.Verdict != Converged || len(r.Warnings) > 0 {
		closing = append(closing, codeFacts("Rerun", r.Rerun)...)
	}
	for _, note := range r.Notes {
		closing = append(closing, textFacts("Note", note)...)
	}
	return closing
}

var timeErrorPattern = regexp.MustCompile(`x509|expired|\d{4}-\d\d-\d\d`)

// hasTimeError reports whether an error mentions a date or a certificate. The simulated clock may have caused such an error, so the report
// then says what time the clock started at.
func (r *Result) hasTimeError() bool {
	return timeErrorPattern.MatchString(r.Reason) || slices.ContainsFunc(r.Findings, func(f Finding) bool { return timeErrorPattern.MatchString(f.Detail) })
}

func (r *Result) startTimeText() string {
	if r.Start.IsZero() {
		return ""
	}
	return "began at " + r.Start.UTC().Format(time.RFC3339)
}

func (p *Progress) facts() facts {
	var wrote, final []string
	for _, kind := range p.Wrote {
		wrote = append(wrote, fmt.Sprintf("%s (%d)", kind.Kind, kind.Writes))
	}
	if len(wrote) == 0 && p.Passes > 0 {
		wrote = []string{"nothing"}
	}
	for _, resource := range p.Resources {
		final = append(final, resource.describe())
	}
	var pods []string
	for _, phase := range slices.Sorted(maps.Keys(p.Pods)) {
		pods = append(pods, fmt.Sprintf("%d %s", p.Pods[phase], phase))
	}
	return slices.Concat(textFacts("Wrote", joinNonEmpty(", ", wrote...)), textFacts("Pods", joinNonEmpty(", ", pods...)),
		textFacts("Final", truncateList(final, maxListed)...), textFacts("Requeues", truncateList(p.Requeued, maxListed)...))
}

func (r Resource) describe() string {
	if len(r.Conditions) == 0 && r.Phase == "" {
		return r.Object.String() + ": no conditions"
	}
	conditions := []string{r.Phase}
	for _, c := range r.Conditions {
		conditions = append(conditions, joinNonEmpty(" ", c.Type+"="+c.Status, parenthesize(c.Reason)))
	}
	return r.Object.String() + ": " + joinNonEmpty(", ", conditions...)
}

func (r *Result) searchFacts() facts {
	s := *r.Search
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Trigger != "" }) {
		s.Trigger, s.Saved = "", "" // each finding already shows its failing input and the file that holds it
	}
	searched := pluralize(s.Cases, "case", "cases") + " judged"
	if s.Discarded > 0 {
		searched += fmt.Sprintf(", %d more refused by the server", s.Discarded)
	}
	return slices.Concat(textFacts("Search", searched), codeFacts("Trigger", s.Trigger),
		codeFacts("Saved", s.Saved), textFacts("Set aside", s.SetAside...))
}
