// Package store holds immutable Kubernetes objects and their recent changes. The caller picks the
// revisions, so a Store can back the simulated API server or hold copies from a real one.
package store

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Store holds a cluster's objects in memory. It implements controller.Reader, and is safe for concurrent use.
type Store struct {
	mu                sync.RWMutex
	kinds             []controller.KindInfo
	byKind            map[schema.GroupKind]sortedEntries
	dependentsByOwner map[types.UID]map[trace.Key]*Entry
	revision          uint64
	history           history
}

// New returns an empty Store.
func New() *Store {
	return &Store{byKind: map[schema.GroupKind]sortedEntries{}, dependentsByOwner: map[types.UID]map[trace.Key]*Entry{}}
}

// SetKinds replaces the list of kinds that [Store.Kinds] returns, as is needed when a CRD is added or removed.
func (s *Store) SetKinds(kinds []controller.KindInfo) {
	sorted := slices.Clone(kinds)
	slices.SortFunc(sorted, func(a, b controller.KindInfo) int {
		return compareKinds(a.Kind.GroupKind(), b.Kind.GroupKind())
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kinds = sorted
}

// Kinds lists every kind that is served and stored.
func (s *Store) Kinds() []controller.KindInfo {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.kinds)
}

// Revision returns the revision of the latest change to the store.
func (s *Store) Revision() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision
}

// Put stores an entry, and replaces any existing entry with the same key.
func (s *Store) Put(entry *Entry) Change {
	entry.memoryBytes = estimateBytes(entry)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.apply(entry.Key, entry, entry.Revision)
}

// Remove deletes the object with the given key, and reports whether it existed.
func (s *Store) Remove(key trace.Key, revision uint64) (Change, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := s.byKind[key.Kind].find(key); !found {
		return Change{}, false
	}
	return s.apply(key, nil, revision), true
}

func (s *Store) apply(key trace.Key, entry *Entry, revision uint64) Change {
	change := Change{Key: key, New: entry, Revision: revision}
	s.byKind[key.Kind], change.Old = s.byKind[key.Kind].set(key, entry)
	s.indexOwners(change)
	s.revision = max(s.revision, revision)
	s.history.add(change)
	return change
}

func (s *Store) indexOwners(change Change) {
	if change.Old != nil {
		for _, owner := range change.Old.Object.GetOwnerReferences() {
			delete(s.dependentsByOwner[owner.UID], change.Key)
			if len(s.dependentsByOwner[owner.UID]) == 0 {
				delete(s.dependentsByOwner, owner.UID)
			}
		}
	}
	if change.New != nil {
		for _, owner := range change.New.Object.GetOwnerReferences() {
			if s.dependentsByOwner[owner.UID] == nil {
				s.dependentsByOwner[owner.UID] = map[trace.Key]*Entry{}
			}
			s.dependentsByOwner[owner.UID][change.Key] = change.New
		}
	}
}

// Entry returns an object's current entry, or nil if there is no such object.
func (s *Store) Entry(key trace.Key) *Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	entries := s.byKind[key.Kind]
	if i, found := entries.find(key); found {
		return entries[i]
	}
	return nil
}

// Entries returns a kind's sorted entries, and the store's revision at that
// moment. It covers all namespaces if namespace is empty.
func (s *Store) Entries(kind schema.GroupKind, namespace string) ([]*Entry, uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.byKind[kind].inNamespace(namespace)), s.revision
}

// Count returns how many objects of a kind there are.
func (s *Store) Count(kind schema.GroupKind) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.byKind[kind])
}

// Get returns a stored object, or nil.
func (s *Store) Get(kind schema.GroupKind, namespace, name string) client.Object {
	if entry := s.Entry(trace.Key{Kind: kind, Namespace: namespace, Name: name}); entry != nil {
		return entry.Object
	}
	return nil
}

// List returns a kind's objects in a namespace, or in all if namespace is empty.
func (s *Store) List(kind schema.GroupKind, namespace string) []client.Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return objectsOf(s.byKind[kind].inNamespace(namespace))
}

// Dependents lists the objects with an ownerReference to the UID.
func (s *Store) Dependents(owner types.UID) []client.Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return objectsOf(slices.SortedFunc(maps.Values(s.dependentsByOwner[owner]), func(a, b *Entry) int {
		return cmp.Or(compareKinds(a.Key.Kind, b.Key.Kind), ComparePaths(a.Key, b.Key))
	}))
}

func objectsOf(entries []*Entry) []client.Object {
	if len(entries) == 0 {
		return nil
	}
	objects := make([]client.Object, len(entries))
	for i, entry := range entries {
		objects[i] = entry.Object
	}
	return objects
}

func compareKinds(a, b schema.GroupKind) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
}

// ComparePaths orders the keys of one kind by "namespace/name", which is the order of a Kubernetes list.
func ComparePaths(a, b trace.Key) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace+"/", b.Namespace+"/")
	}
	return cmp.Compare(a.Name, b.Name)
}

// sortedEntries holds the entries of one kind, sorted by namespace and name.
type sortedEntries []*Entry

func (s sortedEntries) find(key trace.Key) (int, bool) {
	return slices.BinarySearchFunc(s, key, func(entry *Entry, key trace.Key) int { return ComparePaths(entry.Key, key) })
}

func (s sortedEntries) inNamespace(namespace string) sortedEntries {
	if namespace == "" {
		return s
	}
	first, _ := s.find(trace.Key{Namespace: namespace})
	rest := s[first:]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].Key.Namespace != namespace })]
}

// set stores entry under key, or removes the key if entry is nil. old is the entry that was there before, or nil.
func (s sortedEntries) set(key trace.Key, entry *Entry) (updated sortedEntries, old *Entry) {
	i, found := s.find(key)
	switch {
	case found && entry != nil:
		old, s[i] = s[i], entry
	case found:
		old = s[i]
		s = slices.Delete(s, i, i+1)
	case entry != nil:
		s = slices.Insert(s, i, entry)
	}
	return s, old
}
