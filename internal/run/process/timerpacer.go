package process

import (
	"math"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/scheduler"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// In virtual time, the harness fires a binary's timers late, so that hours pass with few wake-ups. The binary cannot lose its leader
// Lease that way: the clock never moves while a request is in flight, and nobody else takes an expired Lease.
const (
	// Libraries run tickers of several times a second, and firing every tick would make a run slow. So a timer is late by
	// 1/latenessDivisor of the time that the binary has been idle, up to maxLateness.
	latenessDivisor = 4
	maxLateness     = time.Minute
	// When timers must be nearly on time, they fire late by only 1/punctualDivisor of the time that the binary has been idle. That is for
	// when a late periodic write, such as a heartbeat in a status, could be taken for a missing one.
	punctualDivisor = 32
	// A binary counts as polling if its timers keep waking it less than maxPollInterval apart, as with a very short RequeueAfter. After
	// undelayedPolls such wake-ups, the harness spaces them out, by a gap that grows from minPollBackoff to maxPollBackoff.
	maxPollInterval                = 2 * time.Second
	undelayedPolls                 = 16
	minPollBackoff, maxPollBackoff = 10 * time.Millisecond, 30 * time.Second
	pollBackoffFactor              = 1.07
	// A binary counts as spinning if its timers wake it less than minPollBackoff apart and it changes nothing. After undelayedSpins such
	// wake-ups, the harness delays each further one by 1/spinDivisor of the time spent spinning so far. A client's rate limiter waits
	// longer than minPollBackoff, so it is not mistaken for spinning.
	undelayedSpins, spinDivisor = 4, 2
	// To save time, the harness spaces out periodic resyncs that change nothing or only repeat a known loop. maxResyncGap is the longest
	// gap that it stretches them to.
	maxResyncGap = 5 * time.Minute
	// A timer that fires more than maxSafeLateness late may crash a binary, since all its time-outs then expire at
	// once. If the binary exits within lateExitWindow of such a timer, the harness's delay may be to blame.
	maxSafeLateness, lateExitWindow = 5 * time.Second, time.Second
)

// timerPacer decides how late a binary's timers fire in virtual time.
type timerPacer struct {
	// lastWork is when a binary last did anything other than renew a Lease. polls counts how many times in a row it was woken by a short
	// timer and not by a watch event.
	lastWork time.Time
	polls    int
	// noOpPolls counts how many times in a row a short timer woke the binary and nothing changed. noOpSince is when that series
	// began.
	noOpPolls int
	noOpSince time.Time
	// lastChange is when a binary last stored a change or reacted to a watch event. lastWake is the event or timer behind its
	// latest work.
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

// fireTime returns when to fire a binary's timer that is due at the given time. The result may be later than due, to save wake-ups. It
// does not depend on the current time, so repeated calls agree.
//
// cycleGap is the wanted delay between the turns of a loop that the run is slowing down. If punctual is set,
// the timer fires nearly on time.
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
