package sandbox

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// thread is what /proc says that one thread is doing.
type thread struct {
	id int
	// call is the number of the system call in which the thread sleeps, or -1.
	call int
	args [6]uint64
}

// numericEntries lists the numbered entries of a folder in /proc, such as a process's threads. It returns none if the process has
// exited.
func numericEntries(folder string) (numbers []int) {
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var buffer [2048]byte
	var names []string
	for {
		size, _ := unix.ReadDirent(fd, buffer[:])
		if size <= 0 {
			return parseNumbers(names)
		}
		_, _, names = unix.ParseDirent(buffer[:size], -1, names)
	}
}

func parseNumbers(words []string) (numbers []int) {
	for _, word := range words {
		if number, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func taskFolder(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/task/" }

// readProcFile reads a small file of /proc with fewer system calls than os.ReadFile, since
// these are read very often.
func readProcFile(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var buffer [4096]byte
	size, _ := unix.Read(fd, buffer[:])
	return string(buffer[:max(size, 0)])
}

func childrenOf(pid int) (children []int) {
	for _, id := range numericEntries(taskFolder(pid)) {
		text := readProcFile(taskFolder(pid) + strconv.Itoa(id) + "/children")
		children = append(children, parseNumbers(strings.Fields(text[:strings.LastIndexByte(text, ' ')+1]))...) // drop a last number that was cut short
	}
	return children
}

func descendantsOf(pid int) []int {
	found := childrenOf(pid)
	for i := 0; i < len(found); i++ {
		found = append(found, childrenOf(found[i])...)
	}
	return found
}

// threadReader reads the state of one process's threads from /proc, and keeps those files open for the next time.
type threadReader struct {
	pid   int
	ids   []int
	files map[int]threadFiles
	// lastRunning is the thread that was last seen running. It is checked first, since it probably still is.
	lastRunning int
}

// threadFiles are a thread's open files in /proc.
type threadFiles struct{ syscall, stat int }

// sleepingThreads returns the process's threads if all of them are asleep, and false if any is running.
func (r *threadReader) sleepingThreads() (threads []thread, asleep bool) {
	if r.lastRunning != 0 {
		if _, running := r.read(r.lastRunning); running {
			return nil, false
		}
	}
	r.lastRunning = 0
	// Reuse the last list of threads if their number is unchanged, since listing them costs as much as reading them all. The link
	// count of /proc/PID/task is the number of threads plus two.
	var folder unix.Stat_t
	if unix.Stat(taskFolder(r.pid), &folder) == nil && int(folder.Nlink) == len(r.ids)+2 {
		if threads, asleep = r.readAll(); !slices.ContainsFunc(threads, func(t thread) bool { return t.call < 0 }) {
			return threads, asleep
		}
	}
	if r.ids = numericEntries(taskFolder(r.pid)); len(r.files) > len(r.ids) {
		r.close() // some threads have ended, so drop the open files
	}
	return r.readAll()
}

func (r *threadReader) readAll() (threads []thread, asleep bool) {
	for _, id := range r.ids {
		t, running := r.read(id)
		if running {
			r.lastRunning = id
			return nil, false
		}
		threads = append(threads, t)
	}
	return threads, true
}

// read returns a thread's state. A thread that waits for a CPU, or for the disk, counts as running.
func (r *threadReader) read(id int) (t thread, running bool) {
	files, isOpen := r.files[id]
	if !isOpen {
		if r.files == nil {
			r.files = map[int]threadFiles{}
		}
		open := func(name string) int {
			// The open fails if the thread has ended. The reads below then return nothing, so the thread is reported with call set to -1.
			fd, _ := unix.Open(taskFolder(r.pid)+strconv.Itoa(id)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
			return fd
		}
		files = threadFiles{open("syscall"), open("stat")}
		r.files[id] = files
	}
	var buffer [256]byte
	size, _ := unix.Pread(files.syscall, buffer[:], 0)
	words := strings.Fields(string(buffer[:max(size, 0)]))
	t = thread{id: id, call: -1}
	if len(words) == 1 { // the file holds only the word "running"
		return t, true
	} else if len(words) > len(t.args) {
		t.call, _ = strconv.Atoi(words[0])
		for i := range t.args {
			t.args[i], _ = strconv.ParseUint(words[1+i], 0, 64)
		}
	}
	// The syscall file still shows a thread that has been woken as waiting, until the thread gets a CPU. So check the state in its stat
	// file too.
	size, _ = unix.Pread(files.stat, buffer[:], 0)
	stat := string(buffer[:max(size, 0)])
	state := stat[strings.LastIndexByte(stat, ')')+1:]
	return t, strings.HasPrefix(state, " R") || strings.HasPrefix(state, " D")
}

func (r *threadReader) close() {
	for _, files := range r.files {
		unix.Close(files.syscall)
		unix.Close(files.stat)
	}
	r.files = nil
}

func isAsleep(pid int) bool {
	reader := threadReader{pid: pid}
	defer reader.close()
	_, asleep := reader.sleepingThreads()
	return asleep
}

// cpuTime is how long a process has run, or -1 if it has gone.
func cpuTime(pid int) time.Duration { return readClock(int32(^pid<<3 | 2)) }

// realTime reads the monotonic clock, which is real even inside a synctest bubble.
func realTime() time.Duration { return readClock(unix.CLOCK_MONOTONIC) }

func readClock(id int32) time.Duration {
	var now unix.Timespec
	if unix.ClockGettime(id, &now) != nil {
		return -1
	}
	return time.Duration(now.Nano())
}

func realSleep(d time.Duration) {
	_ = unix.Nanosleep(new(unix.NsecToTimespec(min(int64(d), math.MaxInt32))), nil) // a signal only ends it early
}
