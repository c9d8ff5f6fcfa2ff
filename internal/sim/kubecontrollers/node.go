package kubecontrollers

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// nodeLifecycleController removes the not-ready taint from a Node once the Node is ready. Admission puts that taint on every new Node.
func nodeLifecycleController() controller.Controller {
	return &funcController{
		name: "node-lifecycle-controller",
		watches: watches{nodeKind: func(_ controller.Reader, event controller.Event) []controller.Key {
			return []controller.Key{trace.KeyOf(event.Object())}
		}},
		syncFuncs: syncFuncs{nodeKind: func(writer controller.Client, key controller.Key) (time.Duration, error) {
			noteEvictions(writer, key.Name)
			return syncWithoutRequeue(untaintReadyNode)(writer, key)
		}},
	}
}

// noteEvictions notes in the report that eviction is not simulated, if Kubernetes would evict Pods from the named Node.
func noteEvictions(writer controller.Client, name string) {
	node, exists := getObject[*corev1.Node](writer, nodeKind, "", name)
	if exists && len(node.Spec.Taints) == 0 {
		return
	}
	for _, pod := range controller.List[*corev1.Pod](writer, podKind, "") {
		switch {
		case pod.Spec.NodeName != name || podFinished(pod):
		case !exists:
			writer.NotSimulated("the removal of Pods whose Node was deleted")
		case !tolerates(pod, node, corev1.TaintEffectNoExecute):
			writer.NotSimulated("the eviction of Pods from a Node with a NoExecute taint")
		}
	}
}

func untaintReadyNode(writer controller.Client, node *corev1.Node) error {
	notReady := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }
	if nodeReadiness(node) != corev1.ConditionTrue || !slices.ContainsFunc(node.Spec.Taints, notReady) {
		return nil
	}
	_, err := updateObject(writer, node, "the Node is ready", func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, notReady)
	})
	return err
}

// registerNode marks a new Node as Ready and gives it addresses, as its kubelet would. It
// leaves a Node alone that already has a Ready condition.
func registerNode(writer controller.Client, node *corev1.Node) error {
	if nodeReadiness(node) != "" {
		return nil
	}
	return updateStatus(writer, node, "Ready", func(node *corev1.Node) {
		if len(node.Status.Addresses) == 0 {
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: hostAddress(writer, node.Name)}, {Type: corev1.NodeHostName, Address: node.Name}}
		}
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status",
			LastHeartbeatTime: apiNow(), LastTransitionTime: apiNow(),
		})
	})
}

// nodeReadiness returns the status of the Node's Ready condition, or "" if it has none.
func nodeReadiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}
