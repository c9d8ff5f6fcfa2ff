package judge

import (
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// forcedTurns is how many turns prove a loop when the turns come from forced reconciles. It applies to a field that keeps returning to
	// earlier values, as in A, B, A, B. A field that gets a new value each time needs four times as many turns.
	forcedTurns = 8
	// turnsToConfirm is how many turns are enough to report a loop that an earlier run has already proven. A rerun that only checks whether
	// the same loop is still there can thus end early.
	turnsToConfirm = 8
	// maxFailedPods is how many Pods in a row must fail before replacing them counts as a loop. It is high so that an operator which gives
	// up after a hundred attempts is not reported.
	maxFailedPods = 250
	// bytesPerLimit lets a loop on a large object, where each turn is costly, be proven in fewer turns. Once the repeats of a write total
	// this many bytes, the write is treated as if it had repeated Config.ChangesPerObject times.
	bytesPerLimit = 64 << 20
	// If a controller keeps creating objects with generateName, they count as a leak once their total size reaches leakedBytes.
	leakedBytes = 24 << 20
	// In one step of the scenario, the stored objects may grow by maxBytesAdded bytes, plus bytesAddedPerInput for each object that the
	// scenario has written. Growth beyond that ends the run.
	maxBytesAdded, bytesAddedPerInput = 96 << 20, 16 << 10
	// These two constants limit all the writes in one step of the scenario: their number to allWritesFactor × Config.Iterations, and their
	// total size to maxBytesWritten. The ordinary limit, Config.Iterations, is not enough, because it does not count heartbeats or loops
	// that are already reported.
	allWritesFactor, maxBytesWritten = 8, 4 << 30
)

// checkAfterWrite reports any loop that this write proves, and ends the run if the write uses up a limit.
func (j *Judge) checkAfterWrite(e *Entry) {
	step := &j.step
	step.writes, step.bytesWritten = step.writes+1, step.bytesWritten+e.object.size
	if !j.isJudging() {
		return
	}
	due := false
	for _, s := range e.series {
		if s.group != nil || s.turns < minTurns {
			continue
		}
		if step.suspectedLoopAt != step.progressCount && j.isSuspectedLoop(s) {
			step.suspectedLoopAt = step.progressCount
			j.saveTurnsForReport(e.Time)
		}
		if s.turns >= s.nextReviewTurn {
			s.nextReviewTurn = s.turns + 1 + s.turns/2
			step.reviewDue = step.reviewDue || len(j.knownGroups) > 0 || len(j.config.Allow) > 0 || j.config.MatchesEarlierLoop != nil
		}
		if s.turns >= s.nextProofTurn && j.isProvenLoop(s) {
			s.nextProofTurn, due = s.turns+1+s.turns/4, true
		}
	}
	if due || step.reviewDue && e.sequence >= step.nextReview {
		j.review(e.Time, j.isProvenLoop)
	}
	if limit := j.limitReached(); limit != "" && !j.over {
		j.endAtLimit(e, limit)
	}
}

// saveTurnsForReport saves the writes of one turn of each suspected loop, so that the report can show their true order and timing. Later
// turns would mislead, because kubesettle is about to delay the loop's reconciles to save real time.
func (j *Judge) saveTurnsForReport(now time.Time) {
	for _, change := range j.repeatedChangesOf(slicesx.Filter(j.step.repeating, func(s *series) bool { return s.group == nil && s.isActive(now, j.mark.Period) })) {
		if firstSeries := change.firstSeries(); firstSeries.cycle == nil {
			firstSeries.cycle = j.oneTurn(change, change.firstShownWrite())
		}
	}
}

// isSuspectedLoop reports whether a write has repeated often enough to look like a loop. It counts only the repeats since the cluster last
// made progress, such as a rollout reaching another Pod. isProvenLoop also checks how long the repeats have lasted.
func (j *Judge) isSuspectedLoop(s *series) bool {
	switch turns := s.noProgress / s.objectCount(); {
	case s.creates == nil && s.writer.actor.Role == trace.Stock:
		return false
	case s.trend() == toEarlierValue:
		return turns >= j.config.Turns && 2*s.sameValueCount >= j.config.Turns
	case s.trend() == toNewTime:
		return turns >= j.config.Turns
	default:
		// A field that gets a new value each time needs ten times the turns, since the values could be the phases of a long rollout.
		return s.trend() == toNewValue && turns >= 10*j.config.Turns
	}
}

// isProvenLoop reports whether a write has repeated for longer than any finite work would. How long that is depends on how the value
// changes; docs/verdicts.md has the table.
func (j *Judge) isProvenLoop(s *series) bool {
	c, trend := &j.config, s.trend()
	if s.writer.actor.Role == trace.Stock && (s.creates == nil || trend == grew) {
		return s.creates != nil && j.isBuiltInRunaway(s)
	}
	// It is a loop if a candidate keeps recreating a child while the child's owner is being deleted. The owner's deletion may still finish,
	// but only by luck, at a moment when the child is absent.
	if s.creates != nil && s.creates.last.ownerTerminating && s.creates.last.by(trace.Candidate) &&
		s.creates.whileOwnerTerminating/s.objectCount() >= forcedTurns {
		return true
	}
	if s.isUpkeep() && trend != grew {
		return false
	}
	slow := s.turns/s.objectCount() >= 8*c.Turns && s.last.Sub(s.since) >= c.Slow
	switch trend {
	case shrank:
		return false
	case grew:
		return j.growsWithoutBound(s)
	case counterAdvanced:
		return slow || j.exceedsLimit(s, 8) || s.creates != nil && j.exceedsLimit(s, 1) && s.turns > 2*s.objectCount()
	}
	turns, lasted := s.noProgress/s.objectCount(), s.last.Sub(s.noProgressSince)
	lasting, forced := c.Horizon, 4*forcedTurns
	if trend == toEarlierValue {
		lasting, forced = c.Lasting, forcedTurns
	}
	if lasting = max(lasting, c.Lasting); s.creates == nil && slicesx.Last(s.writes).object.isTransient() {
		// A schedule or another loop keeps replacing the written object, so the object may not live long enough for the usual proof. Accept
		// a loop that has lasted only a short time, since each replacement object will get the same writes.
		lasting = c.Brief
	}
	if j.isSuspectedLoop(s) && (lasted >= lasting || trend == toEarlierValue && turns >= 10*c.Turns && lasted >= c.Brief) ||
		s.noProgressForced/s.objectCount() >= forced || turns >= minTurns && s.noProgress == s.turns && j.exceedsLimit(s, 1) ||
		turns >= c.ChangesPerObject {
		return true
	}
	// A write that repeats hundreds of times is a loop, even if other work in the cluster is making progress: no retry makes so many
	// attempts. The exception is a candidate that is still working through a set of objects, as in a large rollout.
	reachesNewObjects := j.step.lastObjectProgress >= s.writes[0].sequence
	return !reachesNewObjects && (slow || j.exceedsLimit(s, 8) || !s.status && s.turns/s.objectCount() >= c.ChangesPerObject/4 && s.turns >= c.Turns)
}

// exceedsLimit reports whether a write has repeated at least Config.ChangesPerObject times. A large object needs only Config.Turns repeats,
// if they total bytesPerLimit bytes. The parameter "times" multiplies both Config.ChangesPerObject and bytesPerLimit.
func (j *Judge) exceedsLimit(s *series, times int) bool {
	return s.turns >= times*j.config.ChangesPerObject || s.turns >= j.config.Turns && s.bytesWritten >= times*bytesPerLimit
}

// growsWithoutBound reports whether a field, or a number of objects, has kept growing for so long that it would have levelled off if it
// had a limit.
func (j *Judge) growsWithoutBound(s *series) bool {
	c, creates := &j.config, s.creates
	if s.turns >= 8*c.Turns && s.last.Sub(s.since) >= c.Slow {
		return true
	}
	if creates == nil {
		// What keeps growing is a list or a map in one object. That takes fewer repeats to prove a loop than a growing number of objects
		// does.
		return s.turns >= c.ChangesPerObject || j.exceedsLimit(s, 4) || s.turns >= 16*c.Turns && s.last.Sub(s.since) >= 2*c.Horizon
	}
	if creates.usesGenerateName {
		return creates.failedPods >= maxFailedPods || s.turns >= 2*c.ChangesPerObject ||
			s.bytesWritten >= leakedBytes && creates.reconciles >= c.Turns
	}
	// Objects with fixed names count as a leak only if many reconciles created them. If a few reconciles did, it is just a large rollout.
	return creates.failedPods >= maxFailedPods || s.turns >= 4*c.ChangesPerObject && creates.reconciles >= c.Turns
}

// isBuiltInRunaway reports whether a built-in controller keeps creating objects that no spec asks for. That happens after template hash
// collisions, and when Pods keep failing or do not match their owner's selector. A Job's failing Pods are exempt, as backoffLimit ends
// them.
func (j *Judge) isBuiltInRunaway(s *series) bool {
	owner := s.creates.last.object.owner
	ofJob := owner != nil && owner.last.Key.Kind.Kind == "Job"
	return max(s.creates.collisions, s.creates.replacedOrphans) >= j.config.Turns || s.creates.failedPods >= maxFailedPods && !ofJob
}

// isLoopAtLimit is like isProvenLoop but accepts less evidence. It is used when the run has reached a limit and can gather no more.
func (j *Judge) isLoopAtLimit(s *series) bool {
	c := &j.config
	if s.writer.actor.Role == trace.Stock && (s.creates == nil || s.trend() == grew) {
		return s.creates != nil && s.creates.collisions >= forcedTurns
	}
	slow := s.turns >= c.Turns && s.last.Sub(s.since) >= c.Slow
	switch s.trend() {
	case shrank:
		return false
	case grew:
		return slow || s.turns >= c.ChangesPerObject && (s.creates == nil || s.creates.usesGenerateName || s.creates.reconciles >= c.Turns) ||
			j.addedTooManyBytes() && s.creates != nil && s.creates.reconciles >= c.Turns
	case counterAdvanced:
		return slow || s.turns/s.objectCount() >= 10*c.Turns
	}
	return s.progressCount == j.step.progressCount && s.noProgress/s.objectCount() >= minTurns ||
		j.step.lastObjectProgress < s.writes[0].sequence && (slow || s.turns/s.objectCount() >= 10*c.Turns)
}

func (j *Judge) addedTooManyBytes() bool {
	return j.step.bytesAdded >= maxBytesAdded+j.inputCount*bytesAddedPerInput
}

func (j *Judge) limitReached() trace.Limit {
	switch step := &j.step; {
	case step.changes >= j.config.Iterations, j.addedTooManyBytes():
		return trace.Iterations
	case step.writes >= allWritesFactor*j.config.Iterations, step.bytesWritten >= maxBytesWritten:
		return trace.Horizon
	}
	return ""
}

// endAtLimit is called when a run reaches its limit on writes. If a loop is responsible, endAtLimit reports the loop and resets the write
// count, so that the run can go on. Otherwise, or if another limit is still exceeded, the run ends as inconclusive.
func (j *Judge) endAtLimit(e *Entry, limit trace.Limit) {
	if j.review(e.Time, j.isLoopAtLimit) {
		if j.step.changes = 0; j.limitReached() == "" {
			return
		}
	}
	doubt := trace.Doubt{Grounds: trace.LimitReached, Limit: limit}
	if j.addedTooManyBytes() {
		doubt.Limit = ""
	}
	j.giveUp(doubt)
}

func (j *Judge) observeDeadline(d trace.Deadline) {
	isLoop := func(s *series) bool {
		progress := s.trend().isProgress() || s.writer.actor.Role == trace.Stock && s.creates == nil
		switch {
		case d.Limit == trace.ForcedPasses && d.Final:
			// This was the last forced reconcile that the run allows, and it still caused changes. Nobody edited the scenario's objects in
			// the meantime, so even a rising counter, which is normally a sign of progress, counts as a loop.
			return s.forced/s.objectCount() >= minTurns && s.trend() != shrank ||
				s.trend() == grew && s.forced >= forcedTurns && s.writer.actor.Role != trace.Stock
		case d.Final:
			return j.isLoopAtLimit(s)
		case d.Limit == trace.ForcedPasses:
			return !progress && s.progressCount == j.step.progressCount && s.noProgressForced/s.objectCount() >= minTurns
		}
		return !progress && s.progressCount == j.step.progressCount && s.noProgress/s.objectCount() >= min(forcedTurns, j.config.Turns/2) &&
			!s.isUpkeep()
	}
	if !j.review(d.Time, isLoop) && d.Final {
		j.giveUp(trace.Doubt{Grounds: trace.LimitReached, Limit: d.Limit})
	}
}

// judgeRestarts looks at the changes that the operator makes again after every restart. Such a change is a finding if it restarts a
// workload's Pods, or if forced reconciles cause it too. Any other such change gets only a note in the report.
func (j *Judge) judgeRestarts() {
	everyTime := func(s *series) bool {
		return s.restarts >= minTurns && s.group == nil && !isLeaderLock(slicesx.Last(s.writes))
	}
	for _, g := range j.groupByCause(slicesx.Filter(j.step.repeating, everyTime)) {
		switch {
		case g.state != undecided:
			j.markKnown(g, g.state)
		case g.root.firstSeries().afterTouch > 0:
			j.report(g, trace.Forcing)
		case slices.ContainsFunc(g.changes(), (*repeatedChange).restartsPods):
			j.report(g, trace.Restarting)
		default:
			j.note(Note{Topic: ChangeOnRestart, Entry: g.root.firstShownWrite()})
		}
	}
}

// review reports a finding for each loop that isLoop confirms. Repeating writes that share a root cause become one finding. The result is
// true if any repeating writes are now explained: by a finding, by an allowance, or as a schedule.
func (j *Judge) review(now time.Time, isLoop func(*series) bool) (anyKnown bool) {
	step := &j.step
	step.reviewDue, step.nextReview = false, j.writes+len(step.repeating)
	period := j.mark.Period
	if period == trace.Restarting {
		period = trace.Settling // the loop continues after the restart, so the restart is not its cause
	}
	for _, g := range j.groupByCause(slicesx.Filter(step.repeating, func(s *series) bool { return s.isActive(now, period) })) {
		switch {
		case g.state != undecided:
			j.markKnown(g, g.state)
		case slices.ContainsFunc(g.allSeries(), isLoop), j.confirmsEarlierLoop(g, period):
			j.report(g, period)
		default:
			continue
		}
		anyKnown = true
	}
	return anyKnown
}

func (j *Judge) confirmsEarlierLoop(g *group, period trace.Period) bool {
	firstSeries := g.root.firstSeries()
	turns := firstSeries.turns
	if firstSeries.trend() != grew {
		turns /= firstSeries.objectCount()
	}
	return j.config.MatchesEarlierLoop != nil && turns >= turnsToConfirm && j.config.MatchesEarlierLoop(j.findingOf(g, period))
}
