package builtin

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

// defaultPodSpec sets the defaults that Pods and Pod templates share.
func defaultPodSpec(spec *corev1.PodSpec) {
	setIfZero(&spec.DNSPolicy, corev1.DNSClusterFirst)
	setIfZero(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	setIfZero(&spec.SchedulerName, corev1.DefaultSchedulerName)
	setIfNil(&spec.SecurityContext, corev1.PodSecurityContext{})
	setIfNil(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)

	// serviceAccount is a deprecated alias of serviceAccountName. If they disagree, serviceAccountName wins.
	setIfZero(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName

	forEach(spec.Volumes, defaultVolume)
	forEachContainer(spec, defaultContainer)
	roundUpToMilli(spec.Overhead)
	if spec.Resources != nil {
		roundUpToMilli(spec.Resources.Limits, spec.Resources.Requests)
	}
}

func forEachContainer(spec *corev1.PodSpec, visit func(*corev1.Container)) {
	forEach(spec.InitContainers, visit)
	forEach(spec.Containers, visit)
	for i := range spec.EphemeralContainers {
		visit(asContainer(&spec.EphemeralContainers[i]))
	}
}

func asContainer(ephemeral *corev1.EphemeralContainer) *corev1.Container {
	return (*corev1.Container)(&ephemeral.EphemeralContainerCommon)
}

func defaultContainer(container *corev1.Container) {
	if container.ImagePullPolicy == "" {
		container.ImagePullPolicy = pullPolicyFor(container.Image)
	}
	setIfZero(&container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	setIfZero(&container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	forEach(container.Ports, func(port *corev1.ContainerPort) { setIfZero(&port.Protocol, corev1.ProtocolTCP) })
	forEach(container.Env, defaultEnvVar)
	roundUpToMilli(container.Resources.Limits, container.Resources.Requests)
	defaultProbe(container.LivenessProbe)
	defaultProbe(container.ReadinessProbe)
	defaultProbe(container.StartupProbe)
	if lifecycle := container.Lifecycle; lifecycle != nil {
		defaultHook(lifecycle.PostStart)
		defaultHook(lifecycle.PreStop)
	}
}

// latestImage matches a well-formed image reference whose tag is "latest", or
// that has neither tag nor digest.
var latestImage = regexp.MustCompile(`^` +
	`(([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[a-fA-F0-9:]+\])(:[0-9]+)?/)?` + // registry
	`[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*` + // repository
	`(:latest(@sha(256:[a-f0-9]{64}|384:[a-f0-9]{96}|512:[a-f0-9]{128}))?)?$`)

// malformedImage matches a bare image ID (64 hex digits), or a name that is too long. Neither is a valid image reference, so
// neither defaults to imagePullPolicy Always.
var malformedImage = regexp.MustCompile(`^[a-f0-9]{64}$|^[^:@]{256}`)

func pullPolicyFor(image string) corev1.PullPolicy {
	if latestImage.MatchString(image) && (len(image) < 64 || !malformedImage.MatchString(image)) {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultEnvVar(variable *corev1.EnvVar) {
	if source := variable.ValueFrom; source != nil {
		defaultFieldSelector(source.FieldRef)
		if source.FileKeyRef != nil {
			setIfNil(&source.FileKeyRef.Optional, false)
		}
	}
}

func defaultFieldSelector(selector *corev1.ObjectFieldSelector) {
	if selector != nil {
		setIfZero(&selector.APIVersion, "v1")
	}
}

func defaultProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	setIfZero(&probe.TimeoutSeconds, 1)
	setIfZero(&probe.PeriodSeconds, 10)
	setIfZero(&probe.SuccessThreshold, 1)
	setIfZero(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		setIfNil(&probe.GRPC.Service, "")
	}
}

func defaultHook(hook *corev1.LifecycleHandler) {
	if hook != nil {
		defaultHTTPGet(hook.HTTPGet)
	}
}

func defaultHTTPGet(action *corev1.HTTPGetAction) {
	if action != nil {
		setIfZero(&action.Path, "/")
		setIfZero(&action.Scheme, corev1.URISchemeHTTP)
	}
}
