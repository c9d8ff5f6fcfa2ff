package kubegen

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ascendingQuantities lists quantities from small to large, so that it is easy to pick a limit that is not below its request. Many are
// deliberately not in canonical form: for example, the API server stores 1000m as 1.
type ascendingQuantities []string

var (
	cpus     = ascendingQuantities{"100m", "0.1005", "0.25", "500m", "1000m", "1.5", "2"}
	memories = ascendingQuantities{"64Mi", "100M", "134217728", "0.5Gi", "1e9", "1024Mi", "1.5Gi", "2Gi"}
	disks    = ascendingQuantities{"1Gi", "1.5Gi", "2048Mi", "5G", "10Gi"}
)

func (g Gen) quantity(from ascendingQuantities) resource.Quantity {
	return resource.MustParse(oneOf(g, from...))
}

// Quantity generates a storage size, such as 1Gi.
func (g Gen) Quantity() resource.Quantity { return g.quantity(disks) }

// ResourceList generates amounts of CPU and memory.
func (g Gen) ResourceList() corev1.ResourceList {
	var amounts corev1.ResourceList
	if g.oneInTwo() {
		setQuantity(&amounts, corev1.ResourceCPU, oneOf(g, cpus...))
	}
	if g.oneInTwo() {
		setQuantity(&amounts, corev1.ResourceMemory, oneOf(g, memories...))
	}
	return amounts
}

func setQuantity(amounts *corev1.ResourceList, name corev1.ResourceName, quantity string) {
	if *amounts == nil {
		*amounts = corev1.ResourceList{}
	}
	(*amounts)[name] = resource.MustParse(quantity)
}

// ResourceRequirements generates requests and limits. A limit is never below its request.
func (g Gen) ResourceRequirements() corev1.ResourceRequirements {
	var needs corev1.ResourceRequirements
	g.requestAndLimit(&needs, corev1.ResourceCPU, cpus)
	g.requestAndLimit(&needs, corev1.ResourceMemory, memories)
	if g.oneInFour() {
		g.requestAndLimit(&needs, corev1.ResourceEphemeralStorage, disks)
	}
	return needs
}

func (g Gen) requestAndLimit(needs *corev1.ResourceRequirements, name corev1.ResourceName, from ascendingQuantities) {
	const request, limit = 1, 2
	which := g.intn(4)
	if which == 0 {
		return
	}
	low := g.intn(len(from))
	if which&request != 0 {
		setQuantity(&needs.Requests, name, from[low])
	}
	if which&limit != 0 {
		setQuantity(&needs.Limits, name, perhapsHigher(g, from, low))
	}
}

func perhapsHigher(g Gen, from ascendingQuantities, low int) string {
	if g.oneInTwo() {
		return oneOf(g, from[low:]...)
	}
	return from[low]
}

// addExtendedResourcesAndHugePages sets only limits, since the request for such a resource must equal its limit.
func (g Gen) addExtendedResourcesAndHugePages(needs *corev1.ResourceRequirements) {
	if g.oneInTwo() {
		setQuantity(&needs.Limits, "example.com/widget", oneOf(g, "1", "2"))
	}
	if _, ok := needs.Limits[corev1.ResourceMemory]; ok && g.oneInTwo() {
		setQuantity(&needs.Limits, corev1.ResourceHugePagesPrefix+"2Mi", oneOf(g, "2Mi", "8Mi"))
	}
}

// podResources generates pod-level resources that exceed what a generated Pod's containers need in total.
func (g Gen) podResources() corev1.ResourceRequirements {
	var needs corev1.ResourceRequirements
	g.requestAndLimit(&needs, corev1.ResourceCPU, ascendingQuantities{"16", "20.0001", "32"})
	setQuantity(oneOf(g, &needs.Limits, &needs.Requests), corev1.ResourceMemory, oneOf(g, "32Gi", "65536Mi"))
	return needs
}
