package engine

import (
	"slices"
	"strconv"
	"time"

	"github.com/kubesettle/kubesettle/internal/run/candidate"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// A run normally forces Limits.ForcedPasses reconciles of each object. If those keep causing changes, it forces up to maxForcedMultiple
	// times as many. The extra reconciles let a bounded counter, such as a count of retries, reach its limit and stop.
	maxForcedMultiple = 8
	// roundsAfterFinding limits the rounds of forced reconciles once a loop has been reported, since the loop makes each round slow. Forty
	// rounds still catch a second bug that shows only now and then. For example, a write that depends on the iteration order of a two-key
	// Go map is caught in 199 runs of 200.
	roundsAfterFinding = 40
	// maxDeliveryWait limits how long a round of forced reconciles waits for its watch events to be delivered, since a
	// hot loop never runs out of events.
	maxDeliveryWait = 5 * candidate.Tick
	// A controller whose work queue cannot be reached is woken by a touch: an update that changes only an object's
	// resourceVersion. One round touches at most maxTouchedInputs of the scenario's objects, and maxTouchedOutputs of the
	// objects that candidates created.
	maxTouchedInputs, maxTouchedOutputs = 400, 2
	// pauseAfterTouch is the wait after each update that forces a reconcile, so that a binary with a rate-limited client has time to react.
	pauseAfterTouch = 300 * time.Millisecond
)

// forceReconciles forces reconciles in rounds, each of which covers every object. It normally runs at least Limits.ForcedPasses rounds, and
// goes on until the last ForcedPasses/2 rounds have changed nothing.
func (r *run) forceReconciles(sameAsBase func() bool) error {
	if r.hasRealClockBinary() {
		return r.forceByTouch()
	}
	r.host.Pace.SlowEvents.Store(true)
	defer r.host.Pace.SlowEvents.Store(false)
	watch, targets := r.stopwatch(r.limits.Timeout/2), r.newTouchTargets()
	usualRounds := max(r.limits.ForcedPasses, 8)
	for round, quietRounds := 0, 0; !r.forcedEnough(round, quietRounds); {
		if err := r.beginPeriod(trace.Forcing, round); err != nil {
			return err
		}
		changed := r.status.LastChange
		if err := r.forceRound(targets, round); err != nil {
			return err
		}
		// Wait a second between rounds, so that a timestamp in whole seconds changes. On the
		// real clock that is too slow, so wait only after a round that changed something.
		if r.scheduler.Virtual() || round == 0 || !r.status.LastChange.Equal(changed) {
			if err := r.runFor(candidate.Tick); err != nil {
				return err
			}
		}
		// In a matrix, skip the rest of this step's checks if the candidates see the same cluster as in the matrix's first run, which has
		// already passed them.
		if round == 0 && sameAsBase() {
			return errSameAsBase
		}
		if round++; r.status.LastChange.Equal(changed) {
			quietRounds++
			continue
		}
		quietRounds = 0
		var err error
		if !r.scheduler.Virtual() {
			err = watch.check(time.Now())
		}
		if err == nil && round >= 2*usualRounds {
			err = r.tellJudge(trace.Deadline{Time: time.Now(), Limit: trace.ForcedPasses, Final: round >= maxForcedMultiple*usualRounds})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forcedEnough reports whether the forced reconciles may stop. quietRounds is how many of the latest rounds changed nothing.
func (r *run) forcedEnough(rounds, quietRounds int) bool {
	enough := r.limits.ForcedPasses
	switch {
	case r.status.LoopReported:
		enough = min(enough, roundsAfterFinding)
	case r.status.ForcedNonProgress:
		// A forced reconcile has made a change that may be part of a loop, such as restoring a field's earlier value. Such a loop may write
		// only once in many reconciles, so wait for Limits.ForcedPasses rounds in a row that change nothing.
		return quietRounds >= enough
	}
	return rounds >= enough && quietRounds >= (enough+1)/2
}

// touchTargets are the objects to touch in order to wake a candidate whose work queue cannot be reached. inputs were
// written by the scenario, and outputs by the candidates.
type touchTargets struct{ inputs, outputs []trace.Key }

func (r *run) newTouchTargets() touchTargets {
	// Do not touch the objects that install the operator, such as its RBAC objects and CRDs. Touching them would cause no reconcile, and each
	// round has a limited number of touches.
	t := touchTargets{inputs: slices.DeleteFunc(slices.Clone(r.inputs), func(key trace.Key) bool {
		return slices.Contains(prerequisites, key.Kind.Kind) || r.plan.runsCandidate(key)
	})}
	if len(t.inputs) == 0 {
		t.inputs = r.inputs
	}
	// Also touch the objects that candidates created: a predicate often filters out events on a controller's own
	// resource, but seldom events on its children.
	made, futile := r.judge.Outputs()
	if t.outputs = made; len(futile) > 0 {
		t.outputs = slices.Concat(futile, made[:min(len(made), len(futile))])
	}
	return t
}

// inRotation picks at most share keys for the given round. Each round continues where the last one stopped, wrapping around, so that every
// key is picked in time. With keys a, b, c and a share of 2, round 0 gets a, b and round 1 gets c, a.
func inRotation(keys []trace.Key, round, share int) (chosen []trace.Key) {
	for i := range min(share, len(keys)) {
		chosen = append(chosen, keys[(round*share+i)%len(keys)])
	}
	return chosen
}

func (r *run) forceRound(t touchTargets, round int) error {
	for _, instance := range r.running() {
		instance.Force()
	}
	// Wait for the forced reconciles to finish. The timeout is only a backstop: superviseInstances detects a reconcile
	// that hangs well before then.
	forcing := func() bool { return r.anyInstance(func(s candidate.State) bool { return s.Forcing && !s.Done }) }
	if _, err := r.await(2*max(r.limits.Horizon, r.timing.startup), func() bool { return !forcing() }); err != nil {
		return err
	}
	if r.anyInstance(func(s candidate.State) bool { return s.HiddenReconciles && !s.Done }) {
		for _, key := range slices.Concat(inRotation(t.inputs, round, maxTouchedInputs), inRotation(t.outputs, round, maxTouchedOutputs)) {
			if !r.touchOne(key) {
				continue
			}
			if err := r.awaitDelivery(); err != nil {
				return err
			}
			if slices.ContainsFunc(r.running(), func(i *candidate.Instance) bool { return i.Program.External }) {
				if err := r.runFor(pauseAfterTouch); err != nil {
					return err
				}
			}
		}
	}
	return r.awaitDelivery()
}

func (r *run) awaitDelivery() error {
	_, err := r.await(maxDeliveryWait, func() bool { return !r.scheduler.EventsPending() })
	return err
}

// touchOne raises an object's resourceVersion, so that its watchers get an event, and reports whether it did. It skips an object whose
// resourceVersion a candidate copies into some field, since the candidate would then have a real change to write.
func (r *run) touchOne(key trace.Key) bool {
	if r.judge.MustNotTouch(key) {
		return false
	}
	r.plane.Touch(key)
	object := r.plane.Reader().Get(key.Kind, key.Namespace, key.Name)
	if object == nil {
		return false
	}
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // resourceVersions are numbers on both backends
	r.trace(trace.Touch{Key: key, Revision: revision})
	return true
}
