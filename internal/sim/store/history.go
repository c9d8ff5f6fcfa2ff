package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxHistoryLength is how many changes the history keeps. It keeps fewer if they would exceed MaxBufferedBytes.
const maxHistoryLength = 4096

// history holds the store's latest changes, oldest first, so that a watch or a list can start from an earlier resourceVersion.
type history struct {
	changes     []Change
	memoryBytes int
	// lastDropped holds, for each kind, the revision of the newest change that was dropped from the
	// history. Tracking it by kind stops a busy kind from expiring the watches of other kinds.
	lastDropped map[schema.GroupKind]uint64
}

func (h *history) add(change Change) {
	h.changes = append(h.changes, change)
	h.memoryBytes += change.MemoryBytes()
	for len(h.changes) > maxHistoryLength || h.memoryBytes > MaxBufferedBytes {
		oldest := h.changes[0]
		h.markDropped(oldest.Key.Kind, oldest.Revision)
		h.memoryBytes -= oldest.MemoryBytes()
		h.changes[0] = Change{}
		h.changes = h.changes[1:]
	}
}

func (h *history) markDropped(kind schema.GroupKind, revision uint64) {
	if h.lastDropped == nil {
		h.lastDropped = map[schema.GroupKind]uint64{}
	}
	h.lastDropped[kind] = max(h.lastDropped[kind], revision)
}

// DropHistory expires a kind's past changes, so that no watch or list of the kind can start from an earlier revision.
func (s *Store) DropHistory(kind schema.GroupKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.markDropped(kind, s.revision)
}

func (h *history) since(kind schema.GroupKind, revision uint64) ([]Change, bool) {
	if revision < h.lastDropped[kind] {
		return nil, false
	}
	var changes []Change
	for _, change := range h.changes {
		if change.Revision > revision && change.Key.Kind == kind {
			changes = append(changes, change)
		}
	}
	return changes, true
}

// ChangesSince returns a kind's changes after a revision, oldest first. It reports false if the history no longer has them all.
func (s *Store) ChangesSince(kind schema.GroupKind, revision uint64) ([]Change, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.history.since(kind, revision)
}

// EntriesAt returns a kind's entries as they were at an earlier revision, in all namespaces if
// namespace is empty. It reports false if the history no longer goes back that far.
func (s *Store) EntriesAt(kind schema.GroupKind, namespace string, revision uint64) ([]*Entry, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	changes, ok := s.history.since(kind, revision)
	if !ok {
		return nil, false
	}
	entries := slices.Clone(s.byKind[kind])
	for _, change := range slices.Backward(changes) {
		entries, _ = entries.set(change.Key, change.Old)
	}
	return entries.inNamespace(namespace), true
}
