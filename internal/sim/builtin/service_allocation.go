package builtin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// ServiceCIDR is the range of cluster IPs. The cluster has IPv4 only.
const ServiceCIDR = "10.96.0.0/12"

// As on a real server, automatic allocation skips the lowest cluster IPs and node ports. They are reserved for Services that
// ask for a particular value.
const (
	firstDynamicAddress = 257

	firstNodePort        = 30000
	firstDynamicNodePort = 30086
	lastNodePort         = 32767
)

var serviceRange = netip.MustParsePrefix(ServiceCIDR)

// allocator picks a cluster IP and node ports that no other stored Service uses.
type allocator struct {
	service *corev1.Service
	old     *corev1.ServiceSpec // empty for a create
	reader  controller.Reader
	// searchStart is where the search for a free address or port begins. It differs from write to write,
	// so that a recreated Service gets a different cluster IP and node ports, as on a real server.
	searchStart uint32
}

func allocateService(service, old *corev1.Service, reader controller.Reader) error {
	a := allocator{service: service, old: &corev1.ServiceSpec{}, reader: reader}
	version := ""
	if old != nil {
		a.old, version = &old.Spec, old.ResourceVersion
		keepAllocations(&service.Spec, a.old)
	}
	a.searchStart = crc32.ChecksumIEEE([]byte(string(service.UID) + version))
	setClusterIPsFromClusterIP(&service.Spec, a.old)
	if errs := a.chooseIPFamilies(); errs != nil {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, service.Name, errs)
	}
	for _, step := range [...]func() *field.Error{a.allocateClusterIP, a.allocateNodePorts, a.allocateHealthCheckPort} {
		if err := step(); err != nil {
			return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, service.Name, field.ErrorList{err})
		}
	}
	return nil
}

// setClusterIPsFromClusterIP sets clusterIPs from clusterIP, for clients that set only clusterIP.
func setClusterIPsFromClusterIP(spec, old *corev1.ServiceSpec) {
	clusterIPsUnchanged := len(spec.ClusterIPs) == 0 || slices.Equal(spec.ClusterIPs, old.ClusterIPs)
	switch {
	case spec.ClusterIP == old.ClusterIP && len(spec.ClusterIPs) == 0:
		spec.ClusterIPs = slices.Clone(old.ClusterIPs)
	case spec.ClusterIP == old.ClusterIP || !clusterIPsUnchanged:
	case spec.ClusterIP == "":
		spec.ClusterIPs = nil
	default:
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
}

func (a *allocator) otherServices() []*corev1.Service {
	services := controller.List[*corev1.Service](a.reader, schema.GroupKind{Kind: "Service"}, "")
	return slices.DeleteFunc(services, func(other *corev1.Service) bool {
		return other.Namespace == a.service.Namespace && other.Name == a.service.Name
	})
}

// allocateClusterIP picks a cluster IP for a Service, or checks that the requested one is in range and free. Other mistakes, such as a
// malformed address or a change to an existing one, are rejected later by validation.
func (a *allocator) allocateClusterIP() *field.Error {
	spec := &a.service.Spec
	if !hasClusterIP(spec) || a.old.ClusterIP != "" || spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	used := sets.New[string]()
	for _, other := range a.otherServices() {
		used.Insert(other.Spec.ClusterIP)
	}
	if len(spec.ClusterIPs) > 0 {
		return checkRequestedClusterIP(spec.ClusterIPs, used)
	}
	size := uint32(1) << (32 - serviceRange.Bits())
	offset, ok := a.findFree(firstDynamicAddress, size-2, func(offset uint32) bool { return used.Has(addressAt(offset)) })
	if !ok {
		return field.InternalError(field.NewPath("spec", "clusterIPs"), errors.New("failed to allocate a serviceIP: range is full"))
	}
	spec.ClusterIP = addressAt(offset)
	spec.ClusterIPs = []string{spec.ClusterIP}
	return nil
}

func checkRequestedClusterIP(requested []string, used sets.Set[string]) *field.Error {
	refuse := func(why string) *field.Error {
		return field.Invalid(field.NewPath("spec", "clusterIPs"), requested, "failed to allocate IP "+requested[0]+": "+why)
	}
	if address, err := netip.ParseAddr(requested[0]); err == nil && !serviceRange.Contains(address) {
		return refuse("the provided network does not match the current range")
	}
	if used.Has(requested[0]) {
		return refuse("provided IP is already allocated")
	}
	return nil
}

func addressAt(offset uint32) string {
	address := serviceRange.Addr().As4()
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+offset)
	return netip.AddrFrom4(address).String()
}

func (a *allocator) findFree(first, last uint32, taken func(uint32) bool) (uint32, bool) {
	size := last - first + 1
	for i := range size {
		if candidate := first + (a.searchStart%size+i)%size; !taken(candidate) {
			return candidate, true
		}
	}
	return 0, false
}

func (a *allocator) allocateNodePorts() *field.Error {
	spec := &a.service.Spec
	if !HasNodePorts(spec) {
		return nil
	}
	creating := a.old.Type == ""
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort == 0 && !allocatesNodePorts(spec) || port.NodePort != 0 && usesNodePort(a.old, port.NodePort) {
			continue
		}
		if creating {
			setIfZero(&port.NodePort, sharedNodePort(spec, port.Port))
		}
		path := field.NewPath("spec", "ports").Index(i).Child("nodePort")
		conflicts := func(other corev1.ServicePort) bool { return other.NodePort == port.NodePort && other.Port != port.Port }
		if creating && port.NodePort != 0 && slices.ContainsFunc(spec.Ports[:i], conflicts) {
			return field.Invalid(path, port.NodePort, "provided port is already allocated")
		}
		if err := a.allocatePort(&port.NodePort, path); err != nil {
			return err
		}
	}
	return nil
}

// sharedNodePort returns the node port that the Service already has for a port number, or 0. This lets TCP 53 and UDP 53
// share a node port.
func sharedNodePort(spec *corev1.ServiceSpec, number int32) int32 {
	for _, port := range spec.Ports {
		if port.Port == number && port.NodePort != 0 {
			return port.NodePort
		}
	}
	return 0
}

func (a *allocator) allocateHealthCheckPort() *field.Error {
	spec := &a.service.Spec
	if !hasHealthCheckPort(spec) || hasHealthCheckPort(a.old) {
		return nil
	}
	return a.allocatePort(&spec.HealthCheckNodePort, field.NewPath("spec", "healthCheckNodePort"))
}

// allocatePort picks a free node port if *number is 0. Otherwise it checks that the requested port is in range and free.
func (a *allocator) allocatePort(number *int32, path *field.Path) *field.Error {
	used := sets.New[int32]()
	for _, other := range a.otherServices() {
		addNodePorts(used, &other.Spec)
	}
	switch {
	case *number == 0:
		addNodePorts(used, &a.service.Spec)
		addNodePorts(used, a.old)
		found, ok := a.findFree(firstDynamicNodePort, lastNodePort, func(port uint32) bool { return used.Has(int32(port)) })
		if !ok {
			return field.InternalError(path, errors.New("failed to allocate a nodePort: range is full"))
		}
		*number = int32(found)
	case *number < firstNodePort || *number > lastNodePort:
		return field.Invalid(path, *number, fmt.Sprintf("provided port is not in the valid range. The range of valid ports is %d-%d", firstNodePort, lastNodePort))
	case used.Has(*number):
		return field.Invalid(path, *number, "provided port is already allocated")
	}
	return nil
}

func addNodePorts(used sets.Set[int32], spec *corev1.ServiceSpec) {
	used.Insert(spec.HealthCheckNodePort)
	for _, port := range spec.Ports {
		used.Insert(port.NodePort)
	}
}
