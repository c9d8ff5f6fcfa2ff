package kubecontrollers

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// Endpoints are deprecated, but Kubernetes still maintains them. These aliases keep the linter's deprecation warnings in one place.
type (
	endpoints       = corev1.Endpoints       //nolint:staticcheck
	endpointSubset  = corev1.EndpointSubset  //nolint:staticcheck
	endpointAddress = corev1.EndpointAddress //nolint:staticcheck
)

const endpointsManagerLabel = "endpoints.kubernetes.io/managed-by"

func endpointsController() controller.Controller {
	return &funcController{
		name:      "endpoint-controller",
		watches:   watches{serviceKind: enqueueServiceOrEndpoints, endpointsKind: enqueueServiceOfDeletedEndpoints, podKind: enqueueAllOnPodChange(serviceKind)},
		syncFuncs: syncFuncs{serviceKind: syncWithPodFinder(syncEndpoints), endpointsKind: syncWithoutRequeue(removeStaleEndpoints)},
	}
}

func enqueueServiceOrEndpoints(reader controller.Reader, event controller.Event) []controller.Key {
	if event.New == nil {
		return []controller.Key{keyOf(endpointsKind, event.Old.GetNamespace(), event.Old.GetName())}
	}
	return enqueueObject(reader, event)
}

// enqueueServiceOfDeletedEndpoints queues a Service whose Endpoints were deleted. Like Kubernetes, it ignores updates to Endpoints.
func enqueueServiceOfDeletedEndpoints(_ controller.Reader, event controller.Event) []controller.Key {
	if event.New != nil {
		return nil
	}
	return []controller.Key{keyOf(serviceKind, event.Old.GetNamespace(), event.Old.GetName())}
}

func removeStaleEndpoints(writer controller.Client, stale *endpoints) error {
	if writer.Get(serviceKind, stale.Namespace, stale.Name) != nil {
		return nil
	}
	return deleteObject(writer, stale, "its Service is gone")
}

func syncEndpoints(writer controller.Client, service *corev1.Service, finder *podFinder) (time.Duration, error) {
	if !selectsPods(service) || namespaceTerminating(writer, service.Namespace) {
		return 0, nil
	}
	labels := backendLabels(service, map[string]string{endpointsManagerLabel: "endpoint-controller"})
	subsets := subsetsOf(service, backendsOf(service, finder))
	reason := "it lists the Pods that Service " + service.Name + " selects"
	var err error
	switch stored, ok := getObject[*endpoints](writer, endpointsKind, service.Namespace, service.Name); {
	case !ok:
		_, err = writer.Create(&endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, Labels: labels}, Subsets: subsets}, reason)
	case !maps.Equal(stored.Labels, labels) || !semanticEqual(stored.Subsets, subsets):
		_, err = updateObject(writer, stored, reason, func(changed *endpoints) { changed.Labels, changed.Subsets = labels, subsets })
	}
	return 0, err
}

func subsetsOf(service *corev1.Service, groups []*backendGroup) []endpointSubset {
	var subsets []endpointSubset
	for _, group := range groupByPort(service, groups) {
		subset := endpointSubset{Ports: group.ports}
		for _, pod := range group.pods {
			address := endpointAddress{IP: pod.Status.PodIP, Hostname: hostnameIn(service, pod), NodeName: new(pod.Spec.NodeName), TargetRef: podTargetRef(pod)}
			switch {
			case service.Spec.PublishNotReadyAddresses || podReady(pod) && !isDeleting(pod):
				subset.Addresses = append(subset.Addresses, address)
			case !isDeleting(pod):
				subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
			}
		}
		if len(subset.Addresses)+len(subset.NotReadyAddresses) > 0 {
			subsets = append(subsets, subset)
		}
	}
	return subsets
}

// groupByPort regroups a Service's Pods into the subsets of an Endpoints object. Each port is in exactly one subset, with all the Pods
// that serve it. Ports that are served by the same Pods share a subset.
func groupByPort(service *corev1.Service, groups []*backendGroup) []*backendGroup {
	if len(service.Spec.Ports) == 0 {
		return groups
	}
	var byPort, joined []*backendGroup
	for _, group := range groups {
		for _, port := range group.ports {
			i := slices.IndexFunc(byPort, func(g *backendGroup) bool { return g.ports[0].Name == port.Name && g.ports[0].Port == port.Port })
			if i < 0 {
				i, byPort = len(byPort), append(byPort, &backendGroup{ports: []corev1.EndpointPort{port}})
			}
			byPort[i].pods = append(byPort[i].pods, group.pods...)
		}
	}
	for _, group := range byPort {
		if i := slices.IndexFunc(joined, func(g *backendGroup) bool { return slices.Equal(g.pods, group.pods) }); i >= 0 {
			joined[i].ports = append(joined[i].ports, group.ports...)
		} else {
			joined = append(joined, group)
		}
	}
	return joined
}
