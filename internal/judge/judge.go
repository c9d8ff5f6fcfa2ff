// Package judge reads a trace and decides whether the writes stop. It only observes:
// the same events always give the same outcome, whichever backend recorded them.
//
// docs/verdicts.md states the rules. The code builds a finding up from single writes:
//
//   - An Entry is one write, linked to the write whose watch event caused it (entry.go, wakechain.go).
//   - An edit is what a write did to one field, such as setting it back to an earlier value (edit.go, value.go).
//   - A series is one write that keeps repeating: one writer's edits of one field, or its creates of one name or of sibling
//     objects, such as a ReplicaSet's Pods. Each repeat is a turn (series.go). A series that lasts long enough is a loop (proof.go).
//   - A repeatedChange is all the series that the same lines of code write to one object (repeatedchange.go).
//   - A group is the repeated changes that have one root cause, and becomes a finding (group.go).
//
// A group is "known" once it is reported, allowed by the user, or recognised as a schedule. The run then goes on as if the group's
// writes did not happen, so that it can find further loops.
package judge

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Config holds a run's limits and allowances. A field left at zero gets a default that suits a run in virtual time.
type Config struct {
	// Iterations is how many writes may change the cluster after one step of the scenario.
	Iterations int
	// ChangesPerObject is how many changes to one field prove a loop, however quickly they come.
	ChangesPerObject int
	// Turns is the fewest repeats of a change that can prove a loop. The repeats must also go on for long enough: Brief, Lasting, Horizon
	// and Slow say how long.
	Turns int
	// Lasting is how long a field must keep returning to earlier values to be a loop. Brief, which is shorter, applies instead once the
	// change has repeated 10 × Turns times.
	Brief, Lasting time.Duration
	// A field that keeps getting new values, such as the current time, is a loop once that has gone on for Horizon.
	Horizon time.Duration
	// A change that could be progress, such as a rising counter, is a loop once it has gone on for Slow.
	Slow  time.Duration
	Allow []Allowance
	// Strict turns warnings into findings. It does the same for API calls that achieve nothing, such as a create of an object that exists.
	Strict bool
	// PlatformPlugins names the admission plugins of the simulated platforms. If such a plugin rejects a write, the run is inconclusive,
	// and the operator is not reported as stuck.
	PlatformPlugins []string
	// MatchesEarlierLoop reports whether a possible finding matches a loop that an earlier run has proven. A few turns then confirm the
	// loop, which keeps reruns short.
	MatchesEarlierLoop func(*Finding) bool
	// StopAt ends the run at the first finding for which it returns true. If it is nil, every step is run.
	StopAt func(*Finding) bool
}

// WithDefaults fills in the zero fields. The default limits leave room for large but finite work. Each is at least twice what a correct
// operator needs to create 500 Deployments and keep a count of them in their owner's status.
func (c Config) WithDefaults() Config {
	c.Iterations, c.ChangesPerObject = cmp.Or(c.Iterations, 30_000), cmp.Or(c.ChangesPerObject, 1200)
	c.Turns, c.Horizon = cmp.Or(c.Turns, 25), cmp.Or(c.Horizon, 3*time.Hour+time.Minute)
	c.Lasting, c.Slow = cmp.Or(c.Lasting, c.Horizon/3), cmp.Or(c.Slow, 25*time.Hour)
	c.Brief = cmp.Or(c.Brief, min(10*time.Minute, c.Lasting))
	return c
}

// Judge reads the trace of a run, which records its writes and reconciles, and decides the verdict and the findings.
type Judge struct {
	config Config

	mu sync.Mutex
	// mark is the trace event that began the current period of the run, such as settling or forcing reconciles.
	mark        trace.Mark
	hasPeriods  bool // false if the trace marks no periods, as when it was not recorded from a scenario
	periodStart time.Time
	step        stepState
	// over is set once the run has finished or the judge has given it up. Later events are ignored.
	over bool
	// unseenDoubt is set if an operator binary never read the scenario's custom resources, or wrote nothing that mentions them. The run
	// goes on, but is marked inconclusive when it ends.
	unseenDoubt *trace.Doubt
	// loggedErrorDoubt holds the first error that an operator binary keeps logging without returning it from Reconcile. Such an error
	// may be harmless, so it makes the run inconclusive only if nothing else is wrong.
	loggedErrorDoubt *trace.Doubt

	writes     int
	inputCount int // how many objects the scenario has written
	log        []*Entry
	retained   retainedWrites
	byRevision map[uint64]*Entry
	touches    map[uint64]*trace.Touch
	objects    map[trace.Key]*object
	byUID      map[types.UID]*object
	// byName maps "namespace/name" to the first object created with that name. A reconcile request names no kind, so the judge assumes
	// that it is for this object.
	byName      map[string]trace.Key
	siblingSets map[siblingKey]*siblingSet
	series      map[seriesKey]*series
	// knownGroups holds the loops that are already reported or allowed, and the recognised schedules. Their writes no longer keep the
	// cluster from counting as settled.
	knownGroups []*group

	unstoredCalls   map[unstoredCallKey]*unstoredCall
	reconciles      map[writer]*reconcileHistory
	recurringErrors map[errorKey]*recurringError
	eventFloods     map[floodKey]*eventFlood
	lastNotFound    map[trace.Actor]trace.Key
	// rejected holds the writes that a platform's admission rejected, and that no later attempt has got through.
	rejected      []*Entry
	allowanceUsed []bool // for each entry of Config.Allow, whether it has matched a finding
	outcome       Outcome
}

// stepState holds what the judge has counted since the scenario last changed its objects.
type stepState struct {
	number int
	start  time.Time
	// progressCount rises at each sign of work that will end, such as a status counter that reaches a new high. Such work is no loop, so
	// after each rise the repeats of every write are counted from zero again.
	progressCount int
	// lastChange is the time of the last write that was not a heartbeat, part of a schedule, or part of a reported or allowed loop.
	// knownWrites counts the writes of such schedules and loops since then.
	lastChange  time.Time
	knownWrites int
	// lastWork is like lastChange, but also ignores the updates and deletes that Kubernetes' built-in controllers make.
	lastWork time.Time
	// lastObjectProgress is the sequence number of the last write in which a candidate moved on to another object, as it does in a rollout.
	// Examples are its first update of an object, and a create that makes more objects than there have ever been.
	lastObjectProgress int
	// suspectedLoopAt is a copy of progressCount, taken when a write last looked like a loop. While the two are equal, nothing has made
	// progress since then, so the loop is still suspected.
	suspectedLoopAt int

	changes, writes int
	// knownLoopUpdates rises each time that the judge accounts for some repeating writes: it reports them as a loop, matches them to an
	// allowance, or recognises a schedule. A rise tells the engine that a suspected loop has been dealt with.
	knownLoopUpdates int
	// bytesWritten is the total size of the written objects. bytesAdded is how much the cluster's stored objects have grown.
	bytesWritten, bytesAdded int

	// repeating holds each write that has repeated at least minTurns times, such as one controller's updates of one field. Only these
	// writes can become findings.
	repeating []*series
	// reviewDue is set when the repeating writes need to be grouped and judged again by Judge.review. That is costly, so it is put off
	// until the write whose sequence number is nextReview.
	reviewDue  bool
	nextReview int

	// skippableSchedules lists the reconciles that create objects on a timer, as a CronJob does, and have done so several times while
	// nothing else changed. More of these reconciles are unlikely to show anything new, so the engine may skip most of them.
	skippableSchedules []trace.Origin
	// errorSinceChange is whether a reconcile or a request has failed since lastChange. Conflicts do not count.
	errorSinceChange bool

	// timesAllGone helps to tell a schedule from a loop. A controller may seem to create Jobs on a timer, for example, and this counts how
	// often the last of those Jobs was deleted. A real schedule then waits for its timer, whereas a loop creates another Job at once.
	timesAllGone         int
	lastCounterHeartbeat time.Time // when a heartbeat last raised a counter
	// forcedNonProgress is set once a forced reconcile has changed the cluster without making progress. Rewriting a timestamp sets it, for
	// example, but raising a counter to a new high does not.
	forcedNonProgress bool
	// lastChangingRestart is the number, from 1, of the latest restart after which a candidate changed the cluster. The harness keeps
	// restarting the candidates while each restart causes a change, to catch an operator that writes every time it starts.
	lastChangingRestart int
	hasHeartbeat        bool // some controller writes a heartbeat
	// maybeHotLoop is set if a controller that seemed to write a heartbeat asked for a requeue in under a second. The harness spaces out
	// such frequent reconciles to save real time, which can make a hot loop look like a heartbeat.
	maybeHotLoop bool
	// rolloutStarts keeps a large rollout from being taken for a loop. It records when each line of a controller's code first updated or
	// deleted an object. That line's later writes to objects that already existed count as progress, since it will run out of them.
	rolloutStarts map[rolloutKey]int
	// lastTouch is the harness's latest touch: an update that only raises a resourceVersion, to force a reconcile.
	lastTouch *trace.Touch
	// copiedTouches detects a candidate that copies an object's resourceVersion into some field, so that every touch causes a real write.
	// For each object, it holds the latest consecutive touches after which a candidate wrote a new value.
	copiedTouches map[trace.Key][]*trace.Touch
	// heartbeatsToTest holds repeated writes that look like heartbeats, but may be a loop in which each write's watch event triggers the
	// next after a delay. The engine tells which by withholding the writer's watch events: only a real heartbeat continues.
	heartbeatsToTest []*series
}

// New returns a Judge that has seen nothing.
func New(config Config) *Judge {
	j := &Judge{
		config:          config.WithDefaults(),
		mark:            trace.Mark{Period: trace.Settling},
		byRevision:      map[uint64]*Entry{},
		touches:         map[uint64]*trace.Touch{},
		objects:         map[trace.Key]*object{},
		byUID:           map[types.UID]*object{},
		byName:          map[string]trace.Key{},
		siblingSets:     map[siblingKey]*siblingSet{},
		series:          map[seriesKey]*series{},
		unstoredCalls:   map[unstoredCallKey]*unstoredCall{},
		reconciles:      map[writer]*reconcileHistory{},
		recurringErrors: map[errorKey]*recurringError{},
		eventFloods:     map[floodKey]*eventFlood{},
		lastNotFound:    map[trace.Actor]trace.Key{},
		allowanceUsed:   make([]bool, len(config.Allow)),
		outcome:         Outcome{Active: map[string]bool{}, Wrote: map[string]int{}},
	}
	j.beginStep()
	return j
}

// Observe takes the next event of the trace, and is a trace.Sink. It ignores events once the run is over.
func (j *Judge) Observe(event trace.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.over {
		return
	}
	switch event := event.(type) {
	case *trace.Write:
		j.observeWrite(event)
	case trace.Pass:
		j.observeReconcile(event)
	case trace.Mark:
		j.observeMark(event)
	case trace.Touch:
		j.touches[event.Revision], j.step.lastTouch = &event, &event
		j.noteIdleReconcile(nil, time.Time{})
	case trace.Deadline:
		j.observeDeadline(event)
	case trace.Miss:
		j.lastNotFound[event.Actor] = event.Key
	case trace.Denial:
		j.observeDenial(event)
	case trace.LoggedError:
		j.observeLogged(event)
	case trace.Unsupported:
		j.observeUnsupported(event)
	case trace.Unmet:
		j.observeUnmet(event)
	case trace.Remark:
		j.note(Note{Topic: Remark, Text: event.Text})
	case trace.Doubt:
		if event.Grounds == trace.Unseen || event.Grounds == trace.Ignored {
			// Keep the run going, and mark it inconclusive only at the end. An error that keeps recurring may yet give a better
			// explanation.
			j.unseenDoubt = &event
		} else {
			j.giveUp(event)
		}
	}
}

func (j *Judge) observeMark(mark trace.Mark) {
	if mark.Round == 0 {
		j.closePeriod(mark.Time)
		j.periodStart = mark.Time
		switch mark.Period {
		case trace.Disturbed, trace.Settling:
			j.beginStep()
			j.step.start = mark.Time
		case trace.Holding:
			j.beginHold()
		case trace.Settled:
			j.closeStep(mark.Time)
		case trace.Finished:
			j.finish(mark.Time)
		}
	}
	j.mark, j.hasPeriods = mark, true
}

func (j *Judge) closePeriod(now time.Time) {
	j.markPersistentCalls(now)
	switch j.mark.Period {
	case trace.Restarting:
		j.judgeRestarts()
	case trace.Holding:
		j.endHold(now)
	}
}

// beginStep resets the judge's counters at the start of a scenario step. Writes made for the previous step's objects, or while API errors
// and cache lag were injected, are no evidence of a loop in the new step.
func (j *Judge) beginStep() {
	j.step = stepState{
		number: j.step.number + 1, progressCount: j.step.progressCount + 1, lastChange: j.step.lastChange,
		rolloutStarts: map[rolloutKey]int{}, copiedTouches: map[trace.Key][]*trace.Touch{},
	}
	// A new step changes the scenario's objects, so creates that were a harmless schedule until now may become a loop. Judge each of the
	// candidates' schedules afresh.
	for _, g := range slicesx.Filter(j.knownGroups, func(g *group) bool {
		return g.state == scheduled && g.root.firstSeries().writer.actor.Role != trace.Stock
	}) {
		j.unmarkSchedule(g)
	}
	clear(j.unstoredCalls)
	clear(j.recurringErrors)
	clear(j.eventFloods)
	clear(j.touches)
}

func (j *Judge) closeStep(now time.Time) {
	j.judgeUnstoredCalls()
	j.judgeFloods(now)
	j.noteUpkeep(now)
}

func (j *Judge) finish(now time.Time) {
	if !j.hasPeriods {
		j.review(now, func(s *series) bool { return j.isLoopAtLimit(s) && s.noProgress >= j.config.Turns })
		j.closeStep(now)
	}
	j.judgeRejections()
	j.judgeFailures(now)
	if j.loggedErrorDoubt != nil && len(j.outcome.Findings) == 0 {
		j.markInconclusive(*j.loggedErrorDoubt)
	}
	if j.unseenDoubt != nil {
		j.markInconclusive(*j.unseenDoubt)
	}
	if len(j.outcome.Active) == 0 {
		j.markInconclusive(trace.Doubt{Grounds: trace.NoWork})
	}
	for i, allowance := range j.config.Allow {
		if !j.allowanceUsed[i] {
			j.note(Note{Topic: UnusedAllowance, Allowance: allowance})
		}
	}
	j.over = true
}

// isJudging reports whether writes now count as evidence of a loop. They do not while the harness disturbs the candidates on purpose: by
// injecting API errors and cache lag, or by withholding watch events to see which writes stop without them.
func (j *Judge) isJudging() bool {
	return j.mark.Period != trace.Disturbed && j.mark.Period != trace.Holding
}

func (j *Judge) observeWrite(w *trace.Write) {
	j.writes++
	e := &Entry{Write: w, Period: j.mark.Period, sequence: j.writes, round: j.mark.Round}
	if isEvent(e.Key.Kind) {
		j.observeEvent(e)
		j.outcome.Omitted++
		return
	}
	if e.by(trace.Candidate) && !isLeaderElection(e) {
		j.outcome.Active[e.Actor.Name] = true
	}
	e.cause = j.byRevision[e.Wake.Revision]
	j.noteRejection(e)
	j.noteWriteInHold(e)
	keep := j.noteUnstoredCall(e)
	if e.Stored() {
		keep = j.observeChange(e)
	}
	if keep {
		e.ID = len(j.log) + 1
		j.log = append(j.log, e)
	} else {
		j.outcome.Omitted++
	}
	j.retain(e)
	if e.Stored() && !e.by(trace.Scenario) {
		j.checkAfterWrite(e)
	}
}

// observeChange records a write that changed the cluster. It returns true if the write belongs in Outcome.Log, which keeps only a sample of
// heartbeats, schedules, and loops that are already reported or allowed.
func (j *Judge) observeChange(e *Entry) bool {
	j.byRevision[e.Revision] = e
	j.track(e)
	j.linkToCause(e)
	if e.by(trace.Candidate) && !isLeaderLock(e) {
		j.outcome.Wrote[e.Key.Kind.Kind]++
	}
	switch {
	case e.by(trace.Scenario):
		j.step.progressCount++
	case e.Created():
		j.observeCreate(e)
	case e.startsDeletion() || e.Removed():
		j.observeDelete(e)
	default:
		j.observeUpdate(e)
	}
	if e.heartbeat {
		e.object.heartbeats++
		return e.object.heartbeats <= loggedHeartbeats && !isLeaderLock(e)
	}
	if e.known = j.isKnownWrite(e); e.known {
		j.step.knownWrites++
		return j.step.knownWrites <= loggedKnownWrites
	}
	j.step.lastChange, j.step.knownWrites, j.step.skippableSchedules, j.step.errorSinceChange = e.Time, 0, nil, false
	j.step.changes++
	if !e.by(trace.Stock) || e.Created() {
		j.step.lastWork = e.Time
	}
	if e.by(trace.Candidate) {
		j.reconcilesOf(e.Origin).lastChange = e.Time
		if e.Period == trace.Restarting && !isLeaderLock(e) {
			j.step.lastChangingRestart = e.round + 1
		}
	}
	return true
}

// These limits bound the size of Outcome.Log. It keeps at most loggedHeartbeats heartbeats for each object. It keeps at most
// loggedKnownWrites writes in a row that belong to a schedule, or to a loop that is already reported or allowed.
const loggedHeartbeats, loggedKnownWrites = 200, 200
