package virtualtime

import (
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"
)

// testing/synctest cannot set a bubble's clock back, so this file writes to the Go runtime's own record of the bubble. The types
// below mirror the runtime's as of Go 1.26. If findState sees that they no longer fit, each run gets a new bubble.

// runtimeChannel mirrors the first fields of runtime.hchan, up to the pointer to the channel's bubble.
type runtimeChannel struct {
	_      [3]uintptr
	_      uint16
	_      uint32
	_      [8]uintptr
	bubble uintptr
}

// bubbleState mirrors the first fields of runtime.synctestBubble, which hold the bubble's clock and its number of goroutines.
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

// epoch is the time at which synctest starts each bubble's clock.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// outsideChannel is made outside any synctest bubble, so the runtime's pointer from it to a bubble must be 0. findState reads that
// pointer to check that runtimeChannel still matches the runtime's struct.
var outsideChannel = make(chan int)

func stateOf(c chan int) *runtimeChannel { return *(**runtimeChannel)(unsafe.Pointer(&c)) }

// findState returns the runtime's record of the caller's bubble, which must be new. It returns nil if this Go version
// lays the record out differently.
func findState() *bubbleState {
	first, second := stateOf(make(chan int)), stateOf(make(chan int))
	if stateOf(outsideChannel).bubble != 0 || first.bubble == 0 || first.bubble != second.bubble {
		return nil
	}
	state := *(**bubbleState)(unsafe.Pointer(&first.bubble))
	// A new bubble has three goroutines: the caller of synctest.Test, the bubble's main
	// goroutine, and the test function's.
	const goroutines = 3
	if fmt.Sprint("synctest bubble ", state.id) != currentBubble() || state.now.Load() != epoch.UnixNano() || state.total != goroutines {
		return nil
	}
	return state
}

// setClockBack sets the bubble's clock back to epoch, so that the next run starts at the same time as the first. A timer that an
// earlier run left behind keeps its due time, and so only fires later.
func (s *bubbleState) setClockBack() { s.now.Store(epoch.UnixNano()) }

// goroutines counts the bubble's goroutines. The count is exact only while all the others are blocked.
func (s *bubbleState) goroutines() int { return s.total }
