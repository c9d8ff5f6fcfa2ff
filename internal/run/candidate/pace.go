package candidate

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// A reconcile takes no virtual time, so a controller that requeues after 30 ns would never let a minute pass. After
// undelayedReconciles in a row, each reconcile of an object therefore waits for a gap after the previous one. The gap
// grows from firstGap. The trace records the delay, so that the judge knows the true pace.
const (
	undelayedReconciles = 8
	firstGap            = 10 * time.Millisecond
	// Tick is a pause of just over a second. Kubernetes stores times in whole seconds, so two timestamps a Tick apart always differ.
	Tick = 1100 * time.Millisecond
	// While the cluster does not change, a short timer may fire late by the time since the last change divided by
	// quietTimeDivisor, up to maxTimerGap.
	quietTimeDivisor = 8
	maxTimerGap      = 30 * time.Second
	// The limit on a timer's delay is maxTimerGap for every objectsPerGap objects that the controller has, since each
	// object costs a reconcile. The limit also grows once a step has lasted for days, far longer than ordinaryStep.
	objectsPerGap, ordinaryStep = 16, 4 * time.Hour
	// MaxGap is the longest delay that the harness adds to a reconcile or an event.
	MaxGap = 15 * time.Minute
)

// Pace holds the settings with which the engine delays reconciles and watch events, so that hours of virtual time take
// few reconciles. The zero value is the normal pace.
type Pace struct {
	// SlowEvents makes every reconcile that a watch event wakes wait for a Tick, as on a busy cluster. Without it, a
	// controller that loops by writing the time would write the same second twice, store nothing, and stop.
	SlowEvents atomic.Bool
	// DelayTimersEarly delays short timers after only a few reconciles, which makes a run cheaper and less exact.
	DelayTimersEarly atomic.Bool
	// TimersOnTime keeps a timer on time if its reconciles write something, since another controller may take a late
	// heartbeat for a missing one.
	TimersOnTime atomic.Bool
	// OnlyKnownLoops is whether all current writes belong to loops that are already reported, or that the scenario allows.
	OnlyKnownLoops atomic.Bool
	// FailedAfterDelay is whether a binary failed just after its timers had been delayed. The delay may be the cause, so the run
	// is repeated without delays.
	FailedAfterDelay atomic.Bool
	// StepNumber rises with each step of the scenario. Every object's delay starts again from zero when it does.
	StepNumber atomic.Int64

	slowdown              atomic.Pointer[loopSlowdown]
	held                  atomic.Pointer[[]string]
	stepStart, lastChange atomic.Int64
	waitingTimerWriters   atomic.Int64
}

type loopSlowdown struct {
	since   time.Time
	longest time.Duration
	timers  bool
}

// BeginStep resets the delays of all objects, so that the reconciles which follow a step's change run at once.
func (p *Pace) BeginStep() {
	p.StepNumber.Add(1)
	p.stepStart.Store(time.Now().UnixNano())
	p.lastChange.Store(time.Now().UnixNano())
}

// NoteChange records when the cluster last changed. Timers are delayed more the longer nothing has changed, so this shortens the
// delays. It reports whether the change is new, and came while a timer whose reconciles write was being delayed.
func (p *Pace) NoteChange(at time.Time) (writerWasLate bool) {
	before := p.lastChange.Load()
	if at.UnixNano() <= before {
		return false
	}
	p.lastChange.Store(at.UnixNano())
	return p.waitingTimerWriters.Load() > 0 && time.Duration(at.UnixNano()-before) > quietTimeDivisor*Tick
}

// SlowLoops puts a growing delay, up to longest, between the turns of a loop, so that hours of virtual time take few
// reconciles. It delays watch events, and also timers if timers is set. A longest of 0 turns the delay off.
func (p *Pace) SlowLoops(longest time.Duration, timers bool) {
	switch was := p.slowdown.Load(); {
	case longest == 0:
		p.slowdown.Store(nil)
	case was == nil:
		p.slowdown.Store(&loopSlowdown{time.Now(), longest, timers})
	case was.longest != longest || was.timers != timers:
		p.slowdown.Store(&loopSlowdown{was.since, longest, timers})
	}
}

// LoopGap returns how long a loop's next turn must wait after a write at the given time. It returns 0 unless
// [Pace.SlowLoops] is in effect.
func (p *Pace) LoopGap(write time.Time) time.Duration {
	slowed := p.slowdown.Load()
	if slowed == nil {
		return 0
	}
	return min(2*Tick+max(write.Sub(slowed.since), 0), slowed.longest).Truncate(time.Second)
}

// HoldEvents keeps all watch events from the named candidates, until it is called again with other names or none.
func (p *Pace) HoldEvents(candidates []string) { p.held.Store(&candidates) }

func (p *Pace) holdsEvents(candidate string) bool {
	held := p.held.Load()
	return held != nil && slices.Contains(*held, candidate)
}

// recentReconciles counts one object's reconciles in the current step. The more there have been, the longer the next is delayed.
type recentReconciles struct {
	stepNumber       int64
	last             time.Time
	byEvent, byTimer int
	// writes counts the object's reconciles in this step that sent a write.
	writes int
	// wrote is whether the object's last reconcile sent a write. writesOnTimer is whether, in this step, a reconcile that
	// a timer woke has sent one.
	wrote, writesOnTimer bool
	// writesStatus is whether any of the object's reconciles has written a status in this step. fullSpeed exempts the
	// object from [Pace.SlowLoops] while reconciles are forced.
	writesStatus, fullSpeed bool
}

// count adds a reconcile that is about to run. The count of reconciles that events woke starts again after a pause, or
// when a timer wakes one.
func (s *recentReconciles) count(pace *Pace, byEvent, virtual bool) {
	if epoch := pace.StepNumber.Load(); epoch != s.stepNumber {
		*s = recentReconciles{stepNumber: epoch, last: s.last}
	}
	if !byEvent {
		s.byEvent = 0
		s.byTimer++
		return
	}
	if time.Since(s.last) > s.eventGap(pace, virtual)+time.Second {
		s.byEvent = 0
	}
	s.byEvent++
}

// timerGap returns the least time between the object's last reconcile and one that a timer wakes. objects is how many
// objects the controller has.
func (s *recentReconciles) timerGap(pace *Pace, objects int, virtual bool) time.Duration {
	if !virtual {
		return growingGap(s.byTimer, 1.07, firstGap)
	}
	gap := growingGap(s.byTimer, 1.2, time.Second)
	if s.writesOnTimer && pace.TimersOnTime.Load() {
		return gap
	}
	if slowed := pace.slowdown.Load(); slowed != nil && slowed.timers && s.wrote {
		gap = max(gap, pace.LoopGap(s.last))
	}
	age := time.Duration(s.last.UnixNano() - pace.stepStart.Load())
	limit := min(max(maxTimerGap*time.Duration(max(objects/objectsPerGap, 1)), (age-ordinaryStep)/100), MaxGap)
	if pace.DelayTimersEarly.Load() {
		return max(gap, growingGap(s.byTimer+undelayedReconciles, 8, limit))
	}
	return max(gap, min(time.Duration(s.last.UnixNano()-pace.lastChange.Load())/quietTimeDivisor, limit).Truncate(time.Second))
}

// eventGap returns the least time between the object's last reconcile and one that a watch event wakes.
func (s *recentReconciles) eventGap(pace *Pace, virtual bool) time.Duration {
	switch gap := pace.LoopGap(s.last); {
	case gap > 0 && s.wrote && (!s.fullSpeed || !pace.SlowEvents.Load()):
		return gap
	case pace.SlowEvents.Load():
		return Tick
	case !virtual:
		return growingGap(s.byEvent, 1.2, 5*firstGap)
	}
	return growingGap(s.byEvent, 1.2, Tick)
}

// growingGap returns 0 for a count up to undelayedReconciles. Beyond that, it multiplies firstGap by factor for each
// further count, up to limit.
func growingGap(count int, factor float64, limit time.Duration) time.Duration {
	if count <= undelayedReconciles {
		return 0
	}
	gap := min(float64(firstGap)*math.Pow(factor, float64(count-undelayedReconciles)), float64(limit))
	return time.Duration(gap).Truncate(time.Millisecond)
}
