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
	// TooManyChanges is whether so much has changed that the engine should stop injecting faults, such as stale caches. Loops are not
	// detected while faults are injected, so without this limit a loop could make any number of writes.
	TooManyChanges bool
	// LastChange is the time of the last write that was not a heartbeat, part of a schedule, or part of a reported or allowed loop.
	// LastWork is the same, but also ignores updates by built-in controllers.
	LastChange, LastWork time.Time
	// LastCounterHeartbeat is the time of the last heartbeat that raised a counter, such as a retry count. The controller may act once the
	// counter reaches a limit. So while it rises, the engine must not save time by postponing the controller's timers.
	LastCounterHeartbeat time.Time
	// SuspectsLoop is whether a change has repeated often enough to be a loop, but has not yet lasted long enough to be reported. The
	// engine may then space out the reconciles, so that the remaining virtual time takes less real time.
	SuspectsLoop bool
	// OnlyKnownLoops is whether all recent writes belong to loops that are already reported or allowed. The engine may then space out those
	// loops' reconciles, to save real time.
	OnlyKnownLoops bool
	// HasHeartbeat is whether any controller writes a heartbeat. If so, the engine is more careful about delaying timers to save real time,
	// since another controller may react to a late heartbeat.
	HasHeartbeat bool
	// MaybeHotLoop is whether a controller that writes a heartbeat asked for a requeue in under a second, right after kubesettle had delayed
	// its timer. The controller may be looping, or only catching up. To find out which, the engine stops delaying timers.
	MaybeHotLoop bool
	// KnownLoopUpdates goes up each time that the judge, during this step, classifies some repeated writes as part of a loop or a schedule.
	// The engine watches this counter to learn whether a suspected loop was confirmed.
	KnownLoopUpdates int
	// LoopReported is whether a loop has been reported.
	LoopReported bool
	// CandidateActive is whether any candidate has reconciled or written anything.
	CandidateActive bool
	// ForcedNonProgress is whether a forced reconcile has made a change that could repeat for ever, such as setting a field back to an
	// earlier value. The engine then forces more reconciles, to see if the change recurs.
	ForcedNonProgress bool
	// RestartAgain is whether the engine should restart the candidates once more. Every restart so far has changed something, but there
	// have been too few to conclude that every restart does.
	RestartAgain bool
	// TimesAllGone counts the times that a suspected schedule was left with no objects, as when its only Job is deleted. Each time, the
	// engine forces a reconcile to see whether the controller waits for its timer (a schedule) or replaces the object at once (a loop).
	TimesAllGone int
	// SkippableSchedules identifies the schedules that have run many times while nothing else changed, so the engine may skip most of their
	// later runs. Each entry names a controller and the object that it reconciles, such as a Backup that creates a Job every hour.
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

// ChangesExpectedUntil returns the time until which the cluster may still change, so the engine should keep waiting. It allows for writes
// that have been repeating and may come again, and for any RequeueAfter that expires earlier than the argument.
func (j *Judge) ChangesExpectedUntil(before time.Time) (until time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.step.repeating {
		if gap := s.longestGap(minTurns); s.group == nil && s.writer.actor.Role != trace.Stock && !s.isUpkeep() && gap > 0 {
			// This write has been repeating. Wait a little over twice its longest recent interval, in case it comes again.
			until = later(until, s.last.Add(gap*9/4))
		}
	}
	for _, s := range j.reconciles {
		due := s.last.End.Add(s.last.Requeue)
		// Wait for a pending RequeueAfter, unless an earlier one of similar length expired and changed nothing.
		if s.last.Requeue > 0 && s.last.Failure == nil && due.Before(before) && !s.hasIdledFor(s.last.Requeue, j.step.lastChange) {
			until = later(until, due.Add(time.Minute))
		}
	}
	return until
}

// HeartbeatsToTest returns the candidates whose heartbeat may really be a slow loop, in which each write's watch event triggers the next
// write. The engine tests them by withholding their watch events: a true heartbeat goes on, and a loop stops. period is the longest interval
// between the writes of any of these heartbeats.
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

// Outputs returns two lists of objects. The first holds those that candidates created and that still exist. The second holds the targets of
// futile writes: updates that asked for a change which the API server did not store.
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
