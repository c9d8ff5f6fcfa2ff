package engine

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const (
	// A binary's reconcile is assumed to be over once the binary has sent no request for firstSilence. That wait doubles,
	// up to maxSilence, whenever a touch interrupts a reconcile and makes its write fail with a conflict.
	firstSilence, maxSilence = 15 * time.Millisecond, 500 * time.Millisecond
	// On the real clock, kubesettle stops forcing reconciles once ampleRounds rounds in a row have changed nothing. That is enough to
	// catch, in 98 runs of 100, an operator whose output depends on the order of a two-key Go map. A slow binary gets fewer rounds, but at
	// least minQuietRounds.
	ampleRounds, minQuietRounds = 32, 8
	maxTouched                  = 16
)

// touchForcing forces reconciles in binaries on the real clock, by touching the objects that they watch: see
// [trace.Touch]. It also follows their writes, to notice when a touch itself causes a change.
type touchForcing struct {
	inputs, outputs []trace.Key

	mu      sync.Mutex
	silence time.Duration
	// touchedVersions maps each resourceVersion that a touch produced to its object. noTouch holds the objects that are
	// no longer touched: a candidate may copy their resourceVersion, so each touch would cause a real change.
	touchedVersions map[string]trace.Key
	noTouch         map[trace.Key]bool
	// lastStored holds the resourceVersion of the candidates' last change to each object.
	lastStored map[trace.Key]uint64
	// rewroteOwnChange is set if a candidate was woken by its own write, and then wrote the same object again without changing it. The
	// candidate may be writing a timestamp in whole seconds, which would loop if watch events came a second later.
	rewroteOwnChange bool
}

func isConfigMapOrSecret(key trace.Key) bool {
	return key.Kind.Group == "" && (key.Kind.Kind == "ConfigMap" || key.Kind.Kind == "Secret")
}

func (r *run) newTouchForcing() *touchForcing {
	p := &touchForcing{silence: firstSilence, touchedVersions: map[string]trace.Key{}, noTouch: map[trace.Key]bool{}, lastStored: map[trace.Key]uint64{}}
	t := r.newTouchTargets()
	p.inputs, p.outputs = t.inputs, t.outputs
	return p
}

// targets returns the objects to touch in one round of forced reconciles. Rounds alternate between the scenario's objects and the children
// that candidates created.
func (p *touchForcing) targets(round int) []trace.Key {
	p.mu.Lock()
	defer p.mu.Unlock()
	keys, count := p.inputs, maxTouched
	if round%2 == 1 && len(p.outputs) > 0 {
		// Touch only one child. That touch starts a reconcile of the child's owner, which a second touch could interrupt.
		keys, count = p.outputs, 1
	}
	var targets []trace.Key
	for i := range min(count, len(keys)) {
		if key := keys[(round/2*count+i)%len(keys)]; !p.noTouch[key] {
			targets = append(targets, key)
		}
	}
	return targets
}

func (p *touchForcing) observe(w *trace.Write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case w.Actor.Role != trace.Candidate || w.Key.Kind.Kind == "Lease" || w.Key.Kind.Kind == "Event":
	case w.Refusal != nil:
		if w.Refusal.Reason == metav1.StatusReasonConflict && w.Before != nil && p.touchedVersions[w.Before.GetResourceVersion()] == w.Key {
			p.silence = min(2*p.silence, maxSilence)
		}
	case !w.Stored():
		p.rewroteOwnChange = p.rewroteOwnChange || w.Wake.Revision != 0 && w.Wake.Revision == p.lastStored[w.Key]
	case w.Before != nil && w.After != nil:
		p.lastStored[w.Key] = w.Revision
		for _, change := range fieldpath.Diff(fieldpath.Fields(w.Before), fieldpath.Fields(w.After)) {
			if version, ok := change.New.(string); ok && p.touchedVersions[version].Name != "" {
				p.noTouch[p.touchedVersions[version]] = true
			}
		}
		// The touch itself may have caused this change, since some operators hash the resourceVersions of their ConfigMaps and Secrets into
		// a Pod template. So stop touching the ConfigMaps and Secrets that candidates created, except the one just written.
		for _, key := range p.outputs {
			p.noTouch[key] = p.noTouch[key] || isConfigMapOrSecret(key) && key != w.Key
		}
	}
}

// forceByTouch forces reconciles in operator binaries on the real clock, by touching objects in repeated rounds. To save time, each round
// starts as soon as the last reconcile seems to have ended. Unless the user set Limits.ForcedPasses, the rounds stop once nothing has
// changed for a while.
func (r *run) forceByTouch() error {
	if err := r.awaitFirstWork(); err != nil {
		return err
	}
	if activity, _ := r.binaryActivity(); !activity.Watching && !r.anyInstance(func(s candidate.State) bool { return !s.HiddenReconciles }) {
		return nil // a program that has no watch only polls, so a touch cannot wake it
	}
	p := r.newTouchForcing()
	r.touchForcing.Store(p)
	defer r.touchForcing.Store(nil)

	start, watch, triedSlowEvents := time.Now(), r.stopwatch(r.limits.Timeout/2), false
	roundsPerDeadline := 2 * max(r.limits.ForcedPasses, minQuietRounds)
	for round, quietRounds, changing := 0, 0, 0; ; round++ {
		if err := r.beginPeriod(trace.Forcing, round); err != nil {
			return err
		}
		changed := r.judge.Status().LastChange
		rewrote, err := r.touchRound(p, round)
		if err == nil && rewrote && !triedSlowEvents {
			triedSlowEvents, err = true, r.touchWithSlowEvents(p)
		}
		if err != nil {
			return err
		}
		now := time.Now()
		if quietRounds++; r.judge.Status().LastChange.Equal(changed) {
			if r.touchedEnough(quietRounds, now.Sub(later(start, changed)), changing > 0) {
				return nil
			}
			continue
		}
		quietRounds, changing = 0, changing+1
		if err = watch.check(now); err == nil && changing%roundsPerDeadline == 0 {
			err = r.tellJudge(trace.Deadline{Time: now, Limit: trace.ForcedPasses})
		}
		if err != nil {
			return err
		}
	}
}

// awaitFirstWork waits for up to Limits.Horizon if no candidate has reconciled or written anything yet. If one then does,
// it waits for the writes to stop.
func (r *run) awaitFirstWork() error {
	if r.judge.Status().CandidateActive {
		return nil
	}
	if worked, err := r.await(r.limits.Horizon, func() bool { return r.status.CandidateActive }); !worked {
		return err
	}
	return r.awaitQuiet(r.timing.minQuiet)
}

// touchedEnough reports whether to stop forcing reconciles, because the cluster has stayed unchanged for enough rounds of touches and for
// enough time. If an earlier round changed something, it requires twice the usual rounds and time.
func (r *run) touchedEnough(rounds int, quiet time.Duration, changedEarlier bool) bool {
	minQuiet, ample := max(min(r.limits.Horizon/2, binaryQuiet), r.timing.minQuiet, r.load.reaction), ampleRounds
	if changedEarlier {
		minQuiet, ample = 2*minQuiet, 2*ample
	}
	if r.plan.Limits.ForcedPasses == 0 && (rounds >= ample && quiet >= minQuiet || rounds >= minQuietRounds && quiet >= 3*minQuiet) {
		return true
	}
	// Wait for over a second, so that a timestamp in whole seconds has had time to change.
	return rounds >= r.limits.ForcedPasses && quiet > candidate.Tick
}

func (r *run) touchRound(p *touchForcing, round int) (rewrote bool, err error) {
	for _, instance := range r.running() {
		instance.Force()
	}
	r.touch(p, round)
	if _, err := r.await(maxDeliveryWait, func() bool { return !r.scheduler.EventsPending() }); err != nil {
		return false, err
	}
	delivered := time.Now()
	_, err = r.await(2*maxSilence, func() bool {
		activity, _ := r.binaryActivity()
		p.mu.Lock()
		defer p.mu.Unlock()
		rewrote = p.rewroteOwnChange
		return time.Since(later(delivered, activity.LastRequest)) >= p.silence && !r.scheduler.EventsPending()
	})
	return rewrote, err
}

func (r *run) touch(p *touchForcing, round int) {
	for _, key := range p.targets(round) {
		if !r.touchOne(key) {
			continue
		}
		if object := r.plane.Reader().Get(key.Kind, key.Namespace, key.Name); object != nil {
			p.mu.Lock()
			p.touchedVersions[object.GetResourceVersion()] = key
			p.mu.Unlock()
		}
	}
}

// touchWithSlowEvents touches the objects while watch events are delayed by a second, as on a busy cluster. This exposes a controller that
// writes the current time and is woken by its own write. Without the delay, its next write would fall in the same second and change
// nothing, so the loop would stop.
func (r *run) touchWithSlowEvents(p *touchForcing) error {
	if err := r.runFor(candidate.Tick); err != nil {
		return err
	}
	r.host.Pace.SlowEvents.Store(true)
	defer r.host.Pace.SlowEvents.Store(false)
	r.touch(p, 0)
	return r.awaitQuiet(r.timing.minQuiet + candidate.Tick)
}
