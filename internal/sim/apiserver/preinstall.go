package apiserver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// validatedCRDCache maps the SHA-256 of a CRD's manifest to its *validatedCRD.
// Validating a large CRD again would take most of each run's time.
var validatedCRDCache = sync.OnceValue(func() *lru.Cache { return lru.New(256) })

// validatedCRD is a CRD that has passed defaulting and validation, with its compiled schemas and its stored size in bytes.
type validatedCRD struct {
	*apiextensionsv1.CustomResourceDefinition
	schemas []*crd.Schema
	size    int
}

// Preinstall creates a CRD quickly, by reusing the result of validating it in an earlier run. If an ordinary create would fail, return a
// warning or call an admission plugin, Preinstall does nothing and returns false. The caller should then send an ordinary create.
func (s *Server) Preinstall(origin trace.Origin, content *unstructured.Unstructured) bool {
	e := s.storageEndpoint(crdKind)
	known := validateCRDOnce(origin, content)
	if known == nil {
		return false
	}
	// The new CRD shares its spec with the cached one, which is safe since stored objects never change.
	definition := &apiextensionsv1.CustomResourceDefinition{TypeMeta: known.TypeMeta, ObjectMeta: *known.ObjectMeta.DeepCopy(), Spec: known.Spec}
	definition.Status.StoredVersions = known.Status.StoredVersions
	s.acceptCRDNames(definition)
	w := &write{request: &request{server: s, sender: s.senderOf(trace.WithOrigin(context.Background(), origin)), endpoint: e, name: definition.Name}}
	w.buildAdmissionRequest(admission.Create)
	w.admission.Object = definition
	if !crd.IsEstablished(definition) || slices.ContainsFunc(s.options.Admission, w.handledBy) {
		return false
	}
	definition.CreationTimestamp = now()
	for i := range definition.ManagedFields {
		definition.ManagedFields[i].Time = new(now())
	}

	key := trace.KeyOf(definition)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store.Entry(key) != nil {
		return false
	}
	definition.UID = s.random.uid()
	change := s.put(&store.Entry{Key: key, Object: definition, Size: known.size})
	s.updateCRDEndpoints(change, known.schemas)
	if s.options.Record != nil {
		s.options.Record(&trace.Write{
			Origin: origin, Time: time.Now(), Verb: trace.Create, Key: key, Resource: e.resource(), HasStatus: true,
			Asked: definition, After: definition, Revision: change.Revision,
		})
	}
	s.broadcast(change)
	return true
}

// validateCRDOnce creates a CRD on a throwaway server, and caches and returns what
// was stored. It returns nil if that server refuses the CRD or warns.
func validateCRDOnce(origin trace.Origin, content *unstructured.Unstructured) *validatedCRD {
	body, err := marshalJSON(content)
	if err != nil {
		return nil
	}
	digest := sha256.Sum256(body)
	if known, ok := validatedCRDCache().Get(digest); ok {
		return known.(*validatedCRD)
	}
	fullySupported := true
	empty, err := New(Options{Unsupported: func(trace.Origin, string, bool) { fullySupported = false }})
	if err != nil {
		return nil
	}
	create, err := http.NewRequestWithContext(context.Background(), http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", bytes.NewReader(body))
	if err != nil {
		return nil
	}
	create.Header = http.Header{"Content-Type": {runtime.ContentTypeJSON}, "User-Agent": {origin.Actor.Name}}
	answer := empty.responseFor(create, nil)
	entry := empty.store.Entry(trace.Key{Kind: crdKind, Name: content.GetName()})
	if answer.code != http.StatusCreated || len(answer.warnings) > 0 || !fullySupported || entry == nil {
		return nil
	}
	known := &validatedCRD{CustomResourceDefinition: asCRD(entry.Object), size: entry.Size}
	if known.schemas, err = compileIfCRD(entry.Object); err != nil {
		return nil
	}
	validatedCRDCache().Add(digest, known)
	return known
}
