package fuzz

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/reports"
)

// warnings collects the problems that the fuzzer reports without failing the test, such as an update that omits defaulted fields. It keeps
// one warning for each line of the operator's code, or else nearly every case would add a slightly different one.
type warnings struct {
	// warnedLocations holds the lines of code that already have a warning, including those from the unchanged scenario.
	warnedLocations map[string]bool
	// caseWarnings are the warnings that the unchanged scenario does not show, each with the case that triggers it.
	caseWarnings []reports.Finding
}

// codeLocationOf returns a key for the controller, the kind and the line of code behind a finding. If the operator runs as two
// replicas, the key does not depend on which of them made the write.
func codeLocationOf(f *judge.Finding) string {
	return fmt.Sprint(firstReplica(f.Origin.Actor.Name), f.Origin.Actor.Controller, f.Key.Kind, callStackKey(f.Origin.Site))
}

// confirmWarnings records the warnings of a run, except those that the search has already seen. With each, it records the smallest case
// that still triggers the warning.
func (c *campaign) confirmWarnings(ctx context.Context, first *trial) {
	for _, f := range first.warnings {
		if c.warnedLocations[codeLocationOf(f)] {
			continue
		}
		c.warnedLocations[codeLocationOf(f)] = true
		// In virtual time, shrink the case, and then confirm the warning with a full run. On the real clock skip both: each rerun would
		// take minutes, and the first run was already a full run.
		final := first
		if c.plan.Virtual() {
			shrinking, cancel := withOptionalDeadline(ctx, c.shrinkBy)
			s := newShrinker(shrinking, c, first.Case, f, c.firstRunOptions().stoppingAt(f))
			s.shrink()
			cancel()
			final = c.reproduce(ctx, s.smallest, f)
		}
		if final == nil {
			continue
		}
		if i := slices.Index(final.outcome.Warnings, final.findingLike(f)); i >= 0 {
			warning := c.resultOf(ctx, final, nil, false).Warnings[i]
			warning.Trigger = c.trigger(final.Case)
			c.caseWarnings = append(c.caseWarnings, warning)
		}
	}
}

// addWarnings sets a result's warnings to those of the unchanged scenario and of all the cases.
func (c *campaign) addWarnings(result *reports.Result) {
	result.Warnings = slices.Concat(c.scenarioResult.Warnings, c.caseWarnings)
	for i := range result.Warnings {
		// The report's timeline lists the writes of a single run, by ID. If a warning comes from a different run, renumber its writes
		// so that their IDs do not point into that timeline.
		if i >= len(c.scenarioResult.Warnings) || len(c.failures) > 0 {
			offsetWriteIDs(&result.Warnings[i], len(result.Timeline)+result.Omitted)
		}
	}
}
