package kubecontrollers

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// backendGroup is some of a Service's Pods, and the port numbers that they all serve. A Service has several groups if a
// named targetPort has different numbers in different Pods.
type backendGroup struct {
	ports []corev1.EndpointPort
	pods  []*corev1.Pod
}

func selectsPods(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

// backendsOf returns the Pods that a Service selects, grouped by port numbers. It includes unready and terminating Pods, but
// not Pods that have finished or have no IP address.
func backendsOf(service *corev1.Service, finder *podFinder) []*backendGroup {
	var groups []*backendGroup
	byPorts := map[string]*backendGroup{}
	for _, pod := range finder.selectedBy(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}) {
		if pod.Status.PodIP == "" || podFinished(pod) {
			continue
		}
		var ports []corev1.EndpointPort
		var key []byte
		for _, port := range service.Spec.Ports {
			if number, ok := targetPort(port, pod); ok {
				ports = append(ports, corev1.EndpointPort{Name: port.Name, Port: number, Protocol: port.Protocol, AppProtocol: port.AppProtocol})
				key = fmt.Appendf(key, "%s=%d,", port.Name, number)
			}
		}
		group := byPorts[string(key)]
		if group == nil {
			group = &backendGroup{ports: ports}
			byPorts[string(key)], groups = group, append(groups, group)
		}
		group.pods = append(group.pods, pod)
	}
	return groups
}

func targetPort(port corev1.ServicePort, pod *corev1.Pod) (int32, bool) {
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal, true
	}
	for _, container := range slices.Concat(pod.Spec.Containers, slicesx.Filter(pod.Spec.InitContainers, podtotal.IsSidecar)) {
		for _, offered := range container.Ports {
			if offered.Name == port.TargetPort.StrVal && offered.Protocol == port.Protocol {
				return offered.ContainerPort, true
			}
		}
	}
	return 0, false
}

// hostnameIn returns the Pod's hostname if the Pod's subdomain is the Service's name, and otherwise "".
func hostnameIn(service *corev1.Service, pod *corev1.Pod) string {
	if pod.Spec.Subdomain == service.Name {
		return pod.Spec.Hostname
	}
	return ""
}

func podTargetRef(pod *corev1.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{Kind: podKind.Kind, Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// backendLabels returns the labels of a Service's Endpoints or EndpointSlices: the Service's labels, the headless label if
// it applies, and extra.
func backendLabels(service *corev1.Service, extra map[string]string) map[string]string {
	labels := withEntry(service.Labels, corev1.IsHeadlessService, "")
	if service.Spec.ClusterIP != corev1.ClusterIPNone {
		delete(labels, corev1.IsHeadlessService)
	}
	maps.Copy(labels, extra)
	return labels
}
