// Package validation rejects the same invalid built-in objects as kube-apiserver. The objects must be Go types in the preferred API
// version. They must already have their defaults, and the fields that the API server sets on a create or update.
//
// The error types and field paths match kube-apiserver's, even where those have typos. If it is unclear whether kube-apiserver would
// reject an object, it is accepted, since a wrong rejection would make a correct controller look stuck.
package validation

import (
	"reflect"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Create validates a new object, including its name and other metadata.
func Create(object client.Object) field.ErrorList {
	var errs field.ErrorList
	rulesOf(object).checkCreate(fieldValidator{errs: &errs}, object)
	return errs
}

// Update validates a change from old to object. subresource is "" for an update of the main resource.
func Update(object, old client.Object, subresource string) field.ErrorList {
	var errs field.ErrorList
	rulesOf(object).checkUpdate(fieldValidator{errs: &errs}, object, old, subresource)
	return errs
}

// Metadata validates only a new object's metadata, with the rules for names and finalizers that most kinds have.
func Metadata(object client.Object) field.ErrorList {
	var errs field.ErrorList
	kindRules[client.Object]{}.checkCreate(fieldValidator{errs: &errs}, object)
	return errs
}

// kindRules holds the validation functions of one kind. Any of them may be nil.
type kindRules[T client.Object] struct {
	// name validates the object's name. The default requires a DNS subdomain.
	name apivalidation.ValidateNameFunc
	// allowUnqualifiedFinalizers allows finalizers that have no domain.
	allowUnqualifiedFinalizers bool
	// createOrUpdate validates both creates and updates, but not writes to a subresource such as status.
	createOrUpdate func(root fieldValidator, object T)
	create         func(root fieldValidator, object T)
	update         func(root fieldValidator, object, old T)
	// subresources maps a subresource, such as "status", to the function that validates a write to it. For such a write, the functions in
	// the fields createOrUpdate and update are not called.
	subresources subresources[T]
}

type subresources[T client.Object] map[string]func(root fieldValidator, object, old T)

// untypedRules is a kindRules[T] of any T, so that one map can hold the rules of every kind.
type untypedRules interface {
	goType() reflect.Type
	checkCreate(root fieldValidator, object client.Object)
	checkUpdate(root fieldValidator, object, old client.Object, subresource string)
}

func rulesOf(object client.Object) untypedRules {
	if found, ok := rulesByType[reflect.TypeOf(object)]; ok {
		return found
	}
	return kindRules[client.Object]{name: nameIsPathSegment, allowUnqualifiedFinalizers: true}
}

func byGoType(all ...untypedRules) map[reflect.Type]untypedRules {
	table := make(map[reflect.Type]untypedRules, len(all))
	for _, one := range all {
		table[one.goType()] = one
	}
	return table
}

func (kindRules[T]) goType() reflect.Type { return reflect.TypeFor[T]() }

func (k kindRules[T]) checkCreate(root fieldValidator, object client.Object) {
	checkNewMetadata(root.child("metadata"), object, k.name)
	if !k.allowUnqualifiedFinalizers {
		checkFinalizerDomains(root.child("metadata", "finalizers"), object.GetFinalizers())
	}
	if k.createOrUpdate != nil {
		k.createOrUpdate(root, object.(T))
	}
	if k.create != nil {
		k.create(root, object.(T))
	}
}

func (k kindRules[T]) checkUpdate(root fieldValidator, object, old client.Object, subresource string) {
	checkChangedMetadata(root.child("metadata"), object, old)
	if !k.allowUnqualifiedFinalizers {
		checkFinalizerDomains(root.child("metadata", "finalizers"), object.GetFinalizers())
	}
	// A write to the scale subresource is validated as an ordinary update of the scaled object.
	if subresource != "" && subresource != "scale" {
		if check := k.subresources[subresource]; check != nil {
			check(root, object.(T), old.(T))
		}
		return
	}
	if k.createOrUpdate != nil {
		k.createOrUpdate(root, object.(T))
	}
	if k.update != nil {
		k.update(root, object.(T), old.(T))
	}
}
