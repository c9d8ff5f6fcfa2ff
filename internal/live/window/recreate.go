package window

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/reports"
)

const (
	// An object that is deleted within shortLifetime of its create is too short-lived to be normal scheduled work.
	shortLifetime = 10 * time.Second
	// If a Secret or similar object is replaced at intervals longer than minRotationPeriod, that may be a credential rotation and not
	// a loop.
	minRotationPeriod = 15 * time.Minute
	// Objects with generated names that live longer than minWorkerLifetime may be one-off workers, such as CI runner Pods. Replacing
	// those is normal.
	minWorkerLifetime = 2 * time.Minute
	// maxFiniteWork is how long legitimate work, such as a large rollout, is assumed to write without a pause. Writes that go on for
	// longer may be a loop.
	maxFiniteWork = 10 * time.Minute
)

func (l *lifetime) length() time.Duration { return l.delete.at.Sub(l.create.at) }

// isReplacedSoon reports whether the object was soon replaced: it was missing
// for about as long as it had existed, or less.
func (l *lifetime) isReplacedSoon() bool {
	return l.replacedAt.Sub(l.goneAt) <= max(minHeartbeatPeriod, l.goneAt.Sub(l.create.at)*5/4)
}

func (l *lifetime) isReplacedAtOnce() bool { return l.replacedAt.Sub(l.goneAt) <= maxReactionTime }

// hasFinished reports whether the object, such as a Pod or Job, had completed or failed when it was deleted.
func (l *lifetime) hasFinished() bool {
	// An audit log without request bodies does not show a Pod's phase. But when a running Pod is deleted, the kubelet sends a second delete
	// request. So a Pod that was bound to a Node and got no second delete must have finished.
	return l.completion != unfinished || l.contentHash == 0 && l.bound && !l.kubeletConfirmed
}

func (l *lifetime) isDeletedByOtherClient() bool {
	return l.delete.by.Client != "" && l.delete.by.Client != l.create.by.Client
}

// hasExpired reports whether Kubernetes deleted the object because it had finished, by a TTL or
// by Pod garbage collection.
func (l *lifetime) hasExpired() bool {
	return l.delete.by.Name == "ttl-after-finished-controller" || l.delete.by.Name == "pod-garbage-collector"
}

// detectRecreate looks for evidence that an object is deleted and replaced by an equal one
// again and again, under one name or under generated ones.
func (j *Judge) detectRecreate(o *objectHistory) *proof {
	lifetimes := slicesx.Tail(slicesx.Filter(o.lifetimes, func(l *lifetime) bool { return !l.replacedAt.IsZero() }), maxKeptLifetimes)
	if len(lifetimes) < fewTurns-2 {
		return nil
	}
	creates := mapSlice(lifetimes, func(l *lifetime) *pastWrite { return l.create })
	slices.SortFunc(creates, byTime)
	switch {
	case periodOf(creates) >= maintenancePeriod, mostFollowParentEdit(lifetimes, func(l *lifetime) bool { return l.create.followsParentEdit || l.delete.followsParentEdit }):
		return nil
	case slicesx.Most(lifetimes, func(l *lifetime) bool { return l.create.by.isStock() && l.delete.by.isStock() }):
		return nil // Kubernetes' own controllers both create and delete the objects, as in scaling, which is not a loop
	case slicesx.Last(lifetimes).create.by.isStock() && contentsDiffer(lifetimes):
		return nil // a built-in controller creates each object with new contents, so these are rollouts of a changing spec
	}
	judge := o.isRecreateLoop
	if o.isGroup() {
		judge = o.isGroupRecreateLoop
	}
	proven, doubt := judge(lifetimes, creates)
	if !proven && doubt == "" {
		return nil
	}
	if outside := j.outsideCause(o, lifetimes, creates); outside != "" {
		doubt = outside
	}
	last := slicesx.Last(lifetimes)
	p := &proof{findingType: reports.Recreate, turns: creates, cycle: []*pastWrite{last.create, last.delete}, lifetimes: lifetimes, doubt: doubt}
	for _, l := range lifetimes {
		p.writes = append(p.writes, l.create, l.delete)
	}
	p.evidence = fmt.Sprintf("each is deleted at the age of %s, and replaced %s after it is gone", roundDuration(median(mapSlice(lifetimes, (*lifetime).length))),
		roundDuration(median(mapSlice(lifetimes, func(l *lifetime) time.Duration { return l.replacedAt.Sub(l.goneAt) }))))
	return p
}

// outsideCause names something other than a loop that would replace the objects in this way, or returns "".
func (j *Judge) outsideCause(o *objectHistory, lifetimes []*lifetime, creates []*pastWrite) string {
	byOtherClient := slicesx.Most(lifetimes, (*lifetime).isDeletedByOtherClient)
	switch {
	case areScripted(mapSlice(lifetimes, func(l *lifetime) *pastWrite { return l.delete })), !byOtherClient && areScripted(creates):
		return "a script on a schedule does that"
	case byOtherClient || slicesx.Most(lifetimes, func(l *lifetime) bool { return l.length() < shortLifetime }):
	case o.resource == namespaces:
		return "tests that each begin with a fresh namespace do that"
	case !slicesx.Most(lifetimes, (*lifetime).isReplacedAtOnce) && j.schedules.coincideWith(o.cluster, creates):
		return "it keeps time with the runs of a CronJob"
	}
	return ""
}

// contentsDiffer reports whether the objects are known to be created with different contents.
func contentsDiffer(lifetimes []*lifetime) bool {
	contents := mapSlice(lifetimes, func(l *lifetime) uint64 { return l.contentHash })
	return 2*len(slices.Compact(contents)) > len(lifetimes)+1
}

const tooFewTurns = "the window has too few turns to tell"

func (o *objectHistory) isRecreateLoop(lifetimes []*lifetime, creates []*pastWrite) (proven bool, doubt string) {
	short, replacedSoon := nearlyAll(lifetimes, func(l *lifetime) bool { return l.length() < shortLifetime }), 4*slicesx.Count(lifetimes, (*lifetime).isReplacedSoon) >= 3*len(lifetimes)
	steady, newContents := isSteady(gapsOf(creates)), contentsDiffer(lifetimes)
	enough := len(lifetimes) >= someTurns || !short && len(lifetimes) >= fewTurns
	switch expired := slicesx.Most(lifetimes, (*lifetime).hasExpired); {
	case expired || slicesx.Most(lifetimes, (*lifetime).hasFinished):
		// It is normal to rerun a finished Job or Pod on a schedule. Report a loop only if an identical one is created right after
		// each deletion, which shows that the deletion triggers the rerun.
		rerun := expired || short && (o.resource != pods || slicesx.Most(lifetimes, func(l *lifetime) bool { return l.completion == failed }))
		return enough && rerun && !newContents && nearlyAll(lifetimes, (*lifetime).isReplacedAtOnce), ""
	case short && replacedSoon:
	case short && steady && !newContents && (nearlyAll(lifetimes, (*lifetime).isDeletedByOtherClient) || slicesx.Last(lifetimes).owned):
		// This is a loop even though the replacement is slow: a controller recreates the object on a timer, and each time it is
		// deleted within seconds.
	case !replacedSoon:
		return false, doubtIf(steady && len(lifetimes) >= someTurns, "a probe does that too")
	case newContents:
		return false, doubtIf(steady && len(lifetimes) >= someTurns, "each has new contents, as in a rollout or a rotation")
	case slicesx.Last(lifetimes).contentHash == 0 && o.resource != pods && o.resource.Group != "apps" && periodOf(creates) > minRotationPeriod:
		return false, doubtIf(steady && enough, "without bodies, a rotation looks the same")
	case len(lifetimes) >= someTurns && nearlyAll(lifetimes, func(l *lifetime) bool { return l.length() < minWorkerLifetime/2 }):
		// Many objects in a row that each lived under a minute are a loop, even if their lifetimes vary a lot. This case is empty on
		// purpose: without it, the next case would put the varying lifetimes down to outside events.
	case !isSteady(mapSlice(lifetimes, (*lifetime).length)) && len(lifetimes) >= fewTurns:
		return false, doubtIf(len(lifetimes) >= someTurns, "its pace is uneven, as if outside events set it")
	}
	return enough, doubtIf(!enough, tooFewTurns)
}

// isGroupRecreateLoop reports whether objects with generated names, such as "web-*", are being deleted and replaced in a loop. It
// needs more evidence than isRecreateLoop, because one-off workers such as CI runner Pods also come and go under such names.
func (o *objectHistory) isGroupRecreateLoop(lifetimes []*lifetime, creates []*pastWrite) (proven bool, doubt string) {
	lengths := mapSlice(lifetimes, (*lifetime).length)
	span := slicesx.Last(creates).at.Sub(creates[0].at)
	if len(lifetimes) < someTurns || contentsDiffer(lifetimes) || !nearlyAll(lifetimes, (*lifetime).isReplacedAtOnce) || !nearlyAll(lifetimes, (*lifetime).isReplacedSoon) ||
		slicesx.Most(lifetimes, (*lifetime).hasFinished) || slicesx.Most(lifetimes, (*lifetime).hasExpired) || span < median(lengths)/2 {
		return false, ""
	}
	short, byOtherClient := nearlyAll(lengths, func(d time.Duration) bool { return d < shortLifetime }), nearlyAll(lifetimes, (*lifetime).isDeletedByOtherClient)
	if !short && !areNearMedian(lengths, 1.25) {
		return false, ""
	}
	if last := slicesx.Last(lifetimes); last.contentHash != 0 && (median(lengths) <= minWorkerLifetime || byOtherClient) || byOtherClient && last.create.by.isStock() {
		return true, ""
	}
	if median(lengths) < minHeartbeatPeriod && slicesx.Last(lifetimes).delete.at.Sub(o.shortLivedSince) >= maxFiniteWork {
		return true, "" // objects that live for under a second cannot be doing useful work
	}
	return false, "workers that each do one job look the same"
}

func doubtIf(worthSaying bool, doubt string) string {
	if worthSaying {
		return doubt
	}
	return ""
}

func byTime(a, b *pastWrite) int { return a.at.Compare(b.at) }
