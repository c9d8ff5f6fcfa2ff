package apiserver

import (
	"errors"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// unstoredRules are the kindRules of a kind that is never stored, such as Scale. Only their typeConverter method is called.
type unstoredRules struct{ builtinRules }

func (unstoredRules) typeConverter() (managedfields.TypeConverter, error) {
	return managedfields.NewDeducedTypeConverter(), nil
}

// unstoredEndpoint returns an endpoint that lets the field manager handle a kind which is never stored, such as Scale.
func unstoredEndpoint(kind schema.GroupVersionKind) *endpoint {
	e := &endpoint{Resource: Resource{Kind: kind}, rules: unstoredRules{}}
	e.versions, e.storage = []*endpoint{e}, e
	return e
}

var scaleEndpoint = sync.OnceValue(func() *endpoint { return unstoredEndpoint(subresources["scale"].kind) })

// scaleOf returns the Scale of a Deployment or any other object that has a scale subresource.
func (e *endpoint) scaleOf(object client.Object) *autoscalingv1.Scale {
	scale := scaleEndpoint().newObject().(*autoscalingv1.Scale)
	scale.ObjectMeta = metav1.ObjectMeta{
		Name: object.GetName(), Namespace: object.GetNamespace(), UID: object.GetUID(),
		ResourceVersion: object.GetResourceVersion(), CreationTimestamp: object.GetCreationTimestamp(),
	}
	set := func(wanted *int32, actual int32, selector string) {
		scale.Spec.Replicas, scale.Status = ptr.Deref(wanted, 0), autoscalingv1.ScaleStatus{Replicas: actual, Selector: selector}
	}
	switch o := object.(type) {
	case *appsv1.Deployment:
		set(o.Spec.Replicas, o.Status.Replicas, metav1.FormatLabelSelector(o.Spec.Selector))
	case *appsv1.ReplicaSet:
		set(o.Spec.Replicas, o.Status.Replicas, metav1.FormatLabelSelector(o.Spec.Selector))
	case *appsv1.StatefulSet:
		set(o.Spec.Replicas, o.Status.Replicas, metav1.FormatLabelSelector(o.Spec.Selector))
	case *corev1.ReplicationController:
		set(o.Spec.Replicas, o.Status.Replicas, labels.Set(o.Spec.Selector).String())
	case *unstructured.Unstructured:
		paths := e.schema.Scale()
		wanted, _, _ := unstructured.NestedInt64(o.Object, crd.Path(paths.SpecReplicasPath)...)
		actual, _, _ := unstructured.NestedInt64(o.Object, crd.Path(paths.StatusReplicasPath)...)
		selector, _, _ := unstructured.NestedString(o.Object, crd.Path(ptr.Deref(paths.LabelSelectorPath, ""))...)
		set(new(int32(wanted)), int32(actual), selector)
	}
	return scale
}

// readScale returns an object's Scale for a get. Like kube-apiserver, it fails for a custom resource whose replica count is unset.
func (e *endpoint) readScale(object client.Object) (*autoscalingv1.Scale, error) {
	if content := asUnstructured(object); content != nil {
		if _, found, _ := unstructured.NestedFieldNoCopy(content.Object, e.replicasPath()...); !found {
			return nil, apierrors.NewInternalError(fmt.Errorf("the spec replicas field %q does not exist", e.schema.Scale().SpecReplicasPath))
		}
	}
	return e.scaleOf(object), nil
}

func (e *endpoint) replicasPath() []string {
	switch {
	case e.schema == nil:
		return []string{"spec", "replicas"}
	case e.schema.Scale() == nil:
		return nil
	}
	return crd.Path(e.schema.Scale().SpecReplicasPath)
}

// withReplicas returns a copy of the object with another replica count.
func (e *endpoint) withReplicas(object client.Object, replicas int32) (client.Object, error) {
	object = clone(object)
	switch o := object.(type) {
	case *appsv1.Deployment:
		o.Spec.Replicas = &replicas
	case *appsv1.ReplicaSet:
		o.Spec.Replicas = &replicas
	case *appsv1.StatefulSet:
		o.Spec.Replicas = &replicas
	case *corev1.ReplicationController:
		o.Spec.Replicas = &replicas
	case *unstructured.Unstructured:
		return o, unstructured.SetNestedField(o.Object, int64(replicas), e.replicasPath()...)
	default:
		return nil, errors.ErrUnsupported
	}
	return object, nil
}

// writeScale handles a write to the scale subresource. sent is the body of a PUT, or nil for a patch.
func (r *request) writeScale(verb trace.Verb, sent client.Object, strictErrors []string) (*autoscalingv1.Scale, error) {
	done, err := r.runWrite(verb, func(w *write) error {
		if w.old == nil {
			return w.notFound()
		}
		owners := managedfields.NewScaleHandler(w.old.GetManagedFields(), w.endpoint.Kind.GroupVersion(), w.endpoint.replicasPaths())
		current := w.endpoint.scaleOf(w.old)
		var err error
		if current.ManagedFields, err = owners.ToSubresource(); err != nil {
			return err
		}
		wanted, err := w.requestedScale(current, sent, strictErrors)
		if err != nil {
			return err
		}
		if w.record.Asked, err = w.endpoint.withReplicas(w.old, wanted.Spec.Replicas); err != nil {
			return err
		}
		if err := w.admitScale(wanted, current); err != nil {
			return err
		}
		return w.saveScale(wanted, owners)
	})
	if err != nil {
		return nil, err
	}
	return r.endpoint.scaleOf(done.result), nil
}

func (e *endpoint) replicasPaths() managedfields.ResourcePathMappings {
	paths := managedfields.ResourcePathMappings{}
	for _, version := range e.versions {
		var path fieldpath.Path
		if names := version.replicasPath(); names != nil {
			path = toFieldPath(names)
		}
		paths[version.Kind.GroupVersion().String()] = path
	}
	return paths
}

func (w *write) requestedScale(current *autoscalingv1.Scale, sent client.Object, strictErrors []string) (*autoscalingv1.Scale, error) {
	var err error
	if sent == nil {
		if sent, strictErrors, err = w.patchedObject(scaleEndpoint(), current); err != nil {
			return nil, err
		}
	}
	if err := w.applyFieldValidation(strictErrors); err != nil {
		return nil, err
	}
	wanted := clone(sent).(*autoscalingv1.Scale)
	if w.record.Verb != trace.Apply {
		manager, err := w.fieldManager(scaleEndpoint())
		if err != nil {
			return nil, err
		}
		if _, err := manager.Update(current, wanted, w.manager); err != nil {
			return nil, err
		}
	}
	return wanted, w.checkName(wanted.Name)
}

func (w *write) admitScale(wanted, current *autoscalingv1.Scale) error {
	if errs := metavalidation.ValidateNonnegativeField(int64(wanted.Spec.Replicas), field.NewPath("spec", "replicas")); len(errs) > 0 && w.endpoint.crd == nil {
		return apierrors.NewInvalid(scaleEndpoint().Kind.GroupKind(), w.name, errs)
	}
	if wanted.UID != "" && wanted.UID != current.UID {
		return w.conflict("Precondition failed: UID in precondition: %s, UID in object meta: %s", wanted.UID, current.UID)
	}
	if wanted.ResourceVersion != "" && wanted.ResourceVersion != current.ResourceVersion {
		return w.modifiedConflict()
	}
	return w.admitUnstored(admission.Update, wanted, current)
}

func (w *write) saveScale(wanted *autoscalingv1.Scale, owners *managedfields.ScaleHandler) error {
	managed, err := owners.ToParent(wanted.ManagedFields)
	if err != nil {
		return err
	}
	if w.object, err = w.endpoint.withReplicas(w.old, wanted.Spec.Replicas); err != nil {
		return err
	}
	if len(managed) > 0 {
		w.object.SetManagedFields(managed)
	}
	if err := w.prepareUpdate(); err != nil {
		return err
	}
	return w.save()
}
