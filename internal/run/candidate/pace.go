package candidate

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// A reconcile takes no virtual time, so a controller that requeues after 30 ns would need billions of reconciles to reach the next minute.
// To avoid that, only an object's first few reconciles in a row (undelayedReconciles) run on time. Each further one waits for a delay that
// starts at firstGap and grows. The trace records the delay, so that it is not mistaken for the controller's own timing.
const (
	undelayedReconciles = 8
	firstGap            = 10 * time.Millisecond
	// Tick is a pause of just over a second. Kubernetes stores times in whole seconds, so two timestamps a Tick apart always differ.
	Tick = 1100 * time.Millisecond
	// While the cluster stays unchanged, kubesettle stretches a candidate's short requeue intervals, so that hours of virtual time take
	// few reconciles. An interval becomes the time since the cluster last changed, divided by quietTimeDivisor, up to maxTimerGap. For
	// example, after 80 quiet seconds a RequeueAfter of 1 s takes 10 s.
	quietTimeDivisor = 8
	maxTimerGap      = 30 * time.Second
	// In a costly run, kubesettle may stretch a requeue interval beyond maxTimerGap, to save more reconciles. The limit is multiplied by the
	// controller's number of objects divided by objectsPerGap. In a step that outlasts ordinaryStep, it is at least 1% of the extra time.
	objectsPerGap, ordinaryStep = 16, 4 * time.Hour
	// MaxGap is the longest that kubesettle postpones a reconcile or a watch event in order to save reconciles.
	MaxGap = 15 * time.Minute
)

// Pace holds the settings with which the engine delays reconciles and watch events, so that hours of virtual time take
// few reconciles. The zero value is the normal pace.
type Pace struct {
	// SlowEvents delays each reconcile that a watch event triggers by just over a second (Tick), as on a busy cluster. This exposes a
	// controller that writes the current time in every reconcile. Without the delay, its second write would repeat the timestamp and end the
	// loop.
	SlowEvents atomic.Bool
	// DelayTimersEarly makes kubesettle stretch a candidate's short requeue intervals after only a few reconciles, without waiting for the
	// cluster to go quiet. The run then needs fewer reconciles, but its verdict is less certain.
	DelayTimersEarly atomic.Bool
	// TimersOnTime exempts reconciles that write on a timer, such as heartbeats, from the long delays that kubesettle adds to save time.
	// It is needed when another controller might take a late heartbeat to mean that the writer is down.
	TimersOnTime atomic.Bool
	// OnlyKnownLoops is whether all current writes belong to loops that are already reported, or that the scenario allows.
	OnlyKnownLoops atomic.Bool
	// FailedAfterDelay is whether an operator's binary failed just after kubesettle had fired the binary's timers late, to save real time.
	// The lateness may have caused the failure, so the run is then repeated with the timers on time.
	FailedAfterDelay atomic.Bool
	// StepNumber is the number of scenario steps begun so far. When it changes, each object's count of repeated reconciles is reset, and so
	// is the delay that kubesettle puts on those reconciles.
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

// BeginStep marks the start of a scenario step. It cancels the delays that kubesettle has put on often-repeated reconciles, so that the
// candidates react at once to the step's change.
func (p *Pace) BeginStep() {
	p.StepNumber.Add(1)
	p.stepStart.Store(time.Now().UnixNano())
	p.lastChange.Store(time.Now().UnixNano())
}

// NoteChange records that the cluster changed at the given time. It returns true if kubesettle was delaying a timed write, such as a
// heartbeat, at that moment, as it does in a quiet cluster to save reconciles. The change may then be a reaction to the late heartbeat.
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

// LoopGap returns how long to postpone a loop's next turn, given the time of the loop's last write. Loops are slowed so that hours of
// virtual time take few reconciles. The result is 0 unless [Pace.SlowLoops] has turned that on.
func (p *Pace) LoopGap(write time.Time) time.Duration {
	slowed := p.slowdown.Load()
	if slowed == nil {
		return 0
	}
	return min(2*Tick+max(write.Sub(slowed.since), 0), slowed.longest).Truncate(time.Second)
}

// HoldEvents stops delivering watch events to the named candidates. This tests a supposed heartbeat: a real one runs on a timer, and goes on
// without events. HoldEvents(nil) resumes delivery.
func (p *Pace) HoldEvents(candidates []string) { p.held.Store(&candidates) }

func (p *Pace) holdsEvents(candidate string) bool {
	held := p.held.Load()
	return held != nil && slices.Contains(*held, candidate)
}

// recentReconciles counts one object's reconciles in the current scenario step. The higher the counts, the longer kubesettle postpones the
// object's next reconcile, so that a busy controller cannot keep virtual time from advancing.
type recentReconciles struct {
	stepNumber       int64
	last             time.Time
	byEvent, byTimer int
	// writes counts the object's reconciles in this step that sent a write.
	writes int
	// wrote is whether the object's last reconcile sent a write.
	// writesOnTimer is whether a reconcile triggered by a timer, such as RequeueAfter, has sent a write in this step.
	wrote, writesOnTimer bool
	// writesStatus is whether any of the object's reconciles has written a status in this step.
	// fullSpeed is set for a few such objects. During forced reconciles they are spared the long delays that kubesettle puts on a known loop
	// ([Pace.SlowLoops]), so that a second loop, in the status, can still be found.
	writesStatus, fullSpeed bool
}

// count records that the object is about to be reconciled. Reconciles triggered by a watch event are counted apart from those triggered by a
// timer. The count for watch events starts again after a pause, or when a timer fires.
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

// timerGap returns how soon after the object's last reconcile a timer, such as RequeueAfter, may trigger the next one. A shorter timer is
// stretched to this, to save reconciles. objects is how many objects the controller has.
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

// eventGap returns how soon after the object's last reconcile a watch event may trigger the next one. An earlier event has to wait, so
// that a hot loop cannot keep the clock from advancing.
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
