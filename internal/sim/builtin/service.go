package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

var serviceRules = rules[*corev1.Service]{
	defaults: defaultService,
	spec:     accessorFor(func(s *corev1.Service) *corev1.ServiceSpec { return &s.Spec }),
	status:   accessorFor(func(s *corev1.Service) *corev1.ServiceStatus { return &s.Status }),
	allocate: allocateService,
	create:   dropExternalNameTrafficPolicy,
	update: func(s, old *corev1.Service) {
		dropFieldsOfOldType(&s.Spec, &old.Spec)
		dropExternalNameTrafficPolicy(s)
		if !isLoadBalancer(&s.Spec) {
			s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		}
	},
}

func defaultService(service *corev1.Service) {
	spec := &service.Spec
	setIfZero(&spec.Type, corev1.ServiceTypeClusterIP)
	defaultSessionAffinity(spec)
	forEach(spec.Ports, func(port *corev1.ServicePort) {
		setIfZero(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	})
	if IsExternallyAccessible(spec) {
		setIfZero(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if hasClusterIP(spec) {
		setIfNil(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if isLoadBalancer(spec) {
		setIfNil(&spec.AllocateLoadBalancerNodePorts, true)
		forEach(service.Status.LoadBalancer.Ingress, func(ingress *corev1.LoadBalancerIngress) {
			if ingress.IP != "" {
				setIfNil(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
			}
		})
	}
}

func defaultSessionAffinity(spec *corev1.ServiceSpec) {
	setIfZero(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		setIfNil(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		setIfNil(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		setIfNil(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
}

func hasClusterIP(spec *corev1.ServiceSpec) bool { return spec.Type != corev1.ServiceTypeExternalName }

func isLoadBalancer(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer
}

// HasNodePorts reports whether a Service's type is one that can have node ports.
func HasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(spec)
}

func allocatesNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || isLoadBalancer(spec) && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
}

func hasHealthCheckPort(spec *corev1.ServiceSpec) bool {
	return isLoadBalancer(spec) && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// IsExternallyAccessible reports whether a Service can be reached from outside the cluster.
func IsExternallyAccessible(spec *corev1.ServiceSpec) bool {
	return HasNodePorts(spec) || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

func usesNodePort(spec *corev1.ServiceSpec, number int32) bool {
	return slices.ContainsFunc(spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort == number })
}

// dropExternalNameTrafficPolicy clears internalTrafficPolicy on an ExternalName Service, because kube-apiserver never
// returns the field for that type. An unknown policy is kept, so that validation rejects it.
func dropExternalNameTrafficPolicy(service *corev1.Service) {
	if policy := service.Spec.InternalTrafficPolicy; policy != nil && !hasClusterIP(&service.Spec) && (*policy == "Cluster" || *policy == "Local") {
		service.Spec.InternalTrafficPolicy = nil
	}
}

// keepAllocations copies the cluster IPs and node ports from the old Service, if the update leaves them out.
func keepAllocations(spec, old *corev1.ServiceSpec) {
	if hasClusterIP(spec) && hasClusterIP(old) {
		setIfZero(&spec.ClusterIP, old.ClusterIP)
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = slices.Clone(old.ClusterIPs)
		}
	}
	if allocatesNodePorts(spec) && allocatesNodePorts(old) {
		keepNodePorts(spec, old)
	}
	if hasHealthCheckPort(spec) && hasHealthCheckPort(old) {
		setIfZero(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
}

// keepNodePorts fills in each nodePort that an update leaves out, by copying it from the old Service's port of the same name. It does not
// copy a number that the update assigns to another port.
func keepNodePorts(spec, old *corev1.ServiceSpec) {
	kept := map[string]int32{}
	for _, port := range old.Ports {
		if !usesNodePort(spec, port.NodePort) {
			kept[port.Name] = port.NodePort
		}
	}
	forEach(spec.Ports, func(port *corev1.ServicePort) { setIfZero(&port.NodePort, kept[port.Name]) })
}

// dropFieldsOfOldType clears the fields that a Service no longer uses after a change of type, such as node ports when it
// becomes ClusterIP. A field that the same update changed is kept, so that validation rejects it.
func dropFieldsOfOldType(spec, old *corev1.ServiceSpec) {
	lost := func(has func(*corev1.ServiceSpec) bool) bool { return has(old) && !has(spec) }
	if lost(hasClusterIP) {
		if spec.ClusterIP == old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		if slices.Equal(spec.IPFamilies, old.IPFamilies) {
			spec.IPFamilies = nil
		}
		clearIfUnchanged(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
	}
	isNew := func(port corev1.ServicePort) bool { return port.NodePort != 0 && !usesNodePort(old, port.NodePort) }
	if lost(HasNodePorts) && !slices.ContainsFunc(spec.Ports, isNew) {
		forEach(spec.Ports, func(port *corev1.ServicePort) { port.NodePort = 0 })
	}
	if lost(hasHealthCheckPort) && spec.HealthCheckNodePort == old.HealthCheckNodePort {
		spec.HealthCheckNodePort = 0
	}
	if lost(isLoadBalancer) {
		clearIfUnchanged(&spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts)
		clearIfUnchanged(&spec.LoadBalancerClass, old.LoadBalancerClass)
	}
	if lost(IsExternallyAccessible) && spec.ExternalTrafficPolicy == old.ExternalTrafficPolicy {
		spec.ExternalTrafficPolicy = ""
	}
}

func clearIfUnchanged[V comparable](field **V, old *V) {
	if ptr.Equal(*field, old) {
		*field = nil
	}
}
