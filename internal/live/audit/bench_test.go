//go:build linux

package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/kubesettle/kubesettle/internal/live/window"
)

var logBytes = flag.Int64("log-bytes", 1e9, "the size of BenchmarkLargeLog's log")

// BenchmarkLargeLog measures finding the loops in a large log. It compares that with two baselines that only decode the JSON, into an any
// and into audit Events. Each of the three runs in a child process, so that its CPU time and peak memory can be measured alone.
func BenchmarkLargeLog(b *testing.B) {
	if work, path, ok := strings.Cut(os.Getenv("KUBESETTLE_BENCHMARK"), " "); ok {
		runBenchmarkMode(b, work, path)
		status, _ := os.ReadFile("/proc/self/status")
		fmt.Printf("%s", status)
		return
	}
	for _, l := range []auditLevel{metadata, requestResponse} {
		b.Run(string(l), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "audit.log")
			writeLargeLog(b, path, l)
			measure := func(work string) (seconds, mebibytes float64) {
				child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=LargeLog", "-test.benchtime=1x")
				child.Env = append(os.Environ(), "KUBESETTLE_BENCHMARK="+work+" "+path)
				output, err := child.CombinedOutput()
				// Take the child's peak memory from the /proc/self/status that it printed. The figure in rusage would include the peak of
				// this parent process, which has built the log.
				_, peak, _ := strings.Cut(string(output), "VmHWM:")
				var kibibytes float64
				if _, unread := fmt.Sscan(peak, &kibibytes); err != nil || unread != nil {
					b.Fatalf("%v\n%s", errors.Join(err, unread), output)
				}
				state := child.ProcessState
				return (state.UserTime() + state.SystemTime()).Seconds(), kibibytes / 1024
			}
			judging, peak := measure("judge")
			values, _ := measure("values")
			events, _ := measure("events")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(judging, "cpu-s")
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(judging/values, "x-values")
			b.ReportMetric(judging/events, "x-events")
			if peak >= 500 || judging > 2*values {
				b.Errorf("judging takes %.0f MiB, and %.2f times as long as decoding", peak, judging/values)
			}
		})
	}
}

func runBenchmarkMode(b *testing.B, work, path string) {
	log, err := os.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	if work == "judge" {
		a := New()
		defer a.Close()
		if err := a.Read(b.Context(), path, log); err != nil {
			b.Fatal(err)
		}
		if result, err := a.Judge(b.Context(), window.Config{}); err != nil || len(result.Findings) != 2 {
			b.Fatalf("%v\n%s", err, result)
		}
		return
	}
	for decoder := json.NewDecoder(bufio.NewReader(log)); err == nil; {
		if work == "events" {
			err = decoder.Decode(new(auditv1.Event))
		} else {
			err = decoder.Decode(new(any))
		}
	}
	if !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
}

// writeLargeLog writes a large audit log that is a worst case to analyse: only writes, with objects of about 2 KB. It writes many copies of
// one short log of a busy cluster with two loops, each copy in new namespaces. The copies have the same timestamps, so the analysis can
// never discard an object's history as too old.
func writeLargeLog(b *testing.B, path string, l auditLevel) {
	s := busyCluster()
	restartedPod(30*second, 12)(s)
	wipedDefault(minute, 30*ms, 12)(s)
	var settings []string
	for i := range 40 {
		settings = append(settings, fmt.Sprintf(`"setting%d":{"enabled":true,"value":"v%d"}`, i, i))
	}
	var sample strings.Builder
	s.writeLog(&sample, l)
	part := strings.ReplaceAll(sample.String(), `Object":{"kind":"`, `Object":{"settings":{`+strings.Join(settings, ",")+`},"kind":"`)
	file, err := os.Create(path)
	for size, i := int64(0), 0; err == nil && size < *logBytes; size, i = size+int64(len(part)), i+1 {
		_, err = io.WriteString(file, strings.NewReplacer("team-", fmt.Sprint("t", i, "-"), "shop", fmt.Sprint("shop", i)).Replace(part))
	}
	if err := errors.Join(err, file.Close()); err != nil {
		b.Fatal(err)
	}
}
