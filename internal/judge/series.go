package judge

import (
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// minTurns is the fewest times that anything must happen to be called repeated.
	minTurns = 3
	// These limit how much history is kept for a write that keeps repeating. keptWrites limits the full records of the write, and keptTurns
	// limits the short summaries, which hold only the time and how the value changed.
	keptWrites, keptTurns = 24, 12
	// A repeated write is considered to have stopped once the time since its last repeat exceeds maxSilence times the longest recent gap
	// between repeats, plus silenceSlack.
	maxSilence, silenceSlack = 3, 3 * time.Second
	// A write that repeats at most twice a day, such as a backup or a nightly scale-down, is routine upkeep and not a loop. upkeepGap is the
	// shortest gap between such writes. It is a little under twelve hours, since one late write shortens the next gap.
	upkeepGap = 11*time.Hour + 30*time.Minute
	// A rare task, such as a nightly rollout, may change a Ready condition several times in a row. To measure how often the task runs, writes
	// are grouped into bursts: a burst is one write and all that follow within burstLength. The last keptBursts bursts are kept.
	burstLength, keptBursts = time.Hour, 3
)

// seriesKey identifies a write that one writer keeps repeating. The write may edit one field of an object, create the same object again, or
// create yet another object for the same owner, as when a ReplicaSet gets new Pods.
type seriesKey struct {
	key      trace.Key
	writer   writer
	path     string
	siblings *siblingSet
}

// series is one write that is made again and again, such as a controller setting spec.replicas of one Deployment. Each repeat is a
// turn.
type series struct {
	seriesKey
	// status marks edits of a status field. notStored marks edits that the writer asks for and the API server never stores.
	status, notStored bool
	// group is the loop that this repeated write belongs to, once that loop has been reported or allowed. It can also be a schedule, such as
	// a CronJob's. It is nil until the write has been attributed to a loop or a schedule.
	group *group
	// sideEffect marks a repeated write that is only a consequence of a loop, such as the status updates of a Deployment that two
	// controllers fight over.
	sideEffect bool
	// If this write is a side effect of another loop, sideEffectTurns counts how often it has repeated during that loop's current turn.
	// groupTurn is the number of that turn.
	sideEffectTurns, groupTurn int
	timing                     heartbeatTiming
	newValues                  newStatusValues
	// creates is nil unless the writes create objects.
	creates *createHistory
	writes  []*Entry
	seriesCounts
}

// seriesCounts holds the counters of a repeated write. They are reset at each step of the scenario.
type seriesCounts struct {
	step        int
	turns       int
	since, last time.Time
	recent      []turn
	bursts      []time.Time // when each of the latest bursts of writes began
	// sameValueCount is how often the field's most frequent value has been written: 3 for the values A, B, A, C, A. bytesWritten is the total
	// size of the written objects.
	sameValueCount, bytesWritten int

	// noProgress counts this write's repeats since the cluster last made progress, meaning any sign of work that will end, such as a counter
	// reaching a new high. noProgressForced counts how many of those repeats were in forced reconciles.
	progressCount, noProgress, noProgressForced int
	noProgressSince                             time.Time

	// forced counts the repeats of this write that were made in forced reconciles.
	// afterTouch counts the repeats that kubesettle may have caused itself, by touching an object whose resourceVersion the operator copies.
	// restarts counts how many restarts of the operator were followed by this write.
	forced, afterTouch, restarts int
	lastRestart                  int
	// Checking a repeated write is costly, so it is checked less often the more it has repeated. nextReviewTurn is the repeat count at
	// which to check again whether a reported loop or an allowance explains the write. nextProofTurn is the repeat count at which to check
	// again whether the write is a new loop.
	nextReviewTurn, nextProofTurn int
	// independent marks a repeated write that first looked like a side effect of another loop, but kept repeating when that loop did not.
	independent bool
	// cycle holds the writes of one turn of the loop, for the report. They are saved before kubesettle starts to delay the loop's
	// reconciles to save time, so they show the loop's real timing.
	cycle []*Entry
}

type turn struct {
	time time.Time
	valueChange
}

func (j *Judge) seriesOf(key seriesKey) *series {
	s := j.series[key]
	if s == nil {
		s = &series{seriesKey: key}
		j.series[key] = s
	}
	if s.step != j.step.number {
		s.seriesCounts = seriesCounts{step: j.step.number}
		if s.creates != nil {
			s.creates.createCounts = createCounts{}
		}
	}
	return s
}

func (j *Judge) seriesOfEdit(e *Entry, change edit) *series {
	return j.seriesOf(seriesKey{key: e.Key, writer: e.writer(), path: change.path})
}

// addTurn counts e as one more repeat of the write that s tracks. how says how the value changed, such as back to an earlier value.
func (j *Judge) addTurn(s *series, e *Entry, how valueChange) {
	if slices.Contains(e.series, s) {
		return
	}
	e.series, s.writes = append(e.series, s), slicesx.AppendBounded(s.writes, e, keptWrites)
	if e.mayCopyTouch {
		s.afterTouch++
		return
	}
	if e.Period == trace.Holding {
		return
	}
	if s.group != nil {
		s.group.countTurn(s, e)
	}
	if how.changeType.isProgress() && s.group == nil && e.by(trace.Candidate) && !e.object.owner.keepsBeingRecreated() &&
		(e.Created() || !e.object.keepsBeingRecreated()) {
		j.step.progressCount++
	}
	// Progress, such as a counter reaching a new high, is a sign of work that will end. If there has been any since this write last
	// repeated, reset its noProgress counts.
	if s.progressCount != j.step.progressCount {
		s.progressCount, s.noProgress, s.noProgressForced, s.noProgressSince = j.step.progressCount, 0, 0, e.Time
	}
	if s.turns++; s.turns == 1 {
		s.since = e.Time
	}
	if s.turns == minTurns {
		j.step.repeating = append(j.step.repeating, s)
	}
	s.noProgress++
	s.last, s.recent = e.Time, slicesx.AppendBounded(s.recent, turn{e.Time, how}, keptTurns)
	if len(s.bursts) == 0 || e.Time.Sub(slicesx.Last(s.bursts)) >= burstLength {
		s.bursts = slicesx.AppendBounded(s.bursts, e.Time, keptBursts)
	}
	s.sameValueCount, s.bytesWritten = max(s.sameValueCount, how.timesSeen), s.bytesWritten+e.object.size
	switch e.Period {
	case trace.Forcing:
		s.forced, s.noProgressForced = s.forced+1, s.noProgressForced+1
		j.step.forcedNonProgress = j.step.forcedNonProgress || s.group == nil && e.by(trace.Candidate) && !how.changeType.isProgress()
	case trace.Restarting:
		if s.lastRestart != e.round+1 {
			s.lastRestart, s.restarts = e.round+1, s.restarts+1
		}
	}
}

// trend returns how the value changed in most of the recent turns: for example, it grew, or went back to an earlier value.
func (s *series) trend() changeType {
	var times [firstChange + 1]int
	for _, t := range s.recent {
		times[t.changeType]++
	}
	switch n := len(s.recent); {
	case 4*times[grew] > n && times[grew] > times[shrank]:
		return grew
	case 2*times[shrank] > n:
		return shrank
	case 2*times[counterAdvanced] > n:
		return counterAdvanced
	case 2*times[toEarlierValue] > n:
		return toEarlierValue
	case 2*(times[toEarlierValue]+times[toNewTime]) > n:
		return toNewTime
	}
	return toNewValue
}

func (s *series) isDerived() bool {
	return slicesx.Most(s.recent, func(t turn) bool { return t.derived })
}

// longestGap returns the longest gap between repeats among the last few turns. The latest gap alone could understate a timer's period,
// since a resync may cause a write before the timer is due.
func (s *series) longestGap(few int) (longest time.Duration) {
	for i := max(len(s.recent)-few, 1); i < len(s.recent); i++ {
		longest = max(longest, s.recent[i].time.Sub(s.recent[i-1].time))
	}
	return longest
}

// burstPeriod returns the average of the last two gaps between bursts of writes, or 0 if there are too few bursts. It takes two gaps
// because they may differ, as with a scale-down at 22:00 and a scale-up at 06:00.
func (s *series) burstPeriod() time.Duration {
	if len(s.bursts) < keptBursts {
		return 0
	}
	return slicesx.Last(s.bursts).Sub(s.bursts[0]) / (keptBursts - 1)
}

func (s *series) isUpkeep() bool { return s.burstPeriod() >= upkeepGap }

// meanGap returns the average time between the recent turns.
func (s *series) meanGap() time.Duration {
	if n := len(s.recent); n > 1 {
		return s.last.Sub(s.recent[0].time) / time.Duration(n-1)
	}
	return 0
}

// isActive reports whether the write is still repeating, which means that its next repeat is not long overdue. While kubesettle is forcing
// reconciles, it is also enough that the forced reconciles have made the write minTurns times.
func (s *series) isActive(now time.Time, period trace.Period) bool {
	return now.Sub(s.last) <= maxSilence*s.longestGap(keptTurns)+silenceSlack || period == trace.Forcing && s.forced >= minTurns
}

// objectCount returns how many objects the repeated write is spread over. Callers divide by it, since a loop that recreates five Pods
// makes five creates in one turn.
func (s *series) objectCount() int {
	if s.siblings != nil {
		return max(int(s.siblings.size.high), 1)
	}
	return 1
}

// noteUpkeep adds a note for each write that still repeats at the end of a step, but too seldom to be a loop.
func (j *Judge) noteUpkeep(now time.Time) {
	for _, s := range j.step.repeating {
		if s.group == nil && s.writer.actor.Role == trace.Candidate && s.isUpkeep() && s.isActive(now, trace.Waiting) {
			j.note(Note{Topic: Upkeep, Entry: slicesx.Last(s.writes), Text: s.burstPeriod().Round(time.Hour).String()})
		}
	}
}
