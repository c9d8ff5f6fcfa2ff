package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/run/candidate"
)

// Limits mirrors harness.Limits, which documents the fields.
type Limits struct {
	Iterations       int
	ChangesPerObject int
	ForcedPasses     int
	Horizon          time.Duration
	Timeout          time.Duration
	Stall            time.Duration
}

// timing holds the durations that differ between virtual time and the real clock.
type timing struct {
	// horizon is the default for Limits.Horizon: how long nothing may change at the end of a step.
	horizon time.Duration
	// minQuiet is the shortest of the earlier waits for writes to stop, such as the wait after a restart.
	// None of Kubernetes' own controllers pauses for that long.
	minQuiet time.Duration
	// turns is how many repeats prove a loop, or 0 for the default.
	// maxTimeouts is how many times the default Limits.Timeout may expire before a run that is still making progress is ended.
	turns, maxTimeouts int
	// faults is how long, at least, a step goes on injecting API errors and cache lag.
	// startup is how long a candidate may take to get ready.
	faults, startup time.Duration
	// shutdown is how long a stopped candidate gets to return.
	shutdown time.Duration
	// garbageCollection is how long the simulated garbage collector takes to notice a new object. The delay imitates the client-side rate
	// limit of the real collector.
	garbageCollection time.Duration
	// backdate moves Pods' start times into the past, so that checks such as "Ready for 30 seconds" pass at once.
	backdate time.Duration
}

var (
	virtualTiming = timing{
		horizon: judge.Config{}.WithDefaults().Horizon, minQuiet: time.Minute, maxTimeouts: 32,
		faults: time.Minute, startup: 10 * time.Minute, shutdown: time.Minute, garbageCollection: 2500 * time.Millisecond,
	}
	realTiming = timing{
		horizon: 5 * time.Second, minQuiet: 2 * time.Second, turns: 8, maxTimeouts: 8,
		faults: 2 * time.Second, startup: time.Minute, shutdown: 10 * time.Second, garbageCollection: 300 * time.Millisecond,
		backdate: time.Hour,
	}
)

// These are the defaults for an operator binary that runs on the real clock, where the harness cannot tell when its timers are due.
// binaryHorizon is long enough for a one-minute timer to fire. binaryQuiet, the time without changes that counts as settled, is longer than
// most polling intervals.
const binaryHorizon, binaryQuiet = 70 * time.Second, 10 * time.Second

// realClockTiming returns the timing for a run in real time. If a candidate is a binary, kubesettle cannot tell when its timers are due, so
// the run waits longer before it calls the cluster settled.
func (p *Plan) realClockTiming() timing {
	t := realTiming
	if slices.ContainsFunc(p.Candidates, func(c candidate.Program) bool { return c.External }) {
		t.horizon = binaryHorizon
		t.minQuiet = max(t.minQuiet, min(binaryQuiet, cmp.Or(p.Limits.Horizon, t.horizon)))
	}
	return t
}

// binaryStall is the default Limits.Stall when a candidate is a binary. On a busy machine, starting a binary and reading its debug
// information can take longer than the usual 15 seconds.
const binaryStall = 3 * time.Minute

// limits returns the plan's limits, with the defaults filled in.
func (p *Plan) limits(t timing) Limits {
	l := p.Limits
	if slices.ContainsFunc(p.Candidates, func(c candidate.Program) bool { return c.External }) {
		l.Stall = cmp.Or(l.Stall, binaryStall)
	}
	return l.withDefaults(t)
}

func (l Limits) withDefaults(t timing) Limits {
	counts := judge.Config{Iterations: l.Iterations, ChangesPerObject: l.ChangesPerObject}.WithDefaults()
	l.Iterations, l.ChangesPerObject = counts.Iterations, counts.ChangesPerObject
	// The default number of forced reconciles must catch code that depends on the iteration order of a Go map. Go iterates a map of two
	// keys in reverse only about one time in eight, so 64 reconciles all miss that order in about one run in 5,000.
	l.ForcedPasses = cmp.Or(l.ForcedPasses, 64)
	l.Horizon = cmp.Or(l.Horizon, t.horizon)
	l.Timeout = cmp.Or(l.Timeout, 8*max(l.Horizon, t.minQuiet))
	l.Stall = cmp.Or(l.Stall, 15*time.Second)
	return l
}

// judgeConfig returns the configuration of the loop detector, package judge: the run's limits, and the findings that the scenario allows.
func (r *run) judgeConfig() judge.Config {
	config := judge.Config{
		Iterations: r.limits.Iterations, ChangesPerObject: r.limits.ChangesPerObject, Turns: r.timing.turns, Horizon: r.limits.Horizon,
		Allow: r.plan.Allow, Strict: r.plan.Strict, PlatformPlugins: r.plan.Refusers, MatchesEarlierLoop: r.plan.Sought, StopAt: r.plan.StopAt,
	}
	if r.plan.Virtual() {
		// Lasting is how long repeated writes must go on to count as a loop. Keep it at ten minutes or more, so that a controller with a
		// limited number of retries has time to give up.
		config.Lasting = max(r.limits.Horizon/3, 10*time.Minute)
	} else {
		config.Brief, config.Lasting, config.Slow = r.limits.Horizon, 2*r.limits.Horizon, 2*r.limits.Timeout
	}
	return config
}
