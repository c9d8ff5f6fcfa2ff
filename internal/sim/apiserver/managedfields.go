package apiserver

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/endpoints/handlers/fieldmanager"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// updateManagedFields records in managedFields that the request's field manager owns the fields that it
// changed. A server-side apply is skipped, because merging the apply has already updated managedFields.
func (w *write) updateManagedFields() {
	if w.record.Verb != trace.Apply && !w.tryManagedFieldsFastPath() {
		w.runFieldManager()
	}
	w.snapshotMetadata()
}

func (w *write) runFieldManager() {
	live := w.old
	if live == nil {
		live = w.endpoint.newObject()
	}
	manager, err := w.fieldManager(w.endpoint)
	if err == nil {
		_, err = manager.Update(live, w.object, w.manager)
	}
	if err != nil {
		// The object does not fit its schema. Like kube-apiserver, drop its managedFields and leave any refusal to validation.
		w.object.SetManagedFields(nil)
	}
}

// restoreManagedFieldsTimes puts back the old times in managedFields if nothing else changed, so that a no-op write stores nothing.
func (w *write) restoreManagedFieldsTimes() {
	if w.changesCustomSpecOrStatus() {
		return
	}
	// The results are ignored: this function changes w.object in place, and returns an error only after a panic.
	_, _ = fieldmanager.IgnoreManagedFieldsTimestampsTransformer(w.ctx, w.object, w.old)
}

func (r *request) fieldManager(e *endpoint) (*managedfields.FieldManager, error) {
	types, err := e.rules.typeConverter()
	if err != nil {
		return nil, err
	}
	filters := map[fieldpath.APIVersion]fieldpath.Filter{}
	if filter := unwritableFields(e, r.subresource); filter != nil {
		for _, version := range e.versions {
			filters[fieldpath.APIVersion(version.Kind.GroupVersion().String())] = filter
		}
	}
	kind := fieldManagerAdapter{r, e}
	return managedfields.NewDefaultCRDFieldManager(types, kind, kind, kind, e.Kind, e.Kind.GroupVersion(), r.subresource, filters)
}

// unwritableFields returns a filter for the fields that a write to the subresource cannot change, such as spec for a status
// update. A manager that sends those fields does not come to own them. The filter is nil if every field is writable.
func unwritableFields(e *endpoint, subresource string) fieldpath.Filter {
	if filter, ok := unwritableFieldsByKind[e.Kind.Kind+"/"+subresource]; ok && e.crd == nil {
		return filter
	}
	switch {

	case subresource == "status":
		return excludeSpec
	case e.hasSubresource("status"):
		return excludeStatus
	}
	return nil
}

var (
	excludeStatus          = excluding("status")
	excludeSpec            = excluding("spec")
	excludeSpecAndMetadata = excluding("spec", "metadata")

	unwritableFieldsByKind = map[string]fieldpath.Filter{
		"Deployment/status":                  excluding("spec", "metadata.labels"),
		"Pod/status":                         excluding("spec", "metadata.deletionTimestamp", "metadata.ownerReferences"),
		"CertificateSigningRequest/":         excluding("spec", "status"),
		"CertificateSigningRequest/status":   excluding("spec", "status.conditions"),
		"CertificateSigningRequest/approval": excluding("spec", "status.certificate"),
		"CustomResourceDefinition/status":    excludeSpecAndMetadata,
		"FlowSchema/status":                  excludeSpecAndMetadata,
		"PriorityLevelConfiguration/status":  excludeSpecAndMetadata,
		"ValidatingAdmissionPolicy/status":   excludeSpecAndMetadata,
		"ServiceCIDR/":                       nil,
		"ServiceCIDR/status":                 nil,
		"VolumeAttachment/status":            excludeSpecAndMetadata,
	}
)

func excluding(paths ...string) fieldpath.Filter {
	set := fieldpath.NewSet()
	for _, path := range paths {
		set.Insert(toFieldPath(crd.Path(path)))
	}
	return fieldpath.NewExcludeSetFilter(set)
}

func toFieldPath(names []string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i := range names {
		path[i].FieldName = &names[i]
	}
	return path
}

// fieldManagerAdapter creates and converts one kind's objects for the field manager.
type fieldManagerAdapter struct {
	request  *request
	endpoint *endpoint
}

func (k fieldManagerAdapter) New(schema.GroupVersionKind) (runtime.Object, error) {
	return k.endpoint.newObject(), nil
}

// Default does nothing. The simulator sets defaults in a separate step of each write, so that it can record which fields were defaulted.
func (fieldManagerAdapter) Default(runtime.Object) {}

func (k fieldManagerAdapter) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind := in.GetObjectKind().GroupVersionKind()
	groupVersion, _ := target.(schema.GroupVersion)
	from, to := k.endpoint.forVersion(kind.GroupVersion()), k.endpoint.forVersion(groupVersion)
	object, ok := in.(client.Object)
	if from == nil || to == nil || !ok || groupVersion.Group != k.endpoint.Kind.Group {
		// Return a "not registered" error, which makes the field manager drop the managedFields entry. This drops entries whose API version
		// no longer exists. For an Event, which both core/v1 and events.k8s.io serve, it also drops the entries of the other API group.
		return nil, runtime.NewNotRegisteredGVKErrForTarget("", kind, target)
	}
	if content := asUnstructured(object); content != nil && from.schema == nil {
		object = from.newObject()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content.Object, object); err != nil {
			return nil, fmt.Errorf("unable to convert unstructured object to %s: %w", kind, err)
		}
	}
	return k.request.server.convertUnpruned(k.request.ctx, object, from, to)
}

func (fieldManagerAdapter) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (fieldManagerAdapter) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
