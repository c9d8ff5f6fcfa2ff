package apiserver

import (
	"bytes"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/removed"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Many operators send the same update, patch or apply in every reconcile, and it changes nothing. This file makes those no-op
// requests cheap, by caching the results of decoding, defaulting and validation with the stored object. Admission is
// never cached, since a webhook may read other objects, the clock or a random number.

// maxNoOps is how many different no-op requests are cached for one stored object.
const maxNoOps = 8

// requestOptions is everything about a write request, except its body, that can affect its result.
type requestOptions struct {
	endpoint                                     *endpoint
	removedVersion                               *removed.Version
	patchType                                    types.PatchType
	media, subresource, manager, fieldValidation string
	force, dryRun                                bool
}

// noOpRequest is an update, patch or apply that left the stored object unchanged.
type noOpRequest struct {
	requestOptions
	body []byte
	time metav1.Time
	// snapshots are copies of the object after defaulting and the other stages of the write, for a repeat of the request to reuse.
	// A default could depend on the clock, so snapshots stays nil until the request has been a no-op twice, at different times.
	snapshots *pipelineSnapshots
}

// pipelineSnapshots are copies of an object at several points of an update. They are
// reused when the same no-op request comes again, and never changed.
type pipelineSnapshots struct {
	asked client.Object
	// beforeMutation and afterMutation are the input and output of mutating
	// admission. beforeValidation is the input of validating admission.
	beforeMutation, afterMutation, beforeValidation pipelineSnapshot
	stages                                          []trace.Stage
}

// pipelineSnapshot is a copy of the object partway through a write. stageCount is how many
// changes to the object, such as defaulting, the write had recorded at that point.
type pipelineSnapshot struct {
	object     client.Object
	stageCount int
}

// noOpCache holds the latest requests that left one stored object unchanged.
type noOpCache struct {
	mu       sync.Mutex
	requests []noOpRequest
}

func noOpCacheOf(entry *store.Entry) *noOpCache {
	type key struct{}
	n, _ := store.Cached(entry, key{}, func() (*noOpCache, error) { return new(noOpCache), nil })
	return n
}

func (n noOpRequest) sameRequest(other noOpRequest) bool {
	return n.requestOptions == other.requestOptions && bytes.Equal(n.body, other.body)
}

func (n *noOpCache) find(request noOpRequest) (noOpRequest, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.requests, request.sameRequest); i >= 0 {
		return n.requests[i], true
	}
	return noOpRequest{}, false
}

func (n *noOpCache) add(request noOpRequest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.requests = append(slices.DeleteFunc(n.requests, request.sameRequest), request)
	n.requests = n.requests[max(len(n.requests)-maxNoOps, 0):]
}

// runWithNoOpCache calls attempt to run an update, patch or apply. If the same request is
// cached as a no-op for this stored object, it calls the cheaper replayNoOp instead.
func (w *write) runWithNoOpCache(media string, body []byte, attempt func() error) error {
	// Cache nothing if the object does not exist, or needs a conversion webhook. A
	// webhook is the user's code, and may answer differently each time.
	if w.oldEntry == nil || w.endpoint != w.endpoint.storage && w.endpoint.convertsByWebhook() {
		return attempt()
	}
	request := noOpRequest{requestOptions: requestOptions{w.endpoint, w.removedVersion, w.patchType, media, w.subresource, w.manager, w.fieldValidation, w.force, w.dryRun}, body: body, time: now()}
	cache := noOpCacheOf(w.oldEntry)
	earlier, seen := cache.find(request)
	if earlier.snapshots != nil {
		return w.replayNoOp(earlier)
	}
	if seen && !earlier.time.Equal(&request.time) {
		w.noOpSnapshots = new(pipelineSnapshots)
	}
	warnings := len(w.warnings)
	err := attempt()
	// Cache the request only if it stored nothing and raised no warnings, since replayNoOp would not repeat the warnings.
	if err == nil && w.entry == w.oldEntry && len(w.warnings) == warnings {
		if request.snapshots = w.noOpSnapshots; w.noOpSnapshots != nil {
			w.noOpSnapshots.asked, w.noOpSnapshots.stages = w.record.Asked, w.record.Stages
		}
		cache.add(request)
	}
	return err
}

func (w *write) newPipelineSnapshot() pipelineSnapshot {
	return pipelineSnapshot{clone(w.object), len(w.record.Stages)}
}

// replayNoOp answers a repeat of a request that changed nothing before. It runs admission again, but reuses the earlier results
// of defaulting and validation. If mutating admission now gives a different object, the write continues as a normal update.
func (w *write) replayNoOp(earlier noOpRequest) error {
	s := earlier.snapshots
	w.record.Asked, w.record.Stages = s.asked, slices.Clone(s.stages[:s.beforeMutation.stageCount])
	w.object, w.snapshot = clone(s.beforeMutation.object), s.beforeMutation.object
	if err := w.admitUpdate(); err != nil {
		return err
	}
	if !sameWhenStored(w.object, s.afterMutation.object) {
		w.renewManagedFieldsTimes(earlier.time.Time)
		return w.finishUpdate()
	}
	w.record.Stages = append(w.record.Stages, s.stages[s.afterMutation.stageCount:]...)
	overwrite(w.object, clone(s.beforeValidation.object))
	if err := w.runValidators(); err != nil {
		return err
	}
	return w.finishUnchanged()
}

// renewManagedFieldsTimes brings the managedFields of an object from the no-op cache up to date. Timestamps that the cached request
// set are changed to the current time. The parameter earlier is when the cached request was made.
func (w *write) renewManagedFieldsTimes(earlier time.Time) {
	entries := w.object.GetManagedFields()
	for i, entry := range entries {
		if entry.Time != nil && !entry.Time.Time.Before(earlier) {
			entries[i].Time = new(now())
		}
	}
	w.object.SetManagedFields(entries)
}
