package judge

import (
	"maps"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Status is the state of the run so far, from which the engine decides what to do next.
type Status struct {
	// Over is whether the judge has ended the run.
	Over bool
	// TooManyChanges is whether so much has changed that the engine should stop injecting faults. Nothing is judged during faults, so a
	// loop would otherwise run unchecked.
	TooManyChanges bool
	// LastChange is the time of the last write that was not a heartbeat, part of a schedule, or part of a reported or allowed loop.
	// LastWork is the same, but also ignores updates by built-in controllers.
	LastChange, LastWork time.Time
	// LastCounterHeartbeat is the time of the last heartbeat that raised a counter. The controller may act once that counter reaches some
	// limit, so its timer must not be delayed or skipped.
	LastCounterHeartbeat time.Time
	// SuspectsLoop is whether a change has repeated often enough to be a loop, and only has to go on for longer. The engine may then delay
	// reconciles, so that virtual time passes faster.
	SuspectsLoop bool
	// OnlyKnownLoops is whether the only writes left are those of loops that are already reported or allowed. The engine may delay those
	// too.
	OnlyKnownLoops bool
	// HasHeartbeat is whether any controller writes a heartbeat. The engine needs to know before it delays timers, since another controller
	// may react to a late heartbeat.
	HasHeartbeat bool
	// MaybeHotLoop is whether a controller asked to be requeued in under a second while the harness was delaying its heartbeat to save
	// time. The controller may be in a hot loop, or just catching up. Only a run without the delay can tell which.
	MaybeHotLoop bool
	// KnownLoopUpdates rises whenever, in this step, a loop is reported or allowed, a schedule is recognised, or further writes are
	// attributed to either.
	KnownLoopUpdates int
	// LoopReported is whether a loop has been reported.
	LoopReported bool
	// CandidateActive is whether any candidate has reconciled or written anything.
	CandidateActive bool
	// ForcedNonProgress is whether a forced reconcile has made a change that is not progress, such as
	// setting a field back to an earlier value.
	ForcedNonProgress bool
	// RestartAgain is whether the engine should restart the candidates once more. Every restart so far has changed something, but there
	// have been too few to conclude that every restart does.
	RestartAgain bool
	// TimesAllGone counts the times that a suspected schedule was left with no objects, as when its only Job is deleted. Each time, the
	// engine forces a reconcile to see whether the controller waits for its timer (a schedule) or replaces the object at once (a loop).
	TimesAllGone int
	// SkippableSchedules identifies the schedules that have run many times while nothing else changed, by the reconcile that creates their
	// objects. The engine may skip most of their later runs to save time.
	SkippableSchedules []trace.Origin
	// ErrorSinceChange is whether a reconcile or a request has failed since LastChange. Conflicts do not count.
	ErrorSinceChange bool
}

// After this many writes in a row by loops that are already reported or allowed, the judge concludes that nothing else is going on.
const onlyKnownLoopsAfter = 12

// Status returns the state of the run so far.
func (j *Judge) Status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	step := &j.step
	return Status{
		Over: j.over, TooManyChanges: step.changes >= j.config.ChangesPerObject || step.bytesAdded >= leakedBytes,
		LastChange: step.lastChange, LastWork: step.lastWork, LastCounterHeartbeat: step.lastCounterHeartbeat,
		SuspectsLoop: step.suspectedLoopAt == step.progressCount, HasHeartbeat: step.hasHeartbeat, MaybeHotLoop: step.maybeHotLoop,
		OnlyKnownLoops:   step.knownWrites >= onlyKnownLoopsAfter && slices.ContainsFunc(j.knownGroups, (*group).isLoop),
		KnownLoopUpdates: step.knownLoopUpdates, SkippableSchedules: step.skippableSchedules, ErrorSinceChange: step.errorSinceChange,
		LoopReported:    slices.ContainsFunc(j.knownGroups, func(g *group) bool { return g.finding != nil }),
		CandidateActive: len(j.outcome.Active) > 0, ForcedNonProgress: step.forcedNonProgress, TimesAllGone: step.timesAllGone,
		RestartAgain: step.lastChangingRestart == j.mark.Round+1 && step.lastChangingRestart < minTurns,
	}
}

// LoopingBuiltInControllers names the built-in controllers that keep a reported or allowed loop going without any candidate, so that the
// engine can slow them down.
func (j *Judge) LoopingBuiltInControllers() (names []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, g := range j.knownGroups {
		if g.isLoop() && !g.root.byCandidate() {
			names = append(names, g.root.firstShownWrite().Actor.Name)
		}
	}
	return names
}

// ChangesExpectedUntil returns the time until which the engine should wait for more changes. It allows for the next repeat of each
// repeating write, even after twice its usual gap, and for each RequeueAfter that is due before the given time. A RequeueAfter is ignored
// once one of similar length has expired and changed nothing.
func (j *Judge) ChangesExpectedUntil(before time.Time) (until time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.step.repeating {
		if gap := s.longestGap(minTurns); s.group == nil && s.writer.actor.Role != trace.Stock && !s.isUpkeep() && gap > 0 {
			until = later(until, s.last.Add(gap*9/4))
		}
	}
	for _, s := range j.reconciles {
		due := s.last.End.Add(s.last.Requeue)
		if s.last.Requeue > 0 && s.last.Failure == nil && due.Before(before) && !s.hasIdledFor(s.last.Requeue, j.step.lastChange) {
			until = later(until, due.Add(time.Minute))
		}
	}
	return until
}

// HeartbeatsToTest returns the candidates whose apparent heartbeats may really be delayed reactions to their own watch events, and the
// longest period of those heartbeats. The engine finds out by holding the events back.
func (j *Judge) HeartbeatsToTest() (candidates []string, period time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.step.heartbeatsToTest {
		if s.timing.needsHold() {
			candidates, period = append(candidates, s.writer.actor.Name), max(period, s.timing.period)
		}
	}
	return candidates, period
}

// MustNotTouch reports whether the harness must stop forcing reconciles by raising this object's resourceVersion. A candidate seems to
// copy that resourceVersion, so each touch would cause a real change.
func (j *Judge) MustNotTouch(key trace.Key) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.step.copiedTouches[key]) >= minTurns
}

// Inputs returns the objects that the scenario has written and that still exist.
func (j *Judge) Inputs() []trace.Key {
	return j.existing(func(o *object) bool { return o.input })
}

// Outputs returns, in made, the existing objects that candidates created. In futilelyWritten it returns the objects for which an update
// asked for a change that the API server did not store.
func (j *Judge) Outputs() (made, futilelyWritten []trace.Key) {
	made = j.existing(func(o *object) bool {
		return o.siblings != nil && o.siblings.creator.Role == trace.Candidate && !isLeaderLock(o.last)
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, call := range j.sortedUnstoredCalls(func(call *unstoredCall) bool { return call.reason == futile }) {
		futilelyWritten = append(futilelyWritten, call.key)
	}
	return made, futilelyWritten
}

func (j *Judge) existing(keep func(*object) bool) []trace.Key {
	j.mu.Lock()
	defer j.mu.Unlock()
	keys := slicesx.Filter(slices.Collect(maps.Keys(j.objects)), func(key trace.Key) bool { return !j.objects[key].gone && keep(j.objects[key]) })
	slices.SortFunc(keys, compareKeys)
	return keys
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
