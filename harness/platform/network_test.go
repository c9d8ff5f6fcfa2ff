package platform

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAWSLoadBalancerController(t *testing.T) {
	inCluster(t, []Behavior{EKS()}, func(c *testCluster) {
		web := create(c, service(corev1.ServiceTypeLoadBalancer))
		expect(c, "class", web.Spec.LoadBalancerClass, new("service.k8s.aws/nlb"))
		expect(c, "finalizers", web.Finalizers, []string{"service.k8s.aws/resources"})
		address := web.Status.LoadBalancer.Ingress
		expect(c, "status", address, []corev1.LoadBalancerIngress{{Hostname: address[0].Hostname, Ports: []corev1.PortStatus{{Port: 80, Protocol: "TCP"}}}})
		expectText(c, address[0].Hostname, ".elb.localhost")

		classless := web.DeepCopy()
		classless.Spec.LoadBalancerClass = nil
		_, err := c.client.Update(classless, "")
		expectText(c, fmt.Sprint(err), "spec.loadBalancerClass")

		expect(c, "a lost finalizer", update(c, web, func(s *corev1.Service) { s.Finalizers = nil }).Finalizers, nil)
		expect(c, "after the next change", update(c, web, func(s *corev1.Service) { s.Spec.Ports[0].Port = 81 }).Finalizers, web.Finalizers)
		c.remove(web)
		expect(c, "Services", len(listAll[*corev1.Service](c)), 0)
		expect(c, "an Ingress's finalizers", create(c, ingress()).Finalizers, []string{"ingress.k8s.aws/resources"})
	})
}

func TestMetalLB(t *testing.T) {
	inCluster(t, []Behavior{MetalLB()}, func(c *testCluster) {
		web := create(c, service(corev1.ServiceTypeLoadBalancer))
		expect(c, "the address is on loopback", netip.MustParseAddr(web.Status.LoadBalancer.Ingress[0].IP).IsLoopback(), true)
		expect(c, "writes", len(c.writesBy("metallb-controller")), 1)
		web = update(c, web, func(s *corev1.Service) { s.Annotations = nil })
		expect(c, "annotations", web.Annotations, map[string]string{"metallb.io/ip-allocated-from-pool": "default"})
		expect(c, "finalizers", web.Finalizers, nil)
		expect(c, "annotations of a NodePort", len(update(c, web, func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeNodePort }).Annotations), 0)
	})
}

func TestNetworkEndpointGroups(t *testing.T) {
	const neg, status = "cloud.google.com/neg", "cloud.google.com/neg-status"
	inCluster(t, []Behavior{Autopilot()}, func(c *testCluster) {
		web := create(c, service(corev1.ServiceTypeClusterIP))
		expect(c, "annotations", web.Annotations, map[string]string{neg: `{"ingress":true}`})
		front := create(c, ingress())
		web = update(c, web, func(s *corev1.Service) { delete(s.Annotations, status) })
		expectText(c, web.Annotations[status], `{"network_endpoint_groups":{"80":"k8s1-shop-web-80-`)
		c.remove(front)
		expect(c, "with no Ingress", getLatest(c, web).Annotations[status], "")
		for asked, want := range map[string]string{
			`{"exposed_ports":{"80":{}}}`:             `{"network_endpoint_groups":{"80":"k8s1-shop-web-80-`,
			`{"exposed_ports":{"80":{"name":"own"}}}`: `{"network_endpoint_groups":{"80":"own"},"zones":[`,
			`{"exposed_ports":{"81":{}}}`:             "as it was", `{"exposed_ports":7}`: "as it was", `[]`: "as it was", `{`: "as it was",
		} {
			web = update(c, web, func(s *corev1.Service) { s.Annotations = map[string]string{neg: asked, status: "as it was"} })
			expectText(c, web.Annotations[status], want)
		}
	})
}

func TestCalico(t *testing.T) {
	const prefix = "cni.projectcalico.org/"
	inCluster(t, []Behavior{Calico()}, func(c *testCluster) {
		stored := create(c, pod())
		cidr, id := stored.Status.PodIP+"/32", stored.Annotations[prefix+"containerID"]
		expect(c, "annotations", stored.Annotations, map[string]string{prefix + "podIP": cidr, prefix + "podIPs": cidr, prefix + "containerID": id})
		expect(c, "subresource", c.writesBy("calico")[0].Subresource, "status")
		expect(c, "once removed", update(c, stored, func(p *corev1.Pod) { p.Annotations = nil }).Annotations, nil)

		ended := create(c, pod(func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever })).Annotations
		expect(c, "after teardown", ended, map[string]string{prefix + "podIP": "", prefix + "podIPs": "", prefix + "containerID": ended[prefix+"containerID"]})
	})
}

func TestOVNAndMultus(t *testing.T) {
	inCluster(t, []Behavior{OpenShift()}, func(c *testCluster) {
		stored := create(c, pod())
		ip := netip.MustParseAddr(stored.Status.PodIP).As4()
		mac := fmt.Sprintf("0a:58:%02x:%02x:%02x:%02x", ip[0], ip[1], ip[2], ip[3])
		var networks map[string]map[string]any
		c.must(json.Unmarshal([]byte(stored.Annotations["k8s.ovn.org/pod-networks"]), &networks))
		expect(c, "OVN's addresses", []any{networks["default"]["ip_address"], networks["default"]["mac_address"]}, []any{stored.Status.PodIP + "/8", mac})
		expect(c, "OVN's keys", slices.Sorted(maps.Keys(networks["default"])), []string{"gateway_ip", "gateway_ips", "ip_address", "ip_addresses", "mac_address", "routes"})
		expect(c, "Multus's subresource", c.writesBy("multus")[0].Subresource, "status")
		var status []map[string]any
		c.must(json.Unmarshal([]byte(stored.Annotations["k8s.v1.cni.cncf.io/network-status"]), &status))
		expect(c, "Multus's status", status, []map[string]any{{
			"name": "ovn-kubernetes", "interface": "eth0", "ips": []any{stored.Status.PodIP}, "mac": mac, "default": true, "dns": map[string]any{},
		}})
	})
}

func TestSecondGatewayKeepsItsEntryAndNoOther(t *testing.T) {
	kind := schema.GroupVersionKind{Group: gatewayGroup, Version: "v1", Kind: "HTTPRoute"}
	inCluster(t, []Behavior{StandIn(kind), SecondGateway()}, func(c *testCluster) {
		web := create(c, customResource(kind, shop, "web", map[string]any{"spec": map[string]any{"parentRefs": []any{map[string]any{"name": "ours"}}}}))
		expect(c, "routes", namesOf(c.client.List(kind.GroupKind(), shop)), []string{"other-gateway", "other-gateway-shared", "web"})
		expect(c, "the status of a route that is not its own", web.Object["status"], nil)

		shared := getLatest(c, customResource(kind, shop, "other-gateway-shared", nil)).DeepCopy()
		shared.Object["status"] = map[string]any{"parents": []any{map[string]any{"controllerName": "ours"}}}
		_, err := c.client.UpdateSubresource(shared, "status", "")
		c.must(err)
		c.settle()
		parents, _, _ := unstructured.NestedSlice(getLatest(c, shared).Object, "status", "parents")
		var controllers []any
		for _, parent := range parents {
			controllers = append(controllers, parent.(map[string]any)["controllerName"])
		}
		expect(c, "controllers", controllers, []any{"ours", otherGatewayController})
	})
}
