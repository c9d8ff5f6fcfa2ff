//go:build unix

package benchmarks

import (
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
)

const appCRD = "../scenarios/catalogue/config/crd/bases/catalogue.example.com_apps.yaml"

var envtestStarts []time.Duration

// envtestStartTime returns the median time of three starts of a plain envtest with one CRD.
func envtestStartTime(b *testing.B) time.Duration {
	server, err := binaries.Find(binaries.APIServerProgram)
	if err != nil {
		b.Fatal(err)
	}
	for len(envtestStarts) < 3 {
		environment := &envtest.Environment{
			BinaryAssetsDirectory: filepath.Dir(server), CRDDirectoryPaths: []string{appCRD}, UseExistingCluster: new(false),
		}
		envtestStarts = append(envtestStarts, timed(func() { _, err = environment.Start() }))
		mustSucceed(b, err)
		mustSucceed(b, environment.Stop())
	}
	return median(envtestStarts)
}

func mustSucceed(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// cpuTimed returns the CPU time that the process uses while f runs. Other work on the machine affects CPU time
// far less than elapsed time.
func cpuTimed(f func()) time.Duration {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Getrusage fails only for bad arguments
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start := used()
	f()
	return used() - start
}

func median(times []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianOf(runs int, f func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		times[i] = timed(f)
	}
	return median(times)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// report adds a metric to a benchmark's output. It also hides ns/op, which would be the combined time of the simulator and of whatever the
// benchmark compares it with.
func report(b *testing.B, unit string, value float64) {
	b.ReportMetric(value, unit)
	b.ReportMetric(0, "ns/op")
}

// peakMiB returns the most memory that the process held from the operating system while f ran.
func peakMiB(f func()) float64 {
	debug.FreeOSMemory()
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	var peak uint64
	var sampler sync.WaitGroup
	done := make(chan struct{})
	sampler.Go(func() {
		for {
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	f()
	close(done)
	sampler.Wait()
	return float64(peak) / (1 << 20)
}
