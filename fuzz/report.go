package fuzz

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/reports"
)

// report returns the result of the whole search, with the number of cases tried. If no case failed, the result is based on the run of the
// scenario as the user wrote it.
func (c *campaign) report() *reports.Result {
	if c.replayed > 0 && !c.failed() {
		c.notes = append(c.notes, pluralize(c.replayed, "saved case")+" replayed without a failure")
	}
	if c.judged > 0 {
		c.notes = append(c.notes, c.describeCoverage())
	}
	if slices.ContainsFunc(c.failures, func(f *failure) bool { return f.SecondReplica }) {
		c.notes = append(c.notes, "a second replica ran beside the first; if yours elect a leader, turn that on with harness.WithManagerOptions")
	}
	result := c.withSearchDetails(c.scenarioResult, "")
	if len(c.failures) > 0 {
		result = c.reportFailures()
	}
	c.addWarnings(result)
	// Record why the search is inconclusive even if it also has failures. A baseline may filter those failures out later, and the
	// unfinished search must not then count as a pass.
	if result.Reason = cmp.Or(c.scrub(c.inconclusiveReason()), result.Reason); result.Reason != "" && len(c.failures) == 0 {
		result.Verdict = reports.Inconclusive
	}
	return result
}

// inconclusiveReason returns why the search cannot count as a pass, such as too few valid cases, or "" if there is no such reason.
func (c *campaign) inconclusiveReason() string {
	switch {
	case len(c.inconclusive) > 0:
		return strings.Join(c.inconclusive, "\n")
	case c.failed(), c.source == nil, c.caseBudget() == 0:
		return ""
	case c.outOfTime && c.judged == 0:
		return "time ran out before a case was judged"
	}
	reason := c.tooFewCasesReason(c.source.fieldsWithoutValue)
	if reason == "" && c.judged == 0 {
		return "no case was judged; leave the search something to vary"
	}
	return reason
}

func (c *campaign) reportFailures() *reports.Result {
	// The report shows the timeline of writes for its first failure only. Put a failure that is not in the baseline first, so that the
	// timeline is about something new.
	if i := slices.IndexFunc(c.failures, func(f *failure) bool { return !f.inBaseline }); i > 0 {
		c.failures = slices.Concat(c.failures[i:], c.failures[:i])
	}
	first := c.failures[0]
	result := c.withSearchDetails(first.result, first.savedPath)
	if result.Search.Trigger, result.Search.Saved = c.trigger(first.Case), first.savedPath; len(c.failures) == 1 {
		return result
	}
	result.Findings = nil
	for i, f := range c.failures {
		finding := f.result.Findings[0]
		if finding.Trigger, finding.Saved = c.trigger(f.Case), f.savedPath; i > 0 {
			offsetWriteIDs(&finding, len(result.Timeline)+result.Omitted)
		}
		result.Findings = append(result.Findings, finding)
	}
	return result
}

// log returns the operator's log from the first failing case or, if no case failed, from the run of the unchanged scenario.
func (c *campaign) log() []string {
	if len(c.failures) > 0 {
		return c.failures[0].log
	}
	return c.scenarioLog
}

// offsetWriteIDs adds an offset to the IDs of a finding's writes. A report can hold findings from several runs, but the timeline of only
// one. Each run numbers its own writes, so without the offset a finding's IDs could match unrelated writes in that timeline.
func offsetWriteIDs(f *reports.Finding, by int) {
	move := func(w *reports.Write) {
		if w.ID += by; w.WokenBy > 0 {
			w.WokenBy += by
		}
	}
	f.Cycle = slices.Clone(f.Cycle)
	for i := range f.Cycle {
		move(&f.Cycle[i])
	}
	if f.Start != nil {
		f.Start = new(*f.Start)
		move(f.Start)
	}
}

// withSearchDetails returns a copy of one run's result, with the search's name, seed, counts and rerun command.
func (c *campaign) withSearchDetails(run *reports.Result, saved string) *reports.Result {
	result := *run
	result.Name, result.Seed, result.Rerun = c.base.Name, c.seed, ""
	result.Notes = slices.Concat(result.Notes, slices.Compact(c.notes))
	result.Search = &reports.Search{Cases: c.judged, Discarded: c.discarded}
	for _, line := range c.setAsideLines(c.scrub) {
		result.Search.SetAside = append(result.Search.SetAside, c.scrub(line))
	}
	gotest.Label(&result, c.test)
	switch {
	case c.rerun != nil:
		result.Rerun = c.rerun(saved)
	case saved != "":
		// The failing case is saved in a file, which go test replays whatever the seed. So drop the seed from the rerun command.
		result.Rerun = strings.Replace(result.Rerun, fmt.Sprintf(" -kubesettle.seed=%d", c.seed), "", 1)
	case result.Rerun != "" && c.shards > 1:
		result.Rerun += fmt.Sprintf(" -kubesettle.fuzz.shard=%d/%d", c.shard+1, c.shards)
	}
	return &result
}

// trigger returns a case as the YAML that a report shows, with its credentials hidden.
func (c *campaign) trigger(k casefile.Case) string { return c.scrub(c.inputs.Refer(k).String()) }

// scrub hides the values of the scenario's Secrets in text. A case's merge patch can contain such a value, because changing one item of
// a list, such as env, repeats the whole list.
func (c *campaign) scrub(text string) string { return c.inputs.Secrets.Scrub(text) }
