package sandbox

import (
	"time"

	"golang.org/x/sys/unix"
)

// goTimers finds out when a Go binary's next timer is due, so that virtual time can jump there. An idle Go runtime waits in epoll with a
// timeout that ends at its next timer.
type goTimers struct {
	pid     int
	pollers []int
}

// observe reports whether the Go runtime is idle, and when its next timer is due. The runtime counts as idle even if one thread is in
// nanosleep, because its monitor thread, sysmon, takes short sleeps while any goroutine is in a system call, and for a while after.
func (g *goTimers) observe(now time.Time, threads []thread) (idle bool, due time.Time) {
	var inNanosleep, inEpoll int
	g.pollers = g.pollers[:0]
	for _, t := range threads {
		switch t.call {
		case unix.SYS_NANOSLEEP:
			inNanosleep++
		case unix.SYS_EPOLL_PWAIT, sysEpollWait:
			inEpoll++
			if milliseconds := int32(t.args[3]); milliseconds > 0 {
				due, g.pollers = earlier(due, now.Add(time.Duration(milliseconds)*time.Millisecond)), append(g.pollers, t.id)
			}
		}
	}
	return inNanosleep <= min(inEpoll, 1), due
}

// fire interrupts epoll with SIGURG, so that the runtime checks its timers. Go
// treats that signal as a harmless request to preempt.
func (g *goTimers) fire(time.Time) {
	for _, thread := range g.pollers {
		_ = unix.Tgkill(g.pid, thread, unix.SIGURG) // the thread may have gone
	}
}
