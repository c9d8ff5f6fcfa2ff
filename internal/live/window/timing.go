package window

import (
	"slices"
	"time"
)

const (
	// A write is reported as a loop once it has repeated this many times: fewTurns if the repeats come at regular intervals, someTurns if
	// they come without a pause, and manyTurns otherwise.
	fewTurns, someTurns, manyTurns = 5, 10, 25
	// minHeartbeatPeriod is the shortest interval at which repeated writes can still be a heartbeat. Package judge uses the same
	// value.
	minHeartbeatPeriod = 900 * time.Millisecond
	// maxReactionTime is how long a controller may take to answer an event.
	maxReactionTime = 3 * time.Second
	// Writes that repeat only every maintenancePeriod, or less often, are taken for routine maintenance and never reported as a loop.
	maintenancePeriod = 12 * time.Hour
)

func gapsOf(writes []*pastWrite) (gaps []time.Duration) {
	for i := 1; i < len(writes); i++ {
		gaps = append(gaps, writes[i].at.Sub(writes[i-1].at))
	}
	return gaps
}

func median(durations []time.Duration) time.Duration {
	if len(durations) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(durations))[len(durations)/2]
}

// periodOf returns the median time between consecutive writes.
func periodOf(writes []*pastWrite) time.Duration { return median(gapsOf(writes)) }

// isSteady reports whether the intervals between writes are regular enough to come from a timer or a loop, and not from people or
// workloads. More variation is allowed when there are many intervals, since they are unlikely to be similar by chance.
func isSteady(durations []time.Duration) bool {
	if len(durations) >= someTurns+2 {
		return areNearMedian(durations, 1.6)
	}
	return len(durations) >= fewTurns-1 && areNearMedian(durations, 1.25)
}

func areNearMedian(durations []time.Duration, factor float64) bool {
	usual := median(durations)
	return nearlyAll(durations, func(d time.Duration) bool { return isWithinFactor(d, usual, factor) })
}

func isWithinFactor(d, usual time.Duration, factor float64) bool {
	return float64(d) <= float64(usual)*factor && float64(d)*factor >= float64(usual)
}

// roundDuration rounds a duration to about two significant digits.
func roundDuration(d time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Minute, time.Second, 100 * time.Millisecond} {
		if d >= 10*unit {
			return d.Round(unit)
		}
	}
	return max(d.Round(time.Millisecond), time.Millisecond)
}
