package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

var serviceAccountBackoff = wait.Backoff{Duration: time.Millisecond, Factor: 1.5, Steps: 25}

// populate creates the starting objects and starts the candidates. If the scenario has admission webhooks, the candidates serve them. The
// candidates then start first, before any object that a webhook may have to admit is created.
func (r *run) populate() error {
	early, late := r.plan.Objects, []Object(nil)
	if slices.ContainsFunc(early, Object.needsWebhook) {
		early = slices.DeleteFunc(slices.Clone(early), func(o Object) bool { return !r.precedesCandidates(o) })
		late = slices.DeleteFunc(slices.Clone(r.plan.Objects), r.precedesCandidates)
	}
	if err := r.create(early); err != nil {
		return err
	}
	// The candidates start before the objects in late are created. Create those objects' namespaces now, since a candidate may need one for
	// its leader election Lease.
	if err := r.createNamespaces(late); err != nil {
		return err
	}
	if err := r.startAll(); err != nil {
		return err
	}
	if err := r.create(late); err != nil {
		return err
	}
	r.findInputs()
	return nil
}

func (r *run) create(objects []Object) error {
	failure, err := r.callStepCode(func(ctx context.Context, c client.Client) error {
		for _, object := range objects {
			r.control.Beat()
			if server, ok := r.plane.(*apiserver.Server); ok && object.IsCRD() && len(object.Owners) == 0 && server.Preinstall(scenarioOrigin, object.Unstructured) {
				continue
			}
			if err := object.Install(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}

func (r *run) createNamespaces(objects []Object) error {
	failure, err := r.callStepCode(func(ctx context.Context, c client.Client) error {
		for _, object := range objects {
			if object.GetNamespace() != "" {
				_ = prepareNamespace(ctx, c, object.DeepCopy()) // ignore the error, since creating the object later will report it
			}
		}
		return nil
	})
	return cmp.Or(err, failure)
}

// Install creates a starting object as [Put] does, with its ownerReferences. If the object is Optional and the cluster
// does not serve its kind, Install adds a note and returns nil.
func (o Object) Install(ctx context.Context, c client.Client) error {
	err := Put(ctx, c, o.withOwnerReferences(ctx, c))
	if o.Optional && meta.IsNoMatchError(err) {
		// Only a run's own client, a scenarioClient, can add a note to the report. With any other client, the object is left out silently.
		if c, ok := c.(scenarioClient); ok {
			c.note(fmt.Sprintf("%s objects were left out, since the cluster has no such kind", o.GroupVersionKind().GroupKind()))
		}
	} else if err != nil {
		_, refused := errors.AsType[*apierrors.StatusError](err)
		if err = fmt.Errorf("%s: creating %s %s: %w", o.Source, o.GetKind(), o.GetName(), withRemedy(err)); refused {
			return refusedObject{err}
		}
		return err
	}
	return nil
}

type refusedObject struct{ error }

func (r refusedObject) Unwrap() error { return r.error }

// IsRefusedObject reports whether a run failed because the server refused one of the scenario's objects.
func IsRefusedObject(err error) bool {
	_, is := errors.AsType[refusedObject](err)
	return is
}

// withOwnerReferences returns the object with an ownerReference to each of its Owners that exists.
func (o Object) withOwnerReferences(ctx context.Context, c client.Client) client.Object {
	if len(o.Owners) == 0 {
		return o.Unstructured
	}
	var references []metav1.OwnerReference
	for _, reference := range o.Owners {
		owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: reference.APIVersion, Kind: reference.Kind}}
		if c.Get(ctx, client.ObjectKey{Namespace: o.GetNamespace(), Name: reference.Name}, owner) == nil {
			reference.UID = owner.UID
			references = append(references, reference)
		}
	}
	linked := o.DeepCopy()
	linked.SetOwnerReferences(references)
	return linked
}

// Put creates the object, and its namespace if need be. If the object exists, as a default ServiceAccount does, Put
// replaces it but keeps what controllers have added to its metadata. If the object has a status, that is stored too.
func Put(ctx context.Context, c client.Client, given client.Object) error {
	object, err := Unstructured(given, c.Scheme())
	if err != nil {
		return err
	}
	if err := prepareNamespace(ctx, c, object); err != nil {
		return err
	}
	status := object.Object["status"]
	stored := object.DeepCopy()
	if err = c.Create(ctx, stored); apierrors.IsAlreadyExists(err) {
		err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			stored, err = replace(ctx, c, object)
			return err
		})
	}
	if err != nil || !hasNonZeroValue(status) || object.GetKind() == crdKind.Kind {
		return err
	}
	stored.Object["status"] = status
	return client.IgnoreNotFound(c.Status().Update(ctx, stored)) // without a status subresource, the create has stored the status
}

// hasNonZeroValue reports whether a status holds anything but Go zero values. A typed object has a status even if the user set none.
func hasNonZeroValue(value any) bool {
	if fields, ok := value.(map[string]any); ok {
		for _, field := range fields {
			if hasNonZeroValue(field) {
				return true
			}
		}
		return false
	}
	return !fieldpath.Empty(value) && value != int64(0) && value != false
}

func replace(ctx context.Context, c client.Client, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := object.DeepCopy()
	if err := c.Get(ctx, client.ObjectKeyFromObject(object), live); err != nil {
		return nil, err
	}
	next := object.DeepCopy()
	metadata := live.Object["metadata"]
	for _, change := range fieldpath.Diff(nil, map[string]any{"metadata": object.Object["metadata"]}) {
		metadata = fieldpath.With(metadata, change.Path[1:], change.New)
	}
	next.Object["metadata"] = metadata
	return next, c.Update(ctx, next)
}

// prepareNamespace gives the object the default namespace if it needs one and has none. It creates the namespace if that
// is missing, and waits until Pods can be created there.
func prepareNamespace(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	namespaced, err := c.IsObjectNamespaced(object)
	switch {
	case err != nil:
		return err
	case !namespaced:
		object.SetNamespace("")
		return nil
	case object.GetNamespace() == "":
		object.SetNamespace(metav1.NamespaceDefault)
	}
	account := client.ObjectKey{Namespace: object.GetNamespace(), Name: "default"}
	if c.Get(ctx, account, new(corev1.ServiceAccount)) == nil {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: account.Namespace}}
	if err := c.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	// The API server rejects Pods until the namespace's default ServiceAccount exists.
	return retry.OnError(serviceAccountBackoff, apierrors.IsNotFound, func() error { return c.Get(ctx, account, new(corev1.ServiceAccount)) })
}

// Unstructured returns a copy of the object without the metadata that the server sets, ready to be created.
func Unstructured(object client.Object, scheme *runtime.Scheme) (*unstructured.Unstructured, error) {
	kinds, _, err := scheme.ObjectKinds(object)
	if err != nil {
		return nil, withRemedy(err)
	}
	// Going through JSON also converts values such as int in a hand-built map, on which DeepCopy would panic.
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	fresh := new(unstructured.Unstructured)
	if err := json.Unmarshal(data, &fresh.Object); err != nil {
		return nil, err
	}
	fresh.SetGroupVersionKind(kinds[0])
	fresh.SetResourceVersion("")
	fresh.SetUID("")
	fresh.SetManagedFields(nil)
	return fresh, nil
}
