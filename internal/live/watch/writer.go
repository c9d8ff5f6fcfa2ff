package watch

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/live/rawjson"
	"github.com/kubesettle/kubesettle/internal/live/window"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

type managedEntry = metav1.ManagedFieldsEntry

// inferWriter fills in a write's writer, verb and subresource by comparing the object's managedFields with their previous version. The
// argument before is the object's previous JSON, or nil if the object is seen for the first time.
func inferWriter(w *window.Write, before []byte) {
	old, now := window.ManagedFields(before), window.ManagedFields(w.Object)
	by, presumed := newest(slices.DeleteFunc(slices.Clone(now), func(e managedEntry) bool { return !hasWritten(e, old) })), false
	if by == nil {
		// No managedFields entry changed. That happens when a manager writes the same fields twice within a second, since the entries'
		// times are in whole seconds. So take the writer to be the manager that owns the changed fields.
		changes := fieldpath.Diff(rawjson.Differing(before, w.Object, "managedFields"))
		set := slices.DeleteFunc(slices.Clone(changes), func(c fieldpath.Change) bool { return c.New == nil })
		by = newest(slices.DeleteFunc(slices.Clone(now), func(e managedEntry) bool {
			return !slices.ContainsFunc(set, func(c fieldpath.Change) bool { return owns(e, c.Path) })
		}))
		switch {
		case by != nil:
		case len(changes) == 0:
			by = newest(now)
		case len(set) == 0:
			by, presumed = guessRemover(changes[0].Path, old, now), true
		case len(now) > 0:
			w.Writer = window.Manager("kube-apiserver") // no manager owns the field, as when a Pod is bound
		}
		if len(changes) > 0 && slicesx.All(changes, func(c fieldpath.Change) bool { return c.Path.Under("status") }) {
			w.Subresource = "status"
		}
	}
	if by == nil {
		return
	}
	w.Writer, w.Subresource = window.Manager(by.Manager), by.Subresource
	if w.Writer.Presumed = presumed; w.Verb == trace.Update && by.Operation == metav1.ManagedFieldsOperationApply {
		w.Verb = trace.Apply
	}
}

func sameManager(a, b managedEntry) bool {
	return a.Manager == b.Manager && a.Operation == b.Operation && a.Subresource == b.Subresource && (a.APIVersion == b.APIVersion || a.Operation == metav1.ManagedFieldsOperationApply)
}

// hasWritten reports whether a field manager has written to an object, given its current managedFields entry e and the object's previous
// entries. It has written if its entry is new, has a different time, or has gained a field.
func hasWritten(e managedEntry, old []managedEntry) bool {
	at := slices.IndexFunc(old, func(other managedEntry) bool { return sameManager(e, other) })
	if at < 0 || !e.Time.Equal(old[at].Time) {
		return true
	}
	return !slices.Equal(fieldsOf(e), fieldsOf(old[at])) && !window.FieldsOf(e).Difference(window.FieldsOf(old[at])).Empty()
}

func fieldsOf(e managedEntry) []byte {
	if e.FieldsV1 == nil {
		return nil
	}
	return e.FieldsV1.GetRawBytes()
}

// newest returns the managedFields entry with the latest time, or nil if there are none. An entry with no time, such as that of the
// scale subresource, counts as the latest.
func newest(entries []managedEntry) *managedEntry {
	if len(entries) == 0 {
		return nil
	}
	return new(slices.MaxFunc(entries, byTime))
}

func byTime(a, b managedEntry) int {
	if a.Time == nil || b.Time == nil {
		return cmp.Compare(boolToInt(a.Time == nil), boolToInt(b.Time == nil))
	}
	return a.Time.Compare(b.Time.Time)
}

func boolToInt(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// ownedDepth returns how many leading segments of path appear in a field manager's FieldsV1. For example, if the manager owns only
// spec.replicas, the result for spec.paused is 1, because only "spec" matches. It does not tell the items of a list apart.
func ownedDepth(fields []byte, path fieldpath.Path) (deepest int) {
	if len(path) == 0 {
		return 0
	}
	if string(fields) == "{}" {
		return len(path) // the manager owns this whole value, and so everything below it
	}
	for name, below := range rawjson.Members(fields) {
		if path[0].InList && !strings.HasPrefix(string(name), "f:") && string(name) != "." || string(name) == "f:"+path[0].Field {
			deepest = max(deepest, 1+ownedDepth(below, path[1:]))
		}
	}
	return deepest
}

func owns(e managedEntry, path fieldpath.Path) bool {
	return ownedDepth(fieldsOf(e), path) == len(path)
}

// guessRemover guesses which field manager removed the field at path, since managedFields do not record removals. A controller that
// overwrites a whole struct wipes the fields that others have set in it. So the best guess is a manager that did not own the removed field,
// but owns fields near it.
func guessRemover(path fieldpath.Path, old, now []managedEntry) *managedEntry {
	candidates := slices.DeleteFunc(slices.Concat(now, old), func(e managedEntry) bool { return ownedDepth(fieldsOf(e), path) == 0 })
	if len(candidates) == 0 {
		return nil
	}
	isOtherManager := func(e managedEntry) bool {
		owned := slices.ContainsFunc(old, func(other managedEntry) bool { return other.Manager == e.Manager && owns(other, path) })
		return !owned && !strings.HasPrefix(e.Manager, "kubectl")
	}
	return new(slices.MaxFunc(candidates, func(a, b managedEntry) int {
		return cmp.Or(boolToInt(isOtherManager(a))-boolToInt(isOtherManager(b)), ownedDepth(fieldsOf(a), path)-ownedDepth(fieldsOf(b), path), byTime(a, b))
	}))
}
