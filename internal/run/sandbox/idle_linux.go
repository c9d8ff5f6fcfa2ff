package sandbox

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	minIdlePollInterval, maxIdlePollInterval = 20 * time.Microsecond, 2 * time.Millisecond
	// Go preempts a goroutine once it has run for 10 ms by the program's clock. With that clock stopped, a goroutine
	// that spins until another has run would spin for ever. So the virtual clock advances by preemptStep for each cpuPerPreemptStep
	// of CPU time that the program uses.
	cpuPerPreemptStep, preemptStep = 200 * time.Millisecond, 11 * time.Millisecond
	// maxCPUPerInstant is how much CPU time a program may use while virtual time stands still.
	maxCPUPerInstant = time.Minute
	// A sandboxed program's child processes use the real clock, so a jump in virtual time could make the program time out waiting for them.
	// While a child runs, virtual time therefore goes no faster than real time, for at most childRealPaceLimit after the child starts.
	childRealPaceLimit = 10 * time.Second
)

// idleState is what awaitIdle remembers about a sandboxed program between calls, such as its CPU time when it was last idle.
type idleState struct {
	cpu time.Duration
	// These fields measure how much CPU time the program uses while virtual time stands still. The field "instant" is the virtual time of
	// the last idle check, and instantCPU is the program's total CPU time at the first check at that virtual time.
	instant    time.Time
	instantCPU time.Duration
	// children holds the real time at which each child process was first seen.
	children map[int]time.Duration
}

// awaitIdle waits until the sandbox's processes are idle: they will do nothing more until they get data or a timer fires.
func (s *Sandbox) awaitIdle() {
	if s.pid == 0 || s.hasExited.Load() {
		return
	}
	cpu := cpuTime(s.pid)
	if !s.mayBeAwake.Swap(false) && (s.clock == nil || cpu == s.idle.cpu && len(s.idle.children) == 0 && !s.clock.isDue()) {
		return
	}
	if now := time.Now(); !now.Equal(s.idle.instant) {
		s.idle.instant, s.idle.instantCPU = now, cpu
	}
	if s.clock != nil {
		s.clock.fireTimers()
	}
	cpuAtLastStep := cpu
	for pause := minIdlePollInterval; ; pause = min(pause+pause/2, maxIdlePollInterval) {
		if realSleep(pause); s.isIdle() {
			return
		}
		cpu = cpuTime(s.pid)
		switch {
		case s.clock == nil:
			if cpu-cpuAtLastStep > cpuPerPreemptStep {
				return // stop waiting: a program on the real clock, such as a fake database, may never be idle
			}
		case cpu-s.idle.instantCPU > maxCPUPerInstant:
			s.killAsNeedingRealClock("it has computed for a minute without pause")
		case cpu-cpuAtLastStep > cpuPerPreemptStep:
			cpuAtLastStep = cpu
			s.clock.write(s.clock.read().Add(preemptStep))
		}
		s.group.OnProgress()
	}
}

func (s *Sandbox) killAsNeedingRealClock(why string) {
	s.needsRealClockErr.CompareAndSwap(nil, new(fmt.Errorf("%w: %s", ErrNeedsRealClock, why)))
	_ = unix.Kill(s.pid, unix.SIGKILL) // fails only if the program has just exited
}

func (s *Sandbox) isIdle() bool {
	before := cpuTime(s.pid)
	threads, asleep := s.threads.sleepingThreads()
	if !asleep {
		return false
	}
	if before < 0 || !slices.ContainsFunc(threads, func(t thread) bool { return t.call >= 0 }) {
		// The program has exited. Count it as idle only once the init process has sent its exit status.
		return s.status.readable() || isClosed(s.exited)
	}
	if s.connectCalls != nil && slices.ContainsFunc(threads, func(t thread) bool { return t.call == unix.SYS_CONNECT }) && s.connectCalls.readable() {
		// kubesettle intercepts the program's connect system calls, and the program is blocked in one that kubesettle has yet to handle.
		// Count the program as idle for now, and check again afterwards.
		s.mayBeAwake.Store(true)
		return true
	}
	if s.clock != nil && s.clock.lostByExec() && cpuTime(s.pid) == before {
		s.killAsNeedingRealClock("it has replaced itself with another program")
		return false
	}
	if s.clock != nil && !s.clock.observe(threads) || !s.childrenAreAsleep(threads) {
		return false
	}
	// The threads were seen asleep one at a time, so a thread may have been woken after it was checked. Read the process's CPU time again:
	// if it is unchanged, no thread has run.
	s.idle.cpu = cpuTime(s.pid)
	if s.clock == nil && s.idle.cpu != before {
		// This program, such as a fake database, uses the real clock, so its own timers keep waking it briefly. Count it as idle although
		// it has just used some CPU, and check it again before virtual time moves far.
		s.mayBeAwake.Store(true)
		return true
	}
	return s.idle.cpu == before
}

func (s *Sandbox) childrenAreAsleep(threads []thread) bool {
	// Listing child processes is slow, so do it only if the program may be waiting for a child. It may be if one of its threads is in
	// waitid or wait4, if it has a single thread, as a shell does, or if it runs in virtual time and is not written in Go.
	waits := slices.ContainsFunc(threads, func(t thread) bool { return t.call == unix.SYS_WAITID || t.call == unix.SYS_WAIT4 })
	seen, realUntil := map[int]time.Duration{}, time.Duration(0)
	if waits || len(threads) == 1 || s.clock != nil && !s.clock.isGo() {
		for _, child := range descendantsOf(s.pid) {
			if seen[child] = s.idle.children[child]; seen[child] == 0 {
				seen[child] = realTime()
			}
			if !isAsleep(child) {
				return false
			}
			if s.clock != nil {
				realUntil = max(realUntil, seen[child]+childRealPaceLimit)
			}
		}
	}
	s.idle.children, s.realPaceUntil = seen, realUntil
	return true
}

func (f *file) readable() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	count, _ := unix.Poll([]unix.PollFd{{Fd: int32(f.fd), Events: unix.POLLIN}}, 0)
	return count > 0
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
