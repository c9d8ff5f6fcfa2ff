package kubecontrollers

import (
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// loopbackAddress returns the IP address for a Pod or load balancer. It is a loopback address, so that an operator's calls to it cannot
// leave the machine. The address is derived from the object's resourceVersion, so that it is unique. It avoids 127.0.x.x, where the
// machine's own servers listen.
func loopbackAddress(object client.Object) string {
	n, err := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	if err != nil {
		n = uint64(checksum([]byte(object.GetUID())))
	}
	return nthLoopback(n)
}

// hostAddress returns a Node's IP address or, if it has none, a loopback address derived from its name.
func hostAddress(reader controller.Reader, name string) string {
	if node, ok := getObject[*corev1.Node](reader, nodeKind, "", name); ok {
		for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
			for _, address := range node.Status.Addresses {
				if _, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind {
					return address.Address
				}
			}
		}
	}
	return nthLoopback(uint64(checksum([]byte(name))))
}

func nthLoopback(n uint64) string {
	const hosts = 254
	return netip.AddrFrom4([4]byte{127, byte(1 + n/hosts/256%hosts), byte(n / hosts), byte(1 + n%hosts)}).String()
}
