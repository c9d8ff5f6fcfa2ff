package process

import (
	"math"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/scheduler"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// These constants set how long kubesettle delays an operator binary's timers. Each wake-up of the binary costs real time, so fewer wake-ups
// make a run faster.
//
// A delay cannot make the binary lose its leader Lease, because nobody else takes the Lease when it expires. Nor can a renewal time out,
// because virtual time stands still during a request.
const (
	// Libraries in an operator binary tick several times a second, and simulating every tick would make a run slow. So kubesettle delays each
	// timer by 1/latenessDivisor of the time that the binary has been idle, up to maxLateness. For example, a timer that is due after 8 idle
	// seconds fires after 10.
	latenessDivisor = 4
	maxLateness     = time.Minute
	// punctualDivisor replaces latenessDivisor when delaying an operator binary's timers could change the verdict, as when a late heartbeat
	// would look like a missing one. A timer is then delayed by only 1/32 of the time that the binary has been idle.
	punctualDivisor = 32
	// An operator binary counts as polling if its timers keep waking it less than maxPollInterval apart, as with a very short RequeueAfter.
	// After undelayedPolls such wake-ups, kubesettle saves real time by delaying the timers. It enforces a gap between wake-ups, which grows
	// from minPollBackoff to maxPollBackoff.
	maxPollInterval                = 2 * time.Second
	undelayedPolls                 = 16
	minPollBackoff, maxPollBackoff = 10 * time.Millisecond, 30 * time.Second
	pollBackoffFactor              = 1.07
	// An operator binary counts as spinning if its timers keep waking it less than minPollBackoff apart, and it changes nothing. After
	// undelayedSpins such wake-ups, kubesettle saves real time by delaying the next one. For example, with a spinDivisor of 2, a binary that
	// has spun for 10 seconds sleeps for 5.
	undelayedSpins, spinDivisor = 4, 2
	// If an operator binary's periodic resyncs change nothing, or only repeat a known loop, kubesettle saves time by delaying the timer
	// that starts them. It stretches the gap between two resyncs to at most maxResyncGap.
	maxResyncGap = 5 * time.Minute
	// If kubesettle delays an operator binary's timers by more than maxSafeLateness, all the binary's timeouts may expire at once and crash
	// it. So if the binary exits within lateExitWindow of such a delay, the exit may be kubesettle's fault.
	maxSafeLateness, lateExitWindow = 5 * time.Second, time.Second
)

// timerPacer decides how long after its due time each timer of an operator binary fires. Every wake-up of the binary costs real time, so
// delaying the timers lets a run cover hours of virtual time quickly.
type timerPacer struct {
	// lastWork is when the operator binary last did anything other than renew a Lease. polls counts the binary's consecutive wake-ups that
	// came from a short timer and not from a watch event.
	lastWork time.Time
	polls    int
	// noOpPolls counts how many times in a row a short timer woke the binary and nothing changed. noOpSince is when that series
	// began.
	noOpPolls int
	noOpSince time.Time
	// lastChange is when the operator binary last changed an object or reacted to a watch event. lastWake is the watch event or timer that
	// most recently made the binary do something.
	lastChange time.Time
	lastWake   trace.Wake
}

func newTimerPacer(now time.Time) timerPacer {
	return timerPacer{lastWork: now, lastChange: now, noOpSince: now}
}

func (p *timerPacer) noteWork(now time.Time, cause trace.Wake, changes bool) {
	isNewEvent := cause.Trigger != trace.ByTimer && cause != p.lastWake
	switch pause := now.Sub(p.lastWork); {
	case isNewEvent || pause > max(maxPollInterval, 2*p.pollBackoff(), 2*p.spinBackoff()):
		p.polls, p.noOpPolls, p.noOpSince = 0, 0, now
	case pause > 0:
		p.polls++
		p.noOpPolls++
	}
	if p.lastWork, p.lastWake = now, cause; isNewEvent || changes {
		p.lastChange, p.noOpPolls, p.noOpSince = now, 0, now
	}
}

func (p *timerPacer) spinBackoff() time.Duration {
	return min(max(p.lastWork.Sub(p.noOpSince)/spinDivisor, minPollBackoff), maxPollBackoff)
}

func (p *timerPacer) pollBackoff() time.Duration {
	if p.polls <= undelayedPolls {
		return 0
	}
	return time.Duration(min(float64(minPollBackoff)*math.Pow(pollBackoffFactor, float64(p.polls-undelayedPolls)), float64(maxPollBackoff)))
}

// fireTime returns when to fire an operator binary's timer: at its due time, or later to save wake-ups. The result does not depend on the
// current time, so repeated calls agree.
//
// cycleGap is the time wanted between the turns of a suspected or known loop, so that hours pass in few turns. If punctual is set, the
// timer fires nearly on time.
func (p *timerPacer) fireTime(due time.Time, cycleGap time.Duration, punctual bool) time.Time {
	idle, gap, divisor := max(due.Sub(p.lastWork), 0), p.pollBackoff(), time.Duration(latenessDivisor)
	switch {
	case punctual:
		gap, divisor = min(gap, time.Second), punctualDivisor
	// The binary has been idle for too long to be still handling a watch event, so treat the timer as a periodic resync.
	case idle > scheduler.PeerAttributionWindow:
		gap = max(gap, min(max(p.lastWork.Sub(p.lastChange)/latenessDivisor, cycleGap/latenessDivisor), maxResyncGap))
		// The binary is spinning: it keeps waking at once, and changes nothing. A client's rate limiter would wait longer than minPollBackoff.
	case idle < minPollBackoff && p.noOpPolls > undelayedSpins:
		gap = max(gap, p.spinBackoff(), min(cycleGap/latenessDivisor, maxPollBackoff))
	}
	return due.Add(max(min(idle/divisor, maxLateness), gap-idle))
}
