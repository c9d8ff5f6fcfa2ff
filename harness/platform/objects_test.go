package platform

import (
	"maps"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const shop = "shop"

var widgetKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

func objectMeta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: shop, Name: name} }

func shopNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: shop}}
}

func selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func podTemplate(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector(app).MatchLabels},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "setup", Image: "setup:1"}},
			Containers:     []corev1.Container{{Name: "app", Image: "app:1"}},
		},
	}
}

func pod(edits ...func(*corev1.Pod)) *corev1.Pod {
	template := podTemplate("web")
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: shop, GenerateName: "web-", Labels: template.Labels}, Spec: template.Spec}
	for _, edit := range edits {
		edit(p)
	}
	return p
}

func deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: objectMeta("web"),
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector("web"), Template: podTemplate("web")},
	}
}

func service(exposure corev1.ServiceType) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: objectMeta("web"),
		Spec:       corev1.ServiceSpec{Type: exposure, Selector: selector("web").MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

func ingress() *networkingv1.Ingress {
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Number: 80}}}
	paths := []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: backend}}
	return &networkingv1.Ingress{ObjectMeta: objectMeta("web"), Spec: networkingv1.IngressSpec{
		Rules: []networkingv1.IngressRule{{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: paths}}}},
	}}
}

func webhookConfiguration(annotation, value string) *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{annotation: value}},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    "web.example.com",
			ClientConfig:            admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: shop, Name: "web"}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

func customResource(kind schema.GroupVersionKind, namespace, name string, fields map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	maps.Copy(object.Object, fields)
	return object
}

func widget(size int64) *unstructured.Unstructured {
	return customResource(widgetKind, shop, "web", map[string]any{"spec": map[string]any{"size": size}})
}
