package kubecontrollers

import (
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

var replicationControllerPods = controllerRefManager[*corev1.ReplicationController, *corev1.Pod]{
	parentKind: replicationControllerKind, childKind: podKind,
	selectorOf: func(rc *corev1.ReplicationController) func(*corev1.Pod) bool {
		return matchesSelector[*corev1.Pod](&metav1.LabelSelector{MatchLabels: rc.Spec.Selector})
	},
}

func replicationController() controller.Controller {
	return &funcController{
		name:      "replication-controller",
		watches:   watches{replicationControllerKind: enqueueObject, podKind: replicationControllerPods.enqueueForChild},
		syncFuncs: syncFuncs{replicationControllerKind: syncWithRequeue(syncReplicationController), podKind: syncWithoutRequeue(replicationControllerPods.syncOrphan)},
	}
}

func syncReplicationController(writer controller.Client, rc *corev1.ReplicationController) (time.Duration, error) {
	pods, err := replicationControllerPods.claim(writer, rc, rc.Generation != rc.Status.ObservedGeneration)
	if err != nil || rc.Spec.Template == nil {
		return 0, err
	}
	var conditions []appsv1.ReplicaSetCondition
	for _, c := range rc.Status.Conditions {
		conditions = append(conditions, appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	r := replicaManager{owner: rc, template: rc.Spec.Template, replicas: ptr.Deref(rc.Spec.Replicas, 1), minReadySeconds: rc.Spec.MinReadySeconds}
	counts, requeueAfter, err := r.manageReplicas(writer, slicesx.Filter(pods, podActive), conditions)
	if status := replicationStatus(counts); !semanticEqual(&status, &rc.Status) {
		err = errors.Join(err, updateStatus(writer, rc, readyPodsMessage(status.ReadyReplicas, status.Replicas), func(rc *corev1.ReplicationController) { rc.Status = status }))
	}
	return requeueAfter, err
}

func replicationStatus(from appsv1.ReplicaSetStatus) corev1.ReplicationControllerStatus {
	status := corev1.ReplicationControllerStatus{
		ObservedGeneration:   from.ObservedGeneration,
		Replicas:             from.Replicas,
		FullyLabeledReplicas: from.FullyLabeledReplicas,
		ReadyReplicas:        from.ReadyReplicas,
		AvailableReplicas:    from.AvailableReplicas,
	}
	for _, c := range from.Conditions {
		status.Conditions = append(status.Conditions, corev1.ReplicationControllerCondition{
			Type: corev1.ReplicationControllerConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	return status
}
