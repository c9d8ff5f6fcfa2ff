package fuzz

import (
	"context"
	"slices"

	"github.com/kubesettle/kubesettle/internal/gen/casefile"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// runLength is how long a generated case runs when it is first tried. That run is kept short, and a longer one follows only if needed.
type runLength int

const (
	fewMinutes   runLength = iota // a few minutes of virtual time, with lowered Limits on writes and forced reconciles
	wholeHorizon                  // the scenario's whole Limits.Horizon, with lowered Limits on writes and forced reconciles
	fullRun                       // a run with the scenario's own limits
)

func (c *campaign) firstRunOptions() runOptions {
	if c.firstRunLength == fullRun {
		return runOptions{}
	}
	return runOptions{shortLevel: c.shortRunLevel, wholeHorizon: c.firstRunLength == wholeHorizon}
}

// chooseFirstRunLength decides how long each generated case runs when first tried. It picks the shortest run in which the operator still
// creates everything that it creates in a full run. A run that ended before an hourly backup would never exercise the fields that configure
// the backup.
func (c *campaign) chooseFirstRunLength(ctx context.Context) {
	for ; c.firstRunLength != fullRun && len(c.seenCreates) > 0; c.firstRunLength++ {
		firstRun := c.runCase(ctx, casefile.Case{}, c.firstRunOptions())
		if c.recordFeatures(firstRun); containsAll(createsOf(firstRun), c.seenCreates) {
			return
		}
	}
}

func containsAll(all, some []string) bool {
	return slicesx.All(some, func(one string) bool { return slices.Contains(all, one) })
}

func createsOf(t *trial) (writes []string) {
	for _, b := range t.features {
		if b.Creates {
			writes = append(writes, b.Write)
		}
	}
	return writes
}
