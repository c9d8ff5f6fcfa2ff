package apiserver

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// maxUpdateManagers is how many managedFields entries with the operation Update an object can have. Beyond that, Kubernetes merges the
// oldest entries.
const maxUpdateManagers = 10

// metadataEdits are the paths of the labels and annotations that an update changes. If an object gains its
// first label or loses its last, metadata.labels itself is listed too, and likewise for annotations.
type metadataEdits struct{ written, removed []fieldpath.Path }

func metadataEditsOf(old, object metav1.Object) (edits metadataEdits) {
	edits.compare("labels", old.GetLabels(), object.GetLabels())
	edits.compare("annotations", old.GetAnnotations(), object.GetAnnotations())
	return edits
}

func (e *metadataEdits) compare(name string, before, after map[string]string) {
	for key, value := range after {
		if was, had := before[key]; !had || was != value {
			e.written = append(e.written, toFieldPath([]string{"metadata", name, key}))
		}
	}
	for key := range before {
		if _, kept := after[key]; !kept {
			e.removed = append(e.removed, toFieldPath([]string{"metadata", name, key}))
		}
	}
	if len(before) == 0 && len(after) > 0 {
		e.written = append(e.written, toFieldPath([]string{"metadata", name}))
	} else if len(before) > 0 && len(after) == 0 {
		e.removed = append(e.removed, toFieldPath([]string{"metadata", name}))
	}
}

// reassignEditedMetadata is a fast way to update managedFields after an edit of labels or annotations. The request's field manager becomes
// the only owner of the keys that it wrote, and removed keys lose their owners. It returns false if it cannot handle the edit, and the
// caller must then use Kubernetes' own managedFields code.
func (w *write) reassignEditedMetadata(entries []metav1.ManagedFieldsEntry, ownIndex int, edits metadataEdits) ([]metav1.ManagedFieldsEntry, bool) {
	if w.subresource != "" || len(entries) >= maxUpdateManagers {
		return nil, false
	}
	// ownIndex is the index of the entry for the request's field manager, or -1 if that manager has no entry yet.
	if ownIndex < 0 {
		ownIndex, entries = len(entries), append(entries, metav1.ManagedFieldsEntry{
			Manager: w.manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: entries[0].APIVersion,
			FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1("{}"),
		})
	}
	edited := slices.Concat(edits.written, edits.removed)
	var kept []metav1.ManagedFieldsEntry
	for i, entry := range entries {
		set := parseFieldSet(entry.FieldsV1)
		if set == nil {
			return nil, false
		}
		if gains := i == ownIndex && len(edits.written) > 0; gains || slices.ContainsFunc(edited, set.Has) {
			if set = set.Difference(fieldpath.NewSet(edited...)); gains {
				set, entry.Time = set.Union(fieldpath.NewSet(edits.written...)), new(now())
			}
			if entry.FieldsV1 = encodeFieldSet(set); entry.FieldsV1 == nil {
				return nil, false
			}
		}
		if !set.Empty() {
			kept = append(kept, entry)
		}
	}
	return kept, len(kept) > 0
}
