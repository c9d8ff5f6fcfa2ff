package fuzz

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	defaultCases = 1500
	// defaultSlowCases is the default number of cases when each takes seconds: with an operator
	// binary, or on the real clock.
	defaultSlowCases = 40
	// lateCasesAfter is how many cases run before the search also tries to delete a custom resource in the foreground, or to copy it into
	// another namespace. Many operators loop in those two situations, so trying them early would hide rarer loops.
	lateCasesAfter = 300
	// To save time, most cases get only a short run. As a spot check, one case in spotCheckEvery is also run for longer, even if its short
	// run showed nothing new.
	spotCheckEvery = 25
	// maxBatch is the most cases that are generated at a time. It does not depend on the number of cores, so that a seed gives the same
	// cases on every machine.
	maxBatch = 32
)

// campaign is the state of one fuzzing search, and is used by one goroutine. To save time, each generated case first gets a short run, with
// lower harness.Limits. Only the cases that then look suspicious are run again with the scenario's own limits (a full run).
type campaign struct {
	*settings
	*loadedScenario
	// test is the running test's name. name distinguishes this search from others in the same test.
	test, name string
	seed       uint64
	testShort  bool
	// These deadlines keep the search within go test's timeout. searchBy is the deadline for generating cases, shrinkBy for shrinking
	// the failing cases, and confirmBy for rerunning the failing cases to confirm them.
	searchBy, shrinkBy, confirmBy time.Time

	start          time.Time
	scenarioResult *reports.Result // from running the unchanged scenario
	scenarioLog    []string
	source         *caseSource
	// shortRunLevel sets the limits of a short run, such as Limits.ChangesPerObject. Each level doubles the limits. The level goes up
	// after a false alarm, in which a case fails or reaches a limit in its short run, but converges in a longer run.
	shortRunLevel int
	// firstRunLength is how long each case's first run lasts. It is the shortest length in which the operator, given the unchanged
	// scenario, creates all of its objects. An operator that creates a backup Job every hour needs a long first run, for example.
	firstRunLength runLength
	seenFeatures   map[feature]bool
	// seenCreates lists the types of create that the operator has made, in the unchanged scenario or in a case that converged. Each entry
	// names the kind that was created and the line of code that created it.
	seenCreates []string
	// scenarioFindings are the findings of the unchanged scenario. The search ignores them when a case shows them again.
	scenarioFindings []*judge.Finding
	// accountedFor holds the findings that an already recorded failure explains. The search skips them when they recur, so that it
	// shrinks each root cause only once.
	accountedFor []*judge.Finding
	failures     []*failure
	outOfTime    bool
	// slowCasesHandedOver counts the cases that this go test -fuzz worker process had no time to finish, and saved for the parent
	// process to run.
	slowCasesHandedOver int
	// helperCount is how many copies of the test binary to start, to run cases on other cores.
	helperCount int
	helpers     *helpers
	// A helper process reports only a run's signature, which is a string that sums up how the run ended. trialsBySignature maps each
	// signature to the details of an earlier run that ended that way. For a new signature, this process reruns the case to get the details.
	trialsBySignature map[string]*trial
	caseCounts
	warnings
}

func newCampaign(base harness.Scenario, s *settings, test string) (c *campaign, err error) {
	c = &campaign{settings: s, test: test, seed: base.Seed, start: time.Now(), shortRunLevel: 1, seenFeatures: map[feature]bool{}, trialsBySignature: map[string]*trial{}}
	c.tried, c.warnedLocations = map[string]bool{}, map[string]bool{}
	if s.seed != nil {
		c.seed = *s.seed
	}
	if c.seed, err = gotest.Seed(c.seed); err != nil {
		return nil, err
	}
	if c.loadedScenario, err = loadScenario(base, s); err == nil && !c.plan.Virtual() {
		c.firstRunLength = fullRun // on the real clock, every case gets a full run
	}
	return c, err
}

func (c *campaign) run(ctx context.Context) (*reports.Result, error) {
	if result, err := c.runScenarioAndSavedCases(ctx); result != nil || err != nil {
		return result, err
	}
	if c.shouldContinue() {
		c.search(ctx)
	}
	result := c.report()
	if err := ctx.Err(); err != nil && !c.failed() {
		if result.Reason = "the search was cut short"; len(c.failures) == 0 {
			result.Verdict = reports.Inconclusive
		}
		return result, fmt.Errorf("the search was cut short: %w", err)
	}
	return result, nil
}

// failed reports whether the search has found a failure that is not in the baseline.
func (c *campaign) failed() bool {
	return slices.ContainsFunc(c.failures, func(f *failure) bool { return !f.inBaseline })
}

// failsWithoutSearch reports whether the test failed, and every failure came from a saved case file or the unchanged scenario. If so,
// the failures can be reproduced without generating any new cases.
func (c *campaign) failsWithoutSearch() bool {
	return c.failed() && !slices.ContainsFunc(c.failures, func(f *failure) bool { return f.savedPath == "" && !f.IsZero() })
}

func (c *campaign) shouldContinue() bool { return c.keepGoing || !c.failed() }

// runScenario runs the unchanged scenario, and records its findings, its writes and the objects that it creates.
func (c *campaign) runScenario(ctx context.Context) (*trial, error) {
	own := c.runCase(ctx, casefile.Case{}, runOptions{})
	if own.err != nil {
		return nil, own.err
	}
	c.scenarioFindings, c.scenarioLog = own.failures, own.log
	for _, f := range own.warnings {
		c.warnedLocations[codeLocationOf(f)] = true
	}
	c.recordFeatures(own)
	c.seenCreates = createsOf(own)
	c.recordChildren(own.outcome.Outcome)
	return own, nil
}

// runScenarioAndSavedCases runs the unchanged scenario, and then replays the saved cases. It returns a non-nil result only if the
// search should stop there, because the unchanged scenario is inconclusive, or has failed and FailFast is set.
func (c *campaign) runScenarioAndSavedCases(ctx context.Context) (*reports.Result, error) {
	own, err := c.runScenario(ctx)
	if err != nil {
		return nil, err
	}
	c.scenarioResult = c.resultOf(ctx, own, nil, true)
	if c.addFailures(own, c.scenarioResult, own.failures, ""); own.doubt != nil || !c.shouldContinue() {
		c.notes = append(c.notes, "this is the scenario as it is, so nothing was searched")
		return c.withSearchDetails(c.scenarioResult, ""), nil
	}
	saved, err := c.savedCases()
	for _, s := range saved {
		c.replay(ctx, s)
	}
	return nil, err
}

func (c *campaign) caseBudget() int {
	cases := defaultCases
	switch {
	case c.cases != nil:
		cases = *c.cases
	case c.time > 0:
		cases = math.MaxInt
	case !c.plan.Virtual() || c.hasBinary():
		cases = defaultSlowCases
	}
	if c.testShort {
		return min(cases, maxCasesUnderShort)
	}
	return cases
}

func (c *campaign) search(ctx context.Context) {
	if c.caseBudget() > 0 {
		c.chooseFirstRunLength(ctx)
	}
	c.source = newCaseSource(newMutator(c.loadedScenario, c.varied), c.settings, c.seed)
	defer c.source.close()
	defer func() { c.helpers.close() }()
	budget, began, end := c.caseBudget(), time.Now(), c.searchBy
	if own := began.Add(c.time); c.time > 0 && (end.IsZero() || own.Before(end)) {
		end = own
	}
	running, stopRunning := withOptionalDeadline(ctx, end)
	defer stopRunning()
	confirming, stopConfirming := withOptionalDeadline(ctx, c.confirmBy)
	defer stopConfirming()
	for generated := 0; generated < budget && c.shouldContinue() && running.Err() == nil; {
		// Start the variations on which many operators loop (see lateCasesAfter) no later than half-way through the search.
		if generated >= min(lateCasesAfter, budget/2) || !end.IsZero() && time.Since(began) > time.Until(end) {
			c.source.allowLateCases()
		}
		if generated >= startHelpersAfter && budget >= minCasesForHelpers && c.helpers == nil && c.helperCount > 0 {
			c.helpers = c.startHelpers(c.helperCount)
		}
		size := c.workers
		if c.plan.Virtual() {
			size = max(size, min(generated/4, maxBatch))
		}
		var cases []casefile.Case
		for len(cases) < min(size, budget-generated) {
			k, ok := c.source.next()
			if !ok {
				break
			}
			cases = append(cases, k)
		}
		if len(cases) == 0 && c.source.lateCasesAllowed {
			c.notes = append(c.notes, "the search ran out of new cases")
			break
		} else if len(cases) == 0 {
			c.source.allowLateCases()
		}
		generated += len(cases)
		b := c.offerToHelpers(cases)
		for first := 0; first < len(cases) && c.shouldContinue() && running.Err() == nil; first += c.workers {
			firstRuns := runConcurrently(min(c.workers, len(cases)-first), func(i int) *trial { return c.firstRunOf(running, b, first+i) })
			for _, failing := range c.rerunUndecided(running, firstRuns) {
				c.confirmFailures(confirming, failing)
			}
			for _, firstRun := range firstRuns {
				c.confirmWarnings(confirming, firstRun)
			}
		}
	}
	if c.outOfTime = ctx.Err() == nil && running.Err() != nil; c.outOfTime && end.Equal(c.searchBy) {
		c.notes = append(c.notes, "the search stopped early for the test's deadline; raise go test's -timeout")
	}
}

// failingCase is a case whose full run has a failure, which has yet to be confirmed and shrunk.
type failingCase struct {
	*trial
	// firstRun is the case's first run, which is usually a short one.
	firstRun *trial
}

// rerunUndecided takes the short first runs of some cases, and runs a case again for longer if its first run looked suspicious or
// showed something new. It adds every case to the search's totals, and returns the cases that have a new failure.
func (c *campaign) rerunUndecided(ctx context.Context, firstRuns []*trial) (failingCases []failingCase) {
	next, hasNewFeature := map[*trial]*runOptions{}, map[*trial]bool{}
	for i, firstRun := range firstRuns {
		if c.firstRunLength != fullRun {
			next[firstRun] = c.rerunOptions(firstRun, (c.judged+i+1)%spotCheckEvery == 0)
		}
		if c.source != nil && firstRun.converged() && !containsAll(c.seenCreates, createsOf(firstRun)) {
			c.seenCreates = append(c.seenCreates, createsOf(firstRun)...)
			c.source.tryOnPlatforms(firstRun.Case)
		}
		hasNewFeature[firstRun] = c.recordFeatures(firstRun)
	}
	trials := runConcurrently(len(firstRuns), func(i int) *trial {
		firstRun, d := firstRuns[i], next[firstRuns[i]]
		if d == nil {
			return firstRun
		}
		t := c.runCase(ctx, firstRun.Case, *d)
		if d.shortLevel > 0 && c.needsFullRun(t) {
			return c.runCase(ctx, firstRun.Case, runOptions{stopAt: c.firstNewFailure(t)})
		}
		return t
	})
	for i, t := range trials {
		firstRun := firstRuns[i]
		if t.err != nil && ctx.Err() != nil {
			continue
		}
		if c.count(ctx, t); c.firstNewFailure(t) != nil {
			failingCases = append(failingCases, failingCase{t, firstRun})
		} else if len(t.failures) > 0 {
			c.accountedFor = append(c.accountedFor, slices.DeleteFunc(slices.Clone(firstRun.failures), c.isAccountedFor)...)
		}
		if t.converged() && (len(firstRun.failures) > 0 || firstRun.doubt != nil && firstRun.doubt.Grounds == trace.LimitReached) {
			// This was a false alarm: the case failed or reached a limit in its short run, yet converged in a longer run.
			// So raise the limits for later short runs.
			c.shortRunLevel = min(c.shortRunLevel+1, maxShortRunLevel)
		}
		if (c.recordFeatures(t) || hasNewFeature[firstRun]) && t.converged() && c.source != nil {
			c.source.corpus = append(c.source.corpus, t.Case)
		}
		c.showProgress(false)
	}
	return failingCases
}

func runConcurrently(count int, run func(int) *trial) []*trial {
	trials := make([]*trial, count)
	var group sync.WaitGroup
	for i := range trials {
		group.Go(func() { trials[i] = run(i) })
	}
	group.Wait()
	return trials
}

// rerunOptions returns how thoroughly to rerun a case after its first run, or nil if no rerun is needed.
func (c *campaign) rerunOptions(firstRun *trial, spotCheck bool) *runOptions {
	switch {
	case c.needsFullRun(firstRun):
		return &runOptions{stopAt: c.firstNewFailure(firstRun)}
	case firstRun.err != nil || len(firstRun.failures) > 0 || c.firstRunLength == wholeHorizon:
		return nil
	case slices.ContainsFunc(firstRun.setAsideReasons(), func(a *setAsideGroup) bool { return c.groupOf(a) == nil }),
		firstRun.converged() && (spotCheck || slices.ContainsFunc(firstRun.features, func(b feature) bool { return !c.seenFeatures[b] })):
		// Run the case again with the lowered limits of a short run, but wait for the whole horizon. If the operator creates objects on a
		// timer, also force the full number of reconciles, which is needed to tell those creates from a loop.
		return &runOptions{shortLevel: c.shortRunLevel, wholeHorizon: true, allForcedReconciles: firstRun.hasSchedule}
	}
	return nil
}

// needsFullRun reports whether a case's short run looks suspicious enough to need a full run. Three things are suspicious: a new failure,
// a limit that was reached, and a new type of write that came after the cluster had settled.
func (c *campaign) needsFullRun(firstRun *trial) bool {
	switch {
	case firstRun.err != nil:
		return false
	case len(firstRun.failures) > 0:
		return c.firstNewFailure(firstRun) != nil
	case firstRun.doubt != nil && firstRun.doubt.Grounds == trace.LimitReached:
		return true
	case !firstRun.converged():
		return false
	case firstRun.hasSchedule:
		// An operator that creates objects on a timer is expected to write after the cluster has settled, so that is not suspicious.
		return false
	}
	return slices.ContainsFunc(firstRun.features, func(b feature) bool { return b.Late && !c.seenFeatures[b] })
}

// recordFeatures records the types of write and requeue that a run showed, and reports whether any was new to the search.
func (c *campaign) recordFeatures(t *trial) bool {
	known := len(c.seenFeatures)
	for _, b := range t.features {
		c.seenFeatures[b] = true
	}
	return len(c.seenFeatures) > known
}

func (c *campaign) isAccountedFor(f *judge.Finding) bool {
	return findSameCause(c.accountedFor, f) != nil
}

// firstNewFailure returns the run's first failure whose root cause has not been recorded yet, or nil.
func (c *campaign) firstNewFailure(t *trial) *judge.Finding {
	if i := slices.IndexFunc(t.failures, func(f *judge.Finding) bool { return !c.isAccountedFor(f) }); i >= 0 {
		return t.failures[i]
	}
	return nil
}

func (c *campaign) showProgress(shrinking bool) {
	if c.progress != nil {
		c.progress(Progress{
			Cases: c.judged, Discarded: c.discarded, SetAside: c.setAside, Failures: len(c.failures),
			Behaviors: len(c.seenFeatures), Elapsed: time.Since(c.start), Shrinking: shrinking,
		})
	}
}
