// Package removed describes the API versions that Kubernetes no longer serves, such as
// extensions/v1beta1, for simulating older releases. Objects are converted to the current version in
// requests, and back in responses. So admission, controllers and the trace see only the current version.
package removed

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Version describes one kind in one removed API version, such as the batch/v1beta1 CronJob.
// Some methods accept a nil *Version, which stands for the current API version.
type Version struct {
	Kind, Current schema.GroupVersionKind
	// introducedIn is the first minor release of Kubernetes that serves the version, and removedIn is the first that no longer does.
	introducedIn, removedIn int
	newObject               func() client.Object
	differences
}

// differences describe how a removed API version of a kind differs from the current one. Every field is optional.
type differences struct {
	// renames lists the fields that have a different path in the current version.
	renames []renamedField
	// toCurrent and fromCurrent convert an object in place, for the differences that are more than a renamed field.
	toCurrent, fromCurrent func(object jsonObject) error
	// defaults sets the removed version's own defaults, on an object that is already converted to the current version.
	defaults func(object client.Object)
	// restoreFields puts back the fields that only the removed version may write,
	// after the current version's create or update rules have dropped them.
	restoreFields func(object, sent client.Object)
	// filterErrors drops the current version's validation errors that the removed version did not raise.
	filterErrors func(object client.Object, errs field.ErrorList) field.ErrorList
	// orphansByDefault is whether a delete with no propagationPolicy leaves the object's dependents in place.
	orphansByDefault bool
	// scale is the removed version of Scale that the kind's scale subresource uses. It is nil if the subresource uses autoscaling/v1.
	scale *Version
}

// jsonObject is an object, or a part of one, as decoded JSON.
type jsonObject = map[string]any

// ServedIn reports whether Kubernetes 1.minor serves the version by default.
func (v *Version) ServedIn(minor int) bool { return v.introducedIn <= minor && minor < v.removedIn }

// For picks the old API version in which to encode an object, for a client that uses the removed version v. For example, if v is the
// apps/v1beta1 Deployment, a Deployment gets v, and a Scale gets the apps/v1beta1 Scale. It returns nil for any other kind, or if v is nil.
func (v *Version) For(current schema.GroupVersionKind) *Version {
	switch {
	case v == nil || v.Current == current:
		return v
	case v.scale != nil && v.scale.Current == current:
		return v.scale
	}
	return nil
}

// New returns an empty object of the version, with its apiVersion and kind set.
func (v *Version) New() client.Object {
	object := v.newObject()
	object.GetObjectKind().SetGroupVersionKind(v.Kind)
	return object
}

// ToCurrent converts an object from this removed version to the current one. The object may be partial, as in a server-side apply.
func (v *Version) ToCurrent(object runtime.Object) (*unstructured.Unstructured, error) {
	translated, err := toUnstructured(object)
	if err == nil && v.toCurrent != nil {
		err = v.toCurrent(translated.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("converting %s: %w", v.Kind, err)
	}
	renameFields(translated.Object, v.renames, false)
	translated.SetGroupVersionKind(v.Current)
	return translated, nil
}

// FromCurrent converts an object from the current API version to this removed one.
func (v *Version) FromCurrent(object runtime.Object) (client.Object, error) {
	translated, err := toUnstructured(object)
	if err != nil {
		return nil, err
	}
	renameFields(translated.Object, v.renames, true)
	if v.fromCurrent != nil {
		if err := v.fromCurrent(translated.Object); err != nil {
			return nil, fmt.Errorf("converting to %s: %w", v.Kind, err)
		}
	}
	translated.SetGroupVersionKind(v.Kind)
	old := v.New()
	return old, copyViaJSON(translated.Object, old)
}

// Default sets this removed version's own defaults, on an object that is already converted to the current version. v may be nil.
func (v *Version) Default(object client.Object) {
	if v != nil && v.defaults != nil {
		v.defaults(object)
	}
}

// RestoreFields puts back the fields that a client may write in this removed version, but that the current version's create or update rules
// drop. It copies them from the object that the client sent into the prepared object. v may be nil.
func (v *Version) RestoreFields(prepared, sent client.Object) {
	if v != nil && v.restoreFields != nil {
		v.restoreFields(prepared, sent)
	}
}

// FilterErrors takes an object's validation errors in the current API version, and
// returns those that this removed version raises too. v may be nil.
func (v *Version) FilterErrors(object client.Object, errs field.ErrorList) field.ErrorList {
	if v == nil || v.filterErrors == nil || len(errs) == 0 {
		return errs
	}
	return v.filterErrors(object, errs)
}

// OrphansByDefault reports whether a delete with no propagationPolicy leaves the object's dependents in place. v may be nil.
func (v *Version) OrphansByDefault() bool { return v != nil && v.orphansByDefault }

func toUnstructured(object runtime.Object) (*unstructured.Unstructured, error) {
	result := &unstructured.Unstructured{}
	if plain, ok := object.(*unstructured.Unstructured); ok {
		return result, copyViaJSON(plain.Object, &result.Object)
	}
	return result, copyViaJSON(object, &result.Object)
}

// copyViaJSON copies a value into one of another Go type, by encoding it as JSON and decoding that.
func copyViaJSON(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}
