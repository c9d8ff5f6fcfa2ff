package autopilot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	classLabel            = "cloud.google.com/compute-class"
	acceleratorLabel      = "cloud.google.com/gke-accelerator"
	safeToEvictAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	gpu                   = corev1.ResourceName("nvidia.com/gpu")

	minStorage = 10 * mi
	maxStorage = 10 * gi
	// maxDedicatedStorage is the most ephemeral storage for a Pod that has a Node to itself, as in the Performance
	// and Accelerator classes.
	maxDedicatedStorage = 56 * 1024 * gi
	cpuStep             = 250
)

// computeClass holds the defaults and bounds of a Pod's compute class. Zero means that there is no rule.
type computeClass struct {
	name string
	// defaults and defaultStorage apply to each container. The minimums, maximum and ratios below apply to the Pod's total requests.
	defaults         cpuAndMemory
	defaultStorage   int64
	minimum, maximum cpuAndMemory
	// isolatedMinimum replaces minimum for a Pod that needs separate Nodes, such as one that uses GKE's workload separation or
	// is marked as not safe to evict.
	isolatedMinimum cpuAndMemory
	// minRatio and maxRatio bound a Pod's ratio of memory to CPU, in MiB for each vCPU.
	minRatio, maxRatio int64
}

func (r Rules) classOf(w workload) computeClass {
	if w.isFromDaemonSet() {
		return r.daemonClass()
	}
	c := r.selectedClass(w.spec)
	isolated := usesWorkloadSeparation(w.spec) || w.podAnnotations[safeToEvictAnnotation] == "false"
	if isolated {
		c.minimum = c.isolatedMinimum
	}
	if c.name == "Balanced" && (isolated || hasAntiAffinity(w.spec)) {
		c.defaults = cpuAndMemory{2000, 8 * gi}
	}
	return c
}

func (r Rules) daemonClass() computeClass {
	c := computeClass{name: "Default", defaults: cpuAndMemory{50, 100 * mi}, defaultStorage: 100 * mi, minimum: cpuAndMemory{10, 10 * mi}}
	if r.bursting() {
		c.minimum = cpuAndMemory{1, 2 * mi}
	}
	return c
}

func (r Rules) selectedClass(spec *corev1.PodSpec) computeClass {
	c := computeClass{name: "Default", defaults: cpuAndMemory{500, 2 * gi}, defaultStorage: gi, minimum: cpuAndMemory{250, 512 * mi}}
	switch {
	case wantsGPU(spec):
		return computeClass{name: "Accelerator", defaultStorage: gi}
	case requiresNodeLabel(spec, classLabel, "Performance"):
		return computeClass{name: "Performance", defaultStorage: gi}
	case requiresNodeLabel(spec, classLabel, "Balanced"):
		c.name, c.minRatio, c.maxRatio = "Balanced", 1024, 8192
		c.isolatedMinimum, c.maximum = cpuAndMemory{1000, 4 * gi}, cpuAndMemory{222_000, 851 * gi}
	case requiresNodeLabel(spec, classLabel, "Scale-Out"):
		c.name, c.minRatio, c.maxRatio = "Scale-Out", 4096, 4096
		c.minimum, c.isolatedMinimum, c.maximum = cpuAndMemory{250, gi}, cpuAndMemory{500, 2 * gi}, cpuAndMemory{54_000, 216 * gi}
		if wantsArm(spec) {
			c.maximum = cpuAndMemory{43_000, 172 * gi}
		}
	default:
		c.minRatio, c.maxRatio = 1024, 6656
		c.isolatedMinimum, c.maximum = cpuAndMemory{500, 512 * mi}, cpuAndMemory{30_000, 110 * gi}
		if r.bursting() {
			c.minimum = cpuAndMemory{50, smallestMemory}
		}
	}
	return c
}

func (c computeClass) maxStorage() int64 {
	if c.name == "Performance" || c.name == "Accelerator" {
		return maxDedicatedStorage
	}
	return maxStorage
}

func (c computeClass) hasRatio() bool { return c.maxRatio != 0 }

// minMemoryFor returns the least memory that the class's memory-to-CPU ratio allows for the CPU, rounded up to a
// whole MiB.
func (c computeClass) minMemoryFor(millicores int64) int64 {
	return ceilDiv(min(millicores, maxAmount/mi)*c.minRatio, 1000) * mi
}

// minCPUFor returns the least CPU, in millicores, that the class's memory-to-CPU ratio allows for the memory.
func (c computeClass) minCPUFor(bytes int64) int64 {
	return ceilDiv(ceilDiv(bytes, mi)*1000, c.maxRatio)
}

func wantsGPU(spec *corev1.PodSpec) bool {
	return len(requiredLabelValues(spec, acceleratorLabel)) > 0 || requiresNodeLabel(spec, classLabel, "Accelerator") ||
		slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return amount(c.Resources.Limits, gpu) > 0 })
}

// usesWorkloadSeparation reports whether a Pod asks for what GKE calls workload separation. It does if it selects Nodes by a custom label,
// and also tolerates a taint with that label's key.
func usesWorkloadSeparation(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		reserved := strings.HasPrefix(t.Key, "cloud.google.com/") || strings.Contains(t.Key, "kubernetes.io/")
		return !reserved && requiresNodeLabel(spec, t.Key, t.Value)
	})
}

// hasAntiAffinity reports whether a Pod has required anti-affinity. Preferred terms
// keep no Pod off a Node, and do not count.
func hasAntiAffinity(spec *corev1.PodSpec) bool {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return len(spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}
