package judge

import (
	"reflect"
	"slices"

	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// edit is what one write did to one field.
type edit struct {
	path   string
	status bool
	valueChange
	// notStored marks a change that the writer asked for and the API server did not store.
	notStored bool
}

// observeUpdate looks for loops in an update, one changed field at a time. Unless a field's change is a heartbeat, it is recorded as one
// turn of a possible loop on that field.
func (j *Judge) observeUpdate(e *Entry) {
	o := e.object
	if !e.by(trace.Stock) {
		if o.updates++; o.updates == 1 && e.by(trace.Candidate) && !o.keepsBeingRecreated() {
			j.step.lastObjectProgress = e.sequence
			j.noteRolloutProgress(e)
		}
	} else if o.updates < 2 {
		// Ignore a built-in controller's update until other writers have updated the object twice. Until then, nobody can be fighting that
		// controller over the object.
		return
	}
	edits := editsOf(e)
	j.observeStatusEdits(e, edits)
	hasTimestamp := slices.ContainsFunc(edits, func(change edit) bool { return change.changeType == toNewTime })
	changing := slicesx.Filter(edits, func(change edit) bool {
		change.mayBeHeartbeat = change.mayBeHeartbeat || change.manyValues && hasTimestamp
		return !j.isHeartbeat(e, change)
	})
	if e.heartbeat = len(edits) > 0 && len(changing) == 0; e.heartbeat {
		return
	}
	j.discountIfAfterTouch(e, slices.ContainsFunc(changing, func(change edit) bool { return change.changeType != toEarlierValue }))
	for _, change := range changing {
		s := j.seriesOfEdit(e, change)
		s.status, s.notStored = change.status, change.notStored
		j.addTurn(s, e, change.valueChange)
	}
}

func editsOf(e *Entry) []edit {
	if e.OnlyRaisedVersion() {
		return unstoredEdits(e)
	}
	var edits []edit
	var addedOrRemoved []fieldpath.Change
	histories := &e.object.fields
	for _, c := range e.Changes() {
		path, status := c.Path.String(), c.Path.Under("status")
		if list := rotatedList(e, c.Path); list != "" {
			if len(edits) == 0 || slicesx.Last(edits).path != list {
				edits = append(edits, edit{path: list, status: status, valueChange: valueChange{changeType: itemsRotated, mayBeHeartbeat: true}})
			}
			continue
		}
		how := histories.observe(path, c, e)
		// Loops are found by repeated changes to one field path. A map that gains a new key with every write never repeats a path.
		// So when a map key or list item first comes or goes, count that as a change to the whole map or list.
		if (c.Old == nil || c.New == nil) && (*histories)[path].changes <= 2 && len(c.Path) > 1 {
			addedOrRemoved = append(addedOrRemoved, c)
		} else {
			edits = append(edits, edit{path: path, status: status, valueChange: how})
		}
	}
	return append(edits, containerEdits(e, addedOrRemoved)...)
}

// containerEdits takes the changes that add or remove a map key or a list item, and returns one edit for each map or list affected.
func containerEdits(e *Entry, addedOrRemoved []fieldpath.Change) (edits []edit) {
	container := func(c fieldpath.Change) fieldpath.Path {
		path := c.Path[:len(c.Path)-1]
		for len(path) > 1 && (fieldpath.Get(e.before, path) == nil || fieldpath.Get(e.after, path) == nil) {
			path = path[:len(path)-1]
		}
		return path
	}
	byContainer, containers := slicesx.GroupBy(addedOrRemoved, func(c fieldpath.Change) string { return container(c).String() })
	for _, name := range containers {
		changes := byContainer[name]
		path := container(changes[0])
		before, after := itemCount(fieldpath.Get(e.before, path)), itemCount(fieldpath.Get(e.after, path))
		// Track the size of the map or list from write to write, to see whether it keeps growing. The NUL suffix keeps this entry
		// apart from the entry that tracks the same field's value.
		key := path.String() + "\x00"
		h := e.object.fields[key]
		if h == nil {
			h = &fieldHistory{length: extremesAt(before)}
			e.object.fields[key] = h
		}
		how := valueChange{changeType: [...]changeType{shrank, toNewValue, grew}[h.length.update(after)+1]}
		if how.changeType == toNewValue && before == after {
			how = valueChange{changeType: itemsRotated, mayBeHeartbeat: true}
		}
		for _, c := range changes {
			if c.New == nil && len(e.object.fields) > maxRemembered {
				delete(e.object.fields, c.Path.String())
			}
		}
		edits = append(edits, edit{path: path.String(), status: path.Under("status"), valueChange: how})
	}
	return edits
}

func itemCount(value any) float64 {
	if fields, ok := value.(map[string]any); ok {
		return float64(len(fields))
	}
	return lengthOf(value)
}

// rotatedList returns the path of the list around a changed field, if that list gained an item at one end and lost an item at the
// other, as a list of the last ten runs does. Otherwise it returns "".
func rotatedList(e *Entry, path fieldpath.Path) string {
	if i := slices.IndexFunc(path, func(step fieldpath.Step) bool { return step.InList }); i >= 0 {
		path = path[:i]
	}
	before, _ := fieldpath.Get(e.before, path).([]any)
	after, _ := fieldpath.Get(e.after, path).([]any)
	n := len(before)
	if n < 2 || len(after) != n {
		return ""
	}
	isNew := func(item any) bool {
		return !slices.ContainsFunc(before, func(old any) bool { return reflect.DeepEqual(old, item) })
	}
	if reflect.DeepEqual(before[1:], after[:n-1]) && isNew(after[n-1]) || reflect.DeepEqual(before[:n-1], after[1:]) && isNew(after[0]) {
		return path.String()
	}
	return ""
}

// unstoredEdits handles a write that raised the resourceVersion but changed no field. It returns the field changes that the write asked
// for. Such a write still sends a watch event, so it can keep a loop going.
func unstoredEdits(e *Entry) (edits []edit) {
	same := valueChange{changeType: toEarlierValue, timesSeen: e.object.updates}
	for _, c := range e.Requested() {
		edits = append(edits, edit{path: c.Path.String(), status: c.Path.Under("status"), valueChange: same, notStored: true})
	}
	if len(edits) == 0 {
		edits = append(edits, edit{path: "metadata.managedFields", valueChange: same})
	}
	return edits
}
