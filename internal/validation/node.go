package validation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

func checkNode(root place, node *corev1.Node) {
	var taints seen[corev1.Taint]
	for i, taint := range node.Spec.Taints {
		p := root.child("metadata", "taints").index(i) // sic
		p.child("key").matches(taint.Key, qualifiedName)
		p.child("value").matches(taint.Value, content.IsLabelValue)
		p.child("effect").taintEffect(taint.Effect)
		if taints.again(corev1.Taint{Key: taint.Key, Effect: taint.Effect}) {
			p.duplicate(taint)
		}
	}
	for i, cidr := range node.Spec.PodCIDRs {
		root.child("spec", "podCIDRs").index(i).cidr(cidr)
	}
}

func checkNodeUpdate(root place, node, old *corev1.Node) {
	if len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs) {
		root.child("spec", "podCIDRs").forbidden(`node updates may not change podCIDR except from "" to valid`)
	}
	if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
		root.child("spec", "providerID").forbidden(`node updates may not change providerID except from "" to valid`)
	}
}
