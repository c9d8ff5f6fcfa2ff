package window

import (
	"maps"
	"slices"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

const (
	// defaultMemoryLimit is roughly how many bytes the records of past writes may take. The JSON bodies kept with them have a separate
	// limit of the same size.
	defaultMemoryLimit = 64 << 20
	// These are the rough sizes in bytes of the structs objectHistory, pastWrite, fieldEdit and writeBodies, without the JSON that they
	// point to. They are used to estimate memory use.
	objectSize, writeSize, editSize, writeBodiesSize = 700, 112, 96, 600
	// maxTableEntries limits the size of each of the Judge's lookup maps, such as Judge.writers.
	maxTableEntries = 1 << 14
)

// memoryUsage holds two estimates, in bytes. The histories field measures the records of past writes, and the bodies field measures
// the JSON kept with those records. Each of the two may grow up to the limit.
type memoryUsage struct {
	limit, histories, bodies int
	// evicted counts the repeatedly written objects whose history was dropped to save memory. If there are any, the report warns that
	// a loop may have been missed.
	evicted int
}

// logs returns all the lists in which an object's recent writes are kept: updates, status updates, no-op writes, refused writes and so on.
func (o *objectHistory) logs() []*writeLog {
	logs := []*writeLog{&o.updates, &o.statusUpdates, &o.noOps}
	for _, r := range o.refusals {
		logs = append(logs, &r.writeLog)
	}
	if o.revisions != nil {
		logs = append(logs, &o.revisions.writeLog)
	}
	if o.creates != nil {
		for _, p := range o.creates.possibleLeaks {
			logs = append(logs, &p.writeLog)
		}
	}
	return logs
}

// forEachWithBodies calls yield for each of the object's writes that is recent enough to still hold its JSON.
func (o *objectHistory) forEachWithBodies(yield func(*pastWrite)) {
	for _, l := range o.logs() {
		for _, pw := range slicesx.Tail(l.writes, maxKeptBodies) {
			yield(pw)
		}
	}
	for _, l := range slicesx.Tail(o.lifetimes, 3) {
		yield(l.create)
		yield(l.delete)
	}
	if o.current != nil && o.current.delete == nil {
		yield(o.current.create)
	}
	if o.creates != nil {
		for _, pw := range o.creates.unnamed {
			yield(pw)
		}
	}
}

func (j *Judge) updateMemoryUsage(o *objectHistory) {
	size, bodies := objectSize+len(o.name)+3*writeSize*len(o.lifetimes), len(o.body)
	for _, l := range o.logs() {
		if len(l.writes) > 0 {
			size += len(l.writes) * (writeSize + editSize*len(slicesx.Last(l.writes).edits))
		}
	}
	o.forEachWithBodies(func(pw *pastWrite) { bodies += pw.bodyBytes() })
	j.memory.histories, j.memory.bodies = j.memory.histories+size-o.historyBytes, j.memory.bodies+bodies-o.bodyBytes
	o.historyBytes, o.bodyBytes = size, bodies
}

func (o *objectHistory) hasRepeatedWrites() bool {
	return len(o.lifetimes) > 1 || slices.ContainsFunc(o.logs(), func(l *writeLog) bool { return l.count > 2 })
}

// evictIfFull frees memory once a limit is exceeded, by dropping objects' JSON or their whole histories. Objects that were written
// only once or twice are dropped first, so that many short-lived Pods do not evict the history of a slow loop.
func (j *Judge) evictIfFull() {
	m := &j.memory
	if m.histories <= m.limit && m.bodies <= m.limit {
		return
	}
	type candidate struct {
		*objectHistory
		lastUseful time.Time
	}
	candidates := mapSlice(slices.Collect(maps.Values(j.objects)), func(o *objectHistory) candidate {
		if o.hasRepeatedWrites() {
			return candidate{o, o.lastSeen.Add(maintenancePeriod)}
		}
		return candidate{o, o.lastSeen}
	})
	slices.SortFunc(candidates, func(a, b candidate) int { return a.lastUseful.Compare(b.lastUseful) })
	enough := m.limit * 3 / 4
	for _, o := range candidates {
		if m.histories <= enough && m.bodies <= enough {
			return
		}
		if m.histories <= enough {
			o.dropBodies()
			j.updateMemoryUsage(o.objectHistory)
			continue
		}
		if o.lastUseful.After(j.now) && o.hasRepeatedWrites() {
			m.evicted++
		}
		m.histories, m.bodies = m.histories-o.historyBytes, m.bodies-o.bodyBytes
		delete(j.objects, o.key)
	}
}

func (o *objectHistory) dropBodies() {
	o.body = nil
	o.forEachWithBodies(func(pw *pastWrite) {
		if pw != nil {
			pw.bodies = nil
		}
	})
	for _, l := range slicesx.Tail(o.lifetimes, 3) {
		l.foreignUpdates = nil
	}
}

// clearIfFull empties a table that has reached maxTableEntries entries.
func clearIfFull[K comparable, V any](table map[K]V) {
	if len(table) >= maxTableEntries {
		clear(table)
	}
}
