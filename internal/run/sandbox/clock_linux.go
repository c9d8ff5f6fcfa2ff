package sandbox

import (
	"encoding/binary"
	"time"
)

// clock is the virtual clock of a sandboxed program: one word in the program's memory. The program's vDSO, the kernel-supplied code behind
// clock_gettime, is patched to return that word as the time.
type clock struct {
	pid     int
	address int64
	timers  timers
	// lastSet is the virtual time that the clock was last set to. movedSinceFire is whether the clock has moved since fireTimers last woke
	// the program's sleeping threads. If it has not, no further timer can have expired.
	lastSet        time.Time
	movedSinceFire bool
	// due is when the program's next timer fires, or zero.
	due time.Time
}

// timers finds and fires a program's timers, in the way that suits its language runtime. The kernel would end the program's sleeps by the
// real clock, so kubesettle must wake the threads itself when virtual time reaches their deadline.
type timers interface {
	// observe is called when all of a program's threads are asleep. It reports whether the program has nothing left to run, and
	// when its next timer is due.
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

// read returns the time on the program's virtual clock. That may be a little ahead of lastSet: each time the program reads the clock, the
// clock moves slightly, so that a busy wait ends. Errors are ignored here and in write, since they mean that the program has exited.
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

// lostByExec reports whether the program has called exec. The virtual clock is kept in the program's memory, which exec replaces. So after
// an exec, the clock reads earlier than the time that kubesettle last set.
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
		// Wake the program a little late, so that it finds its timer expired even though its monotonic clock and its time-outs are
		// rounded down.
		c.due = c.due.Add(time.Millisecond)
	}
	return idle
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
