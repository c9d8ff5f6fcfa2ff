package fuzz

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/reports"
)

// caseCounts records how the search's cases ended, for the report.
type caseCounts struct {
	// judged counts the cases that the API server accepted, and discarded counts those that it rejected. setAside counts the accepted
	// cases that neither converged nor failed the search, because they were stuck or inconclusive.
	judged, discarded, setAside int
	// acceptedSpecs counts the cases that the API server accepted and that change more than an object's metadata.
	// lastRefusal is the API server's latest reason for rejecting a case.
	acceptedSpecs  int
	lastRefusal    string
	setAsideGroups []*setAsideGroup
	// replayed counts the cases that failed in an earlier search, were saved to a file, and now converge.
	// inconclusive holds a message for each saved case that gave no verdict, and for each failure that there was no time to confirm.
	replayed     int
	inconclusive []string
	notes        []string
	// tried holds the platforms and steps of the cases that have run, so that the report can say how much the search covered.
	tried map[string]bool
}

// setAsideGroup is a group of cases that neither converge nor fail the search, all for the same reason, such as a missing Secret.
type setAsideGroup struct {
	// finding is the finding that the group's cases share. It is nil if they were inconclusive or could not run, and the cause field
	// then holds the reason.
	finding       *judge.Finding
	cause         string
	notReproduced bool

	description string
	count       int
	example     string
}

var digits = regexp.MustCompile(`\d+`)

// inconclusiveCause returns a key that is equal for runs that were inconclusive, or could not run, for the same reason.
func inconclusiveCause(t *trial) string {
	if t.err != nil {
		return digits.ReplaceAllString(shortLine(t.err.Error()), "")
	}
	return fmt.Sprint(t.doubt.Grounds, t.doubt.Key.Kind, t.doubt.Origin.Actor, callStackKey(t.doubt.Origin.Site))
}

// setAsideReasons returns a new, empty setAsideGroup for each problem of the run that is reported but does not fail the search.
// Examples are a stuck controller and an inconclusive verdict.
func (t *trial) setAsideReasons() (causes []*setAsideGroup) {
	for _, f := range t.otherFindings {
		causes = append(causes, &setAsideGroup{finding: f})
	}
	if t.err != nil || t.doubt != nil && len(t.failures)+len(t.otherFindings) == 0 {
		causes = append(causes, &setAsideGroup{cause: inconclusiveCause(t)})
	}
	return causes
}

// describeTrial describes a finding of the run in one line. If finding is nil, it says why the run is inconclusive.
func (c *campaign) describeTrial(ctx context.Context, t *trial, finding *judge.Finding) string {
	if t.err != nil {
		return "could not run: " + shortLine(t.err.Error())
	}
	result := c.resultOf(ctx, t, finding, false)
	if finding == nil {
		return "inconclusive: " + shortLine(result.Reason)
	}
	f := result.Findings[0]
	why := f.Detail
	for _, write := range f.Cycle {
		why = cmp.Or(write.Error, why)
	}
	// Put the finding's title on one line. It may quote an invalid object name that contains line breaks.
	return strings.TrimSuffix(strings.Join(strings.Fields(title(f)), " ")+": "+shortLine(why), ": ")
}

func title(f reports.Finding) string {
	if f.Object == (reports.Object{}) {
		return string(f.Type)
	}
	return fmt.Sprintf("%s on %s", f.Type, f.Object)
}

const briefLength = 200

// shortLine returns the first line of text, cut to a length that suits a report.
func shortLine(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	if letters := []rune(text); len(letters) > briefLength {
		return string(letters[:briefLength]) + "…"
	}
	return text
}

func (c *campaign) count(ctx context.Context, t *trial) {
	if t.refused() {
		c.discarded++
		c.lastRefusal = t.err.Error()
		return
	}
	c.judged++
	c.recordCoverage(t.Case)
	changesSpec := func(patch map[string]any) bool { return len(patch) > 1 || len(patch) == 1 && patch["metadata"] == nil }
	if slices.ContainsFunc(t.Objects, func(o casefile.Object) bool { return changesSpec(o.Patch) }) ||
		slices.ContainsFunc(t.Steps, func(s casefile.Step) bool { return changesSpec(s.Patch) }) {
		c.acceptedSpecs++
	}
	causes := t.setAsideReasons()
	for _, cause := range causes {
		c.addToSetAside(cause, t.Case, func() string { return c.describeTrial(ctx, t, cause.finding) })
	}
	if len(causes) > 0 && len(t.failures) == 0 {
		c.setAside++
	}
}

// groupOf returns the existing setAsideGroup that has the same reason, such as a missing Secret, as the given one. It returns nil if
// the reason is new.
func (counts *caseCounts) groupOf(cause *setAsideGroup) *setAsideGroup {
	for _, a := range counts.setAsideGroups {
		if a.cause == cause.cause && a.notReproduced == cause.notReproduced && (a.finding == nil || sameCause(a.finding, cause.finding)) {
			return a
		}
	}
	return nil
}

var quoted = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// sameCause reports whether two findings have the same root cause. It ignores quoted values in their errors, since the search
// generates different ones in each case.
func sameCause(a, b *judge.Finding) bool {
	shape := func(f *judge.Finding) string {
		return f.ErrorShape(func(text string) string { return quoted.ReplaceAllString(text, "") })
	}
	if findSameCause([]*judge.Finding{a}, b) != nil {
		return true
	}
	// The check above compares the fields that the two findings name. If they name no fields, they also match when the same line of
	// code got the same error.
	return len(a.Paths)+len(b.Paths) == 0 && shape(a) != "" && shape(a) == shape(b) && codeLocationOf(a) == codeLocationOf(b)
}

// addToSetAside counts a case in the group for its reason. A group's first case serves as its example in the report.
func (counts *caseCounts) addToSetAside(cause *setAsideGroup, k casefile.Case, describe func() string) {
	a := counts.groupOf(cause)
	if a == nil {
		a, cause.description, cause.example = cause, describe(), k.Line()
		counts.setAsideGroups = append(counts.setAsideGroups, a)
	}
	a.count++
}

// setAsideLines returns a report entry for each reason why cases were stuck or inconclusive, the most common reason first.
func (counts *caseCounts) setAsideLines(scrub func(string) string) (lines []string) {
	for _, a := range slices.SortedStableFunc(slices.Values(counts.setAsideGroups), func(a, b *setAsideGroup) int { return cmp.Compare(b.count, a.count) }) {
		lines = append(lines, fmt.Sprintf("%s, %s\n  such as %s", pluralize(a.count, "case"), a.description, shortLine(scrub(a.example))))
	}
	return lines
}

func pluralize(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// A search is inconclusive if fewer than one case in five is usable: the API server must accept the case, and its run must reach a
// verdict. At least minSampleSize cases must also be unusable, so that bad luck cannot make a very short search inconclusive.
const (
	minUsableOneIn = 5
	minSampleSize  = 5
)

// tooFewCasesReason returns a message if too few cases were valid or conclusive for the search to pass, and otherwise "".
func (counts *caseCounts) tooFewCasesReason(fieldsWithoutValue int) string {
	const advice = "\ngive the fields valid values with fuzz.Values or fuzz.Generate, or keep them as they are with fuzz.Pin"
	switch refused := counts.discarded + fieldsWithoutValue; {
	case refused >= minSampleSize && counts.acceptedSpecs*minUsableOneIn < counts.acceptedSpecs+refused, refused > 0 && counts.acceptedSpecs == 0 && counts.judged+refused >= 4*minSampleSize:
		return fmt.Sprintf("too few inputs were valid: the server accepted %d of %d changed specs\n%s%s",
			counts.acceptedSpecs, counts.acceptedSpecs+refused, shortLine(cmp.Or(counts.lastRefusal, "the schema allows none of the values that were tried")), advice)
	case counts.setAside >= minSampleSize && (counts.judged-counts.setAside)*minUsableOneIn < counts.judged:
		return fmt.Sprintf("too few cases were conclusive: %d of %d were set aside%s", counts.setAside, counts.judged, advice)
	}
	return ""
}
