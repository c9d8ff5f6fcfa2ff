package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const defaultTolerationSeconds = 300

// DefaultTolerationSeconds lets a Pod stay five minutes on a node that is not
// ready or is unreachable, unless the Pod has its own toleration for that. It is
// part of [Stock].
func DefaultTolerationSeconds() Plugin {
	return &builtinPlugin{name: "DefaultTolerationSeconds", handles: isCreateOrUpdate[*corev1.Pod], mutate: forType(addDefaultTolerations)}
}

func addDefaultTolerations(_ *Request, pod *corev1.Pod) error {
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covers := func(t corev1.Toleration) bool {
			return (t.Key == taint || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(pod.Spec.Tolerations, covers) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key:               taint,
				Operator:          corev1.TolerationOpExists,
				Effect:            corev1.TaintEffectNoExecute,
				TolerationSeconds: new(int64(defaultTolerationSeconds)),
			})
		}
	}
	return nil
}

func taintNodesByCondition() Plugin {
	return &builtinPlugin{name: "TaintNodesByCondition", handles: isCreate[*corev1.Node], mutate: forType(taintNotReady)}
}

func taintNotReady(_ *Request, node *corev1.Node) error {
	notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&notReady) }) {
		node.Spec.Taints = append(node.Spec.Taints, notReady)
	}
	return nil
}
