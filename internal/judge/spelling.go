package judge

import (
	"slices"

	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

// maxSpellings limits how many differently spelled values are collected from one object, since each may cost a rerun to test.
const maxSpellings = 8

// Spelling is one value that two fields spell differently, such as "1.5Gi" and "1536Mi". A controller that compares the two as text
// always sees a difference, and may keep recreating the object. Only a rerun can prove that this is the cause.
type Spelling struct {
	// Given is the field in which the value was asked for. Stored is the field of the deleted object that holds the other spelling.
	Given, Stored FieldValue
}

// FieldValue is the value of one field of one object.
type FieldValue struct {
	Key   trace.Key
	Path  fieldpath.Path
	Value string
}

// Rewrite returns the field that a rerun must change to make both spellings agree, and the value to give it. If Stored is a status field,
// it is changed to match the spec. Otherwise Given is changed, since a Go type such as resource.Quantity would only respell Stored again.
func (s Spelling) Rewrite() (field FieldValue, to string) {
	if s.Stored.Path.Under("status") {
		return s.Stored, s.Given.Value
	}
	return s.Given, s.Stored.Value
}

// spellingsIn searches an object that a candidate deletes for values that are spelled differently from their source, such as "1536Mi" for
// "1.5Gi". It compares the object's status with its spec. It compares the other fields with the scenario's objects that it may have been
// built from, such as its owner.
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

// inputsOf returns the scenario's objects that the deleted object may have been built from: its owners, the object being reconciled,
// and that object's owners.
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

// isSameItemField reports whether two paths end in the same field of list items
// with the same key, as a container's image does in a Pod's spec and in its status.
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
