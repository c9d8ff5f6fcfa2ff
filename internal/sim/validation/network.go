package validation

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
)

func checkNetworkPolicy(root fieldValidator, policy *networkingv1.NetworkPolicy) {
	p, spec := root.child("spec"), &policy.Spec
	p.child("podSelector").labelSelector(&spec.PodSelector)
	for i, rule := range spec.Ingress {
		checkNetworkPolicyPorts(p.child("ingress").index(i).child("ports"), rule.Ports)
		checkPeers(p.child("ingress").index(i).child("from"), rule.From)
	}
	for i, rule := range spec.Egress {
		checkNetworkPolicyPorts(p.child("egress").index(i).child("ports"), rule.Ports)
		checkPeers(p.child("egress").index(i).child("to"), rule.To)
	}
	if len(spec.PolicyTypes) > 2 {
		p.child("policyTypes").invalid(spec.PolicyTypes, "may not specify more than two policyTypes")
		return
	}
	for i, policyType := range spec.PolicyTypes {
		oneOf(p.child("policyTypes").index(i), policyType, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
}

func checkNetworkPolicyPorts(p fieldValidator, ports []networkingv1.NetworkPolicyPort) {
	for i, port := range ports {
		at := p.index(i)
		nilOrOneOf(at.child("protocol"), port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
		if port.Port != nil {
			at.child("port").portNumberOrName(*port.Port)
		}
		switch end := at.child("endPort"); {
		case port.EndPort == nil:
		case port.Port == nil:
			end.invalid(*port.EndPort, "may not be specified when `port` is not specified")
		case port.Port.Type == intstr.String:
			end.invalid(*port.EndPort, "may not be specified when `port` is non-numeric")
		case *port.EndPort < port.Port.IntVal:
			end.invalid(port.Port.IntVal, "must be greater than or equal to `port`")
		default:
			end.portNumber(*port.EndPort)
		}
	}
}

func checkPeers(p fieldValidator, peers []networkingv1.NetworkPolicyPeer) {
	for i, peer := range peers {
		at := p.index(i)
		at.child("podSelector").labelSelector(peer.PodSelector)
		at.child("namespaceSelector").labelSelector(peer.NamespaceSelector)
		selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
		if peer.IPBlock == nil {
			if !selects {
				at.required("must specify a peer")
			}
			continue
		}
		checkIPBlock(at.child("ipBlock"), peer.IPBlock)
		if selects {
			at.forbidden("may not specify both ipBlock and another peer")
		}
	}
}

func checkIPBlock(p fieldValidator, block *networkingv1.IPBlock) {
	if !p.child("cidr").requireValue(block.CIDR) || !p.child("cidr").cidr(block.CIDR) {
		return
	}
	_, whole, _ := netutils.ParseCIDRSloppy(block.CIDR)
	wholeBits, _ := whole.Mask.Size()
	for i, except := range block.Except {
		at := p.child("except").index(i)
		if !at.cidr(except) {
			continue
		}
		_, part, _ := netutils.ParseCIDRSloppy(except)
		if bits, _ := part.Mask.Size(); !whole.Contains(part.IP) || bits <= wholeBits {
			at.invalid(except, "must be a strict subset of `cidr`")
		}
	}
}

func nameIsIP(name string, _ bool) []string {
	if address, err := netip.ParseAddr(name); err != nil || address.String() != name {
		return []string{"must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"}
	}
	return nil
}

func checkIPAddress(root fieldValidator, address *networkingv1.IPAddress) {
	p, parent := root.child("spec", "parentRef"), address.Spec.ParentRef
	if parent == nil {
		p.required("")
		return
	}
	p.child("group").optionalFormat(parent.Group, dnsSubdomain)
	p.child("resource").requiredFormat(parent.Resource, content.IsPathSegmentName)
	p.child("name").requiredFormat(parent.Name, content.IsPathSegmentName)
	p.child("namespace").optionalFormat(parent.Namespace, content.IsPathSegmentName)
}

func checkServiceCIDR(root fieldValidator, cidr *networkingv1.ServiceCIDR) {
	p := root.child("spec", "cidrs")
	if len(cidr.Spec.CIDRs) == 0 {
		p.required("at least one CIDR required")
	}
	for i, block := range cidr.Spec.CIDRs {
		p.add(validation.IsValidCIDR(p.path.Index(i), block)...)
	}
	p.onePerIPFamily(cidr.Spec.CIDRs)
}

func checkIPAddressUpdate(root fieldValidator, address, old *networkingv1.IPAddress) {
	root.child("spec", "parentRef").immutable(address.Spec.ParentRef, old.Spec.ParentRef)
}

// checkServiceCIDRUpdate refuses every change to spec.cidrs except adding a range of the second IP family.
func checkServiceCIDRUpdate(root fieldValidator, cidr, old *networkingv1.ServiceCIDR) {
	p := root.child("spec", "cidrs")
	if len(cidr.Spec.CIDRs) > len(old.Spec.CIDRs) {
		checkServiceCIDR(root, cidr)
	}
	if len(cidr.Spec.CIDRs) < len(old.Spec.CIDRs) {
		p.immutable(cidr.Spec.CIDRs, old.Spec.CIDRs)
		return
	}
	for i, before := range old.Spec.CIDRs {
		p.index(i).immutable(cidr.Spec.CIDRs[i], before)
	}
}
