package admission

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var ingressClassKind = schema.GroupKind{Group: networkingv1.GroupName, Kind: "IngressClass"}

func defaultIngressClass() Plugin {
	return &builtinPlugin{name: "DefaultIngressClass", handles: isCreate[*networkingv1.Ingress], mutate: forType(setIngressClass)}
}

func setIngressClass(request *Request, ingress *networkingv1.Ingress) error {
	if ingress.Spec.IngressClassName == nil && !metav1.HasAnnotation(ingress.ObjectMeta, "kubernetes.io/ingress.class") {
		ingress.Spec.IngressClassName = defaultClass(request, ingressClassKind, networkingv1.AnnotationIsDefaultIngressClass)
	}
	return nil
}
