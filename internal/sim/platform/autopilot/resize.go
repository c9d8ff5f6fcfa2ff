package autopilot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

const (
	primaryContainerAnnotation = "autopilot.gke.io/primary-container"
	// smallestMemory is the lowest memory request that any Autopilot compute class allows. A missing CPU request is normally derived from
	// the memory request, but below smallestMemory the default CPU is used. That rule is inferred from a single known example.
	smallestMemory = 52 * mi
)

// resize sets the requests and limits of a workload's containers as Autopilot does.
func (r Rules) resize(w workload, creating bool) {
	containers := podspec.Containers(w.spec)
	if len(w.spec.Containers) == 0 || slices.ContainsFunc(containers, hasNegativeResource) {
		return // the API server's validation gives the better message
	}
	c := r.classOf(w)
	for _, container := range containers {
		requestWithinLimits(container)
	}
	for i := range w.spec.Containers {
		c.fillDefaults(&w.spec.Containers[i])
		if w.isFromDaemonSet() {
			raiseRequest(&w.spec.Containers[i], storage, minStorage)
		}
	}
	r.raiseTotals(w, c)
	if r.Legacy {
		shrinkStorage(w.spec)
	}
	fillInitContainers(w.spec, creating)
	for _, container := range containers {
		r.setLimits(container)
	}
}

func hasNegativeResource(container *corev1.Container) bool {
	return slices.ContainsFunc(managedResources, func(name corev1.ResourceName) bool {
		return requestAmount(container, name) < 0 || amount(container.Resources.Limits, name) < 0
	})
}

func requestWithinLimits(container *corev1.Container) {
	for _, name := range managedResources {
		limit, request := amount(container.Resources.Limits, name), requestAmount(container, name)
		if limit > 0 && (request == 0 || request > limit) {
			setQuantity(&container.Resources.Requests, name, container.Resources.Limits[name])
		}
	}
}

func (c computeClass) fillDefaults(container *corev1.Container) {
	defaults := c.defaults
	if c.hasRatio() {
		if millicores := requestAmount(container, cpu); millicores > 0 {
			defaults.memory = c.minMemoryFor(millicores)
		}
		if bytes := requestAmount(container, memory); bytes >= smallestMemory {
			defaults.cpu = c.minCPUFor(bytes)
		}
	}
	defaultRequest(container, cpu, defaults.cpu)
	defaultRequest(container, memory, defaults.memory)
	defaultRequest(container, storage, c.defaultStorage)
}

// raiseTotals raises one container's requests until the Pod's totals meet the compute class's minimums and memory-to-CPU ratio. Autopilot
// calls that container the primary one.
func (r Rules) raiseTotals(w workload, c computeClass) {
	have := cpuAndMemory{totalRequests(w.spec, cpu), totalRequests(w.spec, memory)}
	want := r.raiseToClassRules(have, c)
	primary := r.primaryContainerOf(w)
	raiseRequest(primary, cpu, requestAmount(primary, cpu)+want.cpu-have.cpu)
	raiseRequest(primary, memory, requestAmount(primary, memory)+want.memory-have.memory)
	raiseRequest(primary, storage, requestAmount(primary, storage)+minStorage-totalRequests(w.spec, storage))
}

// raiseToClassRules returns the smallest size that is at least s and meets the class's rules.
func (r Rules) raiseToClassRules(s cpuAndMemory, c computeClass) cpuAndMemory {
	s = cpuAndMemory{max(s.cpu, c.minimum.cpu), max(s.memory, c.minimum.memory)}
	if !c.hasRatio() {
		return s
	}
	// If there is too much memory for the CPU, raise the CPU. Compare with minMemoryFor, which rounds up to a whole MiB, so that rounding
	// does not count as too much memory. Otherwise a fixed memory-to-CPU ratio would make both grow again on every write.
	if s.memory > c.minMemoryFor(s.cpu) {
		s.cpu = max(s.cpu, c.minCPUFor(s.memory))
	}
	if !r.bursting() {
		s.cpu = ceilDiv(s.cpu, cpuStep) * cpuStep
	}
	s.memory = max(s.memory, c.minMemoryFor(s.cpu))
	return s
}

func (r Rules) primaryContainerOf(w workload) *corev1.Container {
	name := w.podAnnotations[primaryContainerAnnotation]
	i := slices.IndexFunc(w.spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 || r.Legacy {
		i = 0
	}
	return &w.spec.Containers[i]
}

// shrinkStorage scales down the containers' ephemeral-storage requests until their total fits Autopilot's maximum. Older Autopilot
// releases did this, while newer ones reject the Pod.
func shrinkStorage(spec *corev1.PodSpec) {
	sum := totalRequests(spec, storage)
	if sum <= maxStorage {
		return
	}
	// Set the minimum aside for each container first, so that none is scaled below it.
	shared := (maxStorage - minStorage*int64(len(spec.Containers))) / mi
	for i := range spec.Containers {
		container := &spec.Containers[i]
		share := requestAmount(container, storage) * shared / sum
		setQuantity(&container.Resources.Requests, storage, quantity(storage, minStorage+share*mi))
	}
}

func fillInitContainers(spec *corev1.PodSpec, creating bool) {
	for i := range spec.InitContainers {
		for _, name := range managedResources {
			if creating || name == storage {
				defaultRequest(&spec.InitContainers[i], name, totalRequests(spec, name))
			}
		}
	}
}

func (r Rules) setLimits(container *corev1.Container) {
	resources := &container.Resources
	for _, name := range managedResources {
		request, hasRequest := resources.Requests[name]
		limit, hasLimit := resources.Limits[name]
		mayBurst := r.bursting() && name != storage
		if !hasRequest || mayBurst && (!hasLimit || limit.Cmp(request) > 0) {
			continue
		}
		if !hasLimit || !limit.Equal(request) {
			setQuantity(&resources.Limits, name, request)
		}
	}
}
