package kubegen

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// ServicePort generates a port. Ports with different indexes have different names and numbers, so they can share a Service.
func (g Gen) ServicePort(index int) corev1.ServicePort {
	return corev1.ServicePort{
		Name:        numbered("port", index),
		Port:        int32(80 + index),
		Protocol:    zeroOr(g, g.protocol),
		TargetPort:  zeroOr(g, g.port),
		AppProtocol: rarelySet(g, func() string { return "kubernetes.io/h2c" }),
	}
}

// ServiceSpec generates a spec that leaves addresses and node ports to the server.
func (g Gen) ServiceSpec() corev1.ServiceSpec {
	spec := g.serviceOfType(oneOfOrZero(g, serviceTypes...))
	if (spec.Type == "" || spec.Type == corev1.ServiceTypeClusterIP) && g.oneInFour() {
		spec.ClusterIP = corev1.ClusterIPNone
	}
	return spec
}

var serviceTypes = []corev1.ServiceType{
	corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName,
}

func (g Gen) serviceOfType(serviceType corev1.ServiceType) corev1.ServiceSpec {
	spec := corev1.ServiceSpec{
		Type:                     serviceType,
		Ports:                    list(g, 1, 3, g.ServicePort),
		Selector:                 g.Labels(),
		SessionAffinity:          oneOfOrZero(g, corev1.ServiceAffinityNone, corev1.ServiceAffinityClientIP),
		PublishNotReadyAddresses: g.oneInTwo(),
	}
	if g.oneInFour() {
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: oneOfOrNil(g, corev1.ClientIPConfig{TimeoutSeconds: oneOfOrNil[int32](g, 60)})}
		spec.TrafficDistribution = oneOfOrNil(g, "PreferClose")
	}
	if serviceType == corev1.ServiceTypeExternalName {
		spec.ExternalName = "db.example.com"
		return spec
	}
	spec.InternalTrafficPolicy = oneOfOrNil(g, corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	if g.oneInFour() {
		spec.IPFamilyPolicy = oneOfOrNil(g, corev1.IPFamilyPolicySingleStack, corev1.IPFamilyPolicyPreferDualStack)
		spec.IPFamilies, spec.ExternalIPs = subset(g, corev1.IPv4Protocol), subset(g, address(7))
	}
	if serviceType == corev1.ServiceTypeNodePort || serviceType == corev1.ServiceTypeLoadBalancer {
		spec.ExternalTrafficPolicy = oneOfOrZero(g, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	}
	if serviceType == corev1.ServiceTypeLoadBalancer {
		spec.AllocateLoadBalancerNodePorts = g.optionalBool()
		spec.LoadBalancerSourceRanges = subset(g, "192.0.2.0/24")
	}
	return spec
}

func (g Gen) service(service *corev1.Service) {
	spec := g.ServiceSpec()
	if g.oneInFour() {
		// The same port under two protocols is a special case: the server gives both one nodePort.
		spec.Ports = []corev1.ServicePort{{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP}, {Name: "dns-tcp", Port: 53}}
	}
	service.Spec = spec
}

// updateService changes a Service in one of two ways, as operators do. It either replaces the spec with a new one, which lacks the
// allocated cluster IPs and node ports, or changes the type and leaves the old type's fields in place.
func (g Gen) updateService(service *corev1.Service) {
	spec, serviceType := &service.Spec, oneOf(g, serviceTypes...)
	if spec.ClusterIP == corev1.ClusterIPNone {
		// Keep the type of a headless Service, because other types cannot be headless. Replace its ports, and clear the IP fields so that
		// the API server restores them.
		spec.Ports, spec.ClusterIP, spec.ClusterIPs, spec.IPFamilies = list(g, 0, 2, g.ServicePort), "", nil, nil
		return
	}
	g.runOneOf(
		func() { *spec = g.serviceOfType(spec.Type) },
		func() { *spec = g.serviceOfType(serviceType) },
		func() {
			spec.Type, spec.ExternalName, spec.LoadBalancerSourceRanges = serviceType, "", nil
			if serviceType == corev1.ServiceTypeExternalName {
				spec.ExternalName, spec.InternalTrafficPolicy = "db.example.com", nil
			}
		},
	)
}

func (g Gen) serviceStatus(service *corev1.Service) {
	service.Status = corev1.ServiceStatus{Conditions: g.conditions()}
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer.Ingress = subset(g,
			corev1.LoadBalancerIngress{IP: address(0), IPMode: new(corev1.LoadBalancerIPModeProxy)},
			corev1.LoadBalancerIngress{Hostname: "lb.example.com"})
	}
}

func (g Gen) endpoints(endpoints *corev1.Endpoints) { //nolint:staticcheck // Deprecated, and still served.
	endpoint := func(i int) corev1.EndpointAddress {
		return corev1.EndpointAddress{IP: address(9 - i), Hostname: zeroOr(g, g.word), TargetRef: rarelySet(g, g.objectReference)}
	}
	endpoints.Subsets = upTo(g, 2, func() corev1.EndpointSubset { //nolint:staticcheck // Deprecated, and still served.
		return corev1.EndpointSubset{ //nolint:staticcheck // Deprecated, and still served.
			Addresses:         list(g, 1, 2, endpoint),
			NotReadyAddresses: subset(g, endpoint(5)),
			Ports: list(g, 1, 2, func(i int) corev1.EndpointPort {
				return corev1.EndpointPort{Name: numbered("port", i), Port: g.portNumber(), Protocol: zeroOr(g, g.protocol)}
			}),
		}
	})
}

func (g Gen) endpointSlice(slice *discoveryv1.EndpointSlice) {
	slice.AddressType = discoveryv1.AddressTypeIPv4
	slice.Endpoints = list(g, 0, 2, func(i int) discoveryv1.Endpoint {
		endpoint := discoveryv1.Endpoint{
			Addresses:  []string{address(i)},
			Conditions: discoveryv1.EndpointConditions{Ready: g.optionalBool(), Serving: g.optionalBool(), Terminating: g.optionalBool()},
			NodeName:   optional(g, g.word),
			Zone:       optional(g, g.word),
			TargetRef:  rarelySet(g, g.objectReference),
			Hints:      oneOfOrNil(g, discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: "alpha"}}, ForNodes: subset(g, discoveryv1.ForNode{Name: "beta"})}),
		}
		if g.setsGatedField() {
			endpoint.DeprecatedTopology = g.Labels()
		}
		return endpoint
	})
	slice.Ports = subset(g,
		discoveryv1.EndpointPort{Port: optional(g, g.portNumber)},
		discoveryv1.EndpointPort{Name: new("metrics"), Port: new(g.portNumber()), Protocol: optional(g, g.protocol)})
}
