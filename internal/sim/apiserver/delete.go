package apiserver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func (r *request) delete(options *metav1.DeleteOptions) (outcome, error) {
	r.dryRun = r.dryRun || len(options.DryRun) > 0
	return r.runWrite(trace.Delete, func(w *write) error {
		if err := invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(options)); err != nil {
			return err
		}
		if w.old == nil {
			return w.notFound()
		}
		if _, ok := w.old.(*schedulingv1.PriorityClass); ok && strings.HasPrefix(w.name, "system-") {
			return apierrors.NewForbidden(w.endpoint.groupResource(), w.name, errors.New("this is a system priority class and cannot be deleted"))
		}
		if err := w.checkPreconditions(options.Preconditions); err != nil {
			return err
		}
		if err := w.admitUnstored(admission.Delete, nil, w.old); err != nil {
			return err
		}
		if w.key().Kind == jobKind && options.PropagationPolicy == nil && options.OrphanDependents == nil { //nolint:staticcheck // Clients may still send it.
			w.warn("child pods are preserved by default when jobs are deleted; set propagationPolicy=Background to remove them or set propagationPolicy=Orphan to suppress this warning")
		}
		w.object = clone(w.old)
		return w.delete(options)
	})
}

func invalidOptions(kind string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", errs)
}

func (w *write) checkPreconditions(want *metav1.Preconditions) error {
	conflict := func(format string, args ...any) error {
		resource := schema.GroupResource{Group: w.endpoint.Kind.Group, Resource: w.endpoint.Kind.Kind}
		if kind := w.key().Kind; kind == namespaceKind || kind == crdKind {
			resource = w.endpoint.groupResource()
		}
		return apierrors.NewConflict(resource, w.name, fmt.Errorf(format, args...))
	}
	switch {
	case want == nil:
	case want.UID != nil && *want.UID != w.old.GetUID():
		return conflict("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated", *want.UID, w.old.GetUID())
	case want.ResourceVersion != nil && *want.ResourceVersion != w.old.GetResourceVersion():
		return conflict("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified", *want.ResourceVersion, w.old.GetResourceVersion())
	}
	return nil
}

// delete removes the object, or sets its deletionTimestamp if finalizers or a grace period must come first.
func (w *write) delete(options *metav1.DeleteOptions) error {
	if beginTermination(w.object) {
		w.setGCFinalizers(options)
		return w.save()
	}
	var grace int64
	switch object := w.object.(type) {
	case *corev1.Namespace:
		if len(object.Spec.Finalizers) > 0 {
			return w.finishUnchanged()
		}
	case *corev1.Pod:
		var changed bool
		if grace, changed = podGracePeriod(object, options.GracePeriodSeconds); !changed {
			return w.finishUnchanged()
		}
	}
	w.setGCFinalizers(options)
	mustWait := grace > 0 || len(w.object.GetFinalizers()) > 0
	if mustWait || w.key().Kind == podKind {
		markDeleted(w.object, grace)
	}
	if mustWait {
		return w.save()
	}
	// As in kube-apiserver, watchers see a Pod get its deletionTimestamp before the DELETED event, even with no grace period.
	w.modifyBeforeRemoval = w.key().Kind == podKind && !sameWhenStored(w.object, w.old)
	if err := w.remove(); err != nil || w.dryRun {
		return err
	}
	w.object.SetResourceVersion(formatRevision(w.record.Revision))
	return nil
}

// beginTermination marks a Namespace or a CRD as terminating, since their contents must be deleted
// first. It reports false for other kinds, and for an object that is already terminating.
func beginTermination(object client.Object) bool {
	if object.GetDeletionTimestamp() != nil {
		return false
	}
	switch object := object.(type) {
	case *corev1.Namespace:
		object.Status.Phase = corev1.NamespaceTerminating
	case *apiextensionsv1.CustomResourceDefinition:
		crd.Terminate(object)
	default:
		return false
	}
	object.SetDeletionTimestamp(new(now()))
	return true
}

// podGracePeriod returns the grace period for deleting a Pod. changed is false if the Pod
// is already terminating and this delete does not shorten its grace period.
func podGracePeriod(pod *corev1.Pod, asked *int64) (seconds int64, changed bool) {
	if asked != nil && *asked < 0 {
		asked = new(int64(1))
	}
	if pod.DeletionTimestamp != nil {
		current := ptr.Deref(pod.DeletionGracePeriodSeconds, 0)
		seconds = min(ptr.Deref(asked, current), current)
		return seconds, current == 0 || seconds < current
	}
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return 0, true
	}
	return ptr.Deref(asked, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)), true
}

// markDeleted sets deletionTimestamp to the end of the grace period. If the object
// is already terminating, the period counts from the first delete.
func markDeleted(object client.Object, grace int64) {
	began := now().Time
	if deadline := object.GetDeletionTimestamp(); deadline != nil {
		began = deadline.Add(-time.Duration(ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0)) * time.Second)
	} else if object.GetGeneration() > 0 {
		object.SetGeneration(object.GetGeneration() + 1)
	}
	object.SetDeletionTimestamp(&metav1.Time{Time: began.Add(time.Duration(grace) * time.Second)})
	object.SetDeletionGracePeriodSeconds(&grace)
}

// setGCFinalizers adds or removes the "orphan" and "foregroundDeletion" finalizers,
// which tell the garbage collector what to do with the object's dependents.
func (w *write) setGCFinalizers(options *metav1.DeleteOptions) {
	if w.endpoint.hasTrait(ignoresPropagationPolicy) {
		return
	}
	policy := w.propagationPolicy(options)
	finalizers := w.object.GetFinalizers()
	finalizers = addOrRemove(finalizers, metav1.FinalizerOrphanDependents, policy == metav1.DeletePropagationOrphan)
	finalizers = addOrRemove(finalizers, metav1.FinalizerDeleteDependents, policy == metav1.DeletePropagationForeground)
	if len(finalizers) == 0 {
		finalizers = nil
	}
	w.object.SetFinalizers(finalizers)
}

// propagationPolicy returns the policy in the delete's options. Without one, it returns
// the policy that the object's finalizers imply, or else the kind's default.
func (w *write) propagationPolicy(options *metav1.DeleteOptions) metav1.DeletionPropagation {
	orphan := options.OrphanDependents //nolint:staticcheck // Clients may still send it.
	switch finalizers := w.old.GetFinalizers(); {
	case orphan != nil && *orphan:
		return metav1.DeletePropagationOrphan
	case orphan != nil:
		return metav1.DeletePropagationBackground
	case options.PropagationPolicy != nil:
		return *options.PropagationPolicy
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents), w.endpoint.hasTrait(orphanByDefault), w.removedVersion.OrphansByDefault():
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationBackground
}

// addOrRemove returns the list with the item in it if wanted is true, and without the item otherwise.
func addOrRemove(list []string, item string, wanted bool) []string {
	switch {
	case !wanted:
		return slices.DeleteFunc(list, func(other string) bool { return other == item })
	case slices.Contains(list, item):
		return list
	}
	return append(list, item)
}
