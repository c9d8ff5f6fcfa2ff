package judge

import (
	"encoding/json"
	"hash/maphash"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// changeType says how a field's new value relates to its earlier values. The field's name plays no part.
type changeType int

const (
	// A loop could make each of the first four types of change for ever, so they do not count as progress.
	toEarlierValue changeType = iota // the field has had this value before
	toNewTime                        // only a time or a duration in the value changed
	itemsRotated                     // a list or map gained an item and dropped another, as a bounded history does
	toNewValue                       // any other new value, such as a random salt

	// The remaining types of change may be progress in work that will end, such as a count of ready replicas going up.
	counterAdvanced // a number reached a new high, or a new low below zero
	grew            // a size or a number of objects reached a new high
	shrank          // a number or a size reached a new low on its way to zero
	firstChange     // the field changed for the first time in this step of the scenario
)

func (t changeType) isProgress() bool { return t >= counterAdvanced }

const (
	// maxRemembered limits how many values are remembered for one field, and how many removed map keys or list items for one object.
	maxRemembered = 256
	// A numeric field that has had more than fewValues different values may be a measurement, such as a latency, rather than a value that a
	// loop flips back and forth.
	fewValues = 4
	// A string longer than maxScanned bytes is not searched for times and numbers.
	maxScanned = 64 << 10
)

var (
	valueSeed = maphash.MakeSeed()
	// clockText matches dates, times of day and durations in the forms that programs print.
	clockText = regexp.MustCompile(`\d{4}-?\d\d-?\d\d[T _-]?\d\d[:-]?\d\d([:-]?\d\d)?(\.\d+)?|\d{4}[-/]\d\d[-/]\d\d|\b\d\d?:\d\d(:\d\d)?(\.\d+)?([AP]M)?|m=\+[\d.]+` +
		`|\b(\d+(\.\d+)?(ns|µs|ms|s|m|h|d))+\b|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*\b|\b(\d\d? )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)( +\d\d?\b)?`)
	number             = regexp.MustCompile(`\d+(\.\d+)?`)
	quantity           = regexp.MustCompile(`^-?\d+(\.\d+)? ?[A-Za-z%/]{0,5}$`)
	singleUnitDuration = regexp.MustCompile(`^[\d.]+[a-zµ]+$`)
	hexHash            = regexp.MustCompile(`\b[0-9a-f]{8,}\b`)
	maxSecondsFromNow  = (400 * 24 * time.Hour).Seconds()
	unitsPerSecond     = []float64{1, 1e3, 1e6, 1e9}
)

// extremes holds the highest value that a number has had, and the lowest value since that high.
type extremes struct{ high, low float64 }

func extremesAt(n float64) extremes { return extremes{n, n} }

// update records a number. It returns 1 if the number is a new high, -1 if it is a new low, and otherwise 0.
func (x *extremes) update(n float64) int {
	switch {
	case n > x.high:
		*x = extremesAt(n)
		return 1
	case n < x.low:
		x.low = n
		return -1
	}
	return 0
}

// fieldHistory remembers the values that one field has had in the current step of the scenario.
type fieldHistory struct {
	timesSeen map[uint64]int
	// next maps the hash of each value to the hash of the value that followed it.
	next map[uint64]uint64
	// irregular is set once the same value has been followed by two different ones, as 5 is in 5, 7, 5, 6. That suggests a measurement,
	// since a loop would cycle through its values in a fixed order.
	irregular bool
	number    extremes
	length    extremes
	changes   int
	// firstNumber is the number that the field got in its first change, at the time firstChangeAt.
	firstNumber   float64
	firstChangeAt time.Time
}

// fieldHistories holds the history of each changed field of one object, by path.
type fieldHistories map[string]*fieldHistory

// valueChange describes one change of a field, compared with the field's earlier values.
type valueChange struct {
	changeType changeType
	// timesSeen is how often the field has had the new value, this time included.
	timesSeen int
	// mayBeHeartbeat marks a time, a counter or a measurement. A controller may refresh such a value on a timer without being in a
	// loop.
	mayBeHeartbeat bool
	// manyValues is set if a numeric field has returned to an earlier value, after taking more than fewValues different ones. Such a field
	// may be a measurement, such as a latency. It may count as a heartbeat if the same write also updates a timestamp.
	manyValues bool
	// derived marks a value that looks computed from something else: a hash, a generation or a resourceVersion.
	derived bool
}

// observe classifies a change, and adds it to the field's history.
func (all *fieldHistories) observe(path string, c fieldpath.Change, e *Entry) valueChange {
	if *all == nil {
		*all = fieldHistories{}
	}
	old, now := hashOf(c.Old), hashOf(c.New)
	h := (*all)[path]
	if h == nil {
		h = &fieldHistory{length: extremesAt(lengthOf(c.Old))}
		(*all)[path] = h
	}
	if h.timesSeen == nil || len(h.timesSeen) > maxRemembered {
		h.timesSeen, h.next = map[uint64]int{old: 1}, map[uint64]uint64{}
	}
	if successor, ok := h.next[old]; ok && successor != now {
		h.irregular = true
	}
	h.next[old] = now
	h.timesSeen[now]++
	h.changes++

	how := h.classify(c, e)
	if how.timesSeen = h.timesSeen[now]; how.timesSeen > 1 {
		how.changeType, how.manyValues = toEarlierValue, len(h.timesSeen) > fewValues && isQuantity(c.New)
		how.mayBeHeartbeat = how.manyValues && h.irregular
	}
	return how
}

func (h *fieldHistory) classify(c fieldpath.Change, e *Entry) valueChange {
	text, _ := c.New.(string)
	how := valueChange{changeType: toNewValue, derived: len(text) < maxKeptValue && looksLikeHash(text)}
	from, to, alike := compareNumbers(c.Old, c.New, e.Time)
	if h.changes == 1 {
		h.number, h.firstNumber, h.firstChangeAt = extremesAt(from), to, e.Time
	}
	switch {
	case alike && (from == to || to < from && h.isClockCountdown(to, e.Time)):
		how.changeType, how.mayBeHeartbeat = toNewTime, true
	case alike && copiesVersion(to, c.Path, e):
		how.mayBeHeartbeat, how.derived = true, true
	case alike:
		how.mayBeHeartbeat = true
		if direction := h.number.update(to); direction < 0 && to >= 0 {
			how.changeType = shrank
		} else if direction != 0 {
			how.changeType = counterAdvanced
		}
	case h.changes == 1:
		how.changeType = firstChange
		h.length.update(lengthOf(c.New))
	default:
		how.changeType = [...]changeType{shrank, toNewValue, grew}[h.length.update(lengthOf(c.New))+1]
	}
	return how
}

// isClockCountdown reports whether a number falls by exactly the time that passes and is more than a day from zero, like "seconds until the
// certificate expires". Such a number only reflects the clock, so its fall is no sign of work that will end.
func (h *fieldHistory) isClockCountdown(n float64, now time.Time) bool {
	const day, rounding = 24 * 60 * 60, 1.5
	// A number that falls by exactly one in each change probably counts remaining items. So do not treat it as a countdown of seconds, even
	// if it happens to change once a second.
	return h.firstNumber-n != float64(h.changes-1) && slices.ContainsFunc(unitsPerSecond, func(perSecond float64) bool {
		fallen := (h.firstNumber - n) / perSecond
		return n/perSecond > day && math.Abs(fallen-now.Sub(h.firstChangeAt).Seconds()) < rounding
	})
}

// compareNumbers adds up the numbers, other than timestamps, in a field's old value and in its new value. For "1 of 3 ready" and "2 of 3
// ready" it returns 4 and 5. The result alike is true if the two values differ only in numbers and timestamps.
func compareNumbers(old, now any, clock time.Time) (from, to float64, alike bool) {
	from, oldShape := sumAndShape(old, clock)
	to, newShape := sumAndShape(now, clock)
	return from, to, oldShape != "" && oldShape == newShape
}

// sumAndShape returns the sum of the numbers in a value, and its shape: the text with numbers and times blanked out. For "2 of 3 ready"
// that is 5 and "0 of 0 ready". A number close to the current Unix time is left out of the sum. The shape is "" for a very long string, and
// for a value that is neither a number nor a string.
func sumAndShape(value any, clock time.Time) (sum float64, shape string) {
	add := func(n float64) {
		for _, unit := range unitsPerSecond {
			if math.Abs(n/unit-float64(clock.Unix())) < maxSecondsFromNow {
				return
			}
		}
		sum += n
	}
	switch v := value.(type) {
	case int64:
		add(float64(v))
		return sum, "0"
	case float64:
		add(v)
		return sum, "0"
	case string:
		if len(v) > maxScanned {
			return 0, ""
		}
		// Times are normally left out of the sum. But "330m" or "30s" may be a CPU request or a timeout that is being raised in steps, so
		// count it as a number.
		if duration, err := time.ParseDuration(v); err == nil && singleUnitDuration.MatchString(v) {
			// "\x00" stands for any duration, so "59s" gets the same shape as "1m0s".
			return duration.Seconds(), "\x00"
		}
		shape = number.ReplaceAllStringFunc(clockText.ReplaceAllString(v, "\x00"), func(digits string) string {
			n, _ := strconv.ParseFloat(digits, 64) // the pattern matches only numbers
			add(n)
			return "0"
		})
	}
	return sum, shape
}

// copiesVersion reports whether a number equals the generation or resourceVersion of the written object, or of the object whose watch event
// woke the writer. Such a number rises only because of the writes themselves, so its rise is no sign of work that will end.
func copiesVersion(n float64, path fieldpath.Path, e *Entry) bool {
	is := func(other *Entry) bool {
		inStatus := other != e || path.Under("status")
		return other != e && float64(other.Revision) == n || inStatus && float64(other.Object().GetGeneration()) == n
	}
	return is(e) || e.previous != nil && float64(e.previous.Revision) == n || e.cause != nil && e.cause.object != e.object && is(e.cause)
}

func isQuantity(value any) bool {
	switch v := value.(type) {
	case int64, float64:
		return true
	case string:
		return quantity.MatchString(v)
	}
	return false
}

func looksLikeHash(text string) bool {
	found := hexHash.FindString(text)
	return found != "" && 2*len(found) > len(text) && number.FindString(found) != found
}

func lengthOf(value any) float64 {
	switch v := value.(type) {
	case []any:
		return float64(len(v))
	case string:
		return float64(len(v))
	}
	return 0
}

func hashOf(value any) uint64 {
	if text, ok := value.(string); ok {
		return maphash.String(valueSeed, text)
	}
	data, _ := json.Marshal(value) // it was decoded from JSON, so it encodes
	return ^maphash.Bytes(valueSeed, data)
}
