package autopilot

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	cpu     = corev1.ResourceCPU
	memory  = corev1.ResourceMemory
	storage = corev1.ResourceEphemeralStorage

	mi = int64(1) << 20
	gi = int64(1) << 30

	// maxAmount caps the quantities that are read. It is far above every Autopilot maximum, and low enough that sums
	// and ratios of absurd requests do not overflow.
	maxAmount = int64(1) << 46
)

// managedResources are those whose requests and limits Autopilot sets.
var managedResources = []corev1.ResourceName{cpu, memory, storage}

// cpuAndMemory is CPU in millicores and memory in bytes.
type cpuAndMemory struct{ cpu, memory int64 }

// amount returns a resource's quantity, in millicores for CPU and in bytes for anything else. It is zero if the list
// lacks the resource.
func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	q := list[name]
	switch {
	case q.Cmp(quantity(name, maxAmount)) > 0:
		return maxAmount
	case name == cpu:
		return q.MilliValue()
	}
	return q.Value()
}

func quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	if name == cpu {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return *resource.NewQuantity(amount, resource.BinarySI)
}

func setQuantity(list *corev1.ResourceList, name corev1.ResourceName, q resource.Quantity) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = q.DeepCopy()
}

func requestAmount(container *corev1.Container, name corev1.ResourceName) int64 {
	return amount(container.Resources.Requests, name)
}

// raiseRequest makes a container's request at least the amount.
func raiseRequest(container *corev1.Container, name corev1.ResourceName, amount int64) {
	if requestAmount(container, name) < amount {
		setQuantity(&container.Resources.Requests, name, quantity(name, amount))
	}
}

// defaultRequest sets a request that is absent or zero.
func defaultRequest(container *corev1.Container, name corev1.ResourceName, amount int64) {
	if requestAmount(container, name) == 0 {
		raiseRequest(container, name, amount)
	}
}

// totalRequests sums the requests of the app containers.
func totalRequests(spec *corev1.PodSpec, name corev1.ResourceName) int64 {
	var sum int64
	for i := range spec.Containers {
		sum += requestAmount(&spec.Containers[i], name)
	}
	return sum
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
