package validation

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

// routableIP validates an IP address that other Nodes must reach, so it refuses unspecified, loopback and link-local addresses.
func (p fieldValidator) routableIP(address string) {
	if !p.ip(address) {
		return
	}
	switch ip := netutils.ParseIPSloppy(address); {
	case ip.IsUnspecified():
		p.invalid(address, "may not be unspecified ("+address+")")
	case ip.IsLoopback():
		p.invalid(address, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
	case ip.IsLinkLocalUnicast():
		p.invalid(address, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
	case ip.IsLinkLocalMulticast():
		p.invalid(address, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
	}
}

// podIP is like routableIP, but allows the loopback addresses that simulated Pods have. It
// still refuses 127.0.0.1, which no simulated Pod has.
func (p fieldValidator) podIP(address string) {
	if !strings.HasPrefix(address, "127.") || address == "127.0.0.1" || !isIP(address) {
		p.routableIP(address)
	}
}

//nolint:staticcheck // Endpoints are deprecated, but still served
func checkEndpoints(root fieldValidator, endpoints *corev1.Endpoints) {
	for i, subset := range endpoints.Subsets {
		p := root.child("subsets").index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			p.required("must specify `addresses` or `notReadyAddresses`")
		}
		addresses := func(list fieldValidator, addresses []corev1.EndpointAddress) {
			for j, address := range addresses {
				list.index(j).child("ip").podIP(address.IP)
				list.index(j).child("hostname").optionalFormat(address.Hostname, dnsLabel)
				list.index(j).child("nodeName").nilOrFormat(address.NodeName, dnsSubdomain)
			}
		}
		addresses(p.child("addresses"), subset.Addresses)
		addresses(p.child("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			at := p.child("ports").index(j)
			checkPortName(at.child("name"), port.Name, len(subset.Ports))
			at.child("port").portNumber(port.Port)
			at.child("protocol").protocol(port.Protocol)
			at.child("appProtocol").appProtocol(port.AppProtocol)
		}
	}
}

func checkEndpointSlice(root fieldValidator, slice *discoveryv1.EndpointSlice) {
	requiredOneOf(root.child("addressType"), slice.AddressType, discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if root.child("endpoints").maxItems(len(slice.Endpoints), 1000) {
		for i := range slice.Endpoints {
			checkEndpoint(root.child("endpoints").index(i), &slice.Endpoints[i], slice.AddressType)
		}
	}
	var names seenValues[string]
	for i, port := range slice.Ports {
		at, name := root.child("ports").index(i), ptr.Deref(port.Name, "")
		at.child("name").optionalFormat(name, dnsLabel)
		if names.seenBefore(name) {
			at.child("name").duplicate(name)
		}
		nilOrOneOf(at.child("protocol"), port.Protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
		at.child("appProtocol").appProtocol(port.AppProtocol)
	}
}

func checkEndpoint(p fieldValidator, endpoint *discoveryv1.Endpoint, addressType discoveryv1.AddressType) {
	if len(endpoint.Addresses) == 0 {
		p.child("addresses").required("must contain at least 1 address")
	}
	p.child("addresses").maxItems(len(endpoint.Addresses), 100)
	for i, address := range endpoint.Addresses {
		switch at := p.child("addresses").index(i); addressType {
		case discoveryv1.AddressTypeFQDN:
			at.add(validation.IsFullyQualifiedDomainName(at.path, address)...)
		case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
			at.podIP(address)
			if isIP(address) && netutils.IsIPv4String(address) != (addressType == discoveryv1.AddressTypeIPv4) {
				p.child("addresses").invalid(address, "must be an "+string(addressType)+" address")
			}
		}
	}
	p.child("nodeName").nilOrFormat(endpoint.NodeName, dnsSubdomain)
	p.child("hostname").nilOrFormat(endpoint.Hostname, dnsLabel)
	if endpoint.Hints != nil {
		checkHints(p.child("hints"), endpoint.Hints)
	}
}

func checkHints(p fieldValidator, hints *discoveryv1.EndpointHints) {
	if !p.child("forZones").maxItems(len(hints.ForZones), 8) || !p.child("forNodes").maxItems(len(hints.ForNodes), 8) {
		return
	}
	var zones, nodes seenValues[string]
	for i, zone := range hints.ForZones {
		p.child("forZones").index(i).child("name").checkFormat(zone.Name, content.IsLabelValue)
		zones.checkUnique(p.child("forZones").index(i).child("name"), zone.Name)
	}
	for i, node := range hints.ForNodes {
		p.child("forNodes").index(i).child("name").checkFormat(node.Name, dnsSubdomain)
		nodes.checkUnique(p.child("forNodes").index(i).child("name"), node.Name)
	}
}

func checkEndpointSliceUpdate(root fieldValidator, slice, old *discoveryv1.EndpointSlice) {
	root.child("addressType").immutable(slice.AddressType, old.AddressType)
}
