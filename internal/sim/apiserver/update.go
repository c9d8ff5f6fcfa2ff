package apiserver

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/trace"
)

func (r *request) update(asked client.Object, strictErrors []string) (outcome, error) {
	return r.runWrite(trace.Update, func(w *write) error { return w.runPut(asked, strictErrors) })
}

// runPut handles a PUT. It updates the object, or creates a missing one for the kinds that allow that, such as Lease.
func (w *write) runPut(asked client.Object, strictErrors []string) error {
	if err := w.startPipeline(asked, strictErrors); err != nil {
		return err
	}
	if w.old == nil && (!w.endpoint.hasTrait(createOnUpdate) || w.subresource != "") {
		return w.notFound()
	}
	if err := w.checkUID(asked.GetUID()); err != nil {
		return err
	}
	if w.old == nil {
		return w.create()
	}
	return w.update()
}

// checkUID returns a Conflict if the request's body has a UID that differs from the stored object's.
func (w *write) checkUID(asked types.UID) error {
	var stored types.UID
	if w.old != nil {
		stored = w.old.GetUID()
	}
	if asked == "" || asked == stored {
		return nil
	}
	return w.conflict("StorageError: invalid object, Code: 4, Key: /registry/%s/%s, ResourceVersion: 0, AdditionalErrorMsg: Precondition failed: UID in precondition: %s, UID in object meta: %s",
		w.endpoint.Plural, w.key().Path(), asked, stored)
}

// update runs the rest of the write pipeline for an existing object, after startPipeline.
func (w *write) update() error {
	if err := w.checkResourceVersion(); err != nil {
		return err
	}
	if w.updateManagedFields(); w.noOpSnapshots != nil {
		w.noOpSnapshots.beforeMutation = w.newPipelineSnapshot()
	}
	if err := w.admitUpdate(); err != nil {
		return err
	}
	if w.noOpSnapshots != nil {
		w.noOpSnapshots.afterMutation = w.newPipelineSnapshot()
	}
	return w.finishUpdate()
}

func (w *write) admitUpdate() error {
	if err := w.runMutatingAdmission(admission.Update); err != nil {
		return err
	}
	if err := w.checkNamespaceAndName(); err != nil {
		return err
	}
	return w.sender.CheckEscalation(w.record.Verb, w.object, w.old)
}

func (w *write) finishUpdate() error {
	if err := w.prepareUpdate(); err != nil {
		return err
	}
	if w.noOpSnapshots != nil {
		w.noOpSnapshots.beforeValidation = w.newPipelineSnapshot()
	}
	if err := w.runValidators(); err != nil {
		return err
	}
	if w.finishesDeletion() {
		return w.removeFinalized()
	}
	return w.save()
}

func (w *write) checkResourceVersion() error {
	asked := w.object.GetResourceVersion()
	revision, err := strconv.ParseUint(asked, 10, 64)
	switch {
	case asked != "" && err != nil:
		return err
	case revision == 0 && w.endpoint.hasTrait(requiresResourceVersion) && w.record.Verb != trace.Apply:
		// In this error, kube-apiserver puts the resource's plural name where the kind belongs.
		kind := schema.GroupKind{Group: w.endpoint.Kind.Group, Kind: w.endpoint.Plural}
		return apierrors.NewInvalid(kind, w.name, field.ErrorList{field.Invalid(field.NewPath("metadata", "resourceVersion"), revision, "must be specified for an update")})
	case revision != 0 && revision != w.oldEntry.Revision:
		return w.modifiedConflict()
	}
	return nil
}

// prepareUpdate copies server-set metadata, such as creationTimestamp, from the stored object, and then calls prepareAndValidate. It does
// not overwrite a UID or deletion grace period that the client sent, so that validation can refuse a change to either.
func (w *write) prepareUpdate() error {
	object, old := w.object, w.old
	object.SetResourceVersion(old.GetResourceVersion())
	object.SetGeneration(old.GetGeneration())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetSelfLink("")
	if object.GetUID() == "" {
		object.SetUID(old.GetUID())
	}
	if old.GetDeletionTimestamp() != nil {
		object.SetDeletionTimestamp(old.GetDeletionTimestamp())
	}
	if object.GetDeletionGracePeriodSeconds() == nil {
		object.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}
	w.snapshotMetadata()
	if err := w.prepareAndValidate(); err != nil {
		return err
	}
	w.restoreManagedFieldsTimes()
	return nil
}

// finishesDeletion reports whether the update removes the last finalizer of an object that is being deleted.
func (w *write) finishesDeletion() bool {
	if namespace, ok := w.object.(*corev1.Namespace); ok && len(namespace.Spec.Finalizers) > 0 {
		return false
	}
	grace := w.old.GetDeletionGracePeriodSeconds()
	return w.old.GetDeletionTimestamp() != nil && len(w.object.GetFinalizers()) == 0 && (grace == nil || *grace == 0)
}

func (w *write) removeFinalized() (err error) {
	if w.object, _, err = w.endpoint.reserialize(w.object); err != nil {
		return err
	}
	return w.remove()
}
