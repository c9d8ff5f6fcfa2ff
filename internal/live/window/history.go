package window

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// A writeLog keeps an object's last maxKeptWrites writes. Only the last maxKeptBodies of them keep their JSON, which is needed to
	// show them in a report.
	maxKeptWrites, maxKeptBodies = 64, 6
	// checkEvery saves time on an object that is written often. After its first few dozen writes, the check for loops runs only once in
	// every 8 writes.
	checkEvery = 8
)

// objectHistory holds the recent writes to the object with one name, even if that object is deleted and recreated. Objects with generated
// names also share a history for their name pattern: "web-*" covers Pods web-x7k2p and web-9fz4q.
type objectHistory struct {
	key
	lastSeen time.Time
	// body is the object's JSON as last seen. bodyFromRequests is whether that JSON was pieced together from request bodies, because
	// the audit log has no responses.
	body             []byte
	bodyFromRequests bool
	owner            ownerRef
	// A lifetime runs from an object's create to its delete. current is the latest one for this name, and lifetimes are those that
	// have ended.
	current   *lifetime
	lifetimes []*lifetime
	// shortLivedSince is when the current series of rapid recreates began. In such a series, each object is deleted within
	// maxReactionTime of its create, and replaced just as quickly.
	shortLivedSince time.Time
	// updates holds the writes that changed the object, other than through /status. statusUpdates holds those through /status, and noOps
	// those that stored nothing. Kubernetes' own controllers only react to others, so recording starts at another client's first write.
	updates, statusUpdates, noOps writeLog
	lastStatusUpdate              time.Time
	refusals                      []*refusedWrites
	// creates is set only in the history that stands for a whole resource in a namespace, such as all its Pods. revisions is set only in
	// the history that stands for all the ReplicaSets or ControllerRevisions of one owner.
	creates   *createTracker
	revisions *revisionSeries

	historyBytes, bodyBytes int
}

// ownerRef is the kind and name in an object's controller ownerReference, or in its first ownerReference if it has no controller.
type ownerRef struct{ kind, name string }

func ownerOf(body []byte) ownerRef {
	references := decodeAt[[]metav1.OwnerReference](body, "metadata", "ownerReferences")
	if len(references) == 0 {
		return ownerRef{}
	}
	first := references[max(slices.IndexFunc(references, func(r metav1.OwnerReference) bool { return r.Controller != nil && *r.Controller }), 0)]
	return ownerRef{first.Kind, first.Name}
}

// pastWrite is what an object's history keeps of one write.
type pastWrite struct {
	at   time.Time
	by   *writer
	verb trace.Verb
	// edits are the fields that the write changed. They are valid only if editsKnown is set, which requires the object's JSON from
	// both before and after the write.
	edits []fieldEdit
	// sentVersionHash is a digest of the resourceVersion that an update was based on, or 0.
	sentVersionHash uint64
	editsKnown      bool
	// followsParentEdit marks a write that came just after someone else edited the object's parent, such as its owner. Such a write
	// probably carries out that edit, as in a rollout, and so is no evidence of a loop.
	followsParentEdit bool
	// followsConfigChange is whether a Secret or ConfigMap in the object's namespace changed shortly before this write. New configuration
	// may then explain the write.
	followsConfigChange bool
	// mutated is whether a webhook changed the object. isScale and isStatus say which subresource the write went to.
	mutated, isScale, isStatus bool
	// bodies holds the request, and the object's JSON before and after it. To save memory, it is set to nil once the write is no longer
	// among the object's latest few, or sooner if memory is short.
	bodies *writeBodies
}

type writeBodies struct {
	*Write
	before, after []byte
}

func (pw *pastWrite) bodyBytes() int {
	if pw == nil || pw.bodies == nil {
		return 0
	}
	return writeBodiesSize + len(pw.bodies.Request) + max(len(pw.bodies.after), len(pw.bodies.before))
}

// writeLog is the latest writes of one sort to an object, such as its status updates.
type writeLog struct {
	writes []*pastWrite
	count  int
	burst  burst
}

func (l *writeLog) add(pw *pastWrite) {
	l.writes, l.count = slicesx.AppendBounded(l.writes, pw, maxKeptWrites), l.count+1
	if old := len(l.writes) - 1 - maxKeptBodies; old >= 0 {
		l.writes[old].bodies = nil
	}
}

func (l *writeLog) isCheckDue() bool {
	return l.count >= fewTurns && (l.count <= 3*checkEvery || l.count%checkEvery == 0)
}

func (l *writeLog) lastTime() time.Time {
	if len(l.writes) == 0 {
		return time.Time{}
	}
	return slicesx.Last(l.writes).at
}

func mapSlice[T, U any](items []T, to func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = to(item)
	}
	return results
}

// nearlyAll reports whether at least 90% of the items meet the condition. It tolerates a few exceptions, such as a write that is late
// because its controller restarted.
func nearlyAll[T any](items []T, holds func(T) bool) bool {
	return len(items) > 0 && 10*slicesx.Count(items, holds) >= 9*len(items)
}
