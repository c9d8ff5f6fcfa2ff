package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// bind assigns a Pod to a Node. The trace shows it as an update of the Pod.
func (r *request) bind(binding *corev1.Binding) error {
	if r.name == "" { // The request went to the bindings resource, whose URL names no Pod.
		r.endpoint, r.name = r.server.storageEndpoint(podKind), binding.Name
	}
	r.subresource = "binding"
	_, err := r.runWrite(trace.Update, func(w *write) error {
		if err := w.admitUnstored(admission.Create, binding, nil); err != nil {
			return err
		}
		if err := w.checkBinding(binding); err != nil {
			return err
		}
		pod := w.old.(*corev1.Pod).DeepCopy()
		pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
		for key, value := range binding.Annotations {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
		builtin.SetPodCondition(&pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now()})
		w.record.Asked, w.object = pod, pod
		return w.save()
	})
	return err
}

func (w *write) checkBinding(binding *corev1.Binding) error {
	conflict := func(format string, args ...any) error {
		return apierrors.NewConflict(schema.GroupResource{Resource: "pods/binding"}, w.name, fmt.Errorf(format, args...))
	}
	switch pod, _ := w.old.(*corev1.Pod); {
	case binding.Name != w.name:
		return apierrors.NewBadRequest("name in URL does not match name in Binding object")
	case binding.Target.Kind != "" && binding.Target.Kind != "Node":
		return field.NotSupported(field.NewPath("target", "kind"), binding.Target.Kind, []string{"Node", "<empty>"})
	case binding.Target.Name == "":
		return field.Required(field.NewPath("target", "name"), "")
	case pod == nil:
		return w.notFound()
	case pod.DeletionTimestamp != nil:
		return conflict("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return conflict("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return conflict("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	return w.checkUID(binding.UID)
}
