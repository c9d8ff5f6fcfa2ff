package judge

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// maxSpellings limits how many differently spelled values are collected from one object, since each may cost a rerun to test.
const maxSpellings = 8

// Spelling is one value that two fields spell differently, such as "1.5Gi" in a custom resource and "1536Mi" in its Pod. A controller that
// compares the two as text always sees a difference, and may keep recreating the Pod. This is only a suspected cause until a rerun, with
// both fields spelled alike, ends the loop.
type Spelling struct {
	// Given is the field that holds the original spelling, such as "1.5Gi" in a custom resource. Stored is the field that holds the other
	// spelling, such as "1536Mi", in the object that the controller keeps deleting.
	Given, Stored FieldValue
}

// FieldValue is the value of one field of one object.
type FieldValue struct {
	Key   trace.Key
	Path  fieldpath.Path
	Value string
}

// Rewrite returns the field to change, and its new text, so that both fields spell the value alike. A rerun with that change shows whether
// the spelling causes the loop.
//
// Normally the user's spelling, such as "1.5Gi", is changed to the stored one, "1536Mi", because resource.Quantity would undo the opposite
// change. But if the stored spelling is in a status, the status is changed to match the spec.
func (s Spelling) Rewrite() (field FieldValue, to string) {
	if s.Stored.Path.Under("status") {
		return s.Stored, s.Given.Value
	}
	return s.Given, s.Stored.Value
}

// spellingsIn looks for a reason why a candidate deleted an object: a value that the object spells differently from its source, such as
// "1536Mi" for "1.5Gi". The object's status is compared with its own spec. Its other fields are compared with the objects that it was
// probably built from, such as its owner.
func (j *Judge) spellingsIn(deletion *Entry) (found []Spelling) {
	stored := shortStringsOf(deletion.Key, fieldpath.Fields(deletion.Before))
	add := func(given FieldValue, matches func(FieldValue) bool) {
		i := slices.IndexFunc(stored, func(field FieldValue) bool { return field.Value != given.Value && matches(field) })
		if i >= 0 && len(found) < maxSpellings {
			found = append(found, Spelling{given, stored[i]})
		}
	}
	for _, given := range stored {
		if given.Path.Under("spec") {
			add(given, func(field FieldValue) bool {
				return field.Path.Under("status") && isSameItemField(field.Path, given.Path)
			})
		}
	}
	for _, input := range j.inputsOf(deletion) {
		for _, given := range shortStringsOf(input.last.Key, fieldpath.Fields(input.current)) {
			if others := spellingsOf(given.Value)[1:]; len(others) > 0 && !given.Path.Under("status") {
				add(given, func(field FieldValue) bool {
					return !field.Path.Under("status") && slices.Contains(others, field.Value)
				})
			}
		}
	}
	return found
}

// inputsOf takes a write that deleted an object, and returns the scenario's objects that the deleted object may have been built from. It
// looks at the object that was being reconciled, and at the owners of both objects.
func (j *Judge) inputsOf(deletion *Entry) (inputs []*object) {
	for _, start := range []*object{deletion.object.owner, j.objects[j.keyOfSubject(deletion.Subject)]} {
		start.selfOrOwner(func(o *object) bool {
			if o.input && !slices.Contains(inputs, o) {
				inputs = append(inputs, o)
			}
			return false
		})
	}
	return inputs
}

// isSameItemField reports whether two paths end in the same list item and field. For example, spec.containers[name=db].image matches
// status.containerStatuses[name=db].image.
func isSameItemField(a, b fieldpath.Path) bool {
	return len(a) > 2 && len(b) > 2 && a[len(a)-2].Key != "" && slices.Equal(a[len(a)-2:], b[len(b)-2:])
}

// shortStringsOf lists an object's short string fields, except those in its metadata.
func shortStringsOf(key trace.Key, fields map[string]any) (values []FieldValue) {
	const maxValues = 2000
	fieldpath.Walk(fields, func(path fieldpath.Path, value any) {
		if text, isText := value.(string); isText && len(text) < maxKeptValue && !path.Under("metadata") && len(values) < maxValues {
			values = append(values, FieldValue{key, path, text})
		}
	})
	return values
}
