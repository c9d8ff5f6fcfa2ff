package sandbox

import (
	"encoding/binary"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// The amd64 numbers of poll, select and epoll_wait. Package unix does not define them for architectures such as arm64.
const sysPoll, sysSelect, sysEpollWait = 7, 23, 232

// timedWaits makes the timers of a Java or Python program follow virtual time. Such a program's threads sleep in system calls that have a
// time-out. timedWaits reads each time-out from the call's arguments, and ends the call when the virtual clock reaches it.
type timedWaits struct {
	pid   int
	waits map[int]timedWait
}

type timedWait struct {
	call     int
	deadline time.Time
	// schedstat is the thread's schedstat file, which changes whenever the thread has run. It shows whether the thread is
	// still in the same system call, or in a new one.
	schedstat string
}

func (w *timedWaits) observe(now time.Time, threads []thread) (idle bool, due time.Time) {
	waits := map[int]timedWait{}
	for _, t := range threads {
		wait, known := timedWait{call: t.call, deadline: w.deadlineOf(t, now)}, w.waits[t.id]
		if t.call == unix.SYS_RESTART_SYSCALL { // a signal interrupted the call, and the kernel is resuming it
			wait = known
		} else if !wait.deadline.IsZero() {
			if wait.schedstat = readProcFile(taskFolder(w.pid) + strconv.Itoa(t.id) + "/schedstat"); wait.schedstat == known.schedstat && !known.deadline.IsZero() {
				wait = known
			}
		}
		if !wait.deadline.IsZero() {
			waits[t.id], due = wait, earlier(due, wait.deadline)
		}
	}
	w.waits = waits
	return true, due
}

// deadlineOf returns when a thread's system call times out, or zero if it never does. It need not check which clock the call uses, since in
// virtual time the program's monotonic clock and wall clock read the same.
func (w *timedWaits) deadlineOf(t thread, now time.Time) time.Time {
	const futexCommand, futexWait, futexWaitBitset = 0x7f, 0, 9
	milliseconds := func(argument uint64) time.Time {
		if int32(argument) <= 0 {
			return time.Time{}
		}
		return now.Add(time.Duration(int32(argument)) * time.Millisecond)
	}
	stored := func(address uint64, from time.Time, unit int64) time.Time {
		var value [16]byte
		if _, err := Memory(w.pid).ReadAt(value[:], int64(address)); err != nil {
			return time.Time{}
		}
		seconds, fraction := min(binary.NativeEndian.Uint64(value[:]), 1<<40), binary.NativeEndian.Uint64(value[8:])
		return time.Unix(from.Unix()+int64(seconds), int64(from.Nanosecond())+int64(fraction)*unit)
	}
	switch epoch := time.Unix(0, 0); {
	case t.call == unix.SYS_EPOLL_PWAIT, t.call == sysEpollWait:
		return milliseconds(t.args[3])
	case t.call == sysPoll:
		return milliseconds(t.args[2])
	case t.call == sysSelect:
		return stored(t.args[4], now, 1000)
	case t.call == unix.SYS_PSELECT6:
		return stored(t.args[4], now, 1)
	case t.call == unix.SYS_NANOSLEEP:
		return stored(t.args[0], now, 1)
	case t.call == unix.SYS_CLOCK_NANOSLEEP && t.args[1]&unix.TIMER_ABSTIME != 0:
		return stored(t.args[2], epoch, 1)
	case t.call == unix.SYS_CLOCK_NANOSLEEP, t.call == unix.SYS_PPOLL:
		return stored(t.args[2], now, 1)
	case t.call == unix.SYS_EPOLL_PWAIT2, t.call == unix.SYS_FUTEX && t.args[1]&futexCommand == futexWait:
		return stored(t.args[3], now, 1)
	case t.call == unix.SYS_FUTEX && t.args[1]&futexCommand == futexWaitBitset:
		return stored(t.args[3], epoch, 1)
	}
	return time.Time{}
}

func (w *timedWaits) fire(now time.Time) {
	for thread, wait := range w.waits {
		if wait.deadline.After(now) {
			continue
		}
		var result unix.Errno // most calls return 0 on a time-out
		switch wait.call {
		case unix.SYS_FUTEX:
			result = unix.ETIMEDOUT
		case sysSelect, unix.SYS_PSELECT6:
			// On a real time-out, select returns 0 and the kernel clears its descriptor sets. endSyscall does not clear them, so after a 0 the
			// program would think that every descriptor was ready. Return EINTR instead.
			result = unix.EINTR
		}
		endSyscall(thread, wait.call, result)
		delete(w.waits, thread)
	}
}
