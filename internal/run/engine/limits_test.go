package engine

import (
	"testing"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
)

func TestABinaryOnTheRealClockGetsTimeForItsPollsAndTimers(t *testing.T) {
	for given, want := range map[time.Duration][2]time.Duration{
		0:               {70 * time.Second, 10 * time.Second},
		time.Second:     {time.Second, 2 * time.Second},
		5 * time.Second: {5 * time.Second, 5 * time.Second},
	} {
		plan := &Plan{Candidates: []candidate.Program{{External: true, RealClock: true}}, Limits: Limits{Horizon: given}}
		timing := plan.realClockTiming()
		if got := [2]time.Duration{plan.Limits.withDefaults(timing).Horizon, timing.minQuiet}; got != want {
			t.Errorf("a horizon of %s gives a horizon and a silence of %v, want %v", given, got, want)
		}
	}
}

func TestABinaryGetsTimeToStartOnABusyMachine(t *testing.T) {
	for given, want := range map[time.Duration]time.Duration{0: 3 * time.Minute, time.Second: time.Second} {
		plan := &Plan{Candidates: []candidate.Program{{External: true}}, Limits: Limits{Stall: given}}
		if got := plan.limits(virtualTiming).Stall; got != want {
			t.Errorf("a limit of %s gives %s, want %s", given, got, want)
		}
	}
}
