package sandbox

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// endSyscall uses ptrace to make a thread return from the system call in which it sleeps, with the given result. Errors
// are ignored: the thread has then either exited, or still sleeps and is checked again later.
func endSyscall(thread, call int, result unix.Errno) {
	const firstRestart, lastRestart = 512, 516 // the kernel's ERESTART* codes, which mark an interrupted call to be restarted
	runtime.LockOSThread()                     // all ptrace calls must come from the thread that attached
	defer runtime.UnlockOSThread()
	if unix.PtraceSeize(thread) != nil {
		return
	}
	var status unix.WaitStatus
	await := func() {
		_ = ignoringEINTR(func() error { _, err := unix.Wait4(thread, &status, unix.WALL, nil); return err })
	}
	_ = unix.PtraceInterrupt(thread)
	await()
	var signal unix.Signal
	var registers unix.PtraceRegs
	if status>>16 != unix.PTRACE_EVENT_STOP {
		signal = status.StopSignal() // the thread stopped for a signal, which must still be delivered
	} else if unix.PtraceGetRegs(thread, &registers) == nil && (registers.Orig_rax == uint64(call) || registers.Orig_rax == unix.SYS_RESTART_SYSCALL) {
		// The thread may have been woken meanwhile, and be in a new futex wait with no time-out. Returning ETIMEDOUT from such a
		// wait would abort the program.
		untimed := call == unix.SYS_FUTEX && registers.R10 == 0
		if errno := -registers.Rax; !untimed && (errno == uint64(unix.EINTR) || errno >= firstRestart && errno <= lastRestart) {
			registers.Rax = -uint64(result)
			_ = unix.PtraceSetRegs(thread, &registers)
		}
	}
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, uintptr(signal), 0, 0); errno != 0 {
		await() // the thread's process is exiting, and cannot finish until its tracer has waited for the thread
	}
}
