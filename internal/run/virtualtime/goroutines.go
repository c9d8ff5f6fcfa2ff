package virtualtime

import (
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const maxDump = 64 << 20

var (
	bubbleName = regexp.MustCompile(`synctest bubble \d+\b`)
	header     = regexp.MustCompile(`^goroutine \d+[^\[]*\[([^,\]]+)`)
	frameLines = regexp.MustCompile(`(?m)^(?:created by )?(\S+)(?:\(.*\)| in goroutine \d+)\n\t(.+):(\d+)`)
	pollWait   = regexp.MustCompile(`\ninternal/poll\.runtime_pollWait\((0x[0-9a-f]+),`)
)

// Goroutine is one entry of a stack dump.
type Goroutine struct {
	// State is the wait reason from the stack dump, such as "sync.Mutex.Lock" or "IO wait".
	State string
	// Durable is whether the goroutine is "durably blocked", in synctest's words: virtual time can pass while it waits. A
	// wait on a mutex or a socket is not durable.
	Durable bool
	// Frames is the stack, innermost first. The last frame is the go statement that started the goroutine.
	Frames []runtime.Frame
	// pollDesc is the address of the runtime.pollDesc of the file or socket that the goroutine waits on, or 0.
	pollDesc uintptr
}

// calls reports whether the goroutine's stack has a function whose name contains one of the given strings.
func (g Goroutine) calls(parts ...string) bool {
	return slices.ContainsFunc(g.Frames, func(frame runtime.Frame) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(frame.Function, part) })
	})
}

// busy reports whether the goroutine is running or ready to run.
func (g Goroutine) busy() bool {
	return g.State == "running" || g.State == "runnable" || strings.HasPrefix(g.State, "GC ")
}

// Goroutines lists the goroutines of the run's synctest bubble, or all goroutines if there is none.
func (c *Control) Goroutines() []Goroutine {
	id, _ := c.id.Load().(string)
	var goroutines []Goroutine
	for block := range strings.SplitSeq(dumpAll(), "\n\n") {
		first, _, _ := strings.Cut(block, "\n")
		match := header.FindStringSubmatch(first)
		if match == nil || id != "" && bubbleName.FindString(first) != id {
			continue
		}
		state, durable := strings.CutSuffix(match[1], " (durable)")
		g := Goroutine{State: state, Durable: durable}
		if wait := pollWait.FindStringSubmatch(block); wait != nil {
			address, _ := strconv.ParseUint(wait[1], 0, 64)
			g.pollDesc = uintptr(address)
		}
		for _, frame := range frameLines.FindAllStringSubmatch(block, -1) {
			line, _ := strconv.Atoi(frame[3])
			g.Frames = append(g.Frames, runtime.Frame{Function: frame[1], File: frame[2], Line: line})
		}
		goroutines = append(goroutines, g)
	}
	return goroutines
}

func dumpAll() string {
	for size := 1 << 20; ; size *= 4 {
		buffer := make([]byte, size)
		if n := runtime.Stack(buffer, true); n < size || size >= maxDump {
			return string(buffer[:n])
		}
	}
}

func currentBubble() string {
	buffer := make([]byte, 128)
	return bubbleName.FindString(string(buffer[:runtime.Stack(buffer, false)]))
}
