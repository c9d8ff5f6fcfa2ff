package builtin

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

var endpointsRules = rules[*corev1.Endpoints]{ //nolint:staticcheck // Deprecated, and still served.
	defaults: func(endpoints *corev1.Endpoints) { //nolint:staticcheck // Deprecated, and still served.
		forEach(endpoints.Subsets, func(subset *corev1.EndpointSubset) { //nolint:staticcheck // Deprecated, and still served.
			forEach(subset.Ports, func(port *corev1.EndpointPort) { setIfZero(&port.Protocol, corev1.ProtocolTCP) })
		})
	},
}

var endpointSliceRules = rules[*discoveryv1.EndpointSlice]{
	defaults: func(s *discoveryv1.EndpointSlice) {
		forEach(s.Ports, func(port *discoveryv1.EndpointPort) {
			setIfNil(&port.Name, "")
			setIfNil(&port.Protocol, corev1.ProtocolTCP)
		})
	},
	create: dropTopology,
	update: func(s, old *discoveryv1.EndpointSlice) {
		if !semanticEqualLists(s.Endpoints, old.Endpoints) {
			dropTopology(s)
		}
	},
	tracksGeneration:              true,
	disabledFieldsRaiseGeneration: true,
	generationChanged: func(s, old *discoveryv1.EndpointSlice) bool {
		return !maps.Equal(s.Labels, old.Labels) || !semanticEqualLists(s.Endpoints, old.Endpoints) || !semanticEqualLists(s.Ports, old.Ports)
	},
}

// dropTopology clears an EndpointSlice's deprecatedTopology, which only the removed v1beta1 API could write.
func dropTopology(slice *discoveryv1.EndpointSlice) {
	forEach(slice.Endpoints, func(endpoint *discoveryv1.Endpoint) { endpoint.DeprecatedTopology = nil })
}

var ingressRules = rules[*networkingv1.Ingress]{
	spec:             accessorFor(func(i *networkingv1.Ingress) *networkingv1.IngressSpec { return &i.Spec }),
	status:           accessorFor(func(i *networkingv1.Ingress) *networkingv1.IngressStatus { return &i.Status }),
	tracksGeneration: true,
}

var ingressClassRules = rules[*networkingv1.IngressClass]{
	defaults: func(c *networkingv1.IngressClass) {
		if c.Spec.Parameters != nil {
			setIfNil(&c.Spec.Parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
		}
	},
	spec:             accessorFor(func(c *networkingv1.IngressClass) *networkingv1.IngressClassSpec { return &c.Spec }),
	tracksGeneration: true,
}

var networkPolicyRules = rules[*networkingv1.NetworkPolicy]{
	defaults:          defaultNetworkPolicy,
	spec:              accessorFor(func(p *networkingv1.NetworkPolicy) *networkingv1.NetworkPolicySpec { return &p.Spec }),
	tracksGeneration:  true,
	generationChanged: func(p, old *networkingv1.NetworkPolicy) bool { return !exactlyEqual(p.Spec, old.Spec) },
}

func defaultNetworkPolicy(policy *networkingv1.NetworkPolicy) {
	spec := &policy.Spec
	defaultPort := func(port *networkingv1.NetworkPolicyPort) { setIfNil(&port.Protocol, corev1.ProtocolTCP) }
	forEach(spec.Ingress, func(rule *networkingv1.NetworkPolicyIngressRule) { forEach(rule.Ports, defaultPort) })
	forEach(spec.Egress, func(rule *networkingv1.NetworkPolicyEgressRule) { forEach(rule.Ports, defaultPort) })
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
}

// For most kinds, a create or an ordinary update cannot set the status. For a ServiceCIDR it can, so these rules do not protect the
// status.
var serviceCIDRRules = rules[*networkingv1.ServiceCIDR]{
	spec:         accessorFor(func(c *networkingv1.ServiceCIDR) *networkingv1.ServiceCIDRSpec { return &c.Spec }),
	subresources: map[string]func(c, old *networkingv1.ServiceCIDR){"status": keepMetadata[*networkingv1.ServiceCIDR]},
}
