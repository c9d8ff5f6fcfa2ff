package apiserver

import (
	"context"
	"fmt"
	"slices"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/deprecation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/removed"
)

// release is the set of built-in kinds that one minor release of Kubernetes serves over HTTP. The
// simulated Kubernetes controllers can still store kinds that the release does not serve.
type release struct {
	minor int
	*catalog
	removedVersions []*removed.Version
	// storedKinds lists the built-in kinds whose objects the server stores. Each entry also lists the kind's old API versions
	// that this release still serves, such as extensions/v1beta1, because an ownerReference may name one.
	storedKinds []controller.KindInfo
}

// releases caches the *release of each minor version number.
var releases sync.Map

func releaseOf(minor int) *release {
	if known, ok := releases.Load(minor); ok {
		return known.(*release)
	}
	r := &release{minor: minor}
	endpoints := slices.DeleteFunc(slices.Clone(builtinCatalog().endpoints), func(e *endpoint) bool { return !e.existedIn(minor) })
	for _, version := range removed.Versions() {
		if version.ServedIn(minor) {
			r.removedVersions, endpoints = append(r.removedVersions, version), append(endpoints, removedEndpoint(version))
		}
	}
	r.catalog = newCatalog(endpoints)
	for _, info := range builtinCatalog().kinds() {
		if info.RemovedVersions = r.removedAPIVersions(info.Kind); info.Kind != removed.PodSecurityPolicy || info.RemovedVersions != nil {
			r.storedKinds = append(r.storedKinds, info)
		}
	}
	known, _ := releases.LoadOrStore(minor, r)
	return known.(*release)
}

// existedIn reports whether Kubernetes 1.minor had this version of the kind, according
// to the APILifecycleIntroduced method of its Go type.
func (e *endpoint) existedIn(minor int) bool {
	if e.Kind == removed.PodSecurityPolicy {
		return false // releaseOf adds PodSecurityPolicy separately, as a removed API version.
	}
	marked, ok := e.newObject().(interface{ APILifecycleIntroduced() (major, minor int) })
	// For the types of authorization.k8s.io, APILifecycleIntroduced names a release years later than the true one. Treat those types as
	// present in every release.
	if !ok || e.Kind.Group == authorizationv1.GroupName {
		return true
	}
	_, introduced := marked.APILifecycleIntroduced()
	return introduced <= minor
}

// removedEndpoint returns the endpoint that discovery lists for an API version that Kubernetes later removed, such as batch/v1beta1.
// Requests to that version are handled by the current version's endpoint.
func removedEndpoint(version *removed.Version) *endpoint {
	current := builtinCatalog().byKind[version.Current]
	e := *current
	e.Kind, e.removedVersion, e.currentVersion = version.Kind, version, current
	if _, typed := version.New().(protoMessage); typed {
		e.schema = nil
	}
	return &e
}

func (r *release) removedAPIVersions(current schema.GroupVersionKind) (apiVersions []string) {
	for _, version := range r.removedVersions {
		if version.Current == current {
			apiVersions = append(apiVersions, version.Kind.GroupVersion().String())
		}
	}
	return apiVersions
}

// setEndpoint sets the request's endpoint to e, which may be nil. If e is for a removed API version,
// the request gets the current version's endpoint instead, and r.removedVersion is set.
func (r *request) setEndpoint(e *endpoint) {
	if r.endpoint = e; e != nil && e.removedVersion != nil {
		r.endpoint, r.removedVersion = e.currentVersion, e.removedVersion
	}
}

// endpointInURL returns the endpoint of the API version in the request's URL. Unlike r.endpoint, it may be that of a removed version.
func (r *request) endpointInURL() *endpoint {
	if r.removedVersion == nil {
		return r.endpoint
	}
	return r.server.release.byKind[r.removedVersion.Kind]
}

// apiVersions lists the API versions in which the simulated release serves the request's resource, starting with the one that the
// client used. It returns nil unless one of them is an old version that Kubernetes later removed, such as batch/v1beta1.
func (r *request) apiVersions() []string {
	others := r.server.release.removedAPIVersions(r.endpoint.Kind)
	if len(others) == 0 {
		return nil
	}
	if r.server.release.byKind[r.endpoint.Kind] == r.endpoint {
		others = slices.Insert(others, 0, r.endpoint.Kind.GroupVersion().String())
	}
	sent := r.endpointInURL().Kind.GroupVersion().String()
	return slices.Insert(slices.DeleteFunc(others, func(other string) bool { return other == sent }), 0, sent)
}

// convertRemovedVersion converts a built-in object from its current API version to a removed one, such as batch/v1 to batch/v1beta1, or
// back. It is needed when a webhook is registered for a different version than the object is in.
func convertRemovedVersion(object *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
	from, target := removed.Find(object.GroupVersionKind()), removed.Find(to.WithKind(object.GetKind()))
	switch {
	case from != nil && from.Current.GroupVersion() == to:
		return from.ToCurrent(object)
	case target == nil || target.Current != object.GroupVersionKind():
		return nil, fmt.Errorf("cannot convert %s to %s", object.GroupVersionKind(), to)
	}
	old, err := target.FromCurrent(object)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(old)
	return &unstructured.Unstructured{Object: content}, err
}

// convertToCurrent converts old, an object of a removed API version, to the
// current version. into is the empty object that receives the result.
func convertToCurrent(version *removed.Version, old, into client.Object) error {
	current, err := version.ToCurrent(old)
	if err != nil {
		return err
	}
	data, err := marshalJSON(current)
	if err == nil {
		_, err = unmarshal(runtime.ContentTypeJSON, data, into)
	}
	return err
}

// patchInRemovedVersion applies a patch that was sent to a removed API version. It
// converts the object to that version, patches the result, and converts it back.
func (r *request) patchInRemovedVersion(version *removed.Version, e *endpoint, current client.Object) (client.Object, []string, error) {
	old, err := version.FromCurrent(current)
	if err != nil {
		return nil, nil, err
	}
	old, errs, err := r.mergeOrJSONPatch(&endpoint{Resource: Resource{Kind: version.Kind}, removedVersion: version}, old)
	if err != nil {
		return nil, nil, err
	}
	result := e.newObject()
	return result, errs, convertToCurrent(version, old, result)
}

// convertApplyBodyToCurrent converts the body of a server-side apply from a removed API version to the current one.
func convertApplyBodyToCurrent(version *removed.Version, sent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if version == nil {
		return sent, nil
	}
	if sent.GroupVersionKind() != version.Kind {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid object type: %s", sent.GroupVersionKind()))
	}
	current, err := version.ToCurrent(sent)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return current, nil
}

// filterErrorsForRemovedVersion drops the validation errors that an old API version, such as extensions/v1beta1, would not raise. It does
// so if the request used that version, since old versions had looser rules.
func (w *write) filterErrorsForRemovedVersion(errs field.ErrorList) field.ErrorList {
	if w.removedVersion != nil || w.old == nil || len(errs) == 0 {
		return w.removedVersion.FilterErrors(w.object, errs)
	}
	// The request uses the current version, but the stored object may have been created through an old one and already break the current
	// rules. Apply the looser rules then too, so that the object can still be updated.
	for _, version := range w.server.release.removedVersions {
		if version.Current == w.endpoint.Kind && len(w.endpoint.rules.validate(w.ctx, w.old, w.old, "")) > 0 {
			return version.FilterErrors(w.object, errs)
		}
	}
	return errs
}

// warnOfRemovedVersion adds the deprecation warning for a request to an old API version that a later Kubernetes
// release removed, such as batch/v1beta1. Releases before 1.19 sent no warnings.
func (r *request) warnOfRemovedVersion() {
	if object, minor := r.removedVersion.New(), r.server.release.minor; minor >= 19 && deprecation.IsDeprecated(object, 1, minor) {
		r.warn(deprecation.WarningMessage(object))
	}
}

// noteUnserved tells the user why a request got NotFound, if it was for a built-in resource that the simulated release does not serve.
func (s *Server) noteUnserved(ctx context.Context, resource schema.GroupVersionResource) {
	for _, version := range removed.Versions() {
		if version.Kind.GroupVersion() == resource.GroupVersion() && builtinCatalog().byKind[version.Current].Plural == resource.Resource && version.LastRelease() < s.release.minor {
			s.reportUnsupported(ctx, false, "%s in %s, which needs the platform version=1.%d or older", version.Kind.Kind, resource.GroupVersion(), version.LastRelease())
			return
		}
	}
	for kind := range Scheme().KnownTypes(resource.GroupVersion()) {
		if plural, _ := meta.UnsafeGuessKindToResource(resource.GroupVersion().WithKind(kind)); plural == resource {
			s.reportUnsupported(ctx, false, "%s in %s, which Kubernetes 1.%d does not serve by default", kind, resource.GroupVersion(), s.release.minor)
		}
	}
}
