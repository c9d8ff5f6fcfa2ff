package harness

import (
	"errors"
	"fmt"
	"time"
)

// Limits bound how long the cluster is observed after the start, and after each step. Zero means the
// default. If a limit runs out while the controllers still make progress, the run is Inconclusive.
type Limits struct {
	// Iterations limits how many writes may change the cluster. The count starts again at each step. The default is 30,000.
	Iterations int
	// ChangesPerObject is how many times one field must change before that counts as a loop, however fast the changes come. The default is
	// 1,200. A rising counter or a growing number of objects may be real progress, so those need several times as many changes.
	ChangesPerObject int
	// ForcedPasses is how many times each object is reconciled again once the writes have stopped, to check that this
	// changes nothing. The default is 64.
	ForcedPasses int
	// Horizon is how long the cluster must go without a change once the writes have stopped. The default is just over three hours. On the
	// real clock it is five seconds, or 70 seconds with a [Process].
	Horizon time.Duration
	// Timeout is how long the cluster may go on changing. The default is eight times Horizon, and is extended while the controllers seem to
	// make progress. A Timeout that you set is never extended.
	Timeout time.Duration
	// Stall is how long, in real time, a blocked candidate may keep virtual time from moving. The default is 15 seconds,
	// or three minutes with a [Process]. A candidate that is computing and not blocked gets four times as long.
	Stall time.Duration
}

func (l Limits) validate() error {
	if min(l.Iterations, l.ChangesPerObject, l.ForcedPasses) < 0 || min(l.Horizon, l.Timeout, l.Stall) < 0 {
		return fmt.Errorf("a limit is negative in %+v; leave it at zero for the default", l)
	}
	if l.Stall != 0 && l.Stall < time.Millisecond {
		return fmt.Errorf("Limits.Stall is %s; give it a unit, as in 30*time.Second", l.Stall)
	}
	return nil
}

// Faults are the failures that the harness injects at the start, and again at each step.
type Faults struct {
	// CacheLag delays every watch event by this long, so that the candidates' caches are stale.
	CacheLag time.Duration
	// Conflicts is the maximum number of updates that are made to fail with 409 Conflict.
	Conflicts int
	// ServerErrors is the maximum number of writes that are made to fail with 500 Internal Server Error.
	ServerErrors int
	// Restarts is the maximum number of times that a candidate is killed right after a write, and started again.
	Restarts int
}

func (f Faults) validate() error {
	if min(f.Conflicts, f.ServerErrors, f.Restarts) < 0 || f.CacheLag < 0 {
		return errors.New("a number in Scenario.Faults is negative; leave it at zero for no such fault")
	}
	return nil
}
