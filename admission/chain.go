package admission

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Default fills in the defaults that kube-apiserver gives an object, without
// admitting or validating it. A custom resource needs its CRD, and also loses
// the fields that the schema does not know. The object may be typed or
// unstructured.
func Default(object client.Object, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	rules, working, err := rulesAndCopy(object, crds)
	if err != nil {
		return err
	}
	if err := rules.pruneAndDefault(working); err != nil {
		return err
	}
	return copyInto(object, working)
}

// Chain shows what a write would do to one object, with no server: pruning,
// defaulting, mutating plugins, the kind's own rules, validation, and validating
// plugins, in that order. The zero Chain has no plugins.
type Chain struct {
	// Plugins run in order. [Stock] returns the usual ones.
	Plugins []Plugin
	// Objects are the rest of the cluster, the CRDs of custom resources included. A namespace or
	// default ServiceAccount that is not among them is taken to exist, with nothing but its name set.
	Objects []client.Object
}

// Create changes object, which may be typed or unstructured, into what would be
// stored. If the write is refused, the error is the API status error that a
// client would get, and object stays as it was.
func (c Chain) Create(ctx context.Context, object client.Object) (warnings []string, err error) {
	return c.admit(ctx, object, nil)
}

// Update is like Create, for a write that replaces old.
func (c Chain) Update(ctx context.Context, object, old client.Object) (warnings []string, err error) {
	if old == nil {
		return nil, fmt.Errorf("an update of %T needs the old object", object)
	}
	return c.admit(ctx, object, old)
}

func (c Chain) admit(ctx context.Context, object, old client.Object) ([]string, error) {
	w, err := c.newRequest(object, old)
	if err != nil {
		return nil, err
	}
	if err := w.mutate(ctx); err != nil {
		return w.Warnings, err
	}
	if err := w.prepare(); err != nil {
		return w.Warnings, err
	}
	if err := w.validate(ctx); err != nil {
		return w.Warnings, err
	}
	return w.Warnings, copyInto(object, w.Object)
}

// chainRequest is one Request while a Chain processes it.
type chainRequest struct {
	Request
	plugins []Plugin
	rules   kindRules
	cluster *staticCluster
}

func (c Chain) newRequest(object, old client.Object) (*chainRequest, error) {
	cluster, err := newStaticCluster(c.Objects)
	if err != nil {
		return nil, err
	}
	w := &chainRequest{plugins: c.Plugins, cluster: cluster}
	if w.rules, w.Object, err = cluster.load(object); err != nil {
		return nil, err
	}
	w.Operation, w.Cluster = Create, cluster
	w.Kind, w.Resource = w.rules.kind, w.rules.resource
	w.Namespace, w.Name = object.GetNamespace(), object.GetName()
	if old == nil {
		return w, nil
	}
	oldRules, stored, err := cluster.load(old)
	if err != nil {
		return nil, err
	}
	if oldRules.kind != w.Kind {
		return nil, fmt.Errorf("a %v cannot replace a %v", w.Kind, oldRules.kind)
	}
	if stored.GetResourceVersion() == "" {
		stored.SetResourceVersion("1")
	}
	w.Operation, w.Old = Update, stored
	return w, nil
}

func (w *chainRequest) handledBy(plugin Plugin) bool {
	scoped, ok := plugin.(Scoped)
	return !ok || scoped.Handles(&w.Request)
}

func (w *chainRequest) mutate(ctx context.Context) error {
	for _, plugin := range w.plugins {
		mutator, ok := plugin.(Mutator)
		if !ok || !w.handledBy(plugin) {
			continue
		}
		if err := mutator.Mutate(ctx, &w.Request); err != nil {
			return asStatusError(&w.Request, err)
		}
		// Pass the object through JSON, since a plugin may have put Go values such as an int into a custom resource.
		if err := copyInto(w.Object, w.Object); err != nil {
			return fmt.Errorf("%s left an object that cannot be encoded: %w", plugin.Name(), err)
		}
		if err := w.rules.pruneAndDefault(w.Object); err != nil {
			return err
		}
	}
	return nil
}

// prepare sets the metadata that the API server owns, and applies the kind's create or update rules, such as raising the generation.
func (w *chainRequest) prepare() error {
	object := w.Object
	if old := w.Old; old != nil {
		object.SetUID(old.GetUID())
		object.SetCreationTimestamp(old.GetCreationTimestamp())
		object.SetResourceVersion(old.GetResourceVersion())
		object.SetGeneration(old.GetGeneration())
	} else {
		object.SetUID(uuid.NewUUID())
		object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
		if object.GetName() == "" && object.GetGenerateName() != "" {
			object.SetName(names.SimpleNameGenerator.GenerateName(object.GetGenerateName()))
		}
	}
	w.Name = object.GetName()
	return w.rules.prepare(object, w.Old, w.cluster)
}

func (w *chainRequest) validate(ctx context.Context) error {
	if errs := w.rules.validate(ctx, w.Object, w.Old); len(errs) > 0 {
		return apierrors.NewInvalid(w.Kind.GroupKind(), w.Name, errs)
	}
	for _, plugin := range w.plugins {
		if validator, ok := plugin.(Validator); ok && w.handledBy(plugin) {
			if err := validator.Validate(ctx, &w.Request); err != nil {
				return asStatusError(&w.Request, err)
			}
		}
	}
	return nil
}
