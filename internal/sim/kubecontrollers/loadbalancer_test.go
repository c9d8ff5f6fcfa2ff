package kubecontrollers

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestALoadBalancerHasACleanupFinalizer(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		service := c.add("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}").(*corev1.Service)
		after := func(what string, how func(*corev1.Service), want string) {
			mustUpdate(c, service, how)
			c.settle()
			stored := getLatest(c, service)
			expect(c, what, fmt.Sprint(stored.Finalizers, len(stored.Status.LoadBalancer.Ingress)), want)
		}
		const held = "[service.kubernetes.io/load-balancer-cleanup] 1"
		after("at first", func(*corev1.Service) {}, held)
		after("the finalizer is dropped", func(s *corev1.Service) { s.Finalizers = nil }, "[] 1")
		after("an annotation changes", func(s *corev1.Service) { s.Annotations = map[string]string{"a": "b"} }, held)
		after("another type", func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeNodePort }, "[] 0")
		after("and back", func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeLoadBalancer }, held)
		after("a second finalizer", func(s *corev1.Service) { s.Finalizers = append(s.Finalizers, "example.com/a") }, "[service.kubernetes.io/load-balancer-cleanup example.com/a] 1")
		c.must(deleteObject(c, service, ""))
		after("deleted", func(*corev1.Service) {}, "[example.com/a] 0")
	})
}
