//go:build unix

package benchmarks

import (
	"slices"
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/fuzz"
	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
	"github.com/kubesettle/kubesettle/scenarios"
	"github.com/kubesettle/kubesettle/scenarios/catalogue"
)

func runScenario(b *testing.B, s harness.Scenario) *reports.Result {
	result, err := harness.Run(b.Context(), s)
	if err != nil {
		b.Fatal(err)
	}
	return result
}

// meanCPUTime is the mean CPU time of three runs of the scenario.
func meanCPUTime(b *testing.B, s harness.Scenario) time.Duration {
	const runs = 3
	return cpuTimed(func() {
		for range runs {
			runScenario(b, s)
		}
	}) / runs
}

// BenchmarkMatrix compares the cost of running a scenario on every platform with that of one run.
// It uses the fixed version of each of scenarios.Loops.
func BenchmarkMatrix(b *testing.B) {
	for _, loop := range scenarios.Loops() {
		b.Run(loop.Name, func(b *testing.B) {
			s := loop.Fixed()
			s.Platform, s.SkipCause = nil, true
			for b.Loop() {
				run := func() { _, err := harness.Matrix(b.Context(), s); mustSucceed(b, err) }
				run()
				report(b, "x-verdict", float64(cpuTimed(run))/float64(meanCPUTime(b, s)))
			}
		})
	}
}

// BenchmarkVerdict reports the median CPU time to reach a verdict, over the broken and fixed operators of package catalogue. The metric
// "ms/verdict-with-cause" includes the reruns that find a loop's cause, and the other metrics leave those reruns out.
func BenchmarkVerdict(b *testing.B) {
	envtest := envtestStartTime(b)
	var brokenTimes, fixedTimes, withCauseTimes []time.Duration
	for b.Loop() {
		brokenTimes, fixedTimes, withCauseTimes = nil, nil, nil
		for _, loop := range catalogue.Loops() {
			broken, fixed := loop.Broken(), loop.Fixed()
			withCauseTimes = append(withCauseTimes, meanCPUTime(b, broken))
			broken.SkipCause = true
			brokenTimes = append(brokenTimes, meanCPUTime(b, broken))
			fixedTimes = append(fixedTimes, meanCPUTime(b, fixed))
		}
	}
	verdict := median(slices.Concat(brokenTimes, fixedTimes))
	report(b, "ms/verdict", milliseconds(verdict))
	report(b, "ms/loop", milliseconds(median(brokenTimes)))
	report(b, "ms/twin", milliseconds(median(fixedTimes)))
	report(b, "ms/verdict-with-cause", milliseconds(median(slices.Concat(withCauseTimes, fixedTimes))))
	report(b, "x-envtest", float64(envtest)/float64(verdict))
}

// BenchmarkFuzz reports the fuzzer's cases per second. Run it with -cpu=1, to get the rate of one core.
func BenchmarkFuzz(b *testing.B) {
	base := scenarios.PullSecrets().Base(true)
	var cases int
	for b.Loop() {
		result, err := fuzz.Run(b.Context(), base, fuzz.Cases(500), fuzz.Workers(1))
		if err != nil || result.Verdict != reports.Converged {
			b.Fatal(err, result)
		}
		cases += result.Search.Cases
	}
	report(b, "cases/s", float64(cases)/b.Elapsed().Seconds())
}

// BenchmarkEachLoop is for profiling one scenario.
func BenchmarkEachLoop(b *testing.B) {
	for _, loop := range slices.Concat(scenarios.Loops(), catalogue.Loops()) {
		for i, s := range []harness.Scenario{loop.Broken(), loop.Fixed()} {
			s.SkipCause = true
			b.Run(loop.Name+[]string{"/broken", "/fixed"}[i], func(b *testing.B) {
				runScenario(b, s)
				b.ReportAllocs()
				for b.Loop() {
					runScenario(b, s)
				}
			})
		}
	}
}
