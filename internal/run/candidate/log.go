package candidate

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

const (
	// A Log keeps this many of its first lines and as many of its latest, and drops those between.
	logHalf       = 50
	maxLineLength = 2000
)

// Log holds the lines that the candidates logged during a run. A line that repeats is kept once, with a count, since a run forces many
// reconciles that all log the same thing.
type Log struct {
	mu      sync.Mutex
	lines   []*logLine
	omitted int
}

type logLine struct {
	first time.Time
	text  string
	count int
}

func (l *Log) add(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.lines, func(line *logLine) bool { return line.text == text }); i >= 0 {
		l.lines[i].count++
		return
	}
	if l.lines = append(l.lines, &logLine{time.Now(), text, 1}); len(l.lines) > 2*logHalf {
		l.omitted += l.lines[logHalf].count
		l.lines = slices.Delete(l.lines, logHalf, logHalf+1)
	}
}

// Lines returns the log, with times counted from start. It passes each line through excerpt, to hide credentials.
func (l *Log) Lines(start time.Time, excerpt func(text string, from, to int) string) (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, line := range l.lines {
		if i == logHalf && l.omitted > 0 {
			lines = append(lines, fmt.Sprintf("... %d more lines", l.omitted))
		}
		text := fmt.Sprintf("+%s %s", line.first.Sub(start).Round(time.Millisecond), excerpt(line.text, 0, min(len(line.text), maxLineLength)))
		if line.count > 1 {
			text += fmt.Sprintf(" (%d times)", line.count)
		}
		lines = append(lines, text)
	}
	return lines
}

// logger returns the logger for a running candidate's manager and context. It adds each line to the run's log (Host.Log), if one is kept.
// It also remembers the last error, to show if the candidate fails to start.
func (i *Instance) logger() logr.Logger {
	log := i.host.Log
	if log == nil {
		return logr.New(i.log)
	}
	format := funcr.New(func(name, text string) { log.add(strings.TrimSuffix(i.Program.Name+" "+name, " ") + ": " + text) }, funcr.Options{
		LogInfoLevel: new(""),
		// Drop reconcileID, which would make every line unique, and two keys that repeat the controller's name.
		RenderValuesHook: func(pairs []any) (kept []any) {
			for pair := range slices.Chunk(pairs, 2) {
				if !slices.Contains([]any{"reconcileID", "controllerGroup", "controllerKind"}, pair[0]) {
					kept = append(kept, pair...)
				}
			}
			return kept
		},
	})
	return logr.New(errorKeepingSink{format.GetSink(), i.log})
}

// errorKeepingSink is a log sink that also remembers the latest error logged. If the candidate fails to start, that error is shown as the
// likely reason.
type errorKeepingSink struct {
	logr.LogSink
	errors *lastError
}

func (s errorKeepingSink) Error(err error, message string, pairs ...any) {
	s.errors.Error(err, message)
	s.LogSink.Error(err, message, pairs...)
}

func (s errorKeepingSink) WithValues(pairs ...any) logr.LogSink {
	return errorKeepingSink{s.LogSink.WithValues(pairs...), s.errors}
}

func (s errorKeepingSink) WithName(name string) logr.LogSink {
	return errorKeepingSink{s.LogSink.WithName(name), s.errors}
}
