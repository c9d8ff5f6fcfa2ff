package apiserver

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
)

// Kubernetes' field manager takes most of the time of a write. This file computes managedFields without it for
// simple updates. TestFastPathAgreesWithTheFieldManager checks that the results are the same.

// tryManagedFieldsFastPath updates managedFields without the field manager, and reports whether it could. It handles an
// update that changes only labels, annotations, and scalars that no other manager owns, such as a Lease renewal.
func (w *write) tryManagedFieldsFastPath() bool {
	if w.old == nil || w.oldEntry.Revision <= w.endpoint.crdSpecRevision || len(w.endpoint.versions) > 1 && w.endpoint.crd == nil {
		return false
	}
	var changes changedScalars
	if !changes.collect(contentOf(w.old), contentOf(w.object), nil, true) {
		return false
	}
	entries, sent := slices.Clone(w.old.GetManagedFields()), w.object.GetManagedFields()
	if len(entries) == 0 || sent != nil && !reflect.DeepEqual(sent, entries) {
		return false
	}
	apiVersion, ownIndex := w.endpoint.Kind.GroupVersion().String(), -1
	for i, entry := range entries {
		if entry.APIVersion != apiVersion || entry.Time == nil {
			return false
		}
		if entry.Manager == w.manager && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == w.subresource {
			ownIndex = i
		}
		entries[i] = *entry.DeepCopy()
	}
	if len(changes) > 0 {
		if ownIndex < 0 || !changes.ownedOnlyBy(ownIndex, entries) {
			return false
		}
		entries[ownIndex].Time = new(now())
	}
	if edits := metadataEditsOf(w.old, w.object); len(edits.written)+len(edits.removed) > 0 {
		var ok bool
		if entries, ok = w.reassignEditedMetadata(entries, ownIndex, edits); !ok {
			return false
		}
	}
	slices.SortFunc(entries, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(cmp.Compare(a.Operation, b.Operation), a.Time.Compare(b.Time.Time), cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Subresource, b.Subresource))
	})
	w.object.SetManagedFields(entries)
	return true
}

// detachManagedFields removes a custom resource's managedFields until restore is called, if they equal
// the stored ones. Pruning is faster without them, since they are often half of the object.
func (w *write) detachManagedFields() (restore func()) {
	sent := rawMetadata(w.object)["managedFields"]
	if sent == nil || !crd.Equal(sent, rawMetadata(w.old)["managedFields"]) {
		return func() {}
	}
	delete(rawMetadata(w.object), "managedFields")
	return func() { rawMetadata(w.object)["managedFields"] = sent }
}

// rawMetadata returns a custom resource's metadata map, and nil for a built-in kind.
func rawMetadata(object client.Object) (metadata map[string]any) {
	if content := asUnstructured(object); content != nil {
		metadata, _ = content.Object["metadata"].(map[string]any)
	}
	return metadata
}

// changesCustomSpecOrStatus reports whether an update changes a custom resource's spec or
// status. It is a quick way to rule out a no-op write without comparing managedFields.
func (w *write) changesCustomSpecOrStatus() bool {
	object, old := asUnstructured(w.object), asUnstructured(w.old)
	return object != nil && (!crd.Equal(object.Object["spec"], old.Object["spec"]) || !crd.Equal(object.Object["status"], old.Object["status"]))
}

func contentOf(object client.Object) reflect.Value {
	if content := asUnstructured(object); content != nil {
		return reflect.ValueOf(content.Object)
	}
	return reflect.ValueOf(object).Elem()
}

// changedScalars holds the path of each scalar that an update changed, such as spec.replicas.
type changedScalars [][]pathStep

// pathStep is one element of a path within an object. If list is valid, the step
// is the item list[index]. Otherwise it is the field called name.
type pathStep struct {
	name  string
	list  reflect.Value
	index int
}

// collect records the scalars that differ between a and b. It reports false if a and b differ in any other way, such as an added field.
//
// zeroIsEncoded is false if omitempty may leave a zero value out of the JSON. A change to or from zero then counts as a removed or added
// field.
func (c *changedScalars) collect(a, b reflect.Value, path []pathStep, zeroIsEncoded bool) bool {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return a.IsValid() == b.IsValid() && !a.IsValid()
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return c.collect(a.Elem(), b.Elem(), path, true)
	case reflect.Slice:
		return c.collectList(a, b, path)
	case reflect.Map:
		return c.collectMap(a, b, path)
	case reflect.Struct:
		return c.collectStruct(a, b, path)
	case reflect.String, reflect.Bool, reflect.Int32, reflect.Int64:
		return a.Equal(b) || (zeroIsEncoded || !a.IsZero() && !b.IsZero()) && c.add(path)
	}
	return a.Equal(b)
}

func (c *changedScalars) add(path []pathStep) bool {
	*c = append(*c, slices.Clone(path))
	return true
}

func (c *changedScalars) collectList(a, b reflect.Value, path []pathStep) bool {
	if reflect.DeepEqual(a.Interface(), b.Interface()) {
		return true
	}
	if a.Len() != b.Len() || a.Len() == 0 || a.Type().Elem().Kind() == reflect.Uint8 {
		return false
	}
	for i := range a.Len() {
		if !c.collect(a.Index(i), b.Index(i), append(path, pathStep{list: a, index: i}), true) {
			return false
		}
	}
	return true
}

func (c *changedScalars) collectMap(a, b reflect.Value, path []pathStep) bool {
	if a.IsNil() != b.IsNil() {
		return false
	}
	matched := 0
	for key, element := range a.Seq2() {
		child, other := append(path, pathStep{name: key.String()}), b.MapIndex(key)
		if other.IsValid() {
			matched++
		}
		if !isSkippedMetadata(child) && (!other.IsValid() || !c.collect(element, other, child, true)) {
			return false
		}
	}
	if matched < b.Len() {
		for key := range b.Seq() {
			if !a.MapIndex(key).IsValid() && !isSkippedMetadata(append(path, pathStep{name: key.String()})) {
				return false
			}
		}
	}
	return true
}

func (c *changedScalars) collectStruct(a, b reflect.Value, path []pathStep) bool {
	if !a.CanAddr() { // A struct that is a map's value, such as a Quantity, has no address.
		return reflect.DeepEqual(a.Interface(), b.Interface())
	}
	first, second := a.Addr().Interface(), b.Addr().Interface()
	// If two structs are deeply equal, there is no need to walk their fields. Do not try that on the top-level
	// object or its metadata: they nearly always differ, so the comparison would be wasted.
	if whole := len(path) > 1 || len(path) == 1 && path[0].name != "metadata"; whole && reflect.DeepEqual(first, second) {
		return true
	}
	switch first := first.(type) {
	case *metav1.MicroTime:
		second := second.(*metav1.MicroTime)
		return !first.IsZero() && !second.IsZero() && first.UnixMicro() != second.UnixMicro() && c.add(path)
	case json.Marshaler:
		return false
	}
	for i := range a.NumField() {
		child := path
		if name, _, _ := strings.Cut(a.Type().Field(i).Tag.Get("json"), ","); name != "" {
			child = append(path, pathStep{name: name})
		}
		if !isSkippedMetadata(child) && !c.collect(a.Field(i), b.Field(i), child, false) {
			return false
		}
	}
	return true
}

// isSkippedMetadata reports whether changedScalars.collect should skip a path. It skips metadata that no field manager owns, such as uid.
// It also skips labels and annotations, because metadataEditsOf compares those separately.
func isSkippedMetadata(path []pathStep) bool {
	return len(path) == 2 && path[0].name == "metadata" &&
		slices.Contains([]string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp", "labels", "annotations"}, path[1].name)
}

// nonValidatingTypeConverter is a TypeConverter that does not validate a built-in Go struct against its
// schema. That validation is slow, and would always pass, since the schema was generated from the struct.
type nonValidatingTypeConverter struct {
	managedfields.TypeConverter
	// emptyValues maps each reflect.Type to the *typed.TypedValue of an empty object, from which the type's schema is read.
	emptyValues sync.Map
}

func (t *nonValidatingTypeConverter) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if _, ok := object.(protoMessage); !ok {
		return t.TypeConverter.ObjectToTyped(object, options...)
	}
	known, ok := t.emptyValues.Load(reflect.TypeOf(object))
	if !ok {
		empty, err := t.TypeConverter.ObjectToTyped(newTyped(object.GetObjectKind().GroupVersionKind()))
		if err != nil {
			return nil, err
		}
		known, _ = t.emptyValues.LoadOrStore(reflect.TypeOf(object), empty)
	}
	content, err := value.NewValueReflect(object)
	if err != nil {
		return nil, err
	}
	sample := known.(*typed.TypedValue)
	return typed.AsTypedUnvalidated(content, sample.Schema(), sample.TypeRef()), nil //nolint:staticcheck // A Go type fits its schema, and checking that is slow.
}
