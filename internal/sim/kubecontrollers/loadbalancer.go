package kubecontrollers

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const loadBalancerFinalizer = "service.kubernetes.io/load-balancer-cleanup"

// loadBalancerController stands in for a cloud's service controller. It gives a finalizer and an address to each
// LoadBalancer Service that has no loadBalancerClass.
func loadBalancerController() controller.Controller {
	return &funcController{
		name:      "load-balancer",
		watches:   watches{serviceKind: enqueueIfLoadBalancerChanged},
		syncFuncs: syncFuncs{serviceKind: syncWithoutRequeue(syncLoadBalancer)},
	}
}

func wantsLoadBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil && !isDeleting(service)
}

// enqueueIfLoadBalancerChanged queues a Service whose load balancer may need to change. Like the real controller, it does not react when
// only the finalizer or the status is removed. So an operator that removes the finalizer does not get into a fight over it.
func enqueueIfLoadBalancerChanged(reader controller.Reader, event controller.Event) []controller.Key {
	service, exists := event.New.(*corev1.Service)
	old, existed := event.Old.(*corev1.Service)
	switch {
	case !exists, !wantsLoadBalancer(service) && !hasFinalizer(service, loadBalancerFinalizer):
		return nil
	case existed && wantsLoadBalancer(service) && wantsLoadBalancer(old) && semanticEqual(loadBalancerFields(old), loadBalancerFields(service)):
		return nil
	}
	return enqueueObject(reader, event)
}

// loadBalancerFields returns the fields of a Service that affect its load balancer.
func loadBalancerFields(service *corev1.Service) *corev1.Service {
	spec := &service.Spec
	parts := &corev1.Service{Spec: corev1.ServiceSpec{
		Ports: spec.Ports, LoadBalancerSourceRanges: spec.LoadBalancerSourceRanges, LoadBalancerIP: spec.LoadBalancerIP, ExternalIPs: spec.ExternalIPs,
		SessionAffinity: spec.SessionAffinity, SessionAffinityConfig: spec.SessionAffinityConfig,
		ExternalTrafficPolicy: spec.ExternalTrafficPolicy, HealthCheckNodePort: spec.HealthCheckNodePort, IPFamilies: spec.IPFamilies,
	}}
	parts.Annotations = service.Annotations
	return parts
}

func syncLoadBalancer(writer controller.Client, service *corev1.Service) (err error) {
	if !wantsLoadBalancer(service) {
		return releaseLoadBalancer(writer, service)
	}
	if !hasFinalizer(service, loadBalancerFinalizer) {
		service, err = updateObject(writer, service, "it has a load balancer to clean up", func(service *corev1.Service) {
			service.Finalizers = append(service.Finalizers, loadBalancerFinalizer)
		})
	}
	if err != nil || len(service.Status.LoadBalancer.Ingress) > 0 {
		return err
	}
	return updateStatus(writer, service, "its load balancer is ready", func(service *corev1.Service) {
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: loopbackAddress(service), IPMode: new(corev1.LoadBalancerIPModeVIP)}}
	})
}

func releaseLoadBalancer(writer controller.Client, service *corev1.Service) error {
	if !hasFinalizer(service, loadBalancerFinalizer) {
		return nil
	}
	const reason = "its load balancer is gone"
	if err := dropFinalizer(writer, service, loadBalancerFinalizer, reason); err != nil {
		return err
	}
	left, ok := getObject[*corev1.Service](writer, serviceKind, service.Namespace, service.Name)
	if !ok || left.Spec.LoadBalancerClass != nil || len(left.Status.LoadBalancer.Ingress) == 0 {
		return nil
	}
	return updateStatus(writer, left, reason, func(service *corev1.Service) { service.Status.LoadBalancer = corev1.LoadBalancerStatus{} })
}
