package process

import (
	"math"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/scheduler"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// In virtual time, kubesettle decides when an operator binary's timers fire. Each wake-up costs real time, so it fires them after they are
// due, and a run covers hours with few wake-ups. Late renewals cannot cost the binary its leader Lease: the clock never moves while a
// request is in flight, and nobody else takes an expired Lease.
const (
	// Libraries in an operator binary tick several times a second, and simulating every tick would make a run slow. So kubesettle fires the
	// binary's timers after they are due, by 1/latenessDivisor of the time that the binary has been idle, up to maxLateness. For example, a
	// timer that is due after 8 idle seconds fires at 10.
	latenessDivisor = 4
	maxLateness     = time.Minute
	// kubesettle fires an operator binary's timers after they are due, to save wake-ups. Sometimes that delay could change the verdict, as
	// when a late heartbeat looks like a missing one. The delay is then only 1/punctualDivisor of the binary's idle time.
	punctualDivisor = 32
	// An operator binary counts as polling if its timers keep waking it less than maxPollInterval apart, as with a very short RequeueAfter.
	// Each wake-up costs real time, so after undelayedPolls of them kubesettle delays the timers. The gap between wake-ups then grows from
	// minPollBackoff to maxPollBackoff.
	maxPollInterval                = 2 * time.Second
	undelayedPolls                 = 16
	minPollBackoff, maxPollBackoff = 10 * time.Millisecond, 30 * time.Second
	pollBackoffFactor              = 1.07
	// An operator binary counts as spinning if its timers wake it less than minPollBackoff apart and it changes nothing. (A client's rate
	// limiter waits longer than that.) Each wake-up costs real time, so after undelayedSpins of them kubesettle delays the next by
	// 1/spinDivisor of the time spent spinning so far.
	undelayedSpins, spinDivisor = 4, 2
	// If an operator binary's periodic resyncs change nothing, or only repeat a known loop, kubesettle saves time by delaying the timer
	// that starts them. It stretches the gap between two resyncs to at most maxResyncGap.
	maxResyncGap = 5 * time.Minute
	// kubesettle fires an operator binary's timers after they are due, to save wake-ups. A delay of more than maxSafeLateness may crash the
	// binary, since all its time-outs then expire at once. So an exit within lateExitWindow of such a delay may be kubesettle's fault.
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

// fireTime returns when to fire an operator binary's timer that is due at the given time. The result may be later than due, because fewer
// wake-ups make the run faster. The result does not depend on the current time, so repeated calls agree.
//
// A run slows down a suspected or known loop, so that hours pass in few turns; cycleGap is the wanted time between those turns. If punctual
// is set, the timer fires nearly on time.
func (p *timerPacer) fireTime(due time.Time, cycleGap time.Duration, punctual bool) time.Time {
	idle, gap, divisor := max(due.Sub(p.lastWork), 0), p.pollBackoff(), time.Duration(latenessDivisor)
	switch {
	case punctual:
		gap, divisor = min(gap, time.Second), punctualDivisor
	// The binary has been idle for too long to be still handling a watch event, so treat the timer as a periodic resync.
	case idle > scheduler.PeerAttributionWindow:
		gap = max(gap, min(max(p.lastWork.Sub(p.lastChange)/latenessDivisor, cycleGap/latenessDivisor), maxResyncGap))
	case idle < minPollBackoff && p.noOpPolls > undelayedSpins:
		gap = max(gap, p.spinBackoff(), min(cycleGap/latenessDivisor, maxPollBackoff))
	}
	return due.Add(max(min(idle/divisor, maxLateness), gap-idle))
}
