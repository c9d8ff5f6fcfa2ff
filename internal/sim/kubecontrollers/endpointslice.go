package kubecontrollers

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	sliceManager      = "endpointslice-controller.k8s.io"
	endpointsPerSlice = 100
)

func endpointSliceController() controller.Controller {
	enqueueOwnerService := func(_ controller.Reader, event controller.Event) []controller.Key {
		return controllersOf(event, serviceKind)
	}
	return &funcController{
		name:      "endpointslice-controller",
		watches:   watches{serviceKind: enqueueObject, endpointSliceKind: enqueueOwnerService, podKind: enqueueAllOnPodChange(serviceKind)},
		syncFuncs: syncFuncs{serviceKind: syncWithPodFinder(syncSlices)},
	}
}

func syncSlices(writer controller.Client, service *corev1.Service, finder *podFinder) (time.Duration, error) {
	if !selectsPods(service) || isDeleting(service) || namespaceTerminating(writer, service.Namespace) {
		return 0, nil
	}
	wanted := desiredSlices(writer, service, backendsOf(service, finder))
	return 0, reconcileSlices(writer, service, sliceManager, wanted, "it lists the Pods that Service "+service.Name+" selects")
}

// reconcileSlices makes an owner's EndpointSlices match wanted. It leaves matching slices alone, and updates an outdated
// slice in preference to creating a new one. It deletes the slices that are left over.
func reconcileSlices(writer controller.Client, owner client.Object, manager string, wanted []*discoveryv1.EndpointSlice, reason string) error {
	unmatched := slicesx.Filter(controlledBy[*discoveryv1.EndpointSlice](writer, owner), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelManagedBy] == manager && !isDeleting(slice)
	})
	take := func(fits func(*discoveryv1.EndpointSlice) bool) (slice *discoveryv1.EndpointSlice) {
		if i := slices.IndexFunc(unmatched, fits); i >= 0 {
			slice = unmatched[i]
			unmatched = slices.Delete(unmatched, i, i+1)
		}
		return slice
	}
	missing := slicesx.Filter(wanted, func(want *discoveryv1.EndpointSlice) bool {
		return take(func(slice *discoveryv1.EndpointSlice) bool {
			return maps.Equal(slice.Labels, want.Labels) && semanticEqual(slice.Ports, want.Ports) && semanticEqual(slice.Endpoints, want.Endpoints)
		}) == nil
	})
	var failures []error
	for _, want := range missing {
		var err error
		if stale := take(func(slice *discoveryv1.EndpointSlice) bool { return slice.AddressType == want.AddressType }); stale != nil {
			_, err = updateObject(writer, stale, reason, func(slice *discoveryv1.EndpointSlice) {
				slice.Labels, slice.Ports, slice.Endpoints = want.Labels, want.Ports, want.Endpoints
			})
		} else {
			_, err = writer.Create(want, reason)
		}
		failures = append(failures, err)
	}
	for _, slice := range unmatched {
		failures = append(failures, deleteObject(writer, slice, trace.KeyOf(owner).String()+" needs fewer slices"))
	}
	return errors.Join(failures...)
}

func slicePorts(ports []corev1.EndpointPort) []discoveryv1.EndpointPort {
	var converted []discoveryv1.EndpointPort
	for _, port := range ports {
		converted = append(converted, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
	}
	return converted
}

// desiredSlices returns the EndpointSlices that a Service should have. A Service without Pods gets one empty slice, so that
// clients can tell it from a Service that has not been synced yet.
func desiredSlices(reader controller.Reader, service *corev1.Service, groups []*backendGroup) []*discoveryv1.EndpointSlice {
	var all []*discoveryv1.EndpointSlice
	for _, group := range groups {
		for pods := range slices.Chunk(group.pods, endpointsPerSlice) {
			slice := emptySlice(service)
			slice.Ports = slicePorts(group.ports)
			for _, pod := range pods {
				slice.Endpoints = append(slice.Endpoints, endpointOf(reader, service, pod))
			}
			all = append(all, slice)
		}
	}
	if len(all) == 0 {
		all = append(all, emptySlice(service))
	}
	return all
}

func emptySlice(service *corev1.Service) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       service.Namespace,
			GenerateName:    service.Name + "-",
			Labels:          backendLabels(service, map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: sliceManager}),
			OwnerReferences: controllerRef(service),
		},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
}

func endpointOf(reader controller.Reader, service *corev1.Service, pod *corev1.Pod) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{pod.Status.PodIP},
		NodeName:  new(pod.Spec.NodeName),
		TargetRef: podTargetRef(pod),
		Conditions: discoveryv1.EndpointConditions{
			Ready:       new(service.Spec.PublishNotReadyAddresses || podReady(pod) && !isDeleting(pod)),
			Serving:     new(podReady(pod)),
			Terminating: new(isDeleting(pod)),
		},
	}
	if hostname := hostnameIn(service, pod); hostname != "" {
		endpoint.Hostname = &hostname
	}
	if node := reader.Get(nodeKind, "", pod.Spec.NodeName); node != nil && node.GetLabels()[corev1.LabelTopologyZone] != "" {
		endpoint.Zone = new(node.GetLabels()[corev1.LabelTopologyZone])
	}
	return endpoint
}
