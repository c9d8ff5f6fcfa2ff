package dynamicadmission

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

// View is an admission request in the form that k8s.io/apiserver's webhook and CEL code takes. Its
// objects are unstructured, and in the API version that the webhook or policy asked for.
type View struct {
	*kubeadmission.VersionedAttributes
	// Resource is the request's resource, in the API version that the webhook or policy asked for.
	Resource schema.GroupVersionResource
}

// NewView converts a request to a View. version is the API version that [Match] returned.
func NewView(ctx context.Context, request *admission.Request, version string) (*View, error) {
	view := &View{VersionedAttributes: &kubeadmission.VersionedAttributes{Attributes: attributes(request, sentVersion(request))}}
	view.Resource, view.VersionedKind = resourceAndKindIn(request, version)
	if err := view.setConverted(ctx, request, request.Object, &view.VersionedObject); err != nil {
		return nil, err
	}
	if err := view.setConverted(ctx, request, request.Old, &view.VersionedOldObject); err != nil {
		return nil, err
	}
	return view, nil
}

func (v *View) setConverted(ctx context.Context, request *admission.Request, object client.Object, slot any) error {
	if object == nil {
		return nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return err
	}
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(request.Kind)
	if converted, err = inVersion(ctx, request, converted, v.VersionedKind); err != nil {
		return err
	}
	setVersionedObject(slot, converted)
	return nil
}

// SetObject replaces the object after a mutation.
func (v *View) SetObject(object runtime.Object) { setVersionedObject(&v.VersionedObject, object) }

// setVersionedObject stores an object through slot, which points to a field of VersionedAttributes such as VersionedObject. The pointer is
// passed as "any" because the field's type differs between k8s.io/apiserver v0.36 and v0.37.
func setVersionedObject(slot any, object runtime.Object) {
	if plain, ok := slot.(*runtime.Object); ok {
		*plain = object
		return
	}
	slot.(interface{ Set(runtime.Object) }).Set(object)
}

func inVersion(ctx context.Context, request *admission.Request, object *unstructured.Unstructured, kind schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	if object.GroupVersionKind() == kind {
		return object, nil
	}
	version := kind.Version
	if len(request.APIVersions) > 0 {
		version = kind.GroupVersion().String()
	}
	if request.Convert == nil {
		return nil, fmt.Errorf("cannot convert %s to %s outside a run", request.Kind.Kind, version)
	}
	return request.Convert(ctx, object, version)
}

// attributes converts a request to the type that k8s.io/apiserver's rule matcher takes. It
// leaves out the objects, which are slow to convert and which rules do not look at.
func attributes(request *admission.Request, version string) kubeadmission.Attributes {
	namespace := request.Namespace
	if request.Kind.GroupKind() == namespaceKind {
		namespace = request.Name
	}
	resource, kind := resourceAndKindIn(request, version)
	return kubeadmission.NewAttributesRecord(nil, nil, kind, namespace, request.Name, resource, request.Subresource,
		kubeadmission.Operation(request.Operation), optionsOf(request), request.DryRun,
		&user.DefaultInfo{Name: request.User.Username, UID: request.User.UID, Groups: request.User.Groups})
}

func optionsOf(request *admission.Request) runtime.Object {
	var dryRun []string
	if request.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	typeMeta := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: kind} }
	switch request.Operation {
	case admission.Create:
		return &metav1.CreateOptions{TypeMeta: typeMeta("CreateOptions"), DryRun: dryRun}
	case admission.Update:
		return &metav1.UpdateOptions{TypeMeta: typeMeta("UpdateOptions"), DryRun: dryRun}
	}
	return &metav1.DeleteOptions{TypeMeta: typeMeta("DeleteOptions"), DryRun: dryRun}
}

// Warn adds warnings for the client to a request. It skips empty ones and duplicates.
func Warn(request *admission.Request, warnings ...string) {
	for _, warning := range warnings {
		if warning != "" && !slices.Contains(request.Warnings, warning) {
			request.Warnings = append(request.Warnings, warning)
		}
	}
}
