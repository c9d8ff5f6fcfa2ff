package autopilot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

const (
	spotLabel        = "cloud.google.com/gke-spot"
	preemptibleLabel = "cloud.google.com/gke-preemptible"
	spotGraceSeconds = int64(25)
	sandboxRuntime   = "gvisor"
)

// defaultSecurityContexts gives the Pod the RuntimeDefault seccomp profile, unless it has one or runs in gVisor, and
// drops NET_RAW from its containers.
func defaultSecurityContexts(spec *corev1.PodSpec) {
	if spec.RuntimeClassName == nil || *spec.RuntimeClassName != sandboxRuntime {
		security := podspec.Ensure(&spec.SecurityContext)
		podspec.Default(&security.SeccompProfile, corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	}
	for _, container := range podspec.Containers(spec) {
		capabilities := podspec.Ensure(&podspec.Ensure(&container.SecurityContext).Capabilities)
		if !slices.Contains(capabilities.Drop, "ALL") && !slices.Contains(capabilities.Drop, "NET_RAW") {
			capabilities.Drop = append(capabilities.Drop, "NET_RAW")
		}
	}
}

// addNodeTolerations lets a Pod onto the tainted Nodes that it selects.
func addNodeTolerations(spec *corev1.PodSpec) (warnings []string) {
	arch := "amd64"
	if wantsArm(spec) {
		arch = "arm64"
	}
	addToleration(spec, corev1.LabelArchStable, arch)

	renamePreemptible(spec)
	if !requiresNodeLabel(spec, spotLabel, "true") {
		return nil
	}
	if grace := spec.TerminationGracePeriodSeconds; grace == nil || *grace > spotGraceSeconds {
		spec.TerminationGracePeriodSeconds = new(spotGraceSeconds)
	}
	if !addToleration(spec, spotLabel, "true") {
		return nil
	}
	return []string{"autopilot-workload-defaulter:Autopilot added tolerations matching: " + spotLabel}
}

func addToleration(spec *corev1.PodSpec, key, value string) (added bool) {
	toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpEqual, Value: value, Effect: corev1.TaintEffectNoSchedule}
	if slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
		return false
	}
	spec.Tolerations = append(spec.Tolerations, toleration)
	return true
}

func renamePreemptible(spec *corev1.PodSpec) {
	if value, ok := spec.NodeSelector[preemptibleLabel]; ok {
		delete(spec.NodeSelector, preemptibleLabel)
		spec.NodeSelector[spotLabel] = value
	}
	for _, requirement := range nodeRequirements(spec) {
		if requirement.Key == preemptibleLabel {
			requirement.Key = spotLabel
		}
	}
}
