package apiserver

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/removed"
)

// endpoint describes how to serve one API version of one kind, such as apps/v1 Deployment. It is immutable.
type endpoint struct {
	Resource
	singular, listKind string
	traits             trait
	rules              kindRules
	// versions holds an endpoint for each API version of the kind. storage is the endpoint of the storage version.
	versions []*endpoint
	storage  *endpoint

	// schema is the compiled CRD version that describes the kind. It is nil for a built-in kind that has a Go type.
	schema *crd.Schema
	// crd is the CRD that defines the kind, or nil for a built-in kind.
	// crdSpecRevision is the store revision at which the CRD's spec last changed.
	crd             *apiextensionsv1.CustomResourceDefinition
	crdSpecRevision uint64
	// removedVersion is set for an API version that Kubernetes has removed, such as batch/v1beta1.
	// Requests to such a version are handled by currentVersion, the endpoint of its replacement.
	removedVersion *removed.Version
	currentVersion *endpoint
}

func (e *endpoint) hasTrait(t trait) bool { return e.traits&t != 0 }

func (e *endpoint) hasSubresource(subresource string) bool {
	return slices.Contains(e.Subresources, subresource)
}

func (e *endpoint) storedKind() schema.GroupKind { return e.storage.Kind.GroupKind() }

func (e *endpoint) resource() schema.GroupVersionResource {
	return e.Kind.GroupVersion().WithResource(e.Plural)
}

func (e *endpoint) groupResource() schema.GroupResource { return e.resource().GroupResource() }

// forVersion returns the kind's endpoint for an API version, or nil if the kind has no such version.
func (e *endpoint) forVersion(groupVersion schema.GroupVersion) *endpoint {
	for _, other := range e.versions {
		if other.Kind.GroupVersion() == groupVersion {
			return other
		}
	}
	return nil
}

// newObject returns an empty object with its apiVersion and kind set.
func (e *endpoint) newObject() client.Object {
	if e.removedVersion != nil {
		return e.removedVersion.New()
	}
	if e.schema == nil {
		return newTyped(e.Kind)
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(e.Kind)
	if e.crd == nil { // APIService is built in but held as unstructured. Its real Go type always encodes a spec and a status.
		object.Object["spec"], object.Object["status"] = map[string]any{}, map[string]any{}
	}
	return object
}

func newTyped(kind schema.GroupVersionKind) client.Object {
	object, err := Scheme().New(kind)
	utilruntime.Must(err) // Callers pass only built-in kinds, which are all in the scheme.
	object.GetObjectKind().SetGroupVersionKind(kind)
	return object.(client.Object)
}

// catalog indexes the API versions that a server serves, by resource and by kind. It is immutable.
type catalog struct {
	endpoints     []*endpoint
	byResource    map[schema.GroupVersionResource]*endpoint
	byKind        map[schema.GroupVersionKind]*endpoint
	storageByKind map[schema.GroupKind]*endpoint
}

func newCatalog(endpoints []*endpoint) *catalog {
	c := &catalog{
		byResource:    map[schema.GroupVersionResource]*endpoint{},
		byKind:        map[schema.GroupVersionKind]*endpoint{},
		storageByKind: map[schema.GroupKind]*endpoint{},
	}
	for _, e := range endpoints {
		if !e.hasTrait(createOnly | readOnly) {
			c.storageByKind[e.storedKind()] = e.storage
		}
		if e.crd == nil || e.schema.Version.Served {
			c.endpoints = append(c.endpoints, e)
			c.byResource[e.resource()], c.byKind[e.Kind] = e, e
		}
	}
	return c
}

func (c *catalog) kinds() []controller.KindInfo {
	kinds := make([]controller.KindInfo, 0, len(c.storageByKind))
	for _, e := range c.storageByKind {
		kinds = append(kinds, controller.KindInfo{Kind: e.Kind, Resource: e.Plural, Namespaced: e.Namespaced})
	}
	return kinds
}

// withCRD returns a copy of the catalog in which the named CRD has the given endpoints, which may be none.
func (c *catalog) withCRD(name string, versions []*endpoint) *catalog {
	endpoints := slices.Clone(versions)
	for _, e := range c.storageByKind {
		if e.crd.Name != name {
			endpoints = append(endpoints, e.versions...)
		}
	}
	slices.SortFunc(endpoints, func(a, b *endpoint) int {
		return cmp.Or(
			cmp.Compare(a.Kind.Group, b.Kind.Group),
			version.CompareKubeAwareVersionStrings(b.Kind.Version, a.Kind.Version),
			cmp.Compare(a.Plural, b.Plural))
	})
	return newCatalog(endpoints)
}

var builtinCatalog = sync.OnceValue(func() *catalog {
	var endpoints []*endpoint
	// Group the endpoints by kind name, since all API versions of a kind share the same stored objects. Only Event and
	// HorizontalPodAutoscaler have more than one version here.
	byName := map[string][]*endpoint{}
	for _, group := range builtinGroups {
		for _, r := range group.kinds {
			e := &endpoint{Resource: r.resource(group.groupVersion), singular: strings.ToLower(r.kind), listKind: r.kind + "List", traits: r.traits}
			endpoints = append(endpoints, e)
			byName[r.kind] = append(byName[r.kind], e)
		}
	}
	for _, e := range endpoints {
		e.versions = byName[e.Kind.Kind]
		e.storage = e.versions[0]
		switch {
		case e.Kind.GroupKind() == crdKind:
			e.rules = crdRules{}
		case e.Kind.GroupKind() == apiServiceKind:
			e.schema = compileBuiltinSchema(apiServiceCRD)
			e.rules = apiServiceRules{customResourceRules{e.schema}}
		case e.Kind == removed.PodSecurityPolicy:
			e.schema = compileBuiltinSchema(removed.PodSecurityPolicyDefinition)
			e.rules = customResourceRules{e.schema}
		case e.storage != e:
			e.rules = secondVersionRules{}
		default:
			e.rules = builtinRules{}
		}
	}
	return newCatalog(endpoints)
})

func customEndpoints(definition *apiextensionsv1.CustomResourceDefinition, schemas []*crd.Schema, definedAt uint64) []*endpoint {
	names := definition.Status.AcceptedNames
	versions := make([]*endpoint, len(schemas))
	for i, compiled := range schemas {
		e := &endpoint{
			Resource: Resource{
				Kind: compiled.Kind, Plural: names.Plural, Namespaced: compiled.Namespaced,
				Verbs:      []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"},
				ShortNames: names.ShortNames, Categories: names.Categories,
			},
			singular: names.Singular, listKind: names.ListKind, traits: requiresResourceVersion, rules: customResourceRules{compiled},
			versions: versions, schema: compiled, crd: definition, crdSpecRevision: definedAt,
		}
		if compiled.HasStatus() {
			e.Subresources = append(e.Subresources, "status")
		}
		if compiled.Scale() != nil {
			e.Subresources = append(e.Subresources, "scale")
		}
		versions[i] = e
	}
	storage := versions[max(0, slices.IndexFunc(schemas, func(s *crd.Schema) bool { return s.Version.Storage }))]
	for _, e := range versions {
		e.storage = storage
	}
	return versions
}

// endpointForResource returns the endpoint that serves a resource, or nil if the resource is not served.
func (s *Server) endpointForResource(resource schema.GroupVersionResource) *endpoint {
	return cmp.Or(s.release.byResource[resource], s.customResources.Load().byResource[resource])
}

// endpointForKind returns the endpoint of one version of a kind, or nil. It finds a kind's storage version even if that version is not
// served over HTTP.
func (s *Server) endpointForKind(kind schema.GroupVersionKind) *endpoint {
	return cmp.Or(s.release.byKind[kind], builtinCatalog().byKind[kind], s.storageEndpoint(kind.GroupKind()).servedOrStorageVersion(kind))
}

// storageEndpoint returns the endpoint of a kind's storage version, or nil if the server does not store the kind.
func (s *Server) storageEndpoint(kind schema.GroupKind) *endpoint {
	return cmp.Or(builtinCatalog().storageByKind[kind], s.customResources.Load().storageByKind[kind])
}

// servedOrStorageVersion returns the endpoint of the requested API version, or nil if that version is neither served nor the storage
// version. The simulated Kubernetes controllers need the storage version even if it is not served. The receiver must be the storage
// version's endpoint, or nil.
func (e *endpoint) servedOrStorageVersion(kind schema.GroupVersionKind) *endpoint {
	if e == nil {
		return nil
	}
	found := e.forVersion(kind.GroupVersion())
	if found == nil || found != e && found.crd != nil && !found.schema.Version.Served {
		return nil
	}
	return found
}

func (s *Server) endpoints() []*endpoint {
	return slices.Concat(s.release.endpoints, s.customResources.Load().endpoints)
}
