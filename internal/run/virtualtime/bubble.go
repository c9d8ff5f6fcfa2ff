package virtualtime

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// bubble is a testing/synctest bubble: a group of goroutines that share a virtual clock. It runs one job after another.
// Between jobs it waits on a channel that was made outside the bubble, which keeps its clock from moving.
type bubble struct {
	jobs chan job
	// idle is true while the bubble waits for its next job. If a job hangs, it stays false.
	idle atomic.Bool
}

type job struct {
	work  func() error
	ended chan<- jobResult
}

type jobResult struct {
	leaked bool
	err    error
}

func newBubble() *bubble {
	b := &bubble{jobs: make(chan job, 1)}
	go b.serve()
	return b
}

func (b *bubble) ready() bool { return b != nil && b.idle.Load() }

// retire ends the bubble once its current job has returned.
func (b *bubble) retire() {
	if b != nil {
		close(b.jobs)
	}
}

func (b *bubble) start(work func() error) <-chan jobResult {
	ended := make(chan jobResult, 1)
	b.idle.Store(false)
	b.jobs <- job{work, ended}
	return ended
}

func (b *bubble) serve() {
	current, more := <-b.jobs
	var end jobResult
	defer func() {
		// synctest panics with "deadlock" if goroutines outlive the bubble, or if they all wait for ever. That counts as
		// a leak, not as an error.
		if r := recover(); r != nil {
			if end.leaked = strings.Contains(fmt.Sprint(r), "deadlock"); !end.leaked {
				end.err = fmt.Errorf("virtual time is not available here: %v", r)
			}
		}
		if more {
			current.ended <- end
		}
	}()
	// Pass a zero testing.T, so that a failure in the bubble does not end the caller's test. synctest does not document
	// this, but it works, even outside a test.
	synctest.Test(new(testing.T), func(*testing.T) {
		state := findState()
		if state == nil {
			// This Go version's record of the bubble has an unknown layout, so the clock cannot be set back. Run only one
			// job, and let the next have a new bubble.
			end.err = current.call()
			return
		}
		for ; more; current, more = <-b.jobs {
			before := state.goroutines()
			state.setClockBack()
			err := current.call()
			synctest.Wait()
			leaked := state.goroutines() > before
			b.idle.Store(true)
			current.ended <- jobResult{leaked, err}
		}
	})
}

// call runs the job on its own goroutine, so that runtime.Goexit in the job does not end the bubble.
func (j job) call() error {
	returned := make(chan error)
	go func() {
		err := errGoexit
		defer func() { returned <- err }()
		err = j.work()
	}()
	return <-returned
}
