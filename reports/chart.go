package reports

import (
	"cmp"
	"slices"
	"strings"
)

// chart is the data for a run's timeline in the HTML report. All layout and wording is done in Go, so that report.js only has to
// draw it.
type chart struct {
	Lanes  []lane       `json:"lanes"`
	Writes []chartWrite `json:"writes"`
	// Loops has one entry for each section of the HTML page, and says which writes the chart highlights in that section. The entry is nil for
	// a section that describes the whole run and not one finding.
	Loops []*chartLoop `json:"loops,omitempty"`
	// Seconds is the length of the time axis. Span is the same in words, such as "3h of cluster time".
	Seconds float64 `json:"seconds"`
	Span    string  `json:"span"`
	Omitted int     `json:"omitted,omitempty"`
}

// lane is one writer's row in the timeline chart.
type lane struct {
	Name string `json:"name"`
	Role string `json:"role"`
}

type chartWrite struct {
	ID            int     `json:"id"`
	Seconds       float64 `json:"seconds"`
	At            string  `json:"at"`
	Lane          int     `json:"lane"`
	Action        string  `json:"action"`
	Caption       string  `json:"caption"`
	Object        string  `json:"object"`
	Description   string  `json:"account,omitempty"`
	WokenBy       int     `json:"wokenBy,omitempty"`
	StoredNothing bool    `json:"idle,omitempty"`
	// Changes lists the changed fields, each as [author, path, old value, new value]. The author is the step in the API server that made the
	// change, such as an admission plugin, or "" if the client made it.
	Changes [][4]string `json:"changes,omitempty"`
}

// chartLoop says which writes in the timeline belong to one finding's loop. It refers to writes by their IDs.
type chartLoop struct {
	// Turn holds the writes of one repeat of the loop: those in Finding.Cycle.
	Turn []int `json:"turn"`
	// Members holds all the loop's writes: the one that started it, and those of every repeat.
	Members []int `json:"members"`
	// Starts holds the first write of each repeat of the loop.
	Starts []int `json:"starts,omitempty"`
	// Stages marks the writes in which the API server itself changed one of the finding's fields, as by setting a default. It maps the
	// write's ID to the first such change.
	Stages map[int]chartStage `json:"stages,omitempty"`
	Fields []chartField       `json:"fields,omitempty"`
}

type chartStage struct {
	Lane   int    `json:"lane"`
	Change string `json:"change"`
}

// chartField is one field's values over time: the value that it has after each write that sets it.
type chartField struct {
	Path   string         `json:"path"`
	Values map[int]string `json:"values"`
}

const maxChartFields = 3

func chartOf(r *Result) chart {
	var c chart
	writes, span := r.allWrites(), r.Elapsed
	for _, w := range writes {
		c.Writes = append(c.Writes, c.write(&w))
		span = max(span, w.At)
	}
	if len(r.Findings) == 0 && len(r.Warnings) > 0 {
		c.Loops = []*chartLoop{nil}
	}
	for _, f := range r.findingsAndWarnings() {
		c.Loops = append(c.Loops, new(c.loop(&f, writes)))
	}
	c.Seconds, c.Span, c.Omitted = span.Seconds(), r.clockTime(span), r.Omitted
	return c
}

// allWrites returns the timeline's writes, and any writes in the findings that the timeline omits, ordered by ID.
func (r *Result) allWrites() []Write {
	writes := slices.Clone(r.Timeline)
	for _, f := range r.findingsAndWarnings() {
		writes = append(writes, f.startAndCycle()...)
	}
	// A write can be in both the timeline and a finding. Keep the copy that lists more of the API server's changes, or the timeline's
	// copy if they list as many.
	slices.SortStableFunc(writes, func(a, b Write) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(len(b.Server), len(a.Server)))
	})
	return slices.CompactFunc(writes, func(a, b Write) bool { return a.ID == b.ID })
}

func (c *chart) lane(writer Writer) int {
	wanted := lane{printable(writer.String()), printable(string(writer.Role))}
	if i := slices.Index(c.Lanes, wanted); i >= 0 {
		return i
	}
	c.Lanes = append(c.Lanes, wanted)
	return len(c.Lanes) - 1
}

func (c *chart) write(w *Write) chartWrite {
	out := chartWrite{
		ID: w.ID, Seconds: w.At.Seconds(), At: formatDuration(w.At), Lane: c.lane(w.Writer), WokenBy: w.WokenBy, StoredNothing: !w.Stored,
		Action: printable(w.action()), Caption: printable(w.caption()), Object: printable(w.Object.String()),
		Description: printable(joinNonEmpty(", ", w.Site.String(), triggerWordings[w.Trigger], w.Reason, w.outcome())),
	}
	for _, change := range w.allChanges() {
		out.Changes = append(out.Changes, [4]string{printable(change.By), printable(change.Path), printable(change.Old), printable(change.New)})
	}
	return out
}

// caption returns the word under a write's verb in the chart: a status write's reason, such as "Ready", or else the object's kind.
func (w *Write) caption() string {
	if w.Subresource == "status" && w.Reason != "" && !strings.Contains(w.Reason, " ") {
		return w.Reason
	}
	return w.Object.Kind
}

func (c *chart) loop(f *Finding, writes []Write) chartLoop {
	loop := chartLoop{Turn: []int{}, Members: []int{}, Stages: map[int]chartStage{}}
	for _, w := range f.Cycle {
		loop.Turn = append(loop.Turn, w.ID)
	}
	members := f.loopWrites(writes)
	loop.Starts = f.turnStarts(members)
	for _, w := range members {
		loop.Members = append(loop.Members, w.ID)
		if i := slices.IndexFunc(w.Server, func(s ServerChange) bool { return f.overlapsFields(s.Path) }); i >= 0 {
			stage := w.Server[i]
			sign, field := stage.Change.String()[:2], stage.Path[strings.LastIndex(stage.Path, ".")+1:]
			loop.Stages[w.ID] = chartStage{c.lane(Writer{Role: Admission, Name: stage.By}), printable(sign + field)}
		}
	}
	for _, path := range f.Fields[:min(len(f.Fields), maxChartFields)] {
		if values := f.fieldValues(path, members); len(values) > 0 {
			loop.Fields = append(loop.Fields, chartField{printable(path), values})
		}
	}
	return loop
}

// fieldValues returns a field's value after each stored write, including any change that the server made to it.
func (f *Finding) fieldValues(path string, writes []Write) map[int]string {
	values := map[int]string{}
	for _, w := range writes {
		if !w.Stored {
			continue
		}
		for _, change := range w.allChanges() {
			if isWithinPath(change.Path, path) || isWithinPath(path, change.Path) {
				below := strings.TrimPrefix(change.Path[min(len(path), len(change.Path)):], ".")
				values[w.ID] = printable(joinNonEmpty(": ", below, cmp.Or(change.New, "(absent)")))
			}
		}
		if w.Verb == "delete" && f.Object.matches(w.Object) && len(values) > 0 {
			values[w.ID] = "(deleted)"
		}
	}
	return values
}
