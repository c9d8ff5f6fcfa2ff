package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

// dropDisabledInPodSpec drops the fields of these feature gates, which are off by default:
// HostnameOverride, ImageVolume, ClusterTrustBundleProjection, PodCertificateRequest,
// EnvFiles, ContainerStopSignals and ContainerRestartRules.
func dropDisabledInPodSpec(spec *corev1.PodSpec) {
	spec.HostnameOverride = nil
	dropImageVolumes(spec)
	forEach(spec.Volumes, func(volume *corev1.Volume) {
		if volume.Projected != nil {
			forEach(volume.Projected.Sources, func(source *corev1.VolumeProjection) {
				source.ClusterTrustBundle, source.PodCertificate = nil, nil
			})
		}
	})
	forEachContainer(spec, dropDisabledInContainer)
	// With the ContainerRestartRules gate off, only a sidecar keeps its own restartPolicy.
	forEach(spec.Containers, func(container *corev1.Container) { container.RestartPolicy = nil })
	forEach(spec.EphemeralContainers, func(container *corev1.EphemeralContainer) { container.RestartPolicy = nil })
	forEach(spec.InitContainers, func(container *corev1.Container) {
		if !podtotal.IsSidecar(*container) {
			container.RestartPolicy = nil
		}
	})
}

// dropImageVolumes removes each volume that has an image source, and that volume's mounts.
func dropImageVolumes(spec *corev1.PodSpec) {
	for i, volume := range slices.Backward(spec.Volumes) {
		if volume.Image == nil {
			continue
		}
		spec.Volumes = slices.Delete(spec.Volumes, i, i+1)
		forEachContainer(spec, func(container *corev1.Container) {
			container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
		})
	}
}

func dropDisabledInContainer(container *corev1.Container) {
	container.RestartPolicyRules = nil
	forEach(container.Env, func(variable *corev1.EnvVar) {
		if variable.ValueFrom != nil {
			variable.ValueFrom.FileKeyRef = nil
		}
	})
	if lifecycle := container.Lifecycle; lifecycle != nil && lifecycle.StopSignal != nil {
		lifecycle.StopSignal = nil
		if *lifecycle == (corev1.Lifecycle{}) {
			container.Lifecycle = nil
		}
	}
}

// dropDisabledInPodStatus drops the fields of the feature gates DRAExtendedResource and
// ResourceHealthStatus, which are off by default.
func dropDisabledInPodStatus(status *corev1.PodStatus) {
	status.ExtendedResourceClaimStatus = nil
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses} {
		forEach(statuses, func(container *corev1.ContainerStatus) { container.AllocatedResourcesStatus = nil })
	}
}
