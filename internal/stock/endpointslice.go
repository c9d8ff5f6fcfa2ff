package stock

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/cluster"
)

const (
	sliceManager      = "endpointslice-controller.k8s.io"
	endpointsPerSlice = 100
)

func endpointSliceController() cluster.Controller {
	wakeService := func(_ cluster.Reader, event cluster.Event) []cluster.Key { return controllersOf(event, serviceKind) }
	return &controller{
		name:  "endpointslice-controller",
		wakes: wakes{serviceKind: itself, endpointSliceKind: wakeService, podKind: selectorsOfPod(serviceKind)},
		syncs: syncs{serviceKind: overPods(syncSlices)},
	}
}

// syncSlices keeps the slices that are right, and rewrites the others before it adds or deletes any.
func syncSlices(writer cluster.Client, service *corev1.Service, finder *podFinder) (time.Duration, error) {
	if !selectsPods(service) || deleting(service) || closing(writer, service.Namespace) {
		return 0, nil
	}
	spare := those(controlledBy[*discoveryv1.EndpointSlice](writer, service), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelManagedBy] == sliceManager && !deleting(slice)
	})
	var missing []*discoveryv1.EndpointSlice
	for _, wanted := range slicesOf(writer, service, backendsOf(service, finder)) {
		right := func(slice *discoveryv1.EndpointSlice) bool {
			return maps.Equal(slice.Labels, wanted.Labels) && same(slice.Ports, wanted.Ports) && same(slice.Endpoints, wanted.Endpoints)
		}
		if i := slices.IndexFunc(spare, right); i >= 0 {
			spare = slices.Delete(spare, i, i+1)
		} else {
			missing = append(missing, wanted)
		}
	}
	reason := "it lists the Pods that Service " + service.Name + " selects"
	var failures []error
	for i, wanted := range missing {
		var err error
		if i < len(spare) {
			_, err = edit(writer, spare[i], reason, func(slice *discoveryv1.EndpointSlice) {
				slice.Labels, slice.Ports, slice.Endpoints = wanted.Labels, wanted.Ports, wanted.Endpoints
			})
		} else {
			_, err = writer.Create(wanted, reason)
		}
		failures = append(failures, err)
	}
	for _, slice := range spare[min(len(missing), len(spare)):] {
		failures = append(failures, remove(writer, slice, "Service "+service.Name+" needs fewer slices"))
	}
	return 0, errors.Join(failures...)
}

// slicesOf returns at least one slice, so that a Service without Pods can be told from one not yet seen.
func slicesOf(reader cluster.Reader, service *corev1.Service, groups []*backendGroup) []*discoveryv1.EndpointSlice {
	var all []*discoveryv1.EndpointSlice
	for _, group := range groups {
		for pods := range slices.Chunk(group.pods, endpointsPerSlice) {
			slice := emptySlice(service)
			for _, port := range group.ports {
				slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
			}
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

func endpointOf(reader cluster.Reader, service *corev1.Service, pod *corev1.Pod) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{pod.Status.PodIP},
		NodeName:  new(pod.Spec.NodeName),
		TargetRef: podTarget(pod),
		Conditions: discoveryv1.EndpointConditions{
			Ready:       new(service.Spec.PublishNotReadyAddresses || podReady(pod) && !deleting(pod)),
			Serving:     new(podReady(pod)),
			Terminating: new(deleting(pod)),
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
