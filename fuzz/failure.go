package fuzz

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/reports"
)

// failure is a case whose finding has been confirmed, with the report of that finding.
type failure struct {
	casefile.Case
	result    *reports.Result
	savedPath string
	log       []string
	// inBaseline marks a failure that the user's baseline lists, and that therefore does not fail the search.
	inBaseline bool
}

// maxReruns is how many times a failing case is rerun in an attempt to reproduce the failure. One rerun is not enough, since a failure
// that depends on Go's map order does not occur every time.
const maxReruns = 3

// confirmFailures reruns, shrinks and saves each new failure of a case. A failure that cannot be reproduced does not fail the search,
// and is only counted for the report.
func (c *campaign) confirmFailures(ctx context.Context, s failingCase) {
	for _, f := range s.failures {
		if c.isAccountedFor(f) || !c.shouldContinue() {
			continue
		}
		var final *trial
		if shortRunFinding := s.findingInFirstRun(f); shortRunFinding != nil {
			final = c.shrinkAndConfirm(ctx, s.trial, f, shortRunFinding)
		} else if again := c.reproduce(ctx, s.Case, f); again != nil {
			final = c.shrinkAndConfirm(ctx, again, f, nil)
		}
		if final == nil {
			if ctx.Err() == nil {
				c.setAside++
				c.addToSetAside(&setAsideGroup{finding: f, notReproduced: true}, s.Case, func() string { return fmt.Sprintf("%s on %s, which did not repeat", f.Type, f.Key) })
			} else {
				c.inconclusive = append(c.inconclusive, fmt.Sprintf("time ran out before %s on %s could be confirmed\nthe case was %s", f.Type, f.Key, c.inputs.Refer(s.Case).Line()))
			}
			continue
		}
		c.accountedFor = append(c.accountedFor, f, final.findingLike(f))
		inTime := c.shrinkBy.IsZero() || time.Now().Before(c.shrinkBy)
		if found := c.addFailure(final, c.resultOf(ctx, final, final.findingLike(f), inTime)); found != nil && !found.inBaseline {
			c.save(found)
		}
		if c.source != nil {
			c.source.dropFailingPlatform(final.Case)
		}
	}
}

// findingInFirstRun returns the short run's finding for the same loop as f, or nil. The fuzzer gives a case a short run first, and f comes
// from the full run that followed.
func (s failingCase) findingInFirstRun(f *judge.Finding) *judge.Finding {
	switch {
	case s.firstRun == s.trial:
		return nil
	case len(s.failures) == 1 && len(s.firstRun.failures) == 1:
		// Each run has one finding, so pair them even if they differ. The short run delays the operator's timers, so it may see only a
		// consequence of the loop.
		return s.firstRun.failures[0]
	}
	return s.firstRun.findingLike(f)
}

// reproduce reruns a case with the full limits, and returns the first run that shows the finding. It returns nil
// if none of maxReruns runs does.
func (c *campaign) reproduce(ctx context.Context, k casefile.Case, f *judge.Finding) *trial {
	for range maxReruns {
		if t := c.runCase(ctx, k, runOptions{}); t.findingLike(f) != nil {
			return t
		}
	}
	return nil
}

// shrinkAndConfirm shrinks a failing case, and returns a full run of the smallest case that still has the finding f. It returns nil if f
// cannot be reproduced. If ctx ends, it returns the smallest case known to fail.
func (c *campaign) shrinkAndConfirm(ctx context.Context, confirmed *trial, f, shortRunFinding *judge.Finding) *trial {
	c.showProgress(true)
	shrinking, cancel := withOptionalDeadline(ctx, c.shrinkBy)
	defer cancel()
	attempts := []runOptions{{stopAt: f}}
	if shortRunFinding != nil {
		// A short run of the case showed the loop too, so first try to shrink with short runs, which are faster.
		attempts = []runOptions{c.firstRunOptions().stoppingAt(shortRunFinding), {stopAt: f}}
	}
	for _, opts := range attempts {
		s := newShrinker(shrinking, c, confirmed.Case, f, opts)
		if s.shrink(); s.cutShort {
			c.notes = append(c.notes, "shrinking was cut short, so a smaller case may exist")
		}
		if final := c.reproduce(ctx, s.smallest, f); final != nil {
			return final
		}
		if s.smallestRun != nil && opts.shortLevel == 0 && s.smallestRun.findingLike(f) != nil {
			confirmed = s.smallestRun
		}
		if ctx.Err() != nil {
			return confirmed
		}
	}
	if !c.plan.Virtual() {
		// Runs on the real clock are not fully repeatable. The original case has failed two full runs, so report it unshrunk.
		return confirmed
	}
	return nil
}

// withOptionalDeadline is context.WithDeadline, except that a zero time means no deadline.
func withOptionalDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline)
}

// addFailure records a result that has one finding, and returns the new failure. It returns nil if a failure
// with that root cause is already recorded.
func (c *campaign) addFailure(t *trial, result *reports.Result) *failure {
	fingerprint := result.Findings[0].Fingerprint
	if slices.ContainsFunc(c.failures, func(other *failure) bool { return other.result.Findings[0].Fingerprint == fingerprint }) {
		return nil
	}
	found := &failure{Case: t.Case, result: result, log: t.log, inBaseline: c.inBaseline(result.Findings[0])}
	c.failures = append(c.failures, found)
	c.showProgress(false)
	return found
}

func (c *campaign) inBaseline(f reports.Finding) bool {
	alone := &reports.Result{Verdict: reports.Diverged, Findings: []reports.Finding{f}}
	return c.baseline != nil && len(c.baseline.Filter(&reports.Suite{Results: []*reports.Result{alone}}).Known) > 0
}

// addFailures records one failure for each of the chosen findings of a run. The argument saved is the path of the file that holds the case,
// or "" if there is no such file.
func (c *campaign) addFailures(t *trial, result *reports.Result, chosen []*judge.Finding, saved string) {
	for _, f := range chosen {
		one, i := *result, slices.Index(t.outcome.Findings, f)
		one.Findings = result.Findings[i : i+1]
		if found := c.addFailure(t, &one); found != nil {
			found.savedPath = saved
		}
	}
}

// save writes a failing case to a file. An error only adds a note to the report, since the report shows the case too.
func (c *campaign) save(f *failure) {
	if c.folder == nil || *c.folder == "" {
		return
	}
	finding := f.result.Findings[0]
	path, err := casefile.Save(*c.folder, string(finding.Type)+"-"+finding.Object.Kind, title(finding), c.inputs.Refer(f.Case))
	if err != nil {
		c.notes = append(c.notes, "the case could not be saved: "+err.Error())
		return
	}
	f.savedPath = path
}

func (c *campaign) savedCases() ([]casefile.Saved, error) {
	if c.folder == nil || *c.folder == "" {
		return nil, nil
	}
	cases, err := casefile.Load(*c.folder)
	if err != nil {
		return nil, fmt.Errorf("reading the saved cases: %w", err)
	}
	for i, saved := range cases {
		cases[i].Case, err = c.inputs.Resolve(saved.Case)
		if err := cmp.Or(err, c.checkReferences(saved.Case)); err != nil {
			return nil, fmt.Errorf("%s: %w\nto fix it, edit or delete the file; two searches in one test each need a Scenario.Name", saved.Path, err)
		}
	}
	return cases, nil
}

// replay runs a case that an earlier search saved as a failure, and expects it to converge now. If the case is stuck or cannot run, the
// search does not pass, since nothing shows that the loop was fixed.
func (c *campaign) replay(ctx context.Context, saved casefile.Saved) {
	t := c.runCase(ctx, saved.Case, runOptions{})
	switch findings := slices.Concat(t.failures, t.otherFindings); {
	case t.err != nil && ctx.Err() != nil:
	case t.refused():
		c.notes = append(c.notes, fmt.Sprintf("the server now refuses the case in %s, which can be deleted: %s", saved.Path, shortLine(t.err.Error())))
	case t.converged():
		c.replayed++
	case len(findings) > 0:
		c.accountedFor = append(c.accountedFor, findings...)
		c.addFailures(t, c.resultOf(ctx, t, nil, true), findings, saved.Path)
	default:
		c.inconclusive = append(c.inconclusive, fmt.Sprintf("the saved case %s no longer shows whether its loop is gone: %s", saved.Path, c.describeTrial(ctx, t, nil)))
	}
}
