package judge

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// maxErrors limits how many distinct errors are tracked in one step.
const maxErrors = 1024

// conflictText is part of the message of the API server's Conflict error. Every controller retries a conflict, so it is no sign of
// being stuck.
const conflictText = "the object has been modified"

type errorKey struct {
	writer
	shape string
}

// recurringError counts one error of one controller. The count goes on even if some reconciles succeed in between.
type recurringError struct {
	origin  trace.Origin
	failure trace.Failure
	denial  *trace.Denial
	order   int
	count   int
	times   []time.Time
	// forced and restarted are whether the error appeared during forced reconciles, and after a restart.
	forced, restarted bool
}

// noteError counts one occurrence of an error, and returns that error's record.
func (j *Judge) noteError(origin trace.Origin, when time.Time, failure trace.Failure) *recurringError {
	key := errorKey{writer{origin.Actor, origin.Subject}, normalizeError(failure.Message, origin.Subject)}
	// Record that something has failed since the cluster last changed. Ignore conflicts, which are routine, and errors during a restart,
	// since stopping an operator often makes it log an error.
	j.step.errorSinceChange = j.step.errorSinceChange || j.mark.Period != trace.Restarting && !strings.Contains(failure.Message, conflictText)
	recurring := j.recurringErrors[key]
	if recurring == nil {
		recurring = &recurringError{order: len(j.recurringErrors)}
		if len(j.recurringErrors) >= maxErrors || !j.isJudging() {
			return recurring
		}
		j.recurringErrors[key] = recurring
	}
	recurring.origin, recurring.failure, recurring.count = origin, failure, recurring.count+1
	if len(recurring.times) == 0 || when.Sub(slicesx.Last(recurring.times)) >= minHeartbeatPeriod {
		recurring.times = slicesx.AppendBounded(recurring.times, when, minTurns)
	}
	recurring.forced = recurring.forced || j.mark.Period == trace.Forcing
	recurring.restarted = recurring.restarted || j.mark.Period == trace.Restarting
	return recurring
}

// persists reports whether the error is still recurring at about its usual pace. An operator binary's error also persists if it
// appeared both during forced reconciles and after a restart.
func (recurring *recurringError) persists(now time.Time) bool {
	if recurring.count < minTurns {
		return false
	}
	if n := len(recurring.times); n == minTurns {
		pause := max(recurring.times[1].Sub(recurring.times[0]), recurring.times[2].Sub(recurring.times[1]))
		if now.Sub(recurring.times[2]) <= pause*5/2 {
			return true
		}
	}
	return recurring.forced && recurring.restarted && recurring.origin.Pass == 0 && !strings.Contains(recurring.failure.Message, conflictText)
}

// normalizeError blanks out the reconciled object's name, and any UIDs, hashes and numbers, so that two occurrences of one error
// compare equal.
func normalizeError(message, subject string) string {
	message = message[:min(len(message), 4*maxKeptValue)]
	for name := range strings.SplitSeq(subject, "/") {
		message = withoutWord(message, name)
	}
	return variableText.ReplaceAllString(message, "*")
}

var word = regexp.MustCompile(`[A-Za-z0-9]+`)

// withoutWord replaces name with "*" wherever it is not part of a longer word.
func withoutWord(text, name string) string {
	if name == "" {
		return text
	}
	parts := strings.Split(text, name)
	var out strings.Builder
	for i, part := range parts {
		if i > 0 {
			before := parts[i-1]
			if word.MatchString(before[max(len(before)-1, 0):]) || word.MatchString(part[:min(len(part), 1)]) {
				out.WriteString(name)
			} else {
				out.WriteString("*")
			}
		}
		out.WriteString(part)
	}
	return out.String()
}

func (j *Judge) sortedErrors() []*recurringError {
	return slices.SortedFunc(maps.Values(j.recurringErrors), func(a, b *recurringError) int {
		return cmp.Or(cmp.Compare(a.origin.Subject, b.origin.Subject), cmp.Compare(a.order, b.order))
	})
}
