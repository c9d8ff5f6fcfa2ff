package harness_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // it takes two collections to empty a sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestAThousandRunsLeaveNothingBehind(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; make test SLOW=1 runs it")
	}
	s := scenario(operator("op", setsFixedConfig))
	s.Limits = harness.Limits{ForcedPasses: 1, Horizon: time.Minute}
	runs := func(from, to uint64) {
		for s.Seed = from; s.Seed < to; s.Seed++ {
			if result := mustRun(t, s); result.Verdict != reports.Converged || len(result.Notes) > 0 {
				t.Fatal(result)
			}
		}
	}
	runs(0, 100)
	goroutines, heap := runtime.NumGoroutine(), liveHeap()
	runs(100, 1000)
	// Allow two extra goroutines, since those of the last run may not have exited yet.
	if now := runtime.NumGoroutine(); now > goroutines+2 {
		t.Errorf("goroutines rose from %d to %d", goroutines, now)
	}
	if now := liveHeap(); now > heap+1<<20 {
		t.Errorf("the heap grew by %d bytes a run", (now-heap)/900)
	}
}

// Concurrent runs share a virtual clock and some caches, so this test looks for data races between them. `make race` runs it under the race
// detector.
func TestSixteenScenariosInParallel(t *testing.T) {
	t.Parallel()
	settling, looping := scenario(operator("op", setsFixedConfig)), scenario(operator("op", replacePod))
	looping.Limits.ChangesPerObject = 100
	verdicts := make(chan error)
	for i := range 16 {
		go func() {
			s, want := settling, reports.Converged
			if i%4 == 0 {
				s, want = looping, reports.Diverged
			}
			s.Limits.ForcedPasses = 8
			result, err := harness.Run(t.Context(), s)
			if err == nil && result.Verdict != want {
				err = fmt.Errorf("want %s, got %s", want, result)
			}
			verdicts <- err
		}()
	}
	for range 16 {
		if err := <-verdicts; err != nil {
			t.Error(err)
		}
	}
}

func TestAnObjectThatOutgrowsTheSizeLimitGetsAVerdict(t *testing.T) {
	t.Parallel()
	s := scenario(operator("op", func(r widgetReconcile) error {
		config := &corev1.ConfigMap{ObjectMeta: r.childMeta("log")}
		return r.createOrUpdate(config, func() {
			config.Data = map[string]string{"log": config.Data["log"] + strings.Repeat("line\n", 20_000)}
		})
	}))
	s.SkipCause, s.Limits.ForcedPasses = true, 8
	result := expect(t, s, reports.Diverged, "ConfigMap shop/log", "1048576", `data.log: ... -> "...line`)

	if size := len(result.String()); size > 4000 {
		t.Errorf("the report has %d bytes", size)
	}
}
