// Package podspec holds the helpers for reading and editing a Pod's spec
// that several platforms share.
package podspec

import corev1 "k8s.io/api/core/v1"

// Containers returns pointers to the init containers, and then to the app containers.
func Containers(spec *corev1.PodSpec) []*corev1.Container {
	containers := make([]*corev1.Container, 0, len(spec.InitContainers)+len(spec.Containers))
	for i := range spec.InitContainers {
		containers = append(containers, &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		containers = append(containers, &spec.Containers[i])
	}
	return containers
}

// Ensure sets a nil pointer field to a new, empty value, and returns the field.
func Ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

// Default sets an optional field if it is nil.
func Default[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// HostNamespaces returns the names of the host namespace fields, such as hostNetwork, that the Pod has turned on.
func HostNamespaces(spec *corev1.PodSpec) []string {
	var fields []string
	if spec.HostNetwork {
		fields = append(fields, "hostNetwork")
	}
	if spec.HostPID {
		fields = append(fields, "hostPID")
	}
	if spec.HostIPC {
		fields = append(fields, "hostIPC")
	}
	return fields
}

// HostPorts returns the hostPorts that a container declares.
func HostPorts(container *corev1.Container) []int32 {
	var ports []int32
	for _, port := range container.Ports {
		if port.HostPort != 0 {
			ports = append(ports, port.HostPort)
		}
	}
	return ports
}

// Privileged reports whether a container asks to run privileged.
func Privileged(container *corev1.Container) bool {
	security := container.SecurityContext
	return security != nil && security.Privileged != nil && *security.Privileged
}

// AddedCapabilities returns the Linux capabilities that a container asks for.
func AddedCapabilities(container *corev1.Container) []corev1.Capability {
	if container.SecurityContext == nil || container.SecurityContext.Capabilities == nil {
		return nil
	}
	return container.SecurityContext.Capabilities.Add
}
