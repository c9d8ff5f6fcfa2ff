package judge

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
	"github.com/kubesettle/kubesettle/reports"
)

// createHistory is what the judge remembers about repeated creates. They are either creates of the same name, or creates of differently
// named objects by one line of code for one owner, such as a ReplicaSet's Pods.
type createHistory struct {
	last *Entry
	// asked holds the object that the latest create request sent. varying lists the fields that differ between the last two create
	// requests.
	asked   map[string]any
	varying []string
	// usesGenerateName is whether the creates use generateName.
	usesGenerateName bool
	createCounts
}

// createCounts is the part of a createHistory that is reset at each step of the scenario.
type createCounts struct {
	content fieldHistories
	// reconciles counts the reconciles that created an object. sinceNewHigh counts the creates since the number of live objects last
	// reached a new high. If sinceNewHigh is large, the creates only replace deleted objects.
	reconciles, sinceNewHigh int
	// failedPods counts the consecutive Pods that had failed by the time the next was created.
	failedPods int
	// collisions counts the creates that followed an AlreadyExists error, as after a Deployment's template hash collision.
	collisions int
	// replacedOrphans counts the creates made after the previously created object had lost its ownerReference but still existed. For
	// example, a ReplicaSet releases a Pod that does not match its selector, and creates another.
	replacedOrphans int
	// whileOwnerTerminating counts the times that an object was created again while its owner had a deletionTimestamp.
	whileOwnerTerminating int
	scheduleEvidence
}

// observeCreate counts a create as one turn of a possible loop. Creates of the same name are counted together. So are creates of new names,
// if one line of code makes them for one owner.
func (j *Judge) observeCreate(e *Entry) {
	key := seriesKey{writer: writer{actor: e.Actor}, siblings: e.siblings}
	// If the name has existed before, count the create under that name. The exception is a create by a recreate loop that is already
	// reported or allowed. Such a loop may reuse a name now and then, for example one made from the time of day, and each reused name would
	// otherwise look like a new loop.
	if e.previous != nil && !j.series[key].isKnownRecreateLoop() {
		key = seriesKey{key: e.Key, writer: writer{actor: e.Actor}}
	}
	s := j.seriesOf(key)
	if s.creates == nil {
		s.creates = new(createHistory)
	}
	creates := s.creates
	e.object.createdBy, creates.usesGenerateName = s, e.After.GetGenerateName() != ""
	how := creates.compareWithLast(e)
	if creates.sinceNewHigh++; e.siblings.size.update(float64(e.siblings.live)) > 0 && s.siblings != nil {
		how.changeType, creates.sinceNewHigh = grew, 0
	}
	if last := creates.last; last == nil || !sameReconcile(last, e) {
		creates.reconciles++
	}
	if creates.failedPods++; creates.last == nil || e.Key.Kind.Kind != "Pod" || !HasFailed(creates.last.Latest()) {
		creates.failedPods = 0
	}
	if refusal := j.reconcilesOf(e.Origin).refusal; refusal != nil && creates.last != nil && refusal.sequence > creates.last.sequence &&
		refusal.Key.Kind == e.Key.Kind && refusal.Refusal.Reason == metav1.StatusReasonAlreadyExists {
		creates.collisions++
	}
	if e.by(trace.Candidate) && how.changeType == grew {
		j.step.lastObjectProgress = e.sequence
	}
	if creates.last != nil && ownerOf(e.After) != nil && !creates.last.object.gone && ownerOf(creates.last.Latest()) == nil {
		creates.replacedOrphans++
	}
	if e.ownerTerminating && e.previous != nil {
		creates.whileOwnerTerminating++
	}
	j.noteDuplicate(e, creates.last)
	j.discountIfAfterTouch(e, how.changeType != toEarlierValue)
	j.addTurn(s, e, how)
	j.updateScheduleEvidence(s, e)
	creates.last = e
}

func (s *series) isKnownRecreateLoop() bool {
	return s != nil && s.group != nil && s.group.isLoop() && s.group.root.findingType == reports.Recreate && s.group.root.firstSeries() == s
}

// compareWithLast says how a create request differs from the previous one: not at all, in a timestamp, in a rising counter, and so on. If
// several fields differ, it returns the difference that looks most like progress. For example, it prefers a rising counter to a new
// timestamp.
func (creates *createHistory) compareWithLast(e *Entry) valueChange {
	how := valueChange{changeType: toEarlierValue, timesSeen: creates.reconciles + 1, derived: true}
	if e.by(trace.Stock) || e.Asked == nil {
		how.derived = false
		return how // built-in controllers only copy the owner's spec, so there is nothing to compare
	}
	asked := fieldpath.Fields(e.Asked)
	var changes []fieldpath.Change
	if creates.asked != nil {
		changes = fieldpath.Diff(creates.asked, asked)
	}
	creates.asked, creates.varying = asked, nil
	changes = slices.DeleteFunc(changes, func(c fieldpath.Change) bool {
		return c.Path.Under("metadata", "ownerReferences") || creates.usesGenerateName && c.Path.Under("metadata", "name")
	})
	for _, c := range changes {
		own := creates.content.observe(c.Path.Stable(), c, e)
		if own.changeType > counterAdvanced {
			// A loop of creates counts as growing only if the number of objects rises. So a field that merely got longer or shorter is just
			// a new value.
			own.changeType = toNewValue
		}
		how.changeType, how.derived = max(how.changeType, own.changeType), how.derived && own.derived
		if !c.Path.Under("metadata", "name") && len(creates.varying) < maxKeptChanges {
			creates.varying = addPath(creates.varying, c.Path.Stable())
		}
	}
	how.derived = how.derived && len(changes) > 0
	return how
}

func (j *Judge) observeDelete(e *Entry) {
	if s := e.object.createdBy; s != nil {
		j.observeRemoval(s, e)
	}
	if !e.startsDeletion() {
		return
	}
	if s := e.object.createdBy; s != nil {
		e.series, s.writes = append(e.series, s), slicesx.AppendBounded(s.writes, e, keptWrites)
	}
	fewer := e.siblings == nil || e.siblings.size.update(float64(e.siblings.live)) < 0
	// A delete that takes the number of objects to a new low is a sign of finite work, such as a scale-down. That does not hold if the
	// deleted object, or its owner, keeps being recreated.
	if createdBy := e.object.createdBy; fewer && e.by(trace.Candidate) && !e.object.owner.keepsBeingRecreated() &&
		(createdBy == nil || createdBy.siblings != nil) {
		j.step.progressCount++
		j.step.lastObjectProgress = e.sequence
	}
	if e.by(trace.Candidate) {
		j.noteRolloutProgress(e)
	}
}

// rolloutKey identifies a line of code that updates or deletes objects of one kind, as a rolling restart of Pods does.
type rolloutKey struct {
	actor trace.Actor
	site  trace.Site
	verb  trace.Verb
	kind  schema.GroupKind
}

// noteRolloutProgress recognises a controller that updates or deletes existing objects one by one, as in a rolling restart of Pods. Each
// such write counts as progress, and not as a loop, because the controller will run out of objects.
func (j *Judge) noteRolloutProgress(e *Entry) {
	// The rollout starts with the first such write from this line of code. Only objects created before that start count.
	key := rolloutKey{e.Actor, e.Site, e.Verb, e.Key.Kind}
	if j.step.rolloutStarts[key] == 0 {
		j.step.rolloutStarts[key] = e.sequence
	} else if e.object.createdAt < j.step.rolloutStarts[key] {
		j.step.progressCount++
	}
}

// noteDuplicate adds a note to the report if a reconcile creates a second copy of an object with generateName while faults, such as a stale
// cache, are being injected. That happens when the first copy is not in the controller's cache yet.
func (j *Judge) noteDuplicate(e, sibling *Entry) {
	if e.Period == trace.Disturbed && e.by(trace.Candidate) && sibling != nil && !sibling.object.gone && !sameReconcile(sibling, e) &&
		e.object.createdBy.creates.usesGenerateName && len(e.object.createdBy.creates.varying) == 0 {
		j.note(Note{Topic: Duplicate, Entry: e})
	}
}
