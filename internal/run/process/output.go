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
	// maxLine is the length at which a line of output is cut off. The rest is dropped. If it became a line of its own, a Secret's value
	// could be split across the two lines and escape redaction.
	maxLine = 256 << 10
	// keptLines is how many lines of output are remembered: enough to find the error above a stack trace or a usage text. shownLines is how
	// many of them an error message quotes, and shownWidth is the length to which it cuts each.
	keptLines, shownLines, shownWidth = 400, 15, 300
	// secretDelay is how long a line waits before it goes to the user's log. Operators often print a password just before they
	// create its Secret, and only from then can the password be redacted.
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
	// unlogged holds the lines that are waiting out secretDelay before they are written to log.
	unlogged []outputLine
}

type outputLine struct {
	line string
	time time.Time
}

func newOutput(log io.Writer, secrets *redact.Secrets, onError func(trace.LoggedError)) *output {
	if log == nil {
		log = io.Discard
	}
	return &output{log: log, secrets: secrets, onError: onError}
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
		// Peek at the lines that follow, in case this one starts a multi-line log entry. The binary prints such an entry in one write, so
		// the rest of it is already buffered.
		following, _ := lines.Peek(lines.Buffered())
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

// lastLines returns the end of the binary's output, for an error message. If the line that explains the failure is further up,
// that line is put first.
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
		lines[i] = shortenLine(o.secrets.Scrub(line))
	}
	return lines
}

func shortenLine(line string) string {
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

// findStartFailure searches the binary's output for a known start-up error. It returns an index into o.lines, or -1 if there is no match,
// and an index into startFailures. If several errors match, it picks the one that startFailures lists first.
func (o *output) findStartFailure() (line, failure int) {
	line, failure = -1, len(startFailures)
	for i, text := range o.lines {
		if found := startFailureIn(text); found >= 0 && found <= failure {
			line, failure = i, found
		}
	}
	return line, failure
}
