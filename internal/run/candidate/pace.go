package candidate

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// A reconcile takes no virtual time, so a controller that requeues after 30 ns would need billions of reconciles to reach the next
// minute. So once an object has had undelayedReconciles in a row, each further one is delayed. The delay starts at firstGap and grows.
// It is recorded in the trace, so that it is not mistaken for the controller's own timing.
const (
	undelayedReconciles = 8
	firstGap            = 10 * time.Millisecond
	// Tick is a pause of just over a second. Kubernetes stores times in whole seconds, so two timestamps a Tick apart always differ.
	Tick = 1100 * time.Millisecond
	// To save reconciles, short timers fire later and later while the cluster stays unchanged. Their interval is stretched to the time
	// since the last change divided by quietTimeDivisor, up to maxTimerGap. After 80 quiet seconds, a 1 s requeue takes 10 s.
	quietTimeDivisor = 8
	maxTimerGap      = 30 * time.Second
	// A controller with many objects is costly to run, so its timers may be delayed longer: by maxTimerGap for every objectsPerGap
	// objects. They may also be delayed longer in a scenario step that lasts for days, by 1% of the time beyond ordinaryStep.
	objectsPerGap, ordinaryStep = 16, 4 * time.Hour
	// MaxGap is the longest delay that the harness adds to a reconcile or an event.
	MaxGap = 15 * time.Minute
)

// Pace holds the settings with which the engine delays reconciles and watch events, so that hours of virtual time take
// few reconciles. The zero value is the normal pace.
type Pace struct {
	// SlowEvents delays every reconcile that a watch event triggers by just over a second (Tick), as on a busy cluster. That exposes a
	// controller that loops by writing the current time. Without the delay it would write the same timestamp twice, and the loop would
	// end.
	SlowEvents atomic.Bool
	// DelayTimersEarly delays short timers after only a few reconciles, which makes a run cheaper and less exact.
	DelayTimersEarly atomic.Bool
	// TimersOnTime stops delaying the timers whose reconciles write something. If a heartbeat came late, another controller might
	// conclude that its writer is down.
	TimersOnTime atomic.Bool
	// OnlyKnownLoops is whether all current writes belong to loops that are already reported, or that the scenario allows.
	OnlyKnownLoops atomic.Bool
	// FailedAfterDelay is whether a binary failed just after its timers had been delayed. The delay may be the cause, so the run
	// is repeated without delays.
	FailedAfterDelay atomic.Bool
	// StepNumber counts the scenario's steps so far. Each new step resets the delay that every object's reconciles have built up.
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

// NoteChange records when the cluster last changed, which shortens the delays of timers again. It returns true if the change came
// after a quiet period, while a timer that writes (such as a heartbeat) was being delayed. The delay itself may then have caused the
// change.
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

// HoldEvents stops delivering watch events to the named candidates. Each call replaces the list, so HoldEvents(nil) resumes delivery.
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
	// writesStatus is whether any of the object's reconciles has written a status in this step. fullSpeed is whether the object is one
	// of the few that [Pace.SlowLoops] does not delay during forced reconciles, so that a loop in its status can still show.
	writesStatus, fullSpeed bool
}

// count records a reconcile that is about to run, in s.byEvent if a watch event triggered it and otherwise in s.byTimer. s.byEvent
// counts only an unbroken series, so a pause or a timer's reconcile resets it.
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

// timerGap returns the minimum time from the object's last reconcile to its next, if a timer such as RequeueAfter triggers the next.
// objects is how many objects the controller has.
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

// eventGap returns the minimum time from the object's last reconcile to its next, if a watch event triggers the next.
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

// growingGap returns the delay before the count-th reconcile in a row. The first undelayedReconciles have none. After those, the delay
// grows exponentially from firstGap by the given factor, up to limit.
func growingGap(count int, factor float64, limit time.Duration) time.Duration {
	if count <= undelayedReconciles {
		return 0
	}
	gap := min(float64(firstGap)*math.Pow(factor, float64(count-undelayedReconciles)), float64(limit))
	return time.Duration(gap).Truncate(time.Millisecond)
}
