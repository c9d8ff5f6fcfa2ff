package validation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

func checkNode(root fieldValidator, node *corev1.Node) {
	var taints seenValues[corev1.Taint]
	for i, taint := range node.Spec.Taints {
		p := root.child("metadata", "taints").index(i) // taints are in spec, but kube-apiserver reports them under metadata
		p.child("key").checkFormat(taint.Key, qualifiedName)
		p.child("value").checkFormat(taint.Value, content.IsLabelValue)
		p.child("effect").taintEffect(taint.Effect)
		if taints.seenBefore(corev1.Taint{Key: taint.Key, Effect: taint.Effect}) {
			p.duplicate(taint)
		}
	}
	for i, cidr := range node.Spec.PodCIDRs {
		root.child("spec", "podCIDRs").index(i).cidr(cidr)
	}
	root.child("spec", "podCIDRs").onePerIPFamily(node.Spec.PodCIDRs)
}

func checkNodeUpdate(root fieldValidator, node, old *corev1.Node) {
	if len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs) {
		root.child("spec", "podCIDRs").forbidden(`node updates may not change podCIDR except from "" to valid`)
	}
	if node.Spec.DoNotUseExternalID != old.Spec.DoNotUseExternalID { //nolint:staticcheck // deprecated, but kube-apiserver still validates it
		root.child("spec", "externalID").forbidden("may not be updated")
	}
	if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
		root.child("spec", "providerID").forbidden(`node updates may not change providerID except from "" to valid`)
	}
}

func checkNodeStatus(root fieldValidator, node, _ *corev1.Node) {
	p := root.child("status")
	for _, name := range sortedKeys(node.Status.Capacity) {
		p.child("capacity", string(name)).quantity(name, node.Status.Capacity[name])
	}
	for _, name := range sortedKeys(node.Status.Allocatable) {
		p.child("allocatable", string(name)).quantity(name, node.Status.Allocatable[name])
	}
	var addresses seenValues[corev1.NodeAddress]
	for i, address := range node.Status.Addresses {
		addresses.checkUnique(p.child("addresses").index(i), address)
	}
}
