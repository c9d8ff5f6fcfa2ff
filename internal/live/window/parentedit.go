package window

import (
	"slices"
	"strings"
	"time"
)

// recentEdits holds the latest edits of objects. A write that follows an edit of its object's parent
// reacts to a new input, as in a rollout, and so is not evidence of a loop.
type recentEdits struct {
	// older is the previous contents of recent. Anything before that is dropped, since only
	// the last few seconds are looked up.
	recent, older map[namespacedName][]objectEdit
	since         time.Time
}

type namespacedName struct{ cluster, namespace, name string }

type objectEdit struct {
	at time.Time
	editSource
	// root is the first write in the chain of reactions that led to this edit.
	root editSource
	kind string
	// stock marks an edit by one of Kubernetes' controllers. A watch cannot tell them apart, since
	// they share a field manager.
	stock bool
}

type editSource struct {
	key    key
	client string
}

func (edits *recentEdits) expire(now time.Time) {
	if now.Sub(edits.since) > 3*maxReactionTime {
		edits.recent = nil
	}
	if edits.recent == nil || now.Sub(edits.since) > maxReactionTime || len(edits.recent) > maxTableEntries {
		edits.recent, edits.older, edits.since = map[namespacedName][]objectEdit{}, edits.recent, now
	}
}

// linkToParentEdit decides whether a write reacts to an edit of its parent, and records it as a
// possible input of later writes. An edit explains only the first write after it.
// previous is the time of the object's last write.
func (j *Judge) linkToParentEdit(o *objectHistory, pw *pastWrite, previous time.Time, isInput bool) {
	edit := objectEdit{at: pw.at, editSource: editSource{o.key, pw.by.Client}, kind: j.resource(o.resource).kind, stock: pw.by.isStock()}
	edit.root = edit.editSource
	if parent, ok := j.recentEdits.latestParentEdit(o, edit); ok {
		// The write reacts to an input only if someone else began the chain. If this same write
		// did, it is a loop through several objects.
		edit.root, pw.followsParentEdit = parent.root, parent.root != edit.editSource && parent.at.After(previous)
	}
	// Writes to any Secret or ConfigMap of a namespace are recorded under the empty name.
	configuration := namespacedName{o.cluster, o.namespace, ""}
	if o.resource == secrets || o.resource == configMaps {
		j.recentEdits.recent[configuration] = append(j.recentEdits.recent[configuration][:0], edit)
	} else {
		pw.followsConfigChange = len(j.recentEdits.recent[configuration])+len(j.recentEdits.older[configuration]) > 0
	}
	// Endpoints are never an input: they have their Service's name and change with
	// its Pods, so they would excuse any loop of those Pods.
	if !isInput || o.name == "" || o.resource == endpoints {
		return
	}
	name := namespacedName{o.cluster, o.namespace, o.name}
	others := slices.DeleteFunc(j.recentEdits.recent[name], func(other objectEdit) bool { return other.key == o.key })
	j.recentEdits.recent[name] = append(others, edit)
}

// latestParentEdit returns the latest edit of an object's parent. That is its owner where
// that is known, and otherwise any object that it is named after.
func (edits *recentEdits) latestParentEdit(o *objectHistory, edit objectEdit) (found objectEdit, ok bool) {
	consider := func(name string, isParent func(objectEdit) bool) {
		for _, namespace := range []string{o.namespace, ""} {
			at := namespacedName{o.cluster, namespace, name}
			for _, generation := range [][]objectEdit{edits.older[at], edits.recent[at]} {
				for _, in := range generation {
					if in.key != o.key && edit.at.Sub(in.at) <= maxReactionTime && !in.at.Before(found.at) && isParent(in) {
						found, ok = in, true
					}
				}
			}
		}
	}
	if o.owner.name != "" {
		consider(o.owner.name, func(in objectEdit) bool {
			return (in.kind == "" || in.kind == o.owner.kind) && (in.client != edit.client || in.stock)
		})
		return found, ok
	}
	for name := o.name; name != ""; name = strings.TrimSuffix(namePrefixOf(name), "-") {
		consider(name, func(in objectEdit) bool { return in.client != edit.client })
	}
	return found, ok
}

// mostFollowParentEdit reports whether at least half of the repetitions react to someone else's edit of a parent
// object. The rest are then taken to do so too, since their edits may have been missed.
func mostFollowParentEdit[T any](turns []T, followsEdit func(T) bool) bool {
	return 2*count(turns, followsEdit) >= len(turns)
}
