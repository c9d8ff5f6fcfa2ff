package kubecontrollers

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// evictionTimeout is how long a Pod stays in a PodDisruptionBudget's status.disruptedPods, if its eviction was granted but
// the Pod is not deleted.
const evictionTimeout = 2 * time.Minute

func disruptionController() controller.Controller {
	return &funcController{
		name:      "disruption-controller",
		watches:   watches{disruptionBudgetKind: enqueueObject, podKind: enqueueAllOnPodChange(disruptionBudgetKind)},
		syncFuncs: syncFuncs{disruptionBudgetKind: syncWithPodFinder(syncBudget)},
	}
}

func syncBudget(writer controller.Client, budget *policyv1.PodDisruptionBudget, finder *podFinder) (time.Duration, error) {
	pods := finder.selectedBy(budget.Spec.Selector)
	status := budget.Status.DeepCopy()
	condition := metav1.Condition{Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, LastTransitionTime: apiNow()}
	var requeueAfter time.Duration
	if expected, desired, err := expectedAndDesiredPods(writer, &budget.Spec, pods); err != nil {
		status.DisruptionsAllowed = 0
		condition.Reason, condition.Message = policyv1.SyncFailedReason, err.Error()
	} else {
		status.DisruptedPods, requeueAfter = stillDisrupted(budget.Status.DisruptedPods, pods)
		status.ObservedGeneration, status.ExpectedPods, status.DesiredHealthy = budget.Generation, expected, desired
		status.CurrentHealthy = count(pods, func(pod *corev1.Pod) bool {
			_, disrupted := status.DisruptedPods[pod.Name]
			return podReady(pod) && !isDeleting(pod) && !disrupted
		})
		status.DisruptionsAllowed, condition.Reason = 0, policyv1.InsufficientPodsReason
		if expected > 0 && status.CurrentHealthy > desired {
			status.DisruptionsAllowed = status.CurrentHealthy - desired
			condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
		}
	}
	condition.ObservedGeneration = status.ObservedGeneration
	meta.SetStatusCondition(&status.Conditions, condition)
	if semanticEqual(status, &budget.Status) {
		return requeueAfter, nil
	}
	reason := fmt.Sprintf("%s healthy and %d must be", countPhrase(status.CurrentHealthy, "Pod"), status.DesiredHealthy)
	return requeueAfter, updateStatus(writer, budget, reason, func(budget *policyv1.PodDisruptionBudget) { budget.Status = *status })
}

func stillDisrupted(evicted map[string]metav1.Time, pods []*corev1.Pod) (disrupted map[string]metav1.Time, requeueAfter time.Duration) {
	disrupted = map[string]metav1.Time{}
	for _, pod := range pods {
		at, ok := evicted[pod.Name]
		if left := time.Until(at.Add(evictionTimeout)); ok && left > 0 && !isDeleting(pod) {
			disrupted[pod.Name], requeueAfter = at, shorterDelay(requeueAfter, left)
		}
	}
	return disrupted, requeueAfter
}

// expectedAndDesiredPods returns a PodDisruptionBudget's expectedPods and desiredHealthy. With an integer minAvailable,
// expectedPods is the number of selected Pods. With a percentage or maxUnavailable, it is the total replicas of those Pods' workloads.
func expectedAndDesiredPods(reader controller.Reader, spec *policyv1.PodDisruptionBudgetSpec, pods []*corev1.Pod) (expected, desired int32, err error) {
	switch {
	case spec.MaxUnavailable == nil && spec.MinAvailable == nil:
		return 0, 0, nil
	case spec.MinAvailable != nil && spec.MinAvailable.Type == intstr.Int:
		return int32(len(pods)), spec.MinAvailable.IntVal, nil
	}
	scales := map[types.UID]int32{}
	for _, pod := range pods {
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
			workload, scale, ok := workloadReplicas(reader, pod, ref)
			if !ok {
				return 0, 0, fmt.Errorf("found no controllers for pod %q", pod.Name)
			}
			scales[workload] = scale
		}
	}
	for _, scale := range scales {
		expected += scale
	}
	if spec.MinAvailable != nil {
		return expected, resolveIntOrPercent(spec.MinAvailable, expected, true), nil
	}
	return expected, max(expected-resolveIntOrPercent(spec.MaxUnavailable, expected, true), 0), nil
}

// workloadReplicas returns the UID and replicas of the workload that controls a Pod, and whether it found such a workload. It assumes
// that a custom resource has its replicas in spec.replicas.
func workloadReplicas(reader controller.Reader, pod *corev1.Pod, ref *metav1.OwnerReference) (workload types.UID, scale int32, ok bool) {
	switch owner := getOwnerByName(reader, pod, *ref).(type) {
	case *appsv1.ReplicaSet:
		if d, ok := controllerOf[*appsv1.Deployment](reader, owner, deploymentKind); ok {
			return d.UID, ptr.Deref(d.Spec.Replicas, 1), true
		}
		return owner.UID, replicasOf(owner), true
	case *appsv1.StatefulSet:
		return owner.UID, ptr.Deref(owner.Spec.Replicas, 1), true
	case *corev1.ReplicationController:
		return owner.UID, ptr.Deref(owner.Spec.Replicas, 1), true
	case *unstructured.Unstructured:
		replicas, found, _ := unstructured.NestedInt64(owner.Object, "spec", "replicas")
		return owner.GetUID(), int32(replicas), found
	}
	return "", 0, false
}
