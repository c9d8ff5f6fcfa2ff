package process

import (
	"bufio"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/redact"
)

const (
	// A longer line is cut, and not split: half a Secret's value would not be recognised.
	maxLine = 256 << 10
	// keptLines is enough to reach back past a stack trace or a usage text to the line with the cause.
	keptLines, shownLines, shownWidth = 400, 15, 300
	// A line is written to the log only after this long, since a password is often printed
	// just before its Secret is created.
	secretDelay = 2 * time.Second
)

var ansiColor = regexp.MustCompile(`\x1b\[[\d;]*m`)

// output receives what a binary prints, hides the values of Secrets, and keeps the last lines.
type output struct {
	log     io.Writer
	secrets *redact.Secrets
	// onError is called for each logged error, unless ignoreCount is above zero.
	onError     func(trace.LoggedError)
	ignoreCount atomic.Int32

	mu    sync.Mutex
	lines []string
	// usesControllerRuntime is whether the binary uses controller-runtime, which logs each error that Reconcile returns.
	usesControllerRuntime bool
	// unlogged holds the lines that are waiting for the log.
	unlogged []outputLine
}

type outputLine struct {
	line string
	time time.Time
}

func newOutput(log io.Writer, secrets *redact.Secrets, failed func(trace.LoggedError)) *output {
	if log == nil {
		log = io.Discard
	}
	return &output{log: log, secrets: secrets, onError: failed}
}

func (o *output) copyFrom(pipe io.Reader) {
	defer o.logOlderThan(0)
	lines := bufio.NewReaderSize(pipe, maxLine)
	for {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		text := string(line)
		following, _ := lines.Peek(lines.Buffered()) // a log entry of several lines is one write, so its other lines are buffered
		o.add(text, following)
		for more {
			_, more, _ = lines.ReadLine()
		}
	}
}

func (o *output) add(line string, following []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.usesControllerRuntime = o.usesControllerRuntime || isStartingWorkersLine(line)
	if failure, ok := parseLoggedError(joinMultilineEntry(line, following)); ok && o.ignoreCount.Load() == 0 {
		failure.Failure.Handled = failure.Failure.Handled || o.usesControllerRuntime && !isReconcilerError(line, failure.Failure)
		failure.Failure.Message = o.secrets.Scrub(failure.Failure.Message)
		o.onError(failure)
	}
	if o.unlogged = append(o.unlogged, outputLine{line, time.Now()}); len(o.unlogged) == 1 {
		time.AfterFunc(secretDelay, func() { o.logOlderThan(secretDelay) })
	}
	if strings.TrimSpace(line) != "" {
		if len(o.lines) == 2*keptLines {
			o.lines = slices.Clone(o.lines[keptLines:])
		}
		o.lines = append(o.lines, line)
	}
}

func (o *output) logOlderThan(age time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; len(o.unlogged) > 0 && time.Since(o.unlogged[0].time) >= age; o.unlogged = o.unlogged[1:] {
		_, _ = io.WriteString(o.log, o.secrets.Scrub(o.unlogged[0].line)+"\n") // a full disk must not block the binary
	}
	if len(o.unlogged) > 0 {
		time.AfterFunc(secretDelay, func() { o.logOlderThan(secretDelay) })
	}
}

func (o *output) ignoreErrors() (resume func()) {
	o.ignoreCount.Add(1)
	return func() { o.ignoreCount.Add(-1) }
}

// lastLines returns the end of the output. If a known start-up failure or the
// last error came before that, its line is put first.
func (o *output) lastLines() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := max(len(o.lines)-shownLines, 0)
	lines := slices.Clone(o.lines[first:])
	at, _ := o.findStartFailure()
	for i := len(o.lines) - 1; i >= 0 && at < 0; i-- {
		if _, failed := parseLoggedError(o.lines[i]); failed || strings.HasPrefix(o.lines[i], "panic: ") {
			at = i
		}
	}
	if at >= 0 && at < first {
		lines = slices.Concat([]string{o.lines[at], "..."}, lines)
	}
	for i, line := range lines {
		lines[i] = printable(o.secrets.Scrub(line))
	}
	return lines
}

func printable(line string) string {
	if failure, failed := parseLoggedError(line); failed && len(line) > shownWidth {
		line = "error: " + failure.Failure.Message // show the whole message, but not the stack trace and other fields
	} else if len(line) > shownWidth {
		line = line[:shownWidth/3] + " ... " + line[len(line)-2*shownWidth/3:]
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f {
			return ' '
		}
		return r
	}, ansiColor.ReplaceAllString(line, ""))
}

func (o *output) remedy() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if at, failure := o.findStartFailure(); at >= 0 {
		return startFailures[failure].remedy
	}
	return ""
}

// findStartFailure returns the line that shows a known start-up failure, and that failure's index,
// or -1. Earlier entries of startFailures win, and then later lines.
func (o *output) findStartFailure() (line, failure int) {
	line, failure = -1, len(startFailures)
	for i, text := range o.lines {
		if found := startFailureIn(text); found >= 0 && found <= failure {
			line, failure = i, found
		}
	}
	return line, failure
}
