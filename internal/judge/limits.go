package judge

import (
	"time"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// maxRetained bounds the bytes of one object's successive forms, which the log
// keeps. It ends a run whose object grows by leaps before it fills the memory.
const maxRetained = 128 << 20

const (
	soughtTurns = 8
	sureTurns   = 25
	// maxFailedPods is over twice the attempts of any bounded retry.
	maxFailedPods = 250
)

// tally counts the changes since a step began.
type tally struct {
	number int
	first  int // index in the log
	// changes leaves out the muted ones, and all does not.
	changes, all int
	retained     int
	// input counts the writes that a stock controller could be reacting to.
	input int

	reached      Limit
	busiest      trace.Key
	crowded      bool // a brood has reached broodAlarm
	runaway      bool // a stock controller has reached runawayAlarm
	broodAlarm   int
	runawayAlarm int
	soughtAlarm  int
}

func (j *Judge) count(e *Entry) {
	t := &j.step
	if !e.by(trace.Stock) && !e.statusOnly() {
		t.input++
	}
	if e.by(trace.Scenario) {
		return
	}
	if b := e.brood; e.Created() && !b.muted {
		t.crowded = t.crowded || b.made >= t.broodAlarm || b.failed == maxFailedPods
		if b.input != t.input || b.made == 1 {
			b.input, b.unprompted = t.input, b.batches
		}
		t.runaway = t.runaway || e.by(trace.Stock) && b.batches-b.unprompted+1 >= t.runawayAlarm
	}
	// Muted loops go on by right, but not without any bound.
	if t.all++; t.all >= 4*j.config.Iterations {
		t.reached = Iterations
	}
	if e.muted {
		return
	}
	o := e.object
	if o.step != t.number {
		o.step, o.changes = t.number, 0
	}
	o.changes++
	t.changes++
	if o.changes > 1 {
		t.retained += e.growth()
	}
	switch {
	case o.changes >= j.config.ChangesPerObject || t.retained > maxRetained:
		t.reached, t.busiest = ChangesPerObject, e.Key
	case t.changes >= j.config.Iterations:
		t.reached = Iterations
	}
}

// growth estimates the bytes that a candidate's write adds to the log.
func (e *Entry) growth() int {
	if e.by(trace.Stock) {
		return 0
	}
	e.Changes()
	return sizeOf(e.fields)
}

func sizeOf(value any) (size int) {
	switch v := value.(type) {
	case string:
		size = len(v)
	case []any:
		for _, item := range v {
			size += sizeOf(item)
		}
	case map[string]any:
		for name, item := range v {
			size += len(name) + sizeOf(item)
		}
	}
	return size + 8
}

// Check reports whether the run is over, because a loop is proven or a limit
// has run out. It is cheap unless there is cause to look.
func (j *Judge) Check(now time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	t, c := &j.step, &j.cycle
	switch {
	case j.mark.Period == trace.Disturbed:
		return false
	case t.reached != "":
		return j.exhaust(now, t.reached)
	case j.config.Sought != nil && t.changes >= t.soughtAlarm:
		t.soughtAlarm = t.changes * 3 / 2
		return j.convict(j.lastHalf(now), func(g *group) bool {
			f := j.findingOf(g)
			return f.Turns >= soughtTurns && j.config.Sought(f)
		})
	case t.crowded:
		t.crowded, t.broodAlarm = false, 2*t.broodAlarm
		return j.convict(j.lastHalf(now), (*group).ofLikeObjects)
	case t.runaway:
		// Kubernetes has no long task of its own that makes objects nobody asked for.
		t.runaway, t.runawayAlarm = false, 2*t.runawayAlarm
		w := j.lastHalf(now)
		return j.convict(w, func(g *group) bool { return g.ofLikeObjects() && !g.root.driven() && w.unprompted(g) })
	case c.turns >= max(j.config.Turns, c.alarm) && now.Sub(c.since) >= j.lastingNeeded():
		c.alarm = 2 * c.turns
		w := j.lastHalfFrom(c.first, now)
		return j.convict(w, w.unprompted)
	}
	return false
}

// lastingNeeded is how long the cycle must have gone on. One of few turns could
// still be a bounded retry, so it is watched for longer.
func (j *Judge) lastingNeeded() time.Duration {
	needed := j.config.Lasting
	if j.cycle.turns < sureTurns {
		needed *= 4
	}
	if j.cycle.loose {
		return max(needed, j.config.Horizon)
	}
	return needed
}

// Overrun reports whether a limit has run out while faults are still on.
func (j *Judge) Overrun() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.step.reached != "" || j.step.crowded || j.step.runaway
}

// Review lets the loops that are allowed or scheduled count as quiet from now on.
func (j *Judge) Review(now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.convict(j.lastHalf(now), func(*group) bool { return false })
}

// Lasts reports whether a loop has lasted through the last half of the period,
// and if so ends the run.
func (j *Judge) Lasts(now time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.convict(j.lastHalf(now), anyGroup)
}

// Exhausted ends the run, because a limit that the caller keeps has run out.
func (j *Judge) Exhausted(now time.Time, limit Limit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.convict(j.lastHalf(now), anyGroup) {
		j.doubt(Doubt{Grounds: LimitReached, Limit: limit})
	}
}

func (j *Judge) exhaust(now time.Time, limit Limit) bool {
	t := &j.step
	muted := len(j.muted)
	if j.convict(j.lastHalf(now), anyGroup) {
		return true
	}
	if len(j.muted) > muted && t.all < 4*j.config.Iterations {
		// An allowed loop used the limit up, so the rest of the run gets it back.
		t.reached, t.changes, t.retained = "", 0, 0
		for _, o := range j.objects {
			o.changes = 0
		}
		return false
	}
	j.doubt(Doubt{Grounds: LimitReached, Limit: limit, Key: t.busiest})
	return true
}

func anyGroup(*group) bool { return true }
