package kubecontrollers

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const templateGenerationLabel = "pod-template-generation"

// daemonTolerations are added to a DaemonSet's Pods, so that they run even on a Node that is unhealthy or unschedulable.
var daemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeNetworkUnavailable, Effect: corev1.TaintEffectNoSchedule},
}

func daemonPod(set *appsv1.DaemonSet, hash string) *corev1.Pod {
	pod := podFromTemplate(&set.Spec.Template, set)
	pod.Labels = withEntry(pod.Labels, appsv1.DefaultDaemonSetUniqueLabelKey, hash)
	if generation, ok := set.Annotations[appsv1.DeprecatedTemplateGeneration]; ok {
		pod.Labels[templateGenerationLabel] = generation
	}
	for _, toleration := range daemonTolerations {
		if toleration.Key == corev1.TaintNodeNetworkUnavailable && !pod.Spec.HostNetwork {
			continue
		}
		toleration.Operator = corev1.TolerationOpExists
		if i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }); i >= 0 {
			pod.Spec.Tolerations[i] = toleration
		} else {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
		}
	}
	return pod
}

// withNodeNameAffinity returns a copy of a Pod whose required node affinity matches only the named Node.
func withNodeNameAffinity(templatePod *corev1.Pod, node string) *corev1.Pod {
	pod := templatePod.DeepCopy()
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	named := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{named}}},
	}
	return pod
}

// targetNode returns the Node that a daemon Pod is bound to, or that its affinity names.
func targetNode(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
