package fuzz

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/run/engine"
	"github.com/kubesettle/kubesettle/internal/run/stages"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// runOptions says how thoroughly a case is run. The zero value is a full run, with the scenario's own limits.
type runOptions struct {
	// shortLevel, if not 0, makes this a short run: one with low limits on writes and time, which is quick but gives only a hint of the
	// verdict. The limits double at each level.
	shortLevel int
	// wholeHorizon makes a short run (one with lowered limits) still restart the operator and wait for the scenario's whole Limits.Horizon.
	wholeHorizon bool
	// allForcedReconciles makes a short run (one with lowered limits) still force the scenario's full number of reconciles,
	// Limits.ForcedPasses.
	allForcedReconciles bool
	// stopAt, if set, ends the run as soon as it shows a finding with the same root cause.
	stopAt *judge.Finding
}

func (opts runOptions) stoppingAt(f *judge.Finding) runOptions {
	opts.stopAt = f
	return opts
}

// trial is one run of a fuzz case (a variation of the scenario), with its findings.
type trial struct {
	casefile.Case
	// failures are the findings that make the fuzz test fail, and otherFindings are the rest. Both leave out the findings that the scenario
	// has even without the fuzzer's changes.
	failures, otherFindings []*judge.Finding
	warnings                []*judge.Finding
	doubt                   *trace.Doubt
	features                []feature
	err                     error
	// log is what the operator logged. It is kept only for a full run.
	log []string
	// hasSchedule is whether the operator kept creating objects on a timer, as for backups. Such an operator is expected to write after
	// the cluster has settled. The field is set only in a short run without runOptions.wholeHorizon.
	hasSchedule bool

	// plan and outcome are nil if the case could not run. They are also nil if the fuzzer ran the case in a child process.
	plan    *engine.Plan
	outcome *engine.Outcome
	// crashed marks a panic outside Reconcile, which ends the run before there is a trace to report.
	crashed bool
}

func (t *trial) converged() bool {
	return t.err == nil && t.doubt == nil && len(t.failures)+len(t.otherFindings) == 0
}

// refused reports whether the API server rejected one of the case's objects or steps.
func (t *trial) refused() bool {
	return apierrors.IsInvalid(t.err) || apierrors.IsForbidden(t.err) || apierrors.IsBadRequest(t.err)
}

// findingLike returns the finding in t.failures that has the same root cause as f, or nil. If f is about an update that only omits
// defaulted fields, t.warnings is searched too, since such an update can be a failure in one run and a warning in another.
func (t *trial) findingLike(f *judge.Finding) *judge.Finding {
	if f.OnlyOmitsDefaults {
		return cmp.Or(findSameCause(t.failures, f), findSameCause(t.warnings, f))
	}
	return findSameCause(t.failures, f)
}

// findSameCause returns the finding that has the same root cause as f, or nil. It does not matter which of the
// operator's replicas is at fault.
func findSameCause(findings []*judge.Finding, f *judge.Finding) *judge.Finding {
	ofFirstReplica := func(f judge.Finding) *judge.Finding {
		f.Origin.Actor.Name = firstReplica(f.Origin.Actor.Name)
		return &f
	}
	for _, other := range findings {
		if ofFirstReplica(*f).Same(ofFirstReplica(*other)) {
			return other
		}
	}
	return nil
}

// shortRunLimits lowers a run's limits on writes, forced reconciles and time, so that the fuzzer can screen a case quickly. The lower
// limits still catch most loops.
func shortRunLimits(l engine.Limits, opts runOptions) engine.Limits {
	bound := func(own, limit int) int { return min(cmp.Or(own, limit), limit) }
	scale := 1 << (opts.shortLevel - 1)
	l.Iterations, l.ChangesPerObject = bound(l.Iterations, 1500*scale), bound(l.ChangesPerObject, 40*scale)
	if !opts.allForcedReconciles {
		l.ForcedPasses = bound(l.ForcedPasses, 4)
	}
	if !opts.wholeHorizon {
		l.Horizon = min(cmp.Or(l.Horizon, time.Minute), time.Minute)
		l.Timeout = cmp.Or(l.Timeout, time.Duration(scale)*20*time.Minute)
	}
	return l
}

// maxShortRunLevel is the highest runOptions.shortLevel. A short run's limits double at each level, and by level 5 they are close to
// the default limits of a full run.
const maxShortRunLevel = 5

// runCase runs a case once. It may be called from several goroutines.
func (c *campaign) runCase(ctx context.Context, k casefile.Case, opts runOptions) *trial {
	t := &trial{Case: k}
	if t.plan, t.err = c.planOf(k); t.err != nil {
		return t
	}
	plan := *t.plan
	plan.OwnClock = c.workers > 1
	if opts.shortLevel > 0 && plan.Virtual() {
		plan.Limits, plan.DelayTimersEarly, plan.NoRestart = shortRunLimits(plan.Limits, opts), true, !opts.wholeHorizon
	}
	known := slices.Concat(c.scenarioFindings, c.accountedFor)
	sought := func(f *judge.Finding) bool {
		return opts.stopAt != nil && findSameCause([]*judge.Finding{opts.stopAt}, f) != nil
	}
	if opts.stopAt != nil || opts.shortLevel > 0 && len(known) > 0 {
		plan.Sought = func(f *judge.Finding) bool { return sought(f) || findSameCause(known, f) != nil }
	}
	if opts.stopAt != nil {
		plan.StopAt = sought
	} else if opts.shortLevel > 0 {
		plan.StopAt = func(f *judge.Finding) bool { return c.failsSearch(k, f) && findSameCause(known, f) == nil }
	}
	if opts.shortLevel == 0 {
		plan.Log = new(candidate.Log)
	}
	if t.outcome, t.err = engine.Run(ctx, &plan); t.err == nil && plan.Log != nil {
		t.log = plan.Log.Lines(t.outcome.Start, t.outcome.Secrets.Excerpt)
	}
	if panicked := candidate.PanicIn(t.err); panicked != nil && !k.IsZero() {
		t.outcome, t.err, t.crashed = c.outcomeOfCrash(panicked), nil, true
	}
	if t.err == nil {
		c.classifyFindings(t)
		scheduled := func(n judge.Note) bool { return n.Topic == judge.Scheduled }
		t.hasSchedule = opts.shortLevel > 0 && !opts.wholeHorizon && slices.ContainsFunc(t.outcome.Notes, scheduled)
	}
	return t
}

// outcomeOfCrash turns a panic outside Reconcile, as in a predicate or a map function, into an outcome with one finding.
func (c *campaign) outcomeOfCrash(panicked *trace.Failure) *engine.Outcome {
	f := &judge.Finding{Type: reports.Stuck, Failure: panicked, Turns: 1, Origin: trace.Origin{Actor: trace.Actor{Role: trace.Candidate}, Site: panicked.Site}}
	return &engine.Outcome{Outcome: &judge.Outcome{Findings: []*judge.Finding{f}}, Start: c.plan.Start, Secrets: c.inputs.Secrets}
}

// classifyFindings divides a run's findings into t.failures, which make the fuzz test fail, and t.otherFindings. It drops the findings that
// the scenario has even without the fuzzer's changes.
func (c *campaign) classifyFindings(t *trial) {
	for _, f := range t.outcome.Findings {
		switch {
		case findSameCause(c.scenarioFindings, f) != nil:
		case c.failsSearch(t.Case, f):
			t.failures = append(t.failures, f)
		case f.Type != reports.Unmet || f.Key != (trace.Key{}):
			// The scenario's own failed assertions never get here, and are dropped. They were written for the unchanged spec, so a fuzz
			// case is allowed to break them.
			t.otherFindings = append(t.otherFindings, f)
		}
	}
	if doubt := t.outcome.Doubt; doubt != nil && doubt.Grounds == trace.Stopped {
		t.outcome.Doubt = nil
	}
	// The features are the types of write and requeue that the run showed. They guide the fuzzer's search.
	t.warnings, t.doubt, t.features = t.outcome.Warnings, t.outcome.Doubt, featuresOf(t.outcome.Outcome)
}

// failsSearch reports whether the finding f, seen in the fuzz case k, should make the fuzz test fail.
func (c *campaign) failsSearch(k casefile.Case, f *judge.Finding) bool {
	switch {
	case k.IsZero(), f.Failure != nil && f.Failure.Panicked && f.Type == reports.Stuck:
		return true
	case !slices.Contains(c.failOn, f.Type), k.SecondReplica && !c.deploysReplicas():
		return false
	}
	// If the case changed a built-in object such as a Deployment, other controllers may loop over that object through no fault of the
	// operator. So count such a loop only if the operator is the one that writes.
	variesBuiltIn := slices.ContainsFunc(c.changedObjects(k), func(s *editableObject) bool { return !s.custom })
	return !variesBuiltIn || f.Type == reports.Unmet || f.Origin.Actor.Role == trace.Candidate
}

// resultOf returns the report of a run. If the parameter "only" is not nil, the report has just that finding. If findCause is set,
// resultOf may rerun the case to find what its loop depends on.
func (c *campaign) resultOf(ctx context.Context, t *trial, only *judge.Finding, findCause bool) *reports.Result {
	result := stages.Result(ctx, t.plan, t.outcome, findCause && !c.base.SkipCause && !t.crashed)
	if i := slices.Index(t.outcome.Findings, only); i >= 0 {
		result.Findings = result.Findings[i : i+1]
	}
	if t.crashed {
		result.Findings[0].Remedy = "fix the panic; it is outside Reconcile, so it ends the operator"
	}
	return result
}

// changedObjects returns the objects that the case copies or patches, at the start or in a step.
func (sc *loadedScenario) changedObjects(c casefile.Case) (editable []*editableObject) {
	for _, o := range c.Objects {
		editable = append(editable, sc.findEditable(c, o.Object))
	}
	for _, step := range c.Steps {
		if step.Do == casefile.Patch {
			editable = append(editable, sc.findEditable(c, step.Object))
		}
	}
	return editable
}
