package validation

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

func isHeadless(spec *corev1.ServiceSpec) bool { return spec.ClusterIP == corev1.ClusterIPNone }

func checkService(root fieldValidator, service *corev1.Service) {
	p, spec := root.child("spec"), &service.Spec
	requiredOneOf(p.child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	if spec.Type == corev1.ServiceTypeExternalName {
		checkExternalName(p, spec)
	} else {
		checkServiceAddresses(p, spec)
	}
	checkServicePorts(p.child("ports"), spec)
	p.child("selector").labels(spec.Selector)
	checkSessionAffinity(p, spec)
	for i, address := range spec.ExternalIPs {
		p.child("externalIPs").index(i).routableIP(address)
	}
	checkLoadBalancerFields(p, spec)
	checkTrafficPolicies(p, spec)
	checkServiceAnnotations(root.child("metadata", "annotations"), service)
}

func checkServiceAnnotations(p fieldValidator, service *corev1.Service) {
	if _, ok := service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]; ok && service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		p.key(corev1.AnnotationLoadBalancerSourceRangesKey).forbidden("may only be used when `type` is 'LoadBalancer'")
	}
	if ranges := strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); ranges != "" && len(service.Spec.LoadBalancerSourceRanges) == 0 {
		for cidr := range strings.SplitSeq(ranges, ",") {
			p.key(corev1.AnnotationLoadBalancerSourceRangesKey).cidr(strings.TrimSpace(cidr))
		}
	}
	mode, hasMode := service.Annotations[corev1.AnnotationTopologyMode]
	if hints, ok := service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; ok && hasMode && hints != mode {
		p.key(corev1.AnnotationTopologyMode).invalid(mode, "must match annotations["+corev1.DeprecatedAnnotationTopologyAwareHints+"] when both are specified")
	}
}

func checkExternalName(p fieldValidator, spec *corev1.ServiceSpec) {
	p.forbidIfSet("may not be set for ExternalName services",
		optionalField{"clusterIPs", len(spec.ClusterIPs) > 0}, optionalField{"ipFamilies", len(spec.IPFamilies) > 0}, optionalField{"ipFamilyPolicy", spec.IPFamilyPolicy != nil},
	)
	p.child("externalName").requiredFormat(strings.TrimSuffix(spec.ExternalName, "."), dnsSubdomain)
}

func checkServiceAddresses(p fieldValidator, spec *corev1.ServiceSpec) {
	if isHeadless(spec) && builtin.HasNodePorts(spec) {
		p.child("clusterIPs").index(0).invalid(spec.ClusterIP, fmt.Sprintf("may not be set to 'None' for %s services", spec.Type))
	}
	if len(spec.ClusterIPs) > 0 && (spec.ClusterIPs[0] != spec.ClusterIP || spec.ClusterIP == "") {
		p.child("clusterIPs").invalid(spec.ClusterIPs, "first value must match `clusterIP`")
	}
	for i, address := range spec.ClusterIPs {
		if i > 0 || address != corev1.ClusterIPNone {
			p.child("clusterIPs").index(i).ip(address)
		}
	}
	var families seenValues[corev1.IPFamily]
	for i, family := range spec.IPFamilies {
		oneOf(p.child("ipFamilies").index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		if families.seenBefore(family) {
			p.child("ipFamilies").index(i).duplicate(family)
		}
	}
	nilOrOneOf(p.child("ipFamilyPolicy"), spec.IPFamilyPolicy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
}

func checkServicePorts(p fieldValidator, spec *corev1.ServiceSpec) {
	if len(spec.Ports) == 0 && !isHeadless(spec) && spec.Type != corev1.ServiceTypeExternalName {
		p.required("")
	}
	var names seenValues[string]
	var ports, nodePorts seenValues[corev1.ServicePort]
	for i, port := range spec.Ports {
		at := p.index(i)
		checkPortName(at.child("name"), port.Name, len(spec.Ports))
		if port.Name != "" && names.seenBefore(port.Name) {
			at.child("name").duplicate(port.Name)
		}
		at.child("port").portNumber(port.Port)
		at.child("protocol").protocol(port.Protocol)
		at.child("targetPort").portNumberOrName(port.TargetPort)
		at.child("appProtocol").appProtocol(port.AppProtocol)
		if key := (corev1.ServicePort{Protocol: port.Protocol, Port: port.Port}); ports.seenBefore(key) {
			at.duplicate(key)
		}
		if port.NodePort == 0 {
			continue
		}
		if spec.Type == corev1.ServiceTypeClusterIP {
			at.child("nodePort").forbidden("may not be used when `type` is 'ClusterIP'")
		}
		if nodePorts.seenBefore(corev1.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort}) {
			at.child("nodePort").duplicate(port.NodePort)
		}
	}
}

// checkPortName requires a port name, unless there is only one port.
func checkPortName(p fieldValidator, name string, ports int) {
	if ports > 1 || name != "" {
		p.requiredFormat(name, dnsLabel)
	}
}

func (p fieldValidator) appProtocol(protocol *string) {
	if protocol != nil {
		p.checkFormat(*protocol, qualifiedName)
	}
}

func checkSessionAffinity(p fieldValidator, spec *corev1.ServiceSpec) {
	requiredOneOf(p.child("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	config := spec.SessionAffinityConfig
	if spec.SessionAffinity != corev1.ServiceAffinityClientIP || config == nil || config.ClientIP == nil {
		return
	}
	if seconds := ptr.Deref(config.ClientIP.TimeoutSeconds, 1); seconds <= 0 || seconds > 86400 {
		p.child("sessionAffinityConfig", "clientIP", "timeoutSeconds").invalid(seconds, "must be greater than 0 and less than 86400")
	}
}

func checkLoadBalancerFields(p fieldValidator, spec *corev1.ServiceSpec) {
	for i, cidr := range spec.LoadBalancerSourceRanges {
		p.child("LoadBalancerSourceRanges").index(i).cidr(strings.TrimSpace(cidr))
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		if spec.LoadBalancerClass != nil {
			p.child("loadBalancerClass").checkFormat(*spec.LoadBalancerClass, qualifiedName)
		}
		return
	}
	p.forbidIfSet("may only be used when `type` is 'LoadBalancer'",
		optionalField{"LoadBalancerSourceRanges", len(spec.LoadBalancerSourceRanges) > 0},
		optionalField{"allocateLoadBalancerNodePorts", spec.AllocateLoadBalancerNodePorts != nil},
		optionalField{"loadBalancerClass", spec.LoadBalancerClass != nil},
	)
}

func needsHealthCheck(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func checkTrafficPolicies(p fieldValidator, spec *corev1.ServiceSpec) {
	if builtin.IsExternallyAccessible(spec) {
		requiredOneOf(p.child("externalTrafficPolicy"), spec.ExternalTrafficPolicy,
			corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if spec.ExternalTrafficPolicy != "" {
		p.child("externalTrafficPolicy").invalid(spec.ExternalTrafficPolicy, "may only be set for externally-accessible services")
	}
	if spec.HealthCheckNodePort != 0 && !needsHealthCheck(spec) {
		p.child("healthCheckNodePort").invalid(spec.HealthCheckNodePort,
			"may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	}
	nilOrOneOf(p.child("internalTrafficPolicy"), spec.InternalTrafficPolicy,
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	nilOrOneOf(p.child("trafficDistribution"), spec.TrafficDistribution, "PreferClose", "PreferSameZone", "PreferSameNode")
}

func checkServiceUpdate(root fieldValidator, service, old *corev1.Service) {
	p, updated, before := root.child("spec"), &service.Spec, &old.Spec
	if updated.Type == corev1.ServiceTypeExternalName || before.Type == corev1.ServiceTypeExternalName {
		return
	}
	const once = "may not change once set"
	if !samePrimary(updated.ClusterIPs, before.ClusterIPs) {
		p.child("clusterIPs").index(0).invalid(updated.ClusterIPs, once)
	}
	if !isHeadless(updated) && !isHeadless(before) && !samePrimary(updated.IPFamilies, before.IPFamilies) {
		p.child("ipFamilies").index(0).invalid(updated.IPFamilies, once)
	}
	if updated.Type == corev1.ServiceTypeLoadBalancer && before.Type == updated.Type && !ptr.Equal(updated.LoadBalancerClass, before.LoadBalancerClass) {
		p.child("loadBalancerClass").invalid(updated.LoadBalancerClass, once)
	}
	if needsHealthCheck(updated) && needsHealthCheck(before) && updated.HealthCheckNodePort != before.HealthCheckNodePort {
		p.child("healthCheckNodePort").forbidden("field is immutable")
	}
}

// samePrimary reports whether two lists of cluster IPs or IP families have the same first entry, or either is empty. Only
// the first entry is immutable: an update may add or drop a second IP family.
func samePrimary[T comparable](updated, before []T) bool {
	shared := min(len(updated), len(before), 1)
	return slices.Equal(updated[:shared], before[:shared])
}

func checkServiceStatus(root fieldValidator, service, _ *corev1.Service) {
	p, ingresses := root.child("status", "loadBalancer", "ingress"), service.Status.LoadBalancer.Ingress
	if len(ingresses) > 0 && service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		p.forbidden("may only be used when `spec.type` is 'LoadBalancer'")
		return
	}
	for i, ingress := range ingresses {
		checkLoadBalancerAddress(p.index(i), ingress.IP, ingress.Hostname)
		if ingress.IP == "" {
			p.index(i).forbidIfSet("may not be specified when `ip` is not set", optionalField{"ipMode", ingress.IPMode != nil})
		} else {
			nilOrOneOf(p.index(i).child("ipMode"), ingress.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		}
	}
}

func checkLoadBalancerAddress(p fieldValidator, ip, hostname string) {
	if ip != "" {
		p.child("ip").ip(ip)
	}
	p.child("hostname").optionalFormat(hostname, dnsSubdomain)
	p.child("hostname").optionalFormat(hostname, notAnIP)
}

func notAnIP(host string) []string {
	if isIP(host) {
		return []string{"must be a DNS name, not an IP address"}
	}
	return nil
}
