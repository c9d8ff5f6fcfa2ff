package simenv

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/internal/judge"
	"github.com/kubesettle/kubesettle/internal/judge/explain"
	"github.com/kubesettle/kubesettle/internal/run/gotest"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/reports"
)

// Check fails t with a report if the operator's writes looped at any time since
// the Environment started, and logs writes that were merely needless. Call it once, at
// the end of the suite, before or after Stop.
//
// Check only observes, so it sees just the loops that the suite's own tests set off, and
// passing does not mean that the operator converges. For that, use [harness.Check].
func Check(t harness.TB, environment *envtest.Environment) *reports.Result {
	t.Helper()
	auth, simulated := environment.ControlPlane.GetAPIServer().Authn.(authn)
	switch {
	case !simulated && gotest.Backend("") == string(harness.Envtest):
		gotest.Logf(t, "kubesettle: the suite ran on envtest, where its writes are not seen")
		return nil
	case !simulated || auth.detector == nil:
		t.Fatalf("kubesettle: Check needs an Environment that was given to simenv.Use, and then started")
		return nil
	}
	result := auth.detector.result()
	for _, parts := range auth.options.Platform {
		result.Platform = append(result.Platform, parts.Name)
	}
	result.Name = gotest.Name(t)
	gotest.Conclude(t, result, result.Verdict, result)
	return result
}

// loopDetector looks for loops in the writes made between one Start of an Environment and its Stop.
type loopDetector struct {
	judge *judge.Judge
	start time.Time
}

func newLoopDetector() *loopDetector {
	// Use short time limits for recognising a loop, since an envtest suite runs for seconds while a scenario runs for virtual hours.
	return &loopDetector{judge.New(judge.Config{Brief: time.Second, Lasting: 2 * time.Second, Horizon: 5 * time.Second}), time.Now()}
}

func (w *loopDetector) result() *reports.Result {
	w.judge.Observe(trace.Mark{Time: time.Now(), Period: trace.Finished})
	outcome := w.judge.Outcome()
	// Never report an envtest suite as inconclusive: it may leave objects out on purpose, or
	// test no operator at all.
	outcome.Doubt = nil
	result := explain.Result(explain.Run{
		Outcome: outcome, Backend: string(harness.Simulator), RealClock: true, Start: w.start, Elapsed: time.Since(w.start),
	}, nil)
	result.Notes = append(result.Notes, "only the suite's own writes were watched; harness.Check also forces reconciles and lets hours pass")
	return result
}
