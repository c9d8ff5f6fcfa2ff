package window

import (
	"slices"
	"time"
)

const (
	// These are how many repetitions prove a loop: fewTurns if it keeps a steady pace, someTurns if it never pauses,
	// and manyTurns if its timing is no evidence.
	fewTurns, someTurns, manyTurns = 5, 10, 25
	// minHeartbeatPeriod is the shortest period of a heartbeat. Package judge uses the same.
	minHeartbeatPeriod = 900 * time.Millisecond
	// maxReactionTime is how long a controller may take to answer an event.
	maxReactionTime = 3 * time.Second
	// Writes that repeat at this interval or more are maintenance and never a loop.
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

// periodOf is the usual time from one of the writes to the next.
func periodOf(writes []*pastWrite) time.Duration { return median(gapsOf(writes)) }

// isSteady reports whether durations are regular enough to come from a timer
// or a loop, and not from people or workloads. More of them are allowed a
// wider spread, since chance is then less likely.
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
