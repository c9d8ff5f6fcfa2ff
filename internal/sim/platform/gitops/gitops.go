// Package gitops is Argo CD and Flux: tools that mark the objects which they
// apply, and undo changes to them. Their Git repository holds the objects that
// the scenario creates, and follows its steps.
package gitops

import (
	"context"
	"maps"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/dynamicadmission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// Tool holds what differs between Argo CD and Flux.
type Tool struct {
	// AllKinds makes the tool correct drift in built-in kinds too. By default it corrects only custom resources, since the operator is
	// often meant to change the scenario's other objects.
	AllKinds bool

	name string
	// trackingMetadata returns the labels and annotations for an object that the tool applies.
	trackingMetadata func(controller.Key, client.Object) (labels, annotations map[string]string)
	// removeKubectlMetadata, if set, removes what kubectl left on an object that the tool applies.
	removeKubectlMetadata func(client.Object)
	// correctionDelay returns the time from seeing drift to correcting it, given the number of corrections in a row
	// so far.
	correctionDelay func(corrections int) time.Duration
	// ignores reports whether an object has an annotation that tells the tool to leave it alone.
	ignores func(client.Object) bool
	// trackingLabel, if set, makes the tool prune any object that has this label and is not in Git.
	trackingLabel string
}

// Start returns the tool for one run, with an empty repository.
func (t Tool) Start() behavior.Parts {
	s := &syncer{Tool: t, desired: map[controller.Key]fields{}, pendingWrites: map[objectVersion]fields{}, applicationNames: map[string]bool{}, drifts: map[controller.Key]*driftState{}}
	s.schemas = map[schema.GroupKind]apiextensionsv1.JSONSchemaProps{}
	return behavior.Parts{Early: []admission.Plugin{s}, Controllers: []controller.Controller{s}}
}

// syncer runs the tool. As an admission plugin it records the scenario's writes as Git commits, and as a controller
// it reverts objects to what is in Git.
type syncer struct {
	Tool

	mu sync.Mutex
	// desired holds the fields that Git gives each object.
	desired map[controller.Key]fields
	// pendingWrites holds the fields of each write that the scenario has sent but the server has yet to store. They count as committed to
	// Git only once they are stored, since admission may still refuse the write.
	pendingWrites    map[objectVersion]fields
	applicationNames map[string]bool
	schemas          map[schema.GroupKind]apiextensionsv1.JSONSchemaProps

	drifts map[controller.Key]*driftState
}

// objectVersion identifies the stored object that a write replaces. For a create, resourceVersion is empty.
type objectVersion struct {
	key             controller.Key
	resourceVersion string
}

func objectVersionOf(key controller.Key, old client.Object) objectVersion {
	if old == nil {
		return objectVersion{key: key}
	}
	return objectVersion{key, old.GetResourceVersion()}
}

// driftState tracks the reverting of one object to what is in Git: when the next revert is due, when the last one happened,
// and how many there have been in a row.
type driftState struct {
	due, lastCorrected time.Time
	corrections        int
}

// backoffResetAfter is how long an object must match Git before its count of corrections is reset.
const backoffResetAfter = 330 * time.Second

func (s *syncer) Name() string { return s.name }

func (s *syncer) Handles(request *admission.Request) bool {
	return request.User.Username == rbac.Administrator && request.Object != nil && request.Subresource == "" && !request.DryRun &&
		request.Kind.GroupKind() != crdKind && request.Object.GetName() != "" && len(request.Object.GetOwnerReferences()) == 0
}

// Mutate treats each write that the scenario makes as a Git commit which the tool then applies. It records the written fields as the
// desired state, and adds the tool's labels and annotations.
func (s *syncer) Mutate(_ context.Context, request *admission.Request) error {
	if !s.Handles(request) || request.Cluster == nil {
		return nil
	}
	key := controller.Key{Kind: request.Kind.GroupKind(), Namespace: request.Object.GetNamespace(), Name: request.Object.GetName()}
	exists := request.Cluster.Get(key.Kind, key.Namespace, key.Name) != nil
	s.mu.Lock()
	defer s.mu.Unlock()
	desired, inGit := s.desired[key]
	if _, created := s.pendingWrites[objectVersion{key: key}]; exists && (request.Old == nil || !inGit && !created) {
		return nil // The tool does not manage this existing object, so do not record the write in Git.
	}
	labels, annotations := s.trackingMetadata(key, request.Object)
	addMetadata(request.Object, labels, annotations)
	if s.removeKubectlMetadata != nil {
		s.removeKubectlMetadata(request.Object)
	}
	if s.trackingLabel != "" {
		s.applicationNames[labels[s.trackingLabel]] = true
	}
	s.schemas[key.Kind] = schemaOf(dynamicadmission.DefinitionOf(request), request.Kind.Version)
	changes := withoutDefaults(changedFields(contentOf(request.Old), contentOf(request.Object)), s.schemas[key.Kind])
	changes["metadata"] = fields{"labels": asFields(labels), "annotations": asFields(annotations)}
	s.pendingWrites[objectVersionOf(key, request.Old)] = mergeFields(desired, changes)
	return nil
}

func addMetadata(object client.Object, labels, annotations map[string]string) {
	joined := func(own, more map[string]string) map[string]string {
		if len(more) == 0 {
			return own
		}
		all := maps.Collect(maps.All(own))
		maps.Copy(all, more)
		return all
	}
	object.SetLabels(joined(object.GetLabels(), labels))
	object.SetAnnotations(joined(object.GetAnnotations(), annotations))
}

func (s *syncer) Wake(_ controller.Reader, event controller.Event) []controller.Key {
	key := trace.KeyOf(event.Object())
	s.mu.Lock()
	defer s.mu.Unlock()
	if event.New == nil {
		delete(s.desired, key) // Assume that a deleted object was removed from Git too, so the tool does not recreate it.
		return nil
	}
	if pending, ok := s.pendingWrites[objectVersionOf(key, event.Old)]; ok {
		delete(s.pendingWrites, objectVersionOf(key, event.Old))
		s.desired[key] = withStoredValues(pending, contentOf(event.New))
	}
	if s.desired[key] == nil && !s.applicationNames[event.New.GetLabels()[s.trackingLabel]] {
		return nil
	}
	return []controller.Key{key}
}

func (s *syncer) Sync(writer controller.Client, key controller.Key) (time.Duration, error) {
	correct := s.correctionFunc(writer, key)
	d := s.drifts[key]
	switch {
	case correct == nil && d != nil:
		d.due = time.Time{}
		return 0, nil
	case correct == nil:
		return 0, nil
	case d == nil || d.due.IsZero() && time.Since(d.lastCorrected) > backoffResetAfter:
		d = &driftState{}
		s.drifts[key] = d
	}
	if d.due.IsZero() {
		d.due = time.Now().Add(s.correctionDelay(d.corrections))
	}
	if left := time.Until(d.due); left > 0 {
		return left, nil
	}
	*d = driftState{lastCorrected: time.Now(), corrections: d.corrections + 1}
	return 0, client.IgnoreNotFound(correct())
}

// correctionFunc returns the write that brings an object in line with Git, or nil.
func (s *syncer) correctionFunc(writer controller.Client, key controller.Key) func() error {
	stored := writer.Get(key.Kind, key.Namespace, key.Name)
	if stored == nil || stored.GetDeletionTimestamp() != nil || len(stored.GetOwnerReferences()) > 0 || s.ignores(stored) || !writers.IsUserNamespace(key.Namespace) {
		return nil
	}
	s.mu.Lock()
	desired, tracked, schema := s.desired[key], s.applicationNames[stored.GetLabels()[s.trackingLabel]], s.schemas[key.Kind]
	s.mu.Unlock()
	if desired == nil && tracked {
		return s.pruneFunc(writer, key, stored)
	}
	if _, custom := stored.(*unstructured.Unstructured); !custom && !s.AllKinds {
		return nil
	}
	content := contentOf(stored)
	path, drifted := firstDrift(nil, desired, content, schema)
	if !drifted {
		return nil
	}
	return func() error {
		corrected, err := writer.Update(&unstructured.Unstructured{Object: revertDrift(desired, content, schema).(fields)}, path.String()+" differs from Git")
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.desired[key] = withStoredValues(desired, contentOf(corrected))
		}
		return err
	}
}

func contentOf(object client.Object) fields {
	if object == nil {
		return nil
	}
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject()) // A stored object always converts.
	return content
}
