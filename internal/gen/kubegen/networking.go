package kubegen

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (g Gen) ingress(ingress *networkingv1.Ingress) {
	ingress.Spec = networkingv1.IngressSpec{
		IngressClassName: optional(g, g.word),
		Rules:            upTo(g, 2, g.ingressRule),
		TLS:              subset(g, networkingv1.IngressTLS{Hosts: []string{"example.com"}, SecretName: zeroOr(g, g.word)}),
	}
	if len(ingress.Spec.Rules) == 0 || g.oneInTwo() {
		ingress.Spec.DefaultBackend = new(g.ingressBackend())
	}
}

func (g Gen) ingressRule() networkingv1.IngressRule {
	rule := networkingv1.IngressRule{Host: oneOfOrZero(g, "example.com", "*.example.com")}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: oneOrTwo(g, func() networkingv1.HTTPIngressPath {
		return networkingv1.HTTPIngressPath{
			Path:     oneOf(g, "/", "/api"),
			PathType: new(oneOf(g, networkingv1.PathTypePrefix, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific)),
			Backend:  g.ingressBackend(),
		}
	})}
	return rule
}

func (g Gen) ingressBackend() networkingv1.IngressBackend {
	if g.oneInFour() {
		return networkingv1.IngressBackend{Resource: &corev1.TypedLocalObjectReference{APIGroup: new("example.com"), Kind: "Bucket", Name: g.word()}}
	}
	port := oneOf(g, networkingv1.ServiceBackendPort{Number: 80}, networkingv1.ServiceBackendPort{Name: "http"})
	return networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: g.word(), Port: port}}
}

func (g Gen) ingressStatus(ingress *networkingv1.Ingress) {
	ingress.Status.LoadBalancer.Ingress = subset(g, networkingv1.IngressLoadBalancerIngress{IP: address(0)})
}

func (g Gen) ingressClass(class *networkingv1.IngressClass) {
	class.Spec.Controller = "example.com/ingress"
	class.Spec.Parameters = oneOfOrNil(g,
		networkingv1.IngressClassParametersReference{APIGroup: new("example.com"), Kind: "Settings", Name: g.word()},
		networkingv1.IngressClassParametersReference{Kind: "ConfigMap", Name: "settings", Scope: new("Namespace"), Namespace: new("alpha")})
}

func (g Gen) networkPolicy(policy *networkingv1.NetworkPolicy) {
	policy.Spec = networkingv1.NetworkPolicySpec{
		PodSelector: g.LabelSelector(),
		PolicyTypes: subset(g, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress),
		Ingress: upTo(g, 2, func() networkingv1.NetworkPolicyIngressRule {
			return networkingv1.NetworkPolicyIngressRule{Ports: upTo(g, 2, g.policyPort), From: upTo(g, 2, g.policyPeer)}
		}),
		Egress: upTo(g, 2, func() networkingv1.NetworkPolicyEgressRule {
			return networkingv1.NetworkPolicyEgressRule{Ports: upTo(g, 2, g.policyPort), To: upTo(g, 2, g.policyPeer)}
		}),
	}
}

func (g Gen) policyPort() networkingv1.NetworkPolicyPort {
	port := networkingv1.NetworkPolicyPort{Protocol: optional(g, g.protocol), Port: optional(g, g.port)}
	if port.Port != nil && port.Port.Type == intstr.Int {
		port.EndPort = oneOfOrNil[int32](g, 9000)
	}
	return port
}

func (g Gen) policyPeer() networkingv1.NetworkPolicyPeer {
	if g.oneInTwo() {
		return networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: "192.0.2.0/24", Except: subset(g, "192.0.2.0/28")}}
	}
	return networkingv1.NetworkPolicyPeer{PodSelector: new(g.LabelSelector()), NamespaceSelector: optional(g, g.LabelSelector)}
}

// ipAddress fills in an IPAddress. Its name must be an address, so the given name is replaced by an address derived from it.
func (g Gen) ipAddress(ip *networkingv1.IPAddress) {
	bytes := netip.MustParseAddr("2001:db8::").As16()
	binary.BigEndian.PutUint32(bytes[12:], crc32.ChecksumIEEE([]byte(ip.Name)))
	ip.Name = netip.AddrFrom16(bytes).String()
	ip.Spec.ParentRef = &networkingv1.ParentReference{Group: "example.com", Resource: "gateways", Namespace: zeroOr(g, g.word), Name: g.word()}
}

func (g Gen) serviceCIDR(cidr *networkingv1.ServiceCIDR) {
	cidr.Spec.CIDRs = []string{oneOf(g, "2001:db8:1::/112", "2001:db8:2::/120")}
}

func (g Gen) serviceCIDRStatus(cidr *networkingv1.ServiceCIDR) {
	cidr.Status.Conditions = g.conditions()
}
