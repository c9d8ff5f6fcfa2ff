package kubecontrollers

import (
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// burstReplicas is the most Pods that one sync creates or deletes.
const burstReplicas = 500

var replicaSetPods = controllerRefManager[*appsv1.ReplicaSet, *corev1.Pod]{
	parentKind: replicaSetKind, childKind: podKind,
	selectorOf: func(set *appsv1.ReplicaSet) func(*corev1.Pod) bool {
		return matchesSelector[*corev1.Pod](set.Spec.Selector)
	},
}

func replicaSetController() controller.Controller {
	return &funcController{
		name:      "replicaset-controller",
		watches:   watches{replicaSetKind: enqueueObject, podKind: replicaSetPods.enqueueForChild},
		syncFuncs: syncFuncs{replicaSetKind: syncWithRequeue(syncReplicaSet), podKind: syncWithoutRequeue(replicaSetPods.syncOrphan)},
	}
}

func syncReplicaSet(writer controller.Client, set *appsv1.ReplicaSet) (time.Duration, error) {
	pods, err := replicaSetPods.claim(writer, set, set.Generation != set.Status.ObservedGeneration)
	if err != nil {
		return 0, err
	}
	r := replicaManager{owner: set, template: &set.Spec.Template, replicas: replicasOf(set), minReadySeconds: set.Spec.MinReadySeconds}
	status, requeueAfter, err := r.manageReplicas(writer, slicesx.Filter(pods, podActive), set.Status.Conditions)
	if !semanticEqual(&status, &set.Status) {
		err = errors.Join(err, updateStatus(writer, set, readyPodsMessage(status.ReadyReplicas, status.Replicas), func(set *appsv1.ReplicaSet) { set.Status = status }))
	}
	return requeueAfter, err
}

func replicasOf(set *appsv1.ReplicaSet) int32 { return ptr.Deref(set.Spec.Replicas, 1) }

func readyPodsMessage(ready, all int32) string {
	return fmt.Sprintf("%d of %d Pods are ready", ready, all)
}

// replicaManager maintains the replicas of a ReplicaSet or a ReplicationController.
type replicaManager struct {
	owner           client.Object
	template        *corev1.PodTemplateSpec
	replicas        int32
	minReadySeconds int32
}

// manageReplicas creates or deletes Pods to reach r.replicas. It returns the owner's new status, even with an error, and the
// delay until another Pod becomes available.
func (r replicaManager) manageReplicas(writer controller.Client, active []*corev1.Pod, conditions []appsv1.ReplicaSetCondition) (appsv1.ReplicaSetStatus, time.Duration, error) {
	var err error
	var failure string
	reason := fmt.Sprintf("replicas is %d and %s active", r.replicas, countPhrase(len(active), "Pod"))
	switch excess := len(active) - int(r.replicas); {
	case isDeleting(r.owner):
	case excess < 0:
		failure = "FailedCreate"
		active, err = r.createPods(writer, active, min(-excess, burstReplicas), reason)
	case excess > 0:
		failure = "FailedDelete"
		active, err = r.deletePods(writer, active, min(excess, burstReplicas), reason)
	}
	available := availabilityChecker{minReadySeconds: r.minReadySeconds}
	templateLabels := labels.SelectorFromValidatedSet(r.template.Labels)
	status := appsv1.ReplicaSetStatus{
		ObservedGeneration:   r.owner.GetGeneration(),
		Replicas:             int32(len(active)),
		FullyLabeledReplicas: count(active, func(pod *corev1.Pod) bool { return templateLabels.Matches(labels.Set(pod.Labels)) }),
		ReadyReplicas:        count(active, podReady),
		AvailableReplicas:    count(active, available.isAvailable),
		Conditions:           withReplicaFailure(conditions, failure, err),
	}
	return status, available.requeueAfter, err
}

func (r replicaManager) createPods(writer controller.Client, active []*corev1.Pod, by int, reason string) ([]*corev1.Pod, error) {
	if namespaceTerminating(writer, r.owner.GetNamespace()) {
		return active, nil
	}
	for range by {
		pod, err := createObject(writer, podFromTemplate(r.template, r.owner), reason)
		if err != nil {
			return active, err
		}
		active = append(active, pod)
	}
	return active, nil
}

func (r replicaManager) deletePods(writer controller.Client, active []*corev1.Pod, by int, reason string) ([]*corev1.Pod, error) {
	if by < len(active) {
		sortForDeletion(active, r.podsOnNodes(writer))
	}
	for i, pod := range active[:by] {
		if err := deleteObject(writer, pod, reason); err != nil {
			return active[i:], err
		}
	}
	return active[by:], nil
}

// podsOnNodes counts the active Pods on each Node, over all the ReplicaSets of the Deployment that owns this ReplicaSet. A scale-down
// prefers to delete Pods from the fullest Nodes, so that the Deployment stays evenly spread.
func (r replicaManager) podsOnNodes(reader controller.Reader) map[string]int {
	parent := metav1.GetControllerOfNoCopy(r.owner)
	if parent == nil {
		return nil
	}
	counts := map[string]int{}
	for _, sibling := range controller.Only[*appsv1.ReplicaSet](reader.Dependents(parent.UID)) {
		if sibling.Status.Replicas == 0 {
			continue
		}
		for _, pod := range slicesx.Filter(controlledBy[*corev1.Pod](reader, sibling), podActive) {
			counts[pod.Spec.NodeName]++
		}
	}
	return counts
}

// withReplicaFailure returns the conditions with ReplicaFailure added if err is not nil, and removed otherwise. An existing
// ReplicaFailure condition keeps its message.
func withReplicaFailure(conditions []appsv1.ReplicaSetCondition, reason string, err error) []appsv1.ReplicaSetCondition {
	switch {
	case err == nil:
		return slices.DeleteFunc(slices.Clone(conditions), isReplicaFailure)
	case slices.ContainsFunc(conditions, isReplicaFailure):
		return conditions
	}
	return append(slices.Clone(conditions), appsv1.ReplicaSetCondition{
		Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
		LastTransitionTime: apiNow(), Reason: reason, Message: err.Error(),
	})
}

func isReplicaFailure(condition appsv1.ReplicaSetCondition) bool {
	return condition.Type == appsv1.ReplicaSetReplicaFailure
}
