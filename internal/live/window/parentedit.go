package window

import (
	"slices"
	"strings"
	"time"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// recentEdits remembers which objects were changed in the last few seconds. It is used to recognise a write that only passes on a
// change to a parent object, such as a Deployment update after a user edits the custom resource. Such a write is no sign of a loop.
type recentEdits struct {
	// These two maps let old edits expire cheaply. New edits go into the map "recent". Every few seconds that map replaces the map "older",
	// whose edits are discarded.
	recent, older map[namespacedName][]objectEdit
	since         time.Time
}

type namespacedName struct{ cluster, namespace, name string }

type objectEdit struct {
	at time.Time
	editSource
	// root says who started the chain of writes that led to this edit, and on which object. For example, if a user edits a custom resource
	// and its operator then edits a Deployment, root is the user and the custom resource. The first edit of a chain is its own root.
	root editSource
	kind string
	// stock is whether one of Kubernetes' own controllers made the edit. When kubesettle watches a live cluster, those controllers all look
	// like one client, because they share the field manager kube-controller-manager.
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

// linkToParentEdit sets pw.followsParentEdit if the object's parent, such as its owner, was edited just before the write pw. Edits older
// than the object's previous write are ignored. If isInput is set, pw is also recorded as an edit that may explain later writes to the
// object's children.
func (j *Judge) linkToParentEdit(o *objectHistory, pw *pastWrite, previous time.Time, isInput bool) {
	edit := objectEdit{at: pw.at, editSource: editSource{o.key, pw.by.Client}, kind: j.resource(o.resource).kind, stock: pw.by.isStock()}
	edit.root = edit.editSource
	if parent, ok := j.recentEdits.latestParentEdit(o, edit); ok {
		// A write that follows an edit of the parent is normally just a reaction to that edit. But if the edit was itself set off by this
		// client's earlier write to this same object, the two objects form a loop.
		edit.root, pw.followsParentEdit = parent.root, parent.root != edit.editSource && parent.at.After(previous)
	}
	// Note whether any Secret or ConfigMap in the namespace changed just before this write, since new configuration may explain the write.
	// One entry, with an empty name, stands for all of them.
	configuration := namespacedName{o.cluster, o.namespace, ""}
	if o.resource == secrets || o.resource == configMaps {
		j.recentEdits.recent[configuration] = append(j.recentEdits.recent[configuration][:0], edit)
	} else {
		pw.followsConfigChange = len(j.recentEdits.recent[configuration])+len(j.recentEdits.older[configuration]) > 0
	}
	// Never treat Endpoints as a parent. Endpoints "web" would match Pods "web-*" by name, and change whenever those Pods do, so a
	// loop of the Pods would always look like a reaction to an edit.
	if !isInput || o.name == "" || o.resource == endpoints {
		return
	}
	name := namespacedName{o.cluster, o.namespace, o.name}
	others := slices.DeleteFunc(j.recentEdits.recent[name], func(other objectEdit) bool { return other.key == o.key })
	j.recentEdits.recent[name] = append(others, edit)
}

// latestParentEdit returns the latest edit of the object's parent in the last few seconds. The parent is the object's owner. If no
// owner is known, it is any object whose name is a prefix of this object's, such as "web" for "web-config".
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

// mostFollowParentEdit reports whether at least half of the repeated writes came right after another client edited a parent object,
// such as the owner. Such writes are not a loop. Half is enough, because some edits of the parent may not have been observed.
func mostFollowParentEdit[T any](turns []T, followsEdit func(T) bool) bool {
	return 2*slicesx.Count(turns, followsEdit) >= len(turns)
}
