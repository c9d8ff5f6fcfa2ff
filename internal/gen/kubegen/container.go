package kubegen

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Image generates an image reference, with or without a tag and a digest.
func (g Gen) Image() string {
	digest := "@sha256:" + strings.Repeat("5a", 32)
	return oneOf(g, "example.com/app:1.0", "example.com/app:2.0", "app", "example.com/team/app:latest",
		"example.com:5000/app", "example.com/app"+digest, "app:latest"+digest)
}

// Container generates a container that depends on nothing else in its Pod, such as a volume. Containers with different indexes have
// different names, so they can share a Pod.
func (g Gen) Container(index int) corev1.Container {
	container := g.plainContainer(numbered("main", index))
	container.Ports = list(g, 0, 2, func(i int) corev1.ContainerPort { return g.ContainerPort(2*index + i) })
	container.Resources = g.ResourceRequirements()
	container.ReadinessProbe = rarelySet(g, g.Probe)
	container.LivenessProbe = rarelySet(g, g.livenessOrStartupProbe)
	container.StartupProbe = rarelySet(g, g.livenessOrStartupProbe)
	container.Lifecycle = rarelySet(g, g.Lifecycle)
	return container
}

// plainContainer generates a container with only the fields that regular, init and ephemeral containers may all have.
func (g Gen) plainContainer(name string) corev1.Container {
	container := corev1.Container{
		Name:            name,
		Image:           g.Image(),
		ImagePullPolicy: oneOfOrZero(g, corev1.PullIfNotPresent, corev1.PullAlways, corev1.PullNever),
		Env:             list(g, 0, 3, g.EnvVar),
		SecurityContext: rarelySet(g, g.SecurityContext),
	}
	if g.oneInFour() {
		container.Command, container.Args = subset(g, "/bin/app"), subset(g, "--verbose", "$(VAR_0)")
		container.WorkingDir = oneOfOrZero(g, "/srv")
		container.EnvFrom = upTo(g, 2, g.EnvFromSource)
		container.TerminationMessagePath = oneOfOrZero(g, "/tmp/last-words")
		container.TerminationMessagePolicy = oneOfOrZero(g, corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
		container.Stdin, container.StdinOnce, container.TTY = g.oneInTwo(), g.oneInTwo(), g.oneInTwo()
	}
	return container
}

// ContainerPort generates a port. Ports with different indexes have different names and numbers, so they can share a list.
func (g Gen) ContainerPort(index int) corev1.ContainerPort {
	port := corev1.ContainerPort{
		Name:          oneOfOrZero(g, numbered("port", index)),
		ContainerPort: int32(8080 + index),
		Protocol:      zeroOr(g, g.protocol),
	}
	if g.oneInFour() {
		port.HostPort, port.HostIP = port.ContainerPort, oneOfOrZero(g, "127.0.0.1")
	}
	return port
}

// EnvVar generates an environment variable. Variables with different indexes have different names.
func (g Gen) EnvVar(index int) corev1.EnvVar {
	variable := corev1.EnvVar{Name: "VAR_" + strconv.Itoa(index)}
	if g.oneInTwo() {
		variable.ValueFrom = new(g.envSource())
	} else {
		variable.Value = zeroOr(g, g.word)
	}
	return variable
}

func (g Gen) envSource() (source corev1.EnvVarSource) {
	g.runOneOf(
		func() {
			source.FieldRef = g.fieldSelector("metadata.name", "spec.nodeName", "status.podIP", "metadata.labels['tier']")
		},
		func() { source.ResourceFieldRef = g.resourceSelector("") },
		func() {
			source.ConfigMapKeyRef = &corev1.ConfigMapKeySelector{LocalObjectReference: g.localReference(), Key: g.word(), Optional: g.optionalBool()}
		},
		func() {
			source.SecretKeyRef = &corev1.SecretKeySelector{LocalObjectReference: g.localReference(), Key: g.word(), Optional: g.optionalBool()}
		},
	)
	if g.setsGatedField() {
		source.FileKeyRef = &corev1.FileKeySelector{VolumeName: "settings", Path: "app.env", Key: "KEY"}
	}
	return source
}

func (g Gen) fieldSelector(paths ...string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{FieldPath: oneOf(g, paths...), APIVersion: oneOfOrZero(g, "v1")}
}

func (g Gen) resourceSelector(container string) *corev1.ResourceFieldSelector {
	selector := &corev1.ResourceFieldSelector{ContainerName: container, Resource: oneOf(g, "limits.memory", "requests.memory")}
	if g.oneInTwo() {
		selector.Divisor = g.quantity(ascendingQuantities{"1", "1Mi"})
	}
	return selector
}

// EnvFromSource generates a reference to a ConfigMap or a Secret.
func (g Gen) EnvFromSource() corev1.EnvFromSource {
	source := corev1.EnvFromSource{Prefix: oneOfOrZero(g, "APP_")}
	if g.oneInTwo() {
		source.SecretRef = &corev1.SecretEnvSource{LocalObjectReference: g.localReference(), Optional: g.optionalBool()}
	} else {
		source.ConfigMapRef = &corev1.ConfigMapEnvSource{LocalObjectReference: g.localReference(), Optional: g.optionalBool()}
	}
	return source
}

// Probe generates a probe that is valid for readiness, liveness and startup.
func (g Gen) Probe() corev1.Probe {
	var probe corev1.Probe
	g.runOneOf(
		func() { probe.TCPSocket = &corev1.TCPSocketAction{Port: g.port()} },
		func() { probe.HTTPGet = g.httpGet() },
		func() { probe.Exec = &corev1.ExecAction{Command: []string{"/bin/check"}} },
		func() { probe.GRPC = &corev1.GRPCAction{Port: g.portNumber(), Service: oneOfOrNil(g, "health")} },
	)
	probe.InitialDelaySeconds = oneOfOrZero[int32](g, 5)
	probe.TimeoutSeconds = oneOfOrZero[int32](g, 1, 3)
	probe.PeriodSeconds = oneOfOrZero[int32](g, 10, 30)
	probe.SuccessThreshold = oneOfOrZero[int32](g, 1)
	probe.FailureThreshold = oneOfOrZero[int32](g, 3, 6)
	return probe
}

func (g Gen) livenessOrStartupProbe() corev1.Probe {
	probe := g.Probe()
	probe.TerminationGracePeriodSeconds = oneOfOrNil[int64](g, 10)
	return probe
}

func (g Gen) httpGet() *corev1.HTTPGetAction {
	return &corev1.HTTPGetAction{
		Port:        g.port(),
		Path:        oneOfOrZero(g, "/healthz"),
		Scheme:      oneOfOrZero(g, corev1.URISchemeHTTP, corev1.URISchemeHTTPS),
		HTTPHeaders: subset(g, corev1.HTTPHeader{Name: "Accept", Value: "text/plain"}),
	}
}

// Lifecycle generates a container's postStart and preStop hooks.
func (g Gen) Lifecycle() corev1.Lifecycle {
	lifecycle := corev1.Lifecycle{PostStart: optional(g, g.hook), PreStop: optional(g, g.hook)}
	if g.setsGatedField() {
		lifecycle.StopSignal = new(corev1.SIGUSR1)
	}
	return lifecycle
}

func (g Gen) hook() (hook corev1.LifecycleHandler) {
	g.runOneOf(
		func() { hook.Exec = &corev1.ExecAction{Command: []string{"/bin/drain"}} },
		func() { hook.HTTPGet = g.httpGet() },
		func() { hook.Sleep = &corev1.SleepAction{Seconds: 1} },
	)
	return hook
}

func (g Gen) resizePolicy() []corev1.ContainerResizePolicy {
	return subset(g,
		corev1.ContainerResizePolicy{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.NotRequired},
		corev1.ContainerResizePolicy{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.NotRequired})
}

// VolumeMount generates a mount of the named volume, at a path of its own.
func (g Gen) VolumeMount(volume string) corev1.VolumeMount {
	mount := corev1.VolumeMount{Name: volume, MountPath: "/mnt/" + volume, ReadOnly: g.oneInTwo()}
	g.runOneOf(
		nothing,
		func() { mount.SubPath = "part" },
		func() { mount.SubPathExpr = "$(VAR_0)" },
		func() {
			mount.MountPropagation = new(oneOf(g, corev1.MountPropagationNone, corev1.MountPropagationHostToContainer))
		},
		func() { mount.ReadOnly, mount.RecursiveReadOnly = true, new(corev1.RecursiveReadOnlyIfPossible) },
	)
	return mount
}
