package apiserver

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// maxGeneratedPrefix is the most characters of generateName that are used. With the 5
// random characters added, a name is at most 63 long, the limit of a DNS label.
const maxGeneratedPrefix = 58

func (r *request) create(asked client.Object, strictErrors []string) (outcome, error) {
	r.name = asked.GetName()
	return r.runWrite(trace.Create, func(w *write) error {
		if err := w.startPipeline(asked, strictErrors); err != nil {
			return err
		}
		return w.create()
	})
}

// create runs admission and validation on a new object, and stores it. startPipeline must already have pruned and defaulted the object.
func (w *write) create() error {
	if d := w.endpoint.crd; d != nil && d.DeletionTimestamp != nil {
		return apierrors.NewForbidden(w.endpoint.groupResource(), w.name, errors.New("create not allowed while custom resource definition is terminating"))
	}
	if err := w.authorizeCreate(); err != nil {
		return err
	}
	w.old = nil // As in kube-apiserver, AlreadyExists is checked last, after admission and validation.
	setSystemFields(w.object, &metav1.ObjectMeta{})
	w.updateManagedFields()
	if err := w.runMutatingAdmission(admission.Create); err != nil {
		return err
	}
	if err := w.sender.CheckEscalation(w.record.Verb, w.object, w.old); err != nil {
		return err
	}
	setSystemFields(w.object, &metav1.ObjectMeta{UID: w.server.randomFor(w.object).uid(), CreationTimestamp: now()})
	w.snapshot = nil
	if err := w.resolveName(); err != nil {
		return err
	}
	w.defaultedOnRead = builtin.DefaultedOnRead(w.object)
	if err := w.prepareAndValidate(); err != nil {
		return err
	}
	if err := w.runValidators(); err != nil {
		return err
	}
	if w.record.Verb != trace.Create {
		w.object.SetResourceVersion("")
	}
	switch revision, _ := parseRevision(w.object.GetResourceVersion()); {
	case revision != 0 && !w.dryRun:
		return errors.New("resourceVersion should not be set on objects to be created")
	case w.oldEntry != nil:
		return w.alreadyExists()
	}
	return w.save()
}

func setSystemFields(object, from metav1.Object) {
	object.SetUID(from.GetUID())
	object.SetCreationTimestamp(from.GetCreationTimestamp())
	object.SetDeletionTimestamp(from.GetDeletionTimestamp())
	object.SetDeletionGracePeriodSeconds(from.GetDeletionGracePeriodSeconds())
	object.SetSelfLink("")
}

// resolveName sets the final name of a new object. That is the name after
// mutating admission, or else an unused name made from generateName.
func (w *write) resolveName() error {
	asked := w.name
	w.name = w.object.GetName()
	if prefix := w.object.GetGenerateName(); w.name == "" && prefix != "" {
		for w.name == "" || w.server.store.Entry(w.key()) != nil {
			w.name = prefix[:min(len(prefix), maxGeneratedPrefix)] + w.server.randomFor(w.object).suffix()
		}
		w.object.SetName(w.name)
	}
	if w.name == "" && w.endpoint.Kind.GroupKind() == limitRangeKind {
		w.name = string(w.server.random.uid())
		w.object.SetName(w.name)
	}
	if err := w.checkNamespaceAndName(); err != nil || w.name == asked {
		return err
	}
	err := w.load()
	w.old = nil
	return err
}

func (w *write) alreadyExists() error {
	err := apierrors.NewAlreadyExists(w.endpoint.groupResource(), w.name)
	if w.oldEntry.Object.GetDeletionTimestamp() != nil {
		err.ErrStatus.Message = "object is being deleted: " + err.ErrStatus.Message
	}
	return err
}

// now returns the current time in whole seconds, which is how Kubernetes stores timestamps.
func now() metav1.Time { return metav1.NewTime(time.Unix(time.Now().Unix(), 0)) }
