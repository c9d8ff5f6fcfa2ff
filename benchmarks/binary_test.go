//go:build unix

package benchmarks

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// BenchmarkBinaryVerdict times the whole command on an operator that converges: its start, the forced
// reconciles, a restart, and the final hours of virtual time in which the cluster must not change.
func BenchmarkBinaryVerdict(b *testing.B) {
	folder := b.TempDir()
	run := func(name string, args ...string) {
		if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
			b.Fatalf("%v:\n%s", err, output)
		}
	}
	run("go", "build", "-o", folder, "../cmd/kubesettle", "../scenarios/cmd/operator")
	envtest := envtestStartTime(b)
	var verdict time.Duration
	for b.Loop() {
		verdict = medianOf(3, func() {
			run(filepath.Join(folder, "kubesettle"), "run", "--log", filepath.Join(folder, "log"), "-f", "../scenarios/tablets/config", "--platform", "pull-secrets=regcred",
				"--", filepath.Join(folder, "operator"), "--controller=tablets", "--fixed", "--leader-elect")
		})
	}
	report(b, "ms/verdict", milliseconds(verdict))
	report(b, "x-envtest", float64(envtest)/float64(verdict))
}
