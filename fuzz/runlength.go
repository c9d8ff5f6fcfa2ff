package fuzz

import (
	"context"
	"slices"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
)

// runLength is how long the first run of each case lasts.
type runLength int

const (
	fewMinutes   runLength = iota // a run with low limits, for a few minutes of cluster time
	wholeHorizon                  // a run with low limits, for the scenario's whole Limits.Horizon
	fullRun                       // a run with the scenario's own limits
)

func (c *campaign) firstRunOptions() runOptions {
	if c.firstRunLength == fullRun {
		return runOptions{}
	}
	return runOptions{shortLevel: c.shortRunLevel, wholeHorizon: c.firstRunLength == wholeHorizon}
}

// chooseFirstRunLength makes each case's first run long enough to see all that the scenario creates. A run that ended before an
// operator's hourly backup would never exercise the fields that configure the backup.
func (c *campaign) chooseFirstRunLength(ctx context.Context) {
	for ; c.firstRunLength != fullRun && len(c.seenCreates) > 0; c.firstRunLength++ {
		firstRun := c.runCase(ctx, casefile.Case{}, c.firstRunOptions())
		if c.recordFeatures(firstRun); containsAll(createsOf(firstRun), c.seenCreates) {
			return
		}
	}
}

func containsAll(all, some []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

func createsOf(t *trial) (writes []string) {
	for _, b := range t.features {
		if b.Creates {
			writes = append(writes, b.Write)
		}
	}
	return writes
}
