package window

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	// A writeLog keeps maxKeptWrites writes, and the bodies of only the last maxKeptBodies, which a report shows.
	maxKeptWrites, maxKeptBodies = 64, 6
	// Once a writeLog is long, it is checked for loops only once in this many writes.
	checkEvery = 8
)

// objectHistory is the history of one object name, or of a group: the objects with generated names that one owner
// has.
type objectHistory struct {
	key
	lastSeen time.Time
	// body is the object as last seen. bodyFromRequests is whether it was inferred from requests, because the log has
	// no responses.
	body             []byte
	bodyFromRequests bool
	owner            ownerRef
	// current is the object's latest lifetime, and lifetimes are those that have ended.
	current   *lifetime
	lifetimes []*lifetime
	// shortLivedSince is the time since which every object of this name has been deleted within seconds
	// (maxReactionTime) of its create, and recreated as quickly.
	shortLivedSince time.Time
	// updates has the writes outside the status subresource, and noOps those that are known to have stored nothing.
	// Each log begins with a write by someone other than Kubernetes, whose controllers only react.
	updates, statusUpdates, noOps writeLog
	lastStatusUpdate              time.Time
	refusals                      []*refusedWrites
	// creates is set only if this stands for all of a resource's objects in a namespace, and revisions only if it
	// stands for one owner's ReplicaSets or ControllerRevisions.
	creates   *createTracker
	revisions *revisionSeries

	historyBytes, bodyBytes int
}

// ownerRef is an object's controller, or else its first owner.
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
	// edits are the fields that the write changed. They are known only if editsKnown is set, which takes the object's
	// bodies before and after the write.
	edits []fieldEdit
	// sentVersionHash is a digest of the resourceVersion that an update was based on, or 0.
	sentVersionHash uint64
	editsKnown      bool
	// followsParentEdit marks a write that reacts to someone else's edit of the object's parent, as in a rollout.
	followsParentEdit bool
	// followsConfigChange marks a write that comes shortly after a write to a Secret or a ConfigMap in its namespace.
	followsConfigChange bool
	// mutated is whether a webhook changed the object. isScale and isStatus say which subresource the write went to.
	mutated, isScale, isStatus bool
	// bodies is kept only for the latest writes, and is dropped from those too when memory is short.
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
	l.writes, l.count = appendBounded(l.writes, pw, maxKeptWrites), l.count+1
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
	return lastOf(l.writes).at
}

// appendBounded appends an item, and keeps only the last n.
func appendBounded[T any](items []T, item T, n int) []T {
	if len(items) >= n {
		items = slices.Delete(items, 0, len(items)-n+1)
	}
	return append(items, item)
}

func tail[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

func lastOf[T any](items []T) T { return items[len(items)-1] }

func count[T any](items []T, holds func(T) bool) (n int) {
	for _, item := range items {
		if holds(item) {
			n++
		}
	}
	return n
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func mapSlice[T, U any](items []T, to func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = to(item)
	}
	return results
}

func most[T any](items []T, holds func(T) bool) bool { return 2*count(items, holds) > len(items) }

// nearlyAll reports whether at least nine items in ten pass. That allows for the odd exception, such
// as a controller's restart.
func nearlyAll[T any](items []T, holds func(T) bool) bool {
	return len(items) > 0 && 10*count(items, holds) >= 9*len(items)
}
