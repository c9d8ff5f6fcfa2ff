package kubecontrollers

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	mirrorManager    = "endpointslicemirroring-controller.k8s.io"
	leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"
)

// mirroringController copies the Endpoints of a Service with no selector into EndpointSlices.
func mirroringController() controller.Controller {
	enqueueEndpointsOfService := func(_ controller.Reader, event controller.Event) []controller.Key {
		return []controller.Key{keyOf(endpointsKind, event.Object().GetNamespace(), event.Object().GetName())}
	}
	enqueueOwnerEndpoints := func(_ controller.Reader, event controller.Event) []controller.Key {
		return controllersOf(event, endpointsKind)
	}
	return &funcController{
		name:      "endpointslice-mirroring-controller",
		watches:   watches{endpointsKind: enqueueObject, serviceKind: enqueueEndpointsOfService, endpointSliceKind: enqueueOwnerEndpoints},
		syncFuncs: syncFuncs{endpointsKind: syncWithoutRequeue(mirrorEndpoints)},
	}
}

func mirrorEndpoints(writer controller.Client, source *endpoints) error {
	if isDeleting(source) || namespaceTerminating(writer, source.Namespace) {
		return nil
	}
	var wanted []*discoveryv1.EndpointSlice
	service, ok := getObject[*corev1.Service](writer, serviceKind, source.Namespace, source.Name)
	_, isLock := source.Annotations[leaderAnnotation]
	if ok && len(service.Spec.Selector) == 0 && !isLock && source.Labels[discoveryv1.LabelSkipMirror] != "true" {
		for _, subset := range source.Subsets {
			wanted = append(wanted, mirroredSlices(source, subset)...)
		}
	}
	return reconcileSlices(writer, source, mirrorManager, wanted, "it mirrors Endpoints "+source.Name)
}

// mirroredSlices returns an EndpointSlice for each IP family among a subset's addresses.
func mirroredSlices(source *endpoints, subset endpointSubset) []*discoveryv1.EndpointSlice {
	byType := map[discoveryv1.AddressType][]discoveryv1.Endpoint{}
	for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
		endpoint := discoveryv1.Endpoint{
			Addresses: []string{address.IP}, NodeName: address.NodeName, TargetRef: address.TargetRef,
			Conditions: discoveryv1.EndpointConditions{Ready: new(i < len(subset.Addresses))},
		}
		if address.Hostname != "" {
			endpoint.Hostname = &address.Hostname
		}
		addressType := discoveryv1.AddressTypeIPv4
		if ip, _ := netip.ParseAddr(address.IP); ip.Is6() {
			addressType = discoveryv1.AddressTypeIPv6
		}
		byType[addressType] = append(byType[addressType], endpoint)
	}
	labels := withEntry(withEntry(source.Labels, discoveryv1.LabelServiceName, source.Name), discoveryv1.LabelManagedBy, mirrorManager)
	annotations := maps.Clone(source.Annotations)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, corev1.EndpointsLastChangeTriggerTime)
	var mirrors []*discoveryv1.EndpointSlice
	for _, addressType := range slices.Sorted(maps.Keys(byType)) {
		mirrors = append(mirrors, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: source.Namespace, GenerateName: source.Name + "-",
				Labels: labels, Annotations: annotations, OwnerReferences: controllerRef(source),
			},
			AddressType: addressType, Ports: slicePorts(subset.Ports), Endpoints: byType[addressType],
		})
	}
	return mirrors
}
