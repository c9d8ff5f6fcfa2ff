package store

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// Entry is one revision of one stored object. Neither the entry nor its object may be changed.
type Entry struct {
	Key      trace.Key
	Object   client.Object
	Revision uint64
	// Size is the number of bytes that etcd would hold for the object, or 0 if that is unknown.
	Size int
	// DefaultedOnRead is set if a real API server would store this object without some default, and add the default on each read. An
	// example is a new PersistentVolumeClaim's status.phase. Sending the object back unchanged then stores the default, which raises the
	// resourceVersion.
	DefaultedOnRead bool

	// memoryBytes estimates how much memory the entry uses. Store.Put sets it.
	memoryBytes int

	mu    sync.Mutex
	cache []cachedValue
}

type cachedValue struct{ key, value any }

// Cached returns a value derived from an entry, such as its JSON. It calls compute on first use,
// and caches the result on the entry under key. No lock is held while compute runs.
func Cached[K comparable, V any](entry *Entry, key K, compute func() (V, error)) (V, error) {
	entry.mu.Lock()
	memos := entry.cache
	entry.mu.Unlock()
	for _, m := range memos {
		if known, ok := m.key.(K); ok && known == key {
			return m.value.(V), nil
		}
	}
	value, err := compute()
	if err == nil {
		entry.mu.Lock()
		entry.cache = append(entry.cache, cachedValue{key, value})
		entry.mu.Unlock()
	}
	return value, err
}

// Change is the creation, update or removal of one stored object. Old is nil for a create, and New is nil for a removal.
type Change struct {
	Key      trace.Key
	Old, New *Entry
	Revision uint64
	// WriteRevision links two changes that one request made. For example, a delete may set a Pod's deletionTimestamp and then remove the
	// Pod. The trace records the request under the second change's revision, so the first change holds that revision here.
	WriteRevision uint64
}

// MaxBufferedBytes limits the memory of a store's history of changes, and of the events queued for one watch.
const MaxBufferedBytes = 64 << 20

// MemoryBytes estimates how much memory stays in use while the change is kept in a history or a watch's queue.
func (c Change) MemoryBytes() int {
	const overhead = 1 << 10
	if c.New != nil {
		return overhead + c.New.memoryBytes
	}
	return overhead + c.Old.memoryBytes
}

// estimateBytes estimates how much memory an entry uses. It doubles the object's
// size, to allow for the encodings that are cached on the entry.
func estimateBytes(entry *Entry) int {
	size := entry.Size
	switch object := entry.Object.(type) {
	case runtime.Unstructured:
		size = estimateUnstructuredBytes(object.UnstructuredContent())
	case interface{ Size() int }:
		if size == 0 {
			size = object.Size()
		}
	}
	return 2 * size
}

// estimateUnstructuredBytes estimates how much memory a decoded JSON value uses.
// A value with many small maps uses far more than its JSON text.
func estimateUnstructuredBytes(value any) int {
	const header, smallMap = 32, 336
	size := header
	switch v := value.(type) {
	case string:
		size += len(v)
	case []any:
		for _, item := range v {
			size += estimateUnstructuredBytes(item)
		}
	case map[string]any:
		size += smallMap
		for key, field := range v {
			size += header + len(key) + estimateUnstructuredBytes(field)
		}
	}
	return size
}
