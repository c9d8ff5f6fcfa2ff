package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// evict deletes a Pod if its PodDisruptionBudget allows.
func (r *request) evict(eviction *policyv1.Eviction) error {
	options := cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	r.dryRun = r.dryRun || len(options.DryRun) > 0
	_, err := r.runWrite(trace.Delete, func(w *write) error {
		if eviction.Name != w.name {
			return apierrors.NewBadRequest("name in URL does not match name in Eviction object")
		}
		if err := w.admitUnstored(admission.Create, eviction, nil); err != nil {
			return err
		}
		if w.old == nil {
			return w.notFound()
		}
		if err := w.checkPreconditions(options.Preconditions); err != nil {
			return err
		}
		pod := w.old.(*corev1.Pod).DeepCopy()
		if err := checkBudgets(w.server.store, pod); err != nil {
			return err
		}
		builtin.SetPodCondition(&pod.Status, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: now(),
			Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
		})
		w.object = pod
		return w.delete(options)
	})
	return err
}

// checkBudgets refuses an eviction that a PodDisruptionBudget forbids. It counts the healthy Pods itself,
// because the budget's status may be stale: a server can run without Kubernetes' disruption controller.
func checkBudgets(reader controller.Reader, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning && pod.Status.Phase != corev1.PodUnknown {
		return nil
	}
	budgets := slices.DeleteFunc(controller.List[*policyv1.PodDisruptionBudget](reader, budgetKind, pod.Namespace),
		func(budget *policyv1.PodDisruptionBudget) bool { return !budgetSelects(budget, pod) })
	switch len(budgets) {
	case 0:
		return nil
	case 1:
		return checkBudget(budgets[0], pod, controller.List[*corev1.Pod](reader, podKind, pod.Namespace))
	}
	return statusError(http.StatusInternalServerError, "", "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.")
}

func checkBudget(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod, neighbours []*corev1.Pod) error {
	var expected, healthy int
	for _, other := range neighbours {
		if budgetSelects(budget, other) {
			expected++
			if isHealthy(other) {
				healthy++
			}
		}
	}
	// The error is ignored, since validation has refused any malformed percentage.
	needed, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, expected, true)
	if budget.Spec.MaxUnavailable != nil {
		spare, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, expected, true)
		needed = max(expected-spare, 0)
	}
	alwaysAllow := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	if healthy > needed || !isHealthy(pod) && (alwaysAllow || healthy == needed) {
		return nil
	}
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, needed, healthy),
	}}
	return err
}

func budgetSelects(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

func isHealthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
