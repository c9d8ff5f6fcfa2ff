package validation

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

// checkContainers validates the init, ordinary and ephemeral containers,
// whose names must be unique among all three.
func checkContainers(p fieldValidator, spec *corev1.PodSpec) {
	var names seenValues[string]
	check := func(at fieldValidator, container *corev1.Container) {
		checkContainer(at, container, spec)
		if names.seenBefore(container.Name) {
			at.child("name").duplicate(container.Name)
		}
	}
	if len(spec.Containers) == 0 {
		p.child("containers").required("")
	}
	var hostPorts seenValues[string]
	for i := range spec.Containers {
		at, container := p.child("containers").index(i), &spec.Containers[i]
		check(at, container)
		checkProbesAndHooks(at, container, spec)
		checkHostPorts(at.child("ports"), container.Ports, spec.HostNetwork, &hostPorts)

	}
	for i := range spec.InitContainers {
		at, container := p.child("initContainers").index(i), &spec.InitContainers[i]
		check(at, container)
		checkInitContainer(at, container, spec)
		checkHostPorts(at.child("ports"), container.Ports, false, new(seenValues[string]))
	}
	for i := range spec.EphemeralContainers {
		container := corev1.Container(spec.EphemeralContainers[i].EphemeralContainerCommon)
		check(p.child("ephemeralContainers").index(i), &container)
		checkEphemeralContainer(p.child("ephemeralContainers").index(i), &spec.EphemeralContainers[i], spec)
	}
}

func hasContainer(spec *corev1.PodSpec, name string) bool {
	isNamed := func(container corev1.Container) bool { return container.Name == name }
	return slices.ContainsFunc(spec.Containers, isNamed) || slices.ContainsFunc(spec.InitContainers, isNamed)
}

func checkEphemeralContainer(p fieldValidator, container *corev1.EphemeralContainer, pod *corev1.PodSpec) {
	if target := container.TargetContainerName; target != "" && !hasContainer(pod, target) {
		p.child("targetContainerName").notFound(target)
	}
	p.forbidIfSet("cannot be set for an Ephemeral Container",
		optionalField{"ports", len(container.Ports) > 0}, optionalField{"resources", container.Resources.Size() > 0},
		optionalField{"resizePolicy", len(container.ResizePolicy) > 0}, optionalField{"lifecycle", container.Lifecycle != nil},
		optionalField{"livenessProbe", container.LivenessProbe != nil}, optionalField{"readinessProbe", container.ReadinessProbe != nil},
		optionalField{"startupProbe", container.StartupProbe != nil})
	if container.Image != strings.TrimSpace(container.Image) {
		p.child("image").invalid(container.Image, "must not have leading or trailing whitespace")
	}
	for i, mount := range container.VolumeMounts {
		p.child("volumeMounts").index(i).forbidIfSet("cannot be set for an Ephemeral Container",
			optionalField{"subPath", mount.SubPath != ""}, optionalField{"subPathExpr", mount.SubPathExpr != ""})
	}
}

func checkInitContainer(p fieldValidator, container *corev1.Container, pod *corev1.PodSpec) {
	if podtotal.IsSidecar(*container) {
		checkProbesAndHooks(p, container, pod)
		return
	}
	p.forbidIfSet("may not be set for init containers without restartPolicy=Always",
		optionalField{"lifecycle", container.Lifecycle != nil},
		optionalField{"livenessProbe", container.LivenessProbe != nil},
		optionalField{"readinessProbe", container.ReadinessProbe != nil},
		optionalField{"startupProbe", container.StartupProbe != nil},
	)
}

func checkContainer(p fieldValidator, container *corev1.Container, pod *corev1.PodSpec) {
	p.child("name").requiredFormat(container.Name, dnsLabel)
	p.child("image").requireValue(container.Image)
	requiredOneOf(p.child("terminationMessagePolicy"), container.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	checkPorts(p.child("ports"), container.Ports)
	checkEnv(p.child("env"), container.Env)
	checkEnvFrom(p.child("envFrom"), container.EnvFrom)
	checkMounts(p.child("volumeMounts"), container, pod.Volumes)
	checkVolumeDevices(p.child("volumeDevices"), container, pod.Volumes)
	requiredOneOf(p.child("imagePullPolicy"), container.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	checkRequirements(p.child("resources"), &container.Resources, pod.ResourceClaims)
	checkResizePolicy(p.child("resizePolicy"), container.ResizePolicy, pod.RestartPolicy)
	if container.SecurityContext != nil {
		checkContainerSecurity(p.child("securityContext"), container.SecurityContext, pod)
	}
}

func (p fieldValidator) protocol(protocol corev1.Protocol) {
	requiredOneOf(p, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

func checkPorts(p fieldValidator, ports []corev1.ContainerPort) {
	var names seenValues[string]
	for i, port := range ports {
		at := p.index(i)
		if port.Name != "" {
			if details := validation.IsValidPortName(port.Name); len(details) > 0 {
				at.child("name").invalidForEach(port.Name, details)
			} else if names.seenBefore(port.Name) {
				at.child("name").duplicate(port.Name)
			}
		}
		if port.ContainerPort == 0 {
			at.child("containerPort").required("")
		} else {
			at.child("containerPort").portNumber(port.ContainerPort)
		}
		if port.HostPort != 0 {
			at.child("hostPort").portNumber(port.HostPort)
		}
		at.child("protocol").protocol(port.Protocol)
	}
}

func checkHostPorts(p fieldValidator, ports []corev1.ContainerPort, hostNetwork bool, taken *seenValues[string]) {
	for i, port := range ports {
		if port.HostPort == 0 {
			continue
		}
		at := p.index(i).child("hostPort")
		if address := fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort); taken.seenBefore(address) {
			at.duplicate(address)
		}
		if hostNetwork && port.HostPort != port.ContainerPort {
			at.invalid(port.HostPort, "must match `containerPort` when `hostNetwork` is true")
		}
	}
}

func checkResizePolicy(p fieldValidator, policies []corev1.ContainerResizePolicy, restart corev1.RestartPolicy) {
	var resources seenValues[corev1.ResourceName]
	for i, policy := range policies {
		if resources.seenBefore(policy.ResourceName) {
			p.index(i).duplicate(policy.ResourceName)
		}
		requiredOneOf(p, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		requiredOneOf(p, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if restart == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired {
			p.invalid(policy.RestartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'")
		}
	}
}

func findVolume(volumes []corev1.Volume, name string) *corev1.Volume {
	if i := slices.IndexFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == name }); i >= 0 && name != "" {
		return &volumes[i]
	}
	return nil
}

func checkMounts(p fieldValidator, container *corev1.Container, volumes []corev1.Volume) {
	var paths seenValues[string]
	for i := range container.VolumeMounts {
		at, mount := p.index(i), &container.VolumeMounts[i]
		at.child("name").requireValue(mount.Name)
		if findVolume(volumes, mount.Name) == nil {
			at.child("name").notFound(mount.Name)
		}
		at.child("mountPath").requireValue(mount.MountPath)
		if paths.seenBefore(mount.MountPath) {
			at.child("mountPath").invalid(mount.MountPath, "must be unique")
		}
		for _, device := range container.VolumeDevices {
			if device.Name == mount.Name {
				at.child("name").invalid(mount.Name, "must not already exist in volumeDevices")
			}
			if device.DevicePath == mount.MountPath {
				at.child("mountPath").invalid(mount.MountPath, "must not already exist as a path in volumeDevices")
			}
		}
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			at.child("subPathExpr").invalid(mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		// kube-apiserver reports the errors below without the mount's index, as in volumeMounts.subPath.
		p.child("subPath").optionalFormat(mount.SubPath, relativePath)
		p.child("subPathExpr").optionalFormat(mount.SubPathExpr, relativePath)
		checkMountModes(p, mount, container.SecurityContext)
	}
}

func checkMountModes(p fieldValidator, mount *corev1.VolumeMount, security *corev1.SecurityContext) {
	nilOrOneOf(p.child("mountPropagation"), mount.MountPropagation,
		corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	privileged := security != nil && ptr.Deref(security.Privileged, false)
	if ptr.Deref(mount.MountPropagation, "") == corev1.MountPropagationBidirectional && !privileged {
		p.child("mountPropagation").forbidden("Bidirectional mount propagation is available only to privileged containers")
	}
	nilOrOneOf(p.child("recursiveReadOnly"), mount.RecursiveReadOnly,
		corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
	mode := ptr.Deref(mount.RecursiveReadOnly, "")
	if mode != corev1.RecursiveReadOnlyEnabled && mode != corev1.RecursiveReadOnlyIfPossible {
		return
	}
	if ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone) != corev1.MountPropagationNone {
		p.child("recursiveReadOnly").forbidden("may only be specified when mountPropagation is None or not specified")
	}
	if !mount.ReadOnly {
		p.child("recursiveReadOnly").forbidden("may only be specified when readOnly is true")
	}
}

func checkVolumeDevices(p fieldValidator, container *corev1.Container, volumes []corev1.Volume) {
	var names, paths seenValues[string]
	for i, device := range container.VolumeDevices {
		at := p.index(i)
		at.child("name").requireValue(device.Name)
		if volume := findVolume(volumes, device.Name); volume == nil {
			at.child("name").notFound(device.Name)
		} else if volume.PersistentVolumeClaim == nil && volume.Ephemeral == nil {
			at.child("name").invalid(device.Name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
		}
		at.child("devicePath").requiredFormat(device.DevicePath, noBacksteps)
		if names.seenBefore(device.Name) || slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == device.Name }) {
			at.child("name").invalid(device.Name, "must be unique among volumeDevices and volumeMounts")
		}
		if paths.seenBefore(device.DevicePath) || slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == device.DevicePath }) {
			at.child("devicePath").invalid(device.DevicePath, "must be unique among volumeDevices and volumeMounts")
		}
	}
}
