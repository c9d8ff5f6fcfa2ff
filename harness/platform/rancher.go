package platform

import (
	"cmp"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
)

const endpointsAnnotation = "field.cattle.io/publicEndpoints"

var (
	ingressKind   = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	workloadKinds = []schema.GroupKind{deploymentKind, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"}}
)

// Rancher keeps the annotation field.cattle.io/publicEndpoints on NodePort
// Services, on LoadBalancer Services and Ingresses that have an address, and on
// the workloads behind them.
func Rancher() Behavior {
	return newBehavior(behavior.Parts{
		Name: "rancher",
		Controllers: []controller.Controller{writers.New("rancher", writers.Existing(publishEndpoints),
			writers.On(serviceKind, ingressKind), writers.On(workloadKinds...), affectedWorkloads)},
		// Operators detect Rancher by looking for this API group.
		Objects: []client.Object{standInCRD(schema.GroupVersionKind{Group: "management.cattle.io", Version: "v3", Kind: "Setting"}, []Setting{ClusterScoped})},
	})
}

// publicEndpoint is one entry of the annotation field.cattle.io/publicEndpoints, with its JSON keys in the order that Rancher writes them.
type publicEndpoint struct {
	Addresses   []string `json:"addresses"`
	Port        int32    `json:"port"`
	Protocol    string   `json:"protocol"`
	ServiceName string   `json:"serviceName"`
	IngressName string   `json:"ingressName,omitempty"`
	Hostname    string   `json:"hostname,omitempty"`
	Path        string   `json:"path,omitempty"`
	AllNodes    bool     `json:"allNodes"`
}

func affectedWorkloads(reader controller.Reader, event controller.Event) []controller.Key {
	switch event.Object().(type) {
	case *corev1.Service, *networkingv1.Ingress:
		return writers.Keys(reader, event.Object().GetNamespace(), workloadKinds...)
	}
	return nil
}

func publishEndpoints(writer controller.Client, stored client.Object) error {
	endpoints := endpointsOf(writer, stored)
	if len(endpoints) == 0 {
		if _, stale := stored.GetAnnotations()[endpointsAnnotation]; !stale {
			return nil
		}
		return writers.Update(writer, stored, "it has no public endpoint any more", func(object client.Object) {
			delete(object.GetAnnotations(), endpointsAnnotation)
		})
	}
	encoded, err := json.Marshal(endpoints)
	if err != nil {
		return err
	}
	return writers.Update(writer, stored, "its public endpoints are not in its annotations", func(object client.Object) {
		annotate(object, endpointsAnnotation, string(encoded))
	})
}

func endpointsOf(reader controller.Reader, object client.Object) []publicEndpoint {
	switch o := object.(type) {
	case *corev1.Service:
		return serviceEndpoints(reader, o)
	case *networkingv1.Ingress:
		return ingressEndpoints(o)
	case *appsv1.Deployment:
		return workloadEndpoints(reader, o.Namespace, o.Spec.Template.Labels)
	case *appsv1.StatefulSet:
		return workloadEndpoints(reader, o.Namespace, o.Spec.Template.Labels)
	case *appsv1.DaemonSet:
		return workloadEndpoints(reader, o.Namespace, o.Spec.Template.Labels)
	}
	return nil
}

func serviceEndpoints(reader controller.Reader, service *corev1.Service) []publicEndpoint {
	var balancers []string
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		balancers = append(balancers, cmp.Or(ingress.IP, ingress.Hostname))
	}
	var endpoints []publicEndpoint
	for _, port := range service.Spec.Ports {
		endpoint := publicEndpoint{Protocol: string(port.Protocol), ServiceName: service.Namespace + ":" + service.Name}
		switch {
		case service.Spec.Type == corev1.ServiceTypeNodePort:
			endpoint.Addresses, endpoint.Port, endpoint.AllNodes = firstNodeAddress(reader), port.NodePort, true
		case service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(balancers) > 0:
			endpoint.Addresses, endpoint.Port = balancers, port.Port
		default:
			continue
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func firstNodeAddress(reader controller.Reader) []string {
	for _, node := range controller.List[*corev1.Node](reader, schema.GroupKind{Kind: "Node"}, "") {
		if len(node.Status.Addresses) > 0 {
			return []string{node.Status.Addresses[0].Address}
		}
	}
	return []string{}
}

func ingressEndpoints(ingress *networkingv1.Ingress) []publicEndpoint {
	var addresses []string
	for _, balancer := range ingress.Status.LoadBalancer.Ingress {
		addresses = append(addresses, cmp.Or(balancer.IP, balancer.Hostname))
	}
	var endpoints []publicEndpoint
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil || len(addresses) == 0 {
			continue
		}
		endpoint := publicEndpoint{Addresses: addresses, Port: 80, Protocol: "HTTP", IngressName: ingress.Namespace + ":" + ingress.Name, Hostname: rule.Host}
		if slices.ContainsFunc(ingress.Spec.TLS, func(tls networkingv1.IngressTLS) bool { return slices.Contains(tls.Hosts, rule.Host) }) {
			endpoint.Port, endpoint.Protocol = 443, "HTTPS"
		}
		for _, path := range rule.HTTP.Paths {
			if path.Backend.Service != nil {
				endpoint.ServiceName, endpoint.Path = ingress.Namespace+":"+path.Backend.Service.Name, path.Path
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return endpoints
}

func workloadEndpoints(reader controller.Reader, namespace string, podLabels labels.Set) []publicEndpoint {
	var routed, endpoints []publicEndpoint
	for _, ingress := range controller.List[*networkingv1.Ingress](reader, ingressKind, namespace) {
		routed = append(routed, ingressEndpoints(ingress)...)
	}
	for _, service := range controller.List[*corev1.Service](reader, serviceKind, namespace) {
		if len(service.Spec.Selector) == 0 || !labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(podLabels) {
			continue
		}
		endpoints = append(endpoints, serviceEndpoints(reader, service)...)
		for _, endpoint := range routed {
			if endpoint.ServiceName == namespace+":"+service.Name {
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return endpoints
}
