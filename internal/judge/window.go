package judge

import (
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	minRepeats = 3
	// A series lasts through a window if no pause takes up more than this share of it.
	maxPause = 0.4
	// It is still going if it has not been silent for this many of its longest pauses.
	maxTail   = 3
	tailSlack = 3 * time.Second
)

// window is a stretch of changes, and the test of whether a series lasts through it.
type window struct {
	entries []*Entry
	lasts   func(series []*Entry) bool
}

func (j *Judge) changesFrom(first int) []*Entry {
	return filter(j.log[first:], func(e *Entry) bool { return e.Stored() && !e.quiet && !e.by(trace.Scenario) })
}

func (j *Judge) lastHalf(now time.Time) window { return j.lastHalfFrom(j.periodFirst, now) }

// lastHalfFrom takes the shorter of the last half by count and by time, so that
// neither a busy start nor a long silence before a loop hides it.
func (j *Judge) lastHalfFrom(first int, now time.Time) window {
	entries := j.changesFrom(first)
	if len(entries) == 0 {
		return window{}
	}
	middle := entries[0].Time.Add(now.Sub(entries[0].Time) / 2)
	byTime, _ := slices.BinarySearchFunc(entries, middle, func(e *Entry, t time.Time) int { return e.Time.Compare(t) })
	if c := &j.cycle; c.turns >= j.config.Turns {
		// Hurrying stretches the last few turns over most of the time.
		began, _ := slices.BinarySearchFunc(entries, c.first, func(e *Entry, id int) int { return e.ID - id })
		byTime = min(byTime, (began+len(entries))/2)
	}
	if entries = entries[max(len(entries)/2, byTime):]; len(entries) == 0 {
		return window{}
	}
	start, firstID, lastID := entries[0].Time, entries[0].ID, entries[len(entries)-1].ID
	return window{entries, func(series []*Entry) bool {
		if len(series) < minRepeats {
			return false
		}
		var pause time.Duration
		var skip int
		for i := 1; i < len(series); i++ {
			pause, skip = max(pause, series[i].Time.Sub(series[i-1].Time)), max(skip, series[i].ID-series[i-1].ID)
		}
		head, tail := series[0], series[len(series)-1]
		if now.Sub(tail.Time) > maxTail*pause+tailSlack {
			return false
		}
		pause = max(pause, head.Time.Sub(start), now.Sub(tail.Time))
		skip = max(skip, head.ID-firstID, lastID-tail.ID)
		return float64(pause) <= maxPause*float64(now.Sub(start)) || float64(skip) <= maxPause*float64(lastID-firstID+2)
	}}
}

// everyRound is the whole period, through which a series lasts if no round lacks it.
func (j *Judge) everyRound() window {
	rounds := j.mark.Round + 1
	return window{j.changesFrom(j.periodFirst), func(series []*Entry) bool {
		return rounds >= minRepeats && len(partition(series, func(e *Entry) int { return e.round })) == rounds
	}}
}
