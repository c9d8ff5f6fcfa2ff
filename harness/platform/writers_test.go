package platform

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAdmissionsEnforcer(t *testing.T) {
	inCluster(t, []Behavior{AKS()}, func(c *testCluster) {
		strip := func(w *admissionv1.ValidatingWebhookConfiguration) { w.Webhooks[0].NamespaceSelector = nil }
		hooks := update(c, create(c, webhookConfiguration("admissions.enforcer/disabled", "false")), strip)
		expect(c, "terms", hooks.Webhooks[0].NamespaceSelector.MatchExpressions, []metav1.LabelSelectorRequirement{
			{Key: "control-plane", Operator: "NotIn", Values: []string{"true"}},
			{Key: "kubernetes.azure.com/managedby", Operator: "NotIn", Values: []string{"aks"}},
		})
		update(c, hooks, func(w *admissionv1.ValidatingWebhookConfiguration) {
			annotate(w, "admissions.enforcer/disabled", "true")
		})
		expect(c, "terms once opted out", update(c, hooks, strip).Webhooks[0].NamespaceSelector.MatchExpressions, nil)
	})
}

func TestCAInjector(t *testing.T) {
	bundleOf := func(c *testCluster, hooks *admissionv1.ValidatingWebhookConfiguration) string {
		return string(getLatest(c, hooks).Webhooks[0].ClientConfig.CABundle)
	}
	caSecret := &corev1.Secret{ObjectMeta: objectMeta("ca"), Data: map[string][]byte{"ca.crt": []byte("own")}}
	certificate := certificateKind.WithVersion("v1")

	inCluster(t, []Behavior{CertManager(), StandIn(certificate)}, func(c *testCluster) {
		hooks := create(c, webhookConfiguration(injectFromCertificate, "shop/serving"))
		expect(c, "a fixed CA before any is issued", strings.HasPrefix(bundleOf(c, hooks), "-----BEGIN CERTIFICATE"), true)
		create(c, customResource(certificate, shop, "serving", map[string]any{"spec": map[string]any{"secretName": "ca"}}))
		create(c, caSecret)
		expect(c, "the issued CA", bundleOf(c, hooks), "own")
	})
	inCluster(t, []Behavior{CertManager()}, func(c *testCluster) {
		hooks := create(c, webhookConfiguration(injectFromSecret, "shop/ca"))
		create(c, caSecret)
		expect(c, "before the Secret allows it", bundleOf(c, hooks), "")
		update(c, caSecret, func(s *corev1.Secret) { annotate(s, allowDirectInjection, "true") })
		expect(c, "after", bundleOf(c, hooks), "own")

		crd := standInCRD(widgetKind, nil)
		annotate(crd, injectFromAPIServer, "true")
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: "Webhook", Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: shop, Name: "web"}},
		}}
		expect(c, "a CRD has a bundle", len(create(c, crd).Spec.Conversion.Webhook.ClientConfig.CABundle) > 0, true)
	})
}

func TestRancher(t *testing.T) {
	inCluster(t, []Behavior{Rancher()}, func(c *testCluster) {
		web := create(c, deployment())
		exposed := service(corev1.ServiceTypeNodePort)
		exposed.Spec.Ports[0].NodePort = 30080
		exposed = update(c, create(c, exposed), func(s *corev1.Service) { s.Annotations = nil })
		endpoints := exposed.Annotations[endpointsAnnotation]
		expectText(c, endpoints, `"],"port":30080,"protocol":"TCP","serviceName":"shop:web","allNodes":true}]`)
		expect(c, "the Deployment's", getLatest(c, web).Annotations[endpointsAnnotation], endpoints)

		c.remove(exposed)
		create(c, service(corev1.ServiceTypeClusterIP))
		expect(c, "once it is not exposed", getLatest(c, web).Annotations[endpointsAnnotation], "")

		backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Number: 80}}}
		paths := &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}}}
		rule := networkingv1.IngressRule{Host: "shop.example.com", IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}}
		ingress := create(c, &networkingv1.Ingress{ObjectMeta: objectMeta("web"), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{rule}}}).DeepCopy()
		ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: "192.0.2.1"}}
		_, err := c.client.UpdateSubresource(ingress, "status", "")
		c.must(err)
		c.settle()
		expectText(c, getLatest(c, web).Annotations[endpointsAnnotation],
			`"port":80,"protocol":"HTTP","serviceName":"shop:web","ingressName":"shop:web","hostname":"shop.example.com","path":"/","allNodes":false}]`)
	})
}

func autoscalerFor(kind schema.GroupVersionKind, most int32) *autoscalingv2.HorizontalPodAutoscaler {
	target := autoscalingv2.CrossVersionObjectReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: "web"}
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: objectMeta(strings.ToLower(kind.Kind)),
		Spec:       autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: target, MaxReplicas: most},
	}
}

func withReplicas(n *int32) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Replicas = n }
}

func TestAutoscaler(t *testing.T) {
	inCluster(t, []Behavior{Autoscaler()}, func(c *testCluster) {
		web := create(c, deployment())
		expect(c, "with no autoscaler", *web.Spec.Replicas, 2)
		autoscaler := create(c, autoscalerFor(deploymentKind.WithVersion("v1"), 3))
		expect(c, "desired", autoscaler.Status.DesiredReplicas, 3)
		expect(c, "after replicas are dropped", *update(c, web, withReplicas(nil)).Spec.Replicas, 3)
		expect(c, "scaled to zero", *update(c, web, withReplicas(new(int32(0)))).Spec.Replicas, 0)

		crd := standInCRD(widgetKind, nil)
		crd.Spec.Versions[0].Subresources.Scale = &apiextensionsv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.size", StatusReplicasPath: ".status.size"}
		create(c, crd)
		create(c, autoscalerFor(widgetKind, 100))
		size, _, _ := unstructured.NestedInt64(create(c, widget(1)).Object, "spec", "size")
		expect(c, "a custom resource's size", size, 6)
	})
	inCluster(t, []Behavior{AutoscaleAll(3)}, func(c *testCluster) {
		expect(c, "replicas", *update(c, create(c, deployment()), withReplicas(new(int32(1)))).Spec.Replicas, 3)
	})
}

func TestStandIn(t *testing.T) {
	gateway := schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "Gateway"}
	inCluster(t, []Behavior{StandIn(widgetKind, Ready), StandIn(gateway, ClusterScoped)}, func(c *testCluster) {
		stored := update(c, create(c, widget(1)), func(u *unstructured.Unstructured) { u.Object["spec"] = map[string]any{"any": "thing"} })
		conditions, _, _ := unstructured.NestedSlice(stored.Object, "status", "conditions")
		ready := conditions[0].(map[string]any)
		expect(c, "condition", []any{len(conditions), ready["type"], ready["status"], ready["observedGeneration"]}, []any{1, "Ready", "True", int64(2)})
		expect(c, "status without Ready", create(c, customResource(gateway, "", "edge", nil)).Object["status"], nil)
	})
}

func TestPlurals(t *testing.T) {
	for kind, want := range map[string]string{"Gateway": "gateways", "Proxy": "proxies", "Prometheus": "prometheuses", "Elasticsearch": "elasticsearches", "Route": "routes"} {
		if got := pluralOf(kind, nil); got != want {
			t.Errorf("the plural of %s is %s, want %s", kind, got, want)
		}
	}
}
