package builtin

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

var podRules = rules[*corev1.Pod]{
	defaults:          defaultPod,
	dropUnknownFields: dropUnknownInPod,
	dropDisabledFields: func(pod *corev1.Pod) {
		dropDisabledInPodSpec(&pod.Spec)
		dropDisabledInPodStatus(&pod.Status)
	},
	spec:             accessorFor(func(pod *corev1.Pod) *corev1.PodSpec { return &pod.Spec }),
	status:           accessorFor(func(pod *corev1.Pod) *corev1.PodStatus { return &pod.Status }),
	tracksGeneration: true,
	create:           preparePodForCreate,
	subresources: map[string]func(pod, old *corev1.Pod){
		"status":              updatePodStatus,
		"ephemeralcontainers": updateEphemeralContainers,
		"resize":              resizePod,
	},
}

var podTemplateRules = rules[*corev1.PodTemplate]{
	defaults: func(t *corev1.PodTemplate) { defaultPodSpec(&t.Template.Spec) },
	dropUnknownFields: func(t *corev1.PodTemplate, in fieldPath) {
		dropUnknownInPodSpec(&t.Template.Spec, in.child("template.spec"))
	},
	dropDisabledFields: func(t *corev1.PodTemplate) { dropDisabledInPodSpec(&t.Template.Spec) },
	spec:               accessorFor(func(t *corev1.PodTemplate) *corev1.PodTemplateSpec { return &t.Template }),
	tracksGeneration:   true,
}

// defaultPod sets a Pod's defaults. Some of them, such as requests copied from limits, are not set in a Pod template.
func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	setIfNil(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		forEach(containers, func(container *corev1.Container) {
			copyMissingResources(&container.Resources.Requests, container.Resources.Limits)
			if spec.HostNetwork {
				forEach(container.Ports, func(port *corev1.ContainerPort) { setIfZero(&port.HostPort, port.ContainerPort) })
			}
		})
	}
	defaultPodResources(spec)
	defaultPodSpec(spec)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	defaultPodStatus(&pod.Status)
}

func defaultPodStatus(status *corev1.PodStatus) {
	// podIP must equal podIPs[0]. If they disagree, podIP wins.
	switch {
	case status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP):
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	case len(status.PodIPs) > 0:
		status.PodIP = status.PodIPs[0].IP
	}
	for _, statuses := range [...][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses} {
		forEach(statuses, func(container *corev1.ContainerStatus) {
			roundUpToMilli(container.AllocatedResources)
			if container.Resources != nil {
				roundUpToMilli(container.Resources.Limits, container.Resources.Requests)
			}
		})
	}
}

func preparePodForCreate(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: QOSClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type:               corev1.PodScheduled,
			Status:             corev1.ConditionFalse,
			Reason:             corev1.PodReasonSchedulingGated,
			Message:            "Scheduling is blocked due to non-empty scheduling gates",
			LastTransitionTime: now(),
		}}
	}
	mergeLabelKeys(pod)
	copyAppArmorAnnotations(pod)
}

// updatePodStatus restores the fields that a status update from an older kubelet would clear.
func updatePodStatus(pod, old *corev1.Pod) {
	pod.OwnerReferences = slices.Clone(old.OwnerReferences)
	setIfZero(&pod.Status.QOSClass, old.Status.QOSClass)
	setIfZero(&pod.Status.ObservedGeneration, old.Status.ObservedGeneration)
	forEach(pod.Status.Conditions, func(condition *corev1.PodCondition) {
		for _, previous := range old.Status.Conditions {
			if previous.Type == condition.Type {
				setIfZero(&condition.ObservedGeneration, previous.ObservedGeneration)
			}
		}
	})
}

func updateEphemeralContainers(pod, old *corev1.Pod) {
	ephemeral := pod.Spec.EphemeralContainers
	old.Spec.DeepCopyInto(&pod.Spec)
	pod.Spec.EphemeralContainers = ephemeral
	keepMetadata(pod, old)
}

// resizePod handles the resize subresource, which writes only the containers' resources and resize policies. If the request
// adds, removes or reorders containers, its list is kept as sent, so that validation rejects the request.
func resizePod(pod, old *corev1.Pod) {
	sent := pod.Spec
	old.Spec.DeepCopyInto(&pod.Spec)
	pod.Spec.Containers = resizeContainers(pod.Spec.Containers, sent.Containers)
	pod.Spec.InitContainers = resizeContainers(pod.Spec.InitContainers, sent.InitContainers)
	keepMetadata(pod, old)
}

func resizeContainers(containers, sent []corev1.Container) []corev1.Container {
	if !slices.EqualFunc(containers, sent, func(a, b corev1.Container) bool { return a.Name == b.Name }) {
		return sent
	}
	for i := range containers {
		containers[i].Resources, containers[i].ResizePolicy = sent[i].Resources, sent[i].ResizePolicy
	}
	return containers
}

// mergeLabelKeys expands the matchLabelKeys and mismatchLabelKeys of a Pod's affinities and spread constraints. For a Pod
// labelled app=web, the match key "app" adds "app In (web)" to the labelSelector.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, ok := pod.Labels[key]; ok && selector != nil {
				requirement := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
				selector.MatchExpressions = append(selector.MatchExpressions, requirement)
			}
		}
	}
	required := func(term *corev1.PodAffinityTerm) {
		merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	preferred := func(term *corev1.WeightedPodAffinityTerm) { required(&term.PodAffinityTerm) }

	forEach(pod.Spec.TopologySpreadConstraints, func(constraint *corev1.TopologySpreadConstraint) {
		merge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	})
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	if terms := affinity.PodAffinity; terms != nil {
		forEach(terms.RequiredDuringSchedulingIgnoredDuringExecution, required)
		forEach(terms.PreferredDuringSchedulingIgnoredDuringExecution, preferred)
	}
	if terms := affinity.PodAntiAffinity; terms != nil {
		forEach(terms.RequiredDuringSchedulingIgnoredDuringExecution, required)
		forEach(terms.PreferredDuringSchedulingIgnoredDuringExecution, preferred)
	}
}

// copyAppArmorAnnotations sets each container's appArmorProfile from the deprecated AppArmor annotation. It skips a
// container that has its own profile, or that would inherit the same profile from the Pod.
func copyAppArmorAnnotations(pod *corev1.Pod) {
	if len(pod.Annotations) == 0 || pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows {
		return
	}
	inherited := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}).AppArmorProfile
	forEachContainer(&pod.Spec, func(container *corev1.Container) {
		profile := appArmorProfile(pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container.Name])
		if profile == nil || inherited != nil && semanticEqual(profile, inherited) {
			return
		}
		setIfNil(&container.SecurityContext, corev1.SecurityContext{})
		setIfZero(&container.SecurityContext.AppArmorProfile, profile)
	})
}

func appArmorProfile(annotation string) *corev1.AppArmorProfile {
	name, local := strings.CutPrefix(annotation, corev1.DeprecatedAppArmorBetaProfileNamePrefix)
	switch {
	case annotation == corev1.DeprecatedAppArmorBetaProfileRuntimeDefault:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case annotation == corev1.DeprecatedAppArmorBetaProfileNameUnconfined:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	case local && name != "" && name == strings.TrimSpace(name):
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &name}
	}
	return nil
}
