package apiserver

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// establishInProcessCRD marks a CRD as Established before it is stored, if it was written through this package's Client. A CRD written over
// HTTP is handled as in kube-apiserver: it is stored first, and a second write establishes it.
func (w *write) establishInProcessCRD() {
	if definition := asCRD(w.object); definition != nil && w.inProcess {
		w.server.acceptCRDNames(definition)
		w.snapshot = nil
	}
}

func (s *Server) acceptCRDNames(definition *apiextensionsv1.CustomResourceDefinition) {
	crd.Establish(definition, controller.List[*apiextensionsv1.CustomResourceDefinition](s.store, crdKind, ""))
}

// establishStoredCRD does the work of kube-apiserver's naming controller: it accepts a stored CRD's
// names unless they are taken, and writes the result to the CRD's status.
func (s *Server) establishStoredCRD(origin trace.Origin, stored *apiextensionsv1.CustomResourceDefinition) {
	definition := stored.DeepCopy()
	if s.acceptCRDNames(definition); sameWhenStored(definition, stored) {
		return
	}
	origin.Actor.Name = "kube-apiserver"
	// The error is ignored. A conflict means that the CRD was written again, and the newer write calls this function too.
	_, _ = s.Client(origin).UpdateSubresource(definition, "status", "its names were checked")
}

// compileIfCRD returns the schemas of an Established CRD, and nil for any other object.
func compileIfCRD(object client.Object) ([]*crd.Schema, error) {
	if definition := asCRD(object); definition != nil && crd.IsEstablished(definition) {
		return crd.CompileAll(definition)
	}
	return nil, nil
}

// updateCRDEndpoints updates the served endpoints after a change to a CRD. The caller holds the server's lock.
func (s *Server) updateCRDEndpoints(change store.Change, schemas []*crd.Schema) {
	if change.Key.Kind != crdKind {
		return
	}
	custom, definedAt := s.customResources.Load(), change.Revision
	if change.Old != nil {
		old := asCRD(change.Old.Object)
		if previous := custom.storageByKind[definedKind(old)]; previous != nil && previous.crd.Name == old.Name {
			if change.New != nil && previous.schema.Version == storageVersion(schemas) {
				definedAt = previous.crdSpecRevision
			} else {
				// The CRD's spec has changed, or the CRD is gone. End the watches of its kind, which would go on using the old schema.
				s.finishWatches(previous.storedKind())
			}
		}
	}
	var versions []*endpoint
	if len(schemas) > 0 {
		versions = customEndpoints(asCRD(change.New.Object), schemas, definedAt)
		if kind := versions[0].storedKind(); custom.storageByKind[kind] == nil {
			s.store.DropHistory(kind)
		}
	}
	s.setCustomResources(custom.withCRD(change.Key.Name, versions))
}

// storageVersion returns the CRD's storage version, as a pointer into a cached copy of its spec.
// If the old and the new CRD give the same pointer, the spec has not changed.
func storageVersion(schemas []*crd.Schema) *apiextensionsv1.CustomResourceDefinitionVersion {
	for _, compiled := range schemas {
		if compiled.Version.Storage {
			return compiled.Version
		}
	}
	return nil
}

func definedKind(definition *apiextensionsv1.CustomResourceDefinition) schema.GroupKind {
	return schema.GroupKind{Group: definition.Spec.Group, Kind: definition.Spec.Names.Kind}
}

// runCRDControllers does the work of kube-apiserver's CRD controllers after a stored write. It establishes a new
// CRD, deletes the custom resources of a terminating CRD, and removes that CRD once they are all gone.
func (w *write) runCRDControllers() {
	s, definition := w.server, asCRD(w.record.After)
	origin := trace.Origin{Actor: trace.Actor{Role: trace.Stock, Name: "CRD finalizer"}, Wake: trace.Wake{Trigger: trace.ByEvent, Revision: w.record.Revision}}
	switch {
	case definition != nil && w.record.Verb == trace.Delete:
		for _, object := range s.customResourcesOf(definition) {
			// The error is ignored: a refused delete is recorded in the trace, and the CRD stays terminating.
			_ = s.Client(origin).Delete(trace.KeyOf(object), metav1.DeleteOptions{}, "its CRD is being deleted")
		}
		s.removeCRDFinalizerIfEmpty(origin, definition.Name)
	case definition != nil && !w.inProcess && definition.DeletionTimestamp == nil:
		s.establishStoredCRD(origin, definition)
	case w.removed && w.endpoint.crd != nil:
		s.removeCRDFinalizerIfEmpty(origin, w.endpoint.crd.Name)
	}
}

func (s *Server) customResourcesOf(definition *apiextensionsv1.CustomResourceDefinition) []client.Object {
	if !crd.IsEstablished(definition) {
		return nil
	}
	return s.store.List(definedKind(definition), "")
}

func (s *Server) removeCRDFinalizerIfEmpty(origin trace.Origin, name string) {
	definition := asCRD(s.store.Get(crdKind, "", name))
	if definition == nil || definition.DeletionTimestamp == nil || crd.IsEstablished(definition) && s.store.Count(definedKind(definition)) > 0 {
		return
	}
	origin.Reason = "none of its resources is left"
	r := &request{server: s, ctx: trace.WithOrigin(context.Background(), origin), endpoint: s.storageEndpoint(crdKind), name: name}
	// The error is ignored, since this write fails only if the CRD is already gone.
	_, _ = r.runWrite(trace.Update, func(w *write) error {
		if w.old == nil {
			return w.notFound()
		}
		w.object = clone(w.old)
		w.object.SetFinalizers(addOrRemove(w.object.GetFinalizers(), apiextensionsv1.CustomResourceCleanupFinalizer, false))
		w.record.Asked = clone(w.object)
		if w.finishesDeletion() {
			return w.remove()
		}
		return w.save()
	})
}
