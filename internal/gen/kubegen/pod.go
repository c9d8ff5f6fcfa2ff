package kubegen

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodTemplateSpec generates a template for any workload whose Pods have the restartPolicy Always.
func (g Gen) PodTemplateSpec() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: g.templateMeta(), Spec: g.PodSpec()}
}

// PodSpec generates a Pod spec with restartPolicy Always. It names no ServiceAccount, PriorityClass or RuntimeClass, so admission accepts
// it even in an empty cluster.
func (g Gen) PodSpec() corev1.PodSpec {
	spec := corev1.PodSpec{
		Containers:                    list(g, 1, 2, g.Container),
		InitContainers:                zeroOr(g, func() []corev1.Container { return list(g, 1, 2, g.initContainer) }),
		Volumes:                       list(g, 0, 3, g.Volume),
		RestartPolicy:                 oneOfOrZero(g, corev1.RestartPolicyAlways),
		TerminationGracePeriodSeconds: oneOfOrNil[int64](g, 30, 5),
		SecurityContext:               optional(g, g.PodSecurityContext),
		Tolerations:                   upTo(g, 2, g.Toleration),
	}
	for i := range spec.Containers {
		for _, volume := range subset(g, spec.Volumes...) {
			spec.Containers[i].VolumeMounts = append(spec.Containers[i].VolumeMounts, g.VolumeMount(volume.Name))
		}
	}
	for _, add := range []func(*corev1.PodSpec){g.addIdentity, g.addPlacement, g.addNetworking, g.addResourceFeatures} {
		if g.oneInFour() {
			add(&spec)
		}
	}
	if g.setsGatedField() {
		g.addGatedFields(&spec)
	}
	return spec
}

func (g Gen) initContainer(index int) corev1.Container {
	if g.oneInTwo() {
		sidecar := g.Container(10 + index)
		sidecar.Name, sidecar.RestartPolicy = numbered("sidecar", index), new(corev1.ContainerRestartPolicyAlways)
		return sidecar
	}
	container := g.plainContainer(numbered("init", index))
	container.Resources = g.ResourceRequirements()
	return container
}

func (g Gen) addIdentity(spec *corev1.PodSpec) {
	spec.ServiceAccountName = oneOfOrZero(g, "default")
	spec.DeprecatedServiceAccount = oneOfOrZero(g, "default")
	spec.AutomountServiceAccountToken = g.optionalBool()
	spec.ImagePullSecrets = subset(g, corev1.LocalObjectReference{Name: "alpha"}, corev1.LocalObjectReference{Name: "beta"})
	spec.OS = oneOfOrNil(g, corev1.PodOS{Name: corev1.Linux})
	spec.HostUsers = oneOfOrNil(g, true)
}

func (g Gen) addPlacement(spec *corev1.PodSpec) {
	spec.NodeSelector = g.Labels()
	spec.Affinity = optional(g, g.Affinity)
	spec.TopologySpreadConstraints = list(g, 0, 2, g.TopologySpreadConstraint)
	spec.SchedulerName = oneOfOrZero(g, corev1.DefaultSchedulerName, "custom")
	spec.PriorityClassName = oneOfOrZero(g, "system-cluster-critical")
	spec.ReadinessGates = subset(g, corev1.PodReadinessGate{ConditionType: "example.com/warm"})
	g.runOneOf(
		nothing,
		func() { spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/quota"}} },
		func() { spec.NodeName = g.word() },
	)
}

func (g Gen) addNetworking(spec *corev1.PodSpec) {
	spec.DNSPolicy = oneOfOrZero(g, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSClusterFirstWithHostNet, corev1.DNSNone)
	if spec.DNSPolicy == corev1.DNSNone || g.oneInTwo() {
		spec.DNSConfig = &corev1.PodDNSConfig{
			Nameservers: []string{address(52)},
			Searches:    subset(g, "example.com"),
			Options:     subset(g, corev1.PodDNSConfigOption{Name: "ndots", Value: new("2")}),
		}
	}
	spec.Hostname, spec.Subdomain, spec.SetHostnameAsFQDN = zeroOr(g, g.word), zeroOr(g, g.word), g.optionalBool()
	spec.HostAliases = list(g, 0, 2, func(i int) corev1.HostAlias { return corev1.HostAlias{IP: address(i), Hostnames: g.words()} })
	spec.EnableServiceLinks = g.optionalBool()
	spec.HostNetwork, spec.HostIPC, spec.HostPID = g.oneInTwo(), g.oneInTwo(), g.oneInTwo()
	if !spec.HostPID {
		spec.ShareProcessNamespace = g.optionalBool()
	}
}

func (g Gen) addResourceFeatures(spec *corev1.PodSpec) {
	first := &spec.Containers[0]
	first.ResizePolicy = g.resizePolicy()
	g.runOneOf(
		func() { g.addExtendedResourcesAndHugePages(&first.Resources) },
		func() { spec.Resources = new(g.podResources()) },
		func() {
			claim := corev1.PodResourceClaim{Name: "device"}
			*oneOf(g, &claim.ResourceClaimName, &claim.ResourceClaimTemplateName) = new(g.word())
			spec.ResourceClaims = []corev1.PodResourceClaim{claim}
			first.Resources.Claims = subset(g, corev1.ResourceClaim{Name: claim.Name})
		},
	)
}

func (g Gen) addGatedFields(spec *corev1.PodSpec) {
	spec.HostnameOverride = oneOfOrNil(g, "override")
	spec.Containers[0].RestartPolicyRules = subset(g, corev1.ContainerRestartRule{
		Action:    corev1.ContainerRestartRuleActionRestart,
		ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: corev1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{42}},
	})
}

func (g Gen) pod(pod *corev1.Pod) {
	pod.Spec = g.PodSpec()
	pod.Spec.RestartPolicy = oneOfOrZero(g, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	pod.Spec.ActiveDeadlineSeconds = oneOfOrNil[int64](g, 3600)
	if first := pod.Spec.Containers[0]; first.SecurityContext == nil && g.oneInFour() {
		profile := oneOf(g, "runtime/default", "unconfined", "localhost/app")
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+first.Name, profile)
	}
}

func (g Gen) updatePod(pod *corev1.Pod) {
	g.runOneOf(
		func() { pod.Spec.Containers[0].Image = g.Image() },
		func() { pod.Spec.ActiveDeadlineSeconds = new(int64(600)) },
		func() {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "added", Operator: corev1.TolerationOpExists})
		},
		func() { pod.Spec.SchedulingGates = nil },
	)
}

func (g Gen) podStatus(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{
		Phase:     oneOf(g, corev1.PodPending, corev1.PodRunning),
		PodIP:     oneOfOrZero(g, address(0)),
		PodIPs:    subset(g, corev1.PodIP{IP: address(g.intn(2))}),
		StartTime: optional(g, g.time),
		Conditions: subset(g, corev1.PodCondition{
			Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: g.time(),
		}),
	}
	for _, container := range subset(g, pod.Spec.Containers...) {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:               container.Name,
			Image:              container.Image,
			Ready:              g.oneInTwo(),
			State:              corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: g.time()}},
			AllocatedResources: g.ResourceList(),
			Resources:          rarelySet(g, g.ResourceRequirements),
		})
	}
}

// addEphemeralContainer adds an ephemeral container. It also changes a container's image, a change that the
// ephemeralcontainers subresource must ignore.
func (g Gen) addEphemeralContainer(pod *corev1.Pod) {
	name := numbered("debug", len(pod.Spec.EphemeralContainers))
	pod.Spec.EphemeralContainers = append(pod.Spec.EphemeralContainers, corev1.EphemeralContainer{
		EphemeralContainerCommon: corev1.EphemeralContainerCommon(g.plainContainer(name)),
		TargetContainerName:      oneOfOrZero(g, pod.Spec.Containers[0].Name),
	})
	pod.Spec.Containers[0].Image = g.Image()
}

// resizePod lowers a container's resource request, but only where that cannot change the Pod's QoS class, which
// a resize must keep.
func (g Gen) resizePod(pod *corev1.Pod) {
	first := &pod.Spec.Containers[0]
	first.Image = g.Image()
	if _, ok := first.Resources.Requests[corev1.ResourceCPU]; ok && pod.Status.QOSClass == corev1.PodQOSBurstable {
		setQuantity(&first.Resources.Requests, corev1.ResourceCPU, "50m")
	}
}

func (g Gen) podTemplate(template *corev1.PodTemplate) { template.Template = g.PodTemplateSpec() }
