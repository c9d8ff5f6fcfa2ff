package kubecontrollers

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// schedule binds a Pod to a Node that suits it, or to any Node if none does. The simulated Nodes
// cannot have the labels of every user's cluster, and a Pod that stayed Pending could hide a loop.
func schedule(writer controller.Client, pod *corev1.Pod) error {
	if len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	nodes := controller.List[*corev1.Node](writer, nodeKind, "")
	if len(nodes) == 0 {
		return markUnschedulable(writer, pod)
	}
	suits := func(node *corev1.Node) bool {
		return !node.Spec.Unschedulable && selectsNode(pod, node) && tolerates(pod, node, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
	}
	if suitable := slicesx.Filter(nodes, suits); len(suitable) > 0 {
		nodes = suitable
	} else {
		writer.NotSimulated("Pods that stay Pending because no Node suits their selector, affinity or tolerations; they ran on any Node")
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		writer.NotSimulated("the allocation of resource claims; Pods ran without them")
	}
	return writer.Bind(trace.KeyOf(pod), bestNode(writer, pod, nodes).Name, "scheduled")
}

func markUnschedulable(writer controller.Client, pod *corev1.Pod) error {
	if last := podCondition(&pod.Status, corev1.PodScheduled); last != nil && last.Reason == corev1.PodReasonUnschedulable {
		return nil
	}
	return updateStatus(writer, pod, "the cluster has no Nodes", func(pod *corev1.Pod) {
		builtin.SetPodCondition(&pod.Status, corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: apiNow(),
			Reason: corev1.PodReasonUnschedulable, Message: "no nodes available to schedule pods",
		})
	})
}

// selectsNode reports whether a Node matches a Pod's nodeSelector and required node affinity.
func selectsNode(pod *corev1.Pod, node *corev1.Node) bool {
	matches, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches && err == nil
}

// tolerates reports whether a Pod tolerates all a Node's taints with the given effects.
func tolerates(pod *corev1.Pod, node *corev1.Node, effects ...corev1.TaintEffect) bool {
	counts := func(taint *corev1.Taint) bool { return slices.Contains(effects, taint.Effect) }
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, counts, false)
	return !untolerated
}
