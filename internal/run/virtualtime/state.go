package virtualtime

import (
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"
)

// Runs share one testing/synctest bubble (a group of goroutines with a fake clock), and each should start at the same time. synctest cannot
// set its clock back, so this file writes to the Go runtime's own record of the bubble. The types below mirror the runtime's as of Go 1.26.
// If findState sees that they no longer fit, each run gets a new bubble.

// runtimeChannel mirrors the first fields of runtime.hchan, Go's struct for a channel. The bubble field points to the runtime's record of
// the testing/synctest bubble in which the channel was made. findState follows that pointer.
type runtimeChannel struct {
	_      [3]uintptr
	_      uint16
	_      uint32
	_      [8]uintptr
	bubble uintptr
}

// bubbleState mirrors the first fields of runtime.synctestBubble, Go's record of the goroutines that share one testing/synctest fake clock.
// The fields of interest are that clock (now) and the number of goroutines (total).
type bubbleState struct {
	_ [5]uintptr
	_ [2]uint32
	_ uintptr
	_ [2]atomic.Int64

	id    uint64
	now   atomic.Int64
	_     [3]uintptr
	_     [2]bool
	total int
}

// epoch is the time at which testing/synctest starts its fake clock.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// outsideChannel lets findState check that runtimeChannel still matches Go's own struct for a channel. It is made outside any
// testing/synctest bubble, so its bubble field must be 0.
var outsideChannel = make(chan int)

func stateOf(c chan int) *runtimeChannel { return *(**runtimeChannel)(unsafe.Pointer(&c)) }

// findState returns the Go runtime's record of the testing/synctest bubble that the caller runs in, which must have just started. It
// returns nil if this Go version lays the record out differently.
func findState() *bubbleState {
	first, second := stateOf(make(chan int)), stateOf(make(chan int))
	if stateOf(outsideChannel).bubble != 0 || first.bubble == 0 || first.bubble != second.bubble {
		return nil
	}
	state := *(**bubbleState)(unsafe.Pointer(&first.bubble))
	// Check the record against what is known of a bubble that synctest.Test has just started. It has three goroutines: the caller of
	// synctest.Test, the bubble's main goroutine, and the test function's.
	const goroutines = 3
	if fmt.Sprint("synctest bubble ", state.id) != currentBubble() || state.now.Load() != epoch.UnixNano() || state.total != goroutines {
		return nil
	}
	return state
}

// setClockBack sets testing/synctest's fake clock back to its starting time, so that every run starts at the same time. A timer left over
// from an earlier run keeps its absolute due time, so it now has longer to wait.
func (s *bubbleState) setClockBack() { s.now.Store(epoch.UnixNano()) }

// goroutines counts the goroutines in the testing/synctest bubble. The count is exact only while all but the caller are blocked.
func (s *bubbleState) goroutines() int { return s.total }
