package builtin

import corev1 "k8s.io/api/core/v1"

func dropUnknownInPod(pod *corev1.Pod, in fieldPath) {
	dropUnknownInPodSpec(&pod.Spec, in.child("spec"))
	dropUnknownInPodStatus(&pod.Status, in.child("status"))
}

func dropUnknownInPodStatus(status *corev1.PodStatus, in fieldPath) {
	dropField(in, "allocatedResources", status)
	dropField(in, "nodeAllocatableResourceClaimStatuses", status)
	dropField(in, "resources", status)
	dropField(in, "volumeHealth", status)
	dropInEach(in, "initContainerStatuses", status.InitContainerStatuses, dropUnknownInContainerStatus)
	dropInEach(in, "containerStatuses", status.ContainerStatuses, dropUnknownInContainerStatus)
	dropInEach(in, "ephemeralContainerStatuses", status.EphemeralContainerStatuses, dropUnknownInContainerStatus)
}

func dropUnknownInContainerStatus(status *corev1.ContainerStatus, in fieldPath) {
	dropInEach(in, "volumeMounts", status.VolumeMounts, func(mount *corev1.VolumeMountStatus, in fieldPath) {
		dropField(in, "volumeStatus", mount)
	})
	dropInEach(in, "allocatedResourcesStatus", status.AllocatedResourcesStatus, func(allocated *corev1.ResourceStatus, in fieldPath) {
		dropInEach(in, "resources", allocated.Resources, func(health *corev1.ResourceHealth, in fieldPath) {
			dropField(in, "message", health)
		})
	})
}

func dropUnknownInPodSpec(spec *corev1.PodSpec, in fieldPath) {
	dropField(in, "evictionResponders", spec)
	dropField(in, "schedulingGroup", spec)
	dropInEach(in, "volumes", spec.Volumes, dropUnknownInVolume)
	dropInEach(in, "initContainers", spec.InitContainers, dropUnknownInContainer)
	dropInEach(in, "containers", spec.Containers, dropUnknownInContainer)
	dropInEach(in, "ephemeralContainers", spec.EphemeralContainers, func(container *corev1.EphemeralContainer, in fieldPath) {
		dropUnknownInContainer(asContainer(container), in)
	})
}

func dropUnknownInContainer(container *corev1.Container, in fieldPath) {
	dropInEach(in, "volumeMounts", container.VolumeMounts, func(mount *corev1.VolumeMount, in fieldPath) {
		dropField(in, "bindMountOptions", mount)
	})
	dropInOptional(in, "livenessProbe", container.LivenessProbe, dropUnknownInProbe)
	dropInOptional(in, "readinessProbe", container.ReadinessProbe, dropUnknownInProbe)
	dropInOptional(in, "startupProbe", container.StartupProbe, dropUnknownInProbe)
	if lifecycle := container.Lifecycle; lifecycle != nil {
		dropInOptional(in, "lifecycle.postStart", lifecycle.PostStart, dropUnknownInHook)
		dropInOptional(in, "lifecycle.preStop", lifecycle.PreStop, dropUnknownInHook)
	}
}

func dropUnknownInProbe(probe *corev1.Probe, in fieldPath) {
	if probe.HTTPGet != nil {
		dropField(in, "httpGet.protocol", &probe.HTTPGet)
	}
	if probe.GRPC != nil {
		dropField(in, "grpc.mode", &probe.GRPC)
	}
}

func dropUnknownInHook(hook *corev1.LifecycleHandler, in fieldPath) {
	if hook.HTTPGet != nil {
		dropField(in, "httpGet.protocol", &hook.HTTPGet)
	}
}

func dropUnknownInVolume(volume *corev1.Volume, in fieldPath) {
	if source := volume.EmptyDir; source != nil {
		dropField(in, "emptyDir.mode", source)
	}
	if source := volume.ConfigMap; source != nil {
		dropField(in, "configMap.defaultUser", source)
		dropInEach(in, "configMap.items", source.Items, dropUnknownInKeyToPath)
	}
	if source := volume.Secret; source != nil {
		dropField(in, "secret.defaultUser", source)
		dropInEach(in, "secret.items", source.Items, dropUnknownInKeyToPath)
	}
	if source := volume.DownwardAPI; source != nil {
		dropField(in, "downwardAPI.defaultUser", source)
		dropInEach(in, "downwardAPI.items", source.Items, dropUnknownInDownwardFile)
	}
	if source := volume.Projected; source != nil {
		dropField(in, "projected.defaultUser", source)
		dropInEach(in, "projected.sources", source.Sources, dropUnknownInProjection)
	}
}

func dropUnknownInProjection(projection *corev1.VolumeProjection, in fieldPath) {
	if source := projection.ConfigMap; source != nil {
		dropInEach(in, "configMap.items", source.Items, dropUnknownInKeyToPath)
	}
	if source := projection.Secret; source != nil {
		dropInEach(in, "secret.items", source.Items, dropUnknownInKeyToPath)
	}
	if source := projection.DownwardAPI; source != nil {
		dropInEach(in, "downwardAPI.items", source.Items, dropUnknownInDownwardFile)
	}
	if source := projection.ServiceAccountToken; source != nil {
		dropField(in, "serviceAccountToken.user", source)
	}
	if source := projection.ClusterTrustBundle; source != nil {
		dropField(in, "clusterTrustBundle.user", source)
	}
	if source := projection.PodCertificate; source != nil {
		dropField(in, "podCertificate.user", source)
		dropField(in, "podCertificate.userAnnotations", source)
	}
}

func dropUnknownInKeyToPath(item *corev1.KeyToPath, in fieldPath) { dropField(in, "user", item) }

func dropUnknownInDownwardFile(file *corev1.DownwardAPIVolumeFile, in fieldPath) {
	dropField(in, "user", file)
}
