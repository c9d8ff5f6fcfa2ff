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
	// idle is true while the synctest bubble waits for the next function to run. If a function hangs, idle stays false, and the bubble is
	// not reused.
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

// retire ends the synctest bubble, once the function that it is running has returned.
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
		// synctest.Test panics with "deadlock" if goroutines remain after its function returns, or if they are all blocked for ever.
		// Report that as leaked goroutines, not as an error.
		if r := recover(); r != nil {
			if end.leaked = strings.Contains(fmt.Sprint(r), "deadlock"); !end.leaked {
				end.err = fmt.Errorf("virtual time is not available here: %v", r)
			}
		}
		if more {
			current.ended <- end
		}
	}()
	// Pass a zero testing.T, so that a failure inside synctest.Test does not end the caller's test. synctest does not document this, but
	// it works, even outside a test.
	synctest.Test(new(testing.T), func(*testing.T) {
		state := findState()
		if state == nil {
			// Reusing a synctest bubble means setting its clock back, by writing to a private struct of the Go runtime. That struct's
			// layout is unknown in this Go version. So run just this one function, and let the next get a new bubble.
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

// call runs the job on a new goroutine. A job may call runtime.Goexit, as t.Fatal does, and that must not end the calling goroutine, which
// has later jobs to run.
func (j job) call() error {
	returned := make(chan error)
	go func() {
		err := errGoexit
		defer func() { returned <- err }()
		err = j.work()
	}()
	return <-returned
}
