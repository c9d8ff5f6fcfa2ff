// Package virtualtime runs a function in virtual time, and keeps it from hanging or crashing the process.
package virtualtime

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// A run is abandoned if it makes no progress for a timeout, measured on the real clock. The timeout is busyFactor times longer if a
// goroutine is still computing, since the code may be slow and not stuck.
const busyFactor = 4

var (
	errGoexit = errors.New("a function of the scenario ended its goroutine, as t.Fatal does; return an error or panic instead")
	errNested = errors.New("a scenario cannot run inside another, or inside synctest.Test")
)

// Control is how a function in virtual time talks to its watchdog: a goroutine on the real clock that gives up on the
// function if it stops making progress.
type Control struct {
	beats     atomic.Uint64
	abandoned atomic.Bool
	id        atomic.Value // string: the ID that stack dumps show for the function's synctest bubble
}

// Beat signals that the function running in virtual time is making progress. If the calls stop for too long, [Run] gives up on the
// function and returns a *StallError.
func (c *Control) Beat() { c.beats.Add(1) }

// Abandoned reports whether the run was cancelled or has stalled. Nobody then waits for the result, so the function should return.
func (c *Control) Abandoned() bool { return c.abandoned.Load() }

// StallError says that virtual time stopped moving, as when a goroutine waits on a mutex or a socket.
type StallError struct {
	Waited time.Duration
	// Goroutines are those that kept the clock from advancing.
	Goroutines []Goroutine
}

func (e *StallError) Error() string { return fmt.Sprintf("no progress for %s of real time", e.Waited) }

// Run calls f in virtual time, with the clock at the start of the year 2000. leaked reports whether f left goroutines behind. Run returns
// an error if ctx ends or f panics, and a *StallError if f does not call Control.Beat for stallTimeout of real time.
//
// Concurrent calls run one at a time, because they share one virtual clock (see sharedBubble). f is given no context, because cancelling a
// context from outside virtual time would crash the process.
func Run(ctx context.Context, stallTimeout time.Duration, f func(*Control)) (leaked bool, err error) {
	if currentBubble() != "" {
		return false, errNested
	}
	var b *bubble
	select {
	case b = <-sharedBubble:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if !b.ready() {
		b.retire()
		b = newBubble()
	}
	defer func() { sharedBubble <- b }()
	return b.run(ctx, stallTimeout, func(control *Control) {
		defer func() { latestTime.Store(max(latestTime.Load(), time.Now().UnixNano())) }()
		f(control)
	})
}

var latestTime atomic.Int64

// LatestTime returns the latest virtual time at which any call of [Run] has ended.
func LatestTime() time.Time { return time.Unix(0, latestTime.Load()) }

// sharedBubble holds the testing/synctest bubble, a group of goroutines with one virtual clock, that all calls of Run share. Separate
// bubbles would crash the process if an operator kept a channel or timer in a package variable.
//
// The channel also acts as a lock: a call takes the bubble out, and puts it back when done.
var sharedBubble = func() chan *bubble {
	holder := make(chan *bubble, 1)
	holder <- nil
	return holder
}()

// RunInOwnBubble is like [Run], but gives f its own virtual clock in a new testing/synctest bubble, so it can run in parallel with other
// calls. f must not use a channel or timer that is kept in a package variable, since Go crashes if two bubbles use one.
func RunInOwnBubble(ctx context.Context, stallTimeout time.Duration, f func(*Control)) (leaked bool, err error) {
	if currentBubble() != "" {
		return false, errNested
	}
	b := newBubble()
	defer b.retire()
	return b.run(ctx, stallTimeout, f)
}

// run starts f in the synctest bubble, and waits for it on the real clock. It returns early if ctx ends, or if f reports no progress for
// stallTimeout.
func (b *bubble) run(ctx context.Context, stallTimeout time.Duration, f func(*Control)) (leaked bool, err error) {
	disableKeepAlives()
	control := new(Control)
	ended := b.start(func() error {
		control.id.Store(currentBubble())
		return Guard(func() { f(control) })
	})
	ticker := time.NewTicker(stallTimeout / 4)
	defer ticker.Stop()
	closer := newIdleCloser(control)
	defer closer.timer.Stop()
	var beats uint64
	var silentTicks int
	for done := ctx.Done(); ; {
		select {
		case end := <-ended:
			if control.Abandoned() {
				return end.leaked, ctx.Err()
			}
			return end.leaked, end.err
		case <-done:
			control.abandoned.Store(true)
			done = nil
		case <-closer.timer.C:
			closer.closeIfStuck()
		case <-ticker.C:
			if control.Abandoned() {
				return true, ctx.Err()
			}
			if now := control.beats.Load(); now != beats {
				beats, silentTicks = now, 0
			} else if silentTicks++; silentTicks >= 4 {
				if stall := control.stall(silentTicks, stallTimeout); stall != nil {
					control.abandoned.Store(true)
					return true, stall
				}
			}
		}
	}
}

func (c *Control) stall(silentTicks int, stallTimeout time.Duration) *StallError {
	stall := &StallError{Waited: stallTimeout / 4 * time.Duration(silentTicks)}
	for _, g := range c.Goroutines() {
		if g.busy() && silentTicks < 4*busyFactor {
			return nil
		}
		if !g.Durable {
			stall.Goroutines = append(stall.Goroutines, g)
		}
	}
	return stall
}

// Guard calls f, and returns its panic as an error.
func Guard(f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	f()
	return nil
}
