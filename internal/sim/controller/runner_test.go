package controller

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/trace"
)

type funcController func() (time.Duration, error)

func (funcController) Name() string                              { return "scripted" }
func (funcController) Wake(_ Reader, e Event) []Key              { return []Key{{Name: e.Object().GetName()}} }
func (s funcController) Sync(Client, Key) (time.Duration, error) { return s() }

// syncTimes gives a controller two events for the same Pod, and returns how long after the start its first n syncs ran.
func syncTimes(t *testing.T, n int, latency time.Duration, sync funcController) (times []time.Duration) {
	synctest.Test(t, func(*testing.T) {
		runner, start := NewRunner(nil, func(trace.Origin) Client { return nil }), time.Now()
		runner.Latency = map[string]time.Duration{sync.Name(): latency}
		runner.Add(trace.Stock, sync)
		for range 2 {
			runner.Observe(Event{New: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a"}}})
		}
		for due, ok := runner.Due(); ok && len(times) < n; due, ok = runner.Due() {
			time.Sleep(time.Until(due))
			runner.Step()
			times = append(times, time.Since(start))
		}
	})
	return times
}

func TestRunnerTiming(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		latency time.Duration
		sync    funcController
		want    []time.Duration
	}{
		"events coalesce":    {0, func() (time.Duration, error) { return 0, nil }, []time.Duration{0}},
		"latency and timers": {7 * ms, func() (time.Duration, error) { return 10 * ms, nil }, []time.Duration{7 * ms, 17 * ms, 27 * ms}},
		"failures back off":  {0, func() (time.Duration, error) { return 0, errors.New("no") }, []time.Duration{0, 5 * ms, 15 * ms}},
	} {
		if got := syncTimes(t, 3, test.latency, test.sync); !slices.Equal(got, test.want) {
			t.Errorf("%s: synced at %v, want %v", name, got, test.want)
		}
	}
}

func TestALoopingControllerLetsTimePass(t *testing.T) {
	times := syncTimes(t, syncBurst+11, 0, func() (time.Duration, error) { return time.Nanosecond, nil })
	if times[syncBurst] > time.Millisecond || times[syncBurst+10] != 10*time.Second {
		t.Errorf("the last free sync ran at %s, and the tenth after it at %s", times[syncBurst], times[syncBurst+10])
	}
}
