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

// motion classifies a change to a value by the value's history. The field's name plays no part.
type motion int

const (
	// These four are not progress.
	returned motion = iota // to a value that it has had
	ticked                 // only a time or duration in it changed
	rotated                // a bounded history took a new item and dropped an old one
	fresh                  // to an arbitrary new value, such as a salt

	// These may be progress towards an end.
	counted // to a number beyond any before
	grew    // to a size above any before
	shrank  // towards zero, below any before
	began   // the field has its first change
)

func (m motion) isProgress() bool { return m >= counted }

const (
	maxRemembered = 256
	// A number that has taken more than fewValues different values is treated as a measurement.
	fewValues = 4
	// maxScanned bounds the text that is searched for times and numbers.
	maxScanned = 64 << 10
)

var (
	valueSeed = maphash.MakeSeed()
	// clockText matches dates, times of day and durations in the forms that programs print.
	clockText = regexp.MustCompile(`\d{4}-?\d\d-?\d\d[T _-]?\d\d[:-]?\d\d([:-]?\d\d)?(\.\d+)?|\d{4}[-/]\d\d[-/]\d\d|\b\d\d?:\d\d(:\d\d)?(\.\d+)?([AP]M)?|m=\+[\d.]+` +
		`|\b(\d+(\.\d+)?(ns|µs|ms|s|m|h|d))+\b|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*\b|\b(\d\d? )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)( +\d\d?\b)?`)
	number     = regexp.MustCompile(`\d+(\.\d+)?`)
	quantity   = regexp.MustCompile(`^-?\d+(\.\d+)? ?[A-Za-z%/]{0,5}$`)
	oneUnit    = regexp.MustCompile(`^[\d.]+[a-zµ]+$`)
	hexDigest  = regexp.MustCompile(`\b[0-9a-f]{8,}\b`)
	maxSkew    = (400 * 24 * time.Hour).Seconds()
	clockUnits = []float64{1, 1e3, 1e6, 1e9}
)

// extremes holds the highest value that a number has had, and the lowest value since that high.
type extremes struct{ high, low float64 }

func extremesAt(figure float64) extremes { return extremes{figure, figure} }

// move reports whether a figure is a new high (1), a new low (-1) or neither.
func (x *extremes) move(figure float64) int {
	switch {
	case figure > x.high:
		*x = extremesAt(figure)
		return 1
	case figure < x.low:
		x.low = figure
		return -1
	}
	return 0
}

// history is the values that one field has had in a step.
type history struct {
	visits map[uint64]int
	// next maps each value to the one that followed it. irregular is whether
	// some value was followed by two different ones.
	next      map[uint64]uint64
	irregular bool
	figure    extremes
	length    extremes
	changes   int
	// firstFigure is the number that the field got in its first change, at firstChange.
	firstFigure float64
	firstChange time.Time
}

// histories has a history for each path of an object.
type histories map[string]*history

// movement describes one change of a value, compared with the value's history.
type movement struct {
	motion motion
	// visits is how often the field has had the new value.
	visits int
	// reading marks a time, a counter or a measurement: the sorts of value that a controller may
	// refresh on a timer without being in a loop.
	reading bool
	// manyValues marks a number that has had many values. If a timestamp changes in the same
	// write, the number counts as a measurement even if its values repeat in a fixed order.
	manyValues bool
	// derived marks a value that looks computed from something else: a digest, or a version.
	derived bool
}

// observe classifies a change, and adds it to the field's history.
func (all *histories) observe(path string, c fieldpath.Change, e *Entry) movement {
	if *all == nil {
		*all = histories{}
	}
	old, now := digestOf(c.Old), digestOf(c.New)
	h := (*all)[path]
	if h == nil {
		h = &history{length: extremesAt(lengthOf(c.Old))}
		(*all)[path] = h
	}
	if h.visits == nil || len(h.visits) > maxRemembered {
		h.visits, h.next = map[uint64]int{old: 1}, map[uint64]uint64{}
	}
	if successor, ok := h.next[old]; ok && successor != now {
		h.irregular = true
	}
	h.next[old] = now
	h.visits[now]++
	h.changes++

	m := h.classify(c, e)
	if m.visits = h.visits[now]; m.visits > 1 {
		m.motion, m.manyValues = returned, len(h.visits) > fewValues && isQuantity(c.New)
		m.reading = m.manyValues && h.irregular
	}
	return m
}

func (h *history) classify(c fieldpath.Change, e *Entry) movement {
	text, _ := c.New.(string)
	m := movement{motion: fresh, derived: len(text) < maxKeptValue && isDigest(text)}
	from, to, alike := figuresOf(c.Old, c.New, e.Time)
	if h.changes == 1 {
		h.figure, h.firstFigure, h.firstChange = extremesAt(from), to, e.Time
	}
	switch {
	case alike && (from == to || to < from && h.countsDown(to, e.Time)):
		m.motion, m.reading = ticked, true
	case alike && copiesVersion(to, c.Path, e):
		m.reading, m.derived = true, true
	case alike:
		m.reading = true
		if direction := h.figure.move(to); direction < 0 && to >= 0 {
			m.motion = shrank
		} else if direction != 0 {
			m.motion = counted
		}
	case h.changes == 1:
		m.motion = began
		h.length.move(lengthOf(c.New))
	default:
		m.motion = [...]motion{shrank, fresh, grew}[h.length.move(lengthOf(c.New))+1]
	}
	return m
}

// countsDown reports whether a number falls by exactly the time that passes, as "seconds until the certificate
// expires" does, and is more than a day from zero. It then only shows the clock, and is no work that nears its end.
func (h *history) countsDown(figure float64, now time.Time) bool {
	const day, rounding = 24 * 60 * 60, 1.5
	// A number that falls by one in each change counts items, even if one is done each second.
	return h.firstFigure-figure != float64(h.changes-1) && slices.ContainsFunc(clockUnits, func(perSecond float64) bool {
		fallen := (h.firstFigure - figure) / perSecond
		return figure/perSecond > day && math.Abs(fallen-now.Sub(h.firstChange).Seconds()) < rounding
	})
}

// figuresOf reports whether two values differ only in their numbers and timestamps.
// It also returns the sum of each value's numbers, timestamps excluded.
func figuresOf(old, now any, clock time.Time) (from, to float64, alike bool) {
	from, oldShape := figureOf(old, clock)
	to, newShape := figureOf(now, clock)
	return from, to, oldShape != "" && oldShape == newShape
}

func figureOf(value any, clock time.Time) (sum float64, shape string) {
	add := func(n float64) {
		for _, unit := range clockUnits {
			if math.Abs(n/unit-float64(clock.Unix())) < maxSkew {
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
		// "330m" may be a CPU request, and "30s" a timeout that is raised in steps. So a duration that is the whole
		// value counts as a number. Its shape is still that of a duration, since "59s" may be followed by "1m0s".
		if duration, err := time.ParseDuration(v); err == nil && oneUnit.MatchString(v) {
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

// copiesVersion reports whether a number equals the generation or resourceVersion of the
// written object, or of the object whose watch event woke the writer. Such a number does not
// count as progress, since it rises only because of the writes themselves.
func copiesVersion(figure float64, path fieldpath.Path, e *Entry) bool {
	is := func(other *Entry) bool {
		inStatus := other != e || path.Under("status")
		return other != e && float64(other.Revision) == figure || inStatus && float64(other.Object().GetGeneration()) == figure
	}
	return is(e) || e.previous != nil && float64(e.previous.Revision) == figure || e.cause != nil && e.cause.object != e.object && is(e.cause)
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

func isDigest(text string) bool {
	found := hexDigest.FindString(text)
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

func digestOf(value any) uint64 {
	if text, ok := value.(string); ok {
		return maphash.String(valueSeed, text)
	}
	data, _ := json.Marshal(value) // it was decoded from JSON, so it encodes
	return ^maphash.Bytes(valueSeed, data)
}
