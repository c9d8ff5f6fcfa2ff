package sandbox

import (
	"encoding/binary"
	"time"
)

// clock is the virtual clock of a program in a sandbox. It moves only when it is set.
type clock struct {
	pid     int
	address int64
	timers  timers
	// lastSet is the virtual time that the clock was last set to. movedSinceFire is whether the clock has moved since the
	// program's timers were last fired.
	lastSet        time.Time
	movedSinceFire bool
	// due is when the program's next timer fires, or zero.
	due time.Time
}

// timers observes and fires a runtime's timers. That is needed because the
// kernel times their waits by the real clock.
type timers interface {
	// observe reports whether a program whose threads all sleep has nothing left to run, and until when.
	observe(now time.Time, threads []thread) (idle bool, due time.Time)
	// fire wakes the threads whose wait ends at or before now.
	fire(now time.Time)
}

func newClock(pid int, at int64, now time.Time, kind Runtime) *clock {
	c := &clock{pid: pid, address: at, lastSet: now, timers: &timedWaits{pid: pid}}
	if kind == Go {
		c.timers = &goTimers{pid: pid}
	}
	return c
}

// read returns the program's time, which runs a little ahead of what was set.
// Here and in write, an error means that the program has gone.
func (c *clock) read() time.Time {
	var word [8]byte
	_, _ = Memory(c.pid).ReadAt(word[:], c.address)
	return time.Unix(0, int64(binary.LittleEndian.Uint64(word[:])))
}

func (c *clock) write(now time.Time) {
	_, _ = Memory(c.pid).WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(now.UnixNano())), c.address)
}

// advance moves the clock forward to now. It never turns it back.
func (c *clock) advance(now time.Time) {
	if now.After(c.lastSet) {
		c.lastSet = now
		if now.After(c.read()) {
			c.write(now)
			c.movedSinceFire = true
		}
	}
}

func (c *clock) isGo() bool {
	_, is := c.timers.(*goTimers)
	return is
}

// lostByExec reports whether the program has called exec, which discards its virtual clock.
func (c *clock) lostByExec() bool { return c.read().Before(c.lastSet) }

func (c *clock) isDue() bool { return c.movedSinceFire && !c.due.IsZero() && !c.due.After(c.lastSet) }

func (c *clock) fireTimers() {
	if c.movedSinceFire {
		c.timers.fire(c.read())
	}
	c.movedSinceFire = false
}

func (c *clock) observe(threads []thread) (idle bool) {
	now := c.read()
	if idle, c.due = c.timers.observe(now, threads); !c.due.IsZero() {
		if c.due.Before(now) {
			c.due = now
		}
		c.due = c.due.Add(time.Millisecond) // add a margin, since time-outs and the monotonic clock are both rounded down
	}
	return idle
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
