package validation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

// sortedKeys returns a map's keys in order, so that errors come in the same order on every run.
func sortedKeys[M ~map[K]V, K ~string, V any](m M) []K {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

// isExtendedResource reports whether a resource name has a domain outside kubernetes.io, such as nvidia.com/gpu.
func isExtendedResource(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// resourceName accepts a standard resource name, such as cpu, or a name with a domain, such as example.com/gpu.
func resourceName(name string) []string {
	if name == string(corev1.ResourceStorage) {
		return nil
	}
	return quotaResourceName(name)
}

func containerResourceName(name string) []string {
	switch corev1.ResourceName(name) {
	case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return nil
	}
	details := qualifiedName(name)
	if !strings.Contains(name, "/") && !builtin.IsHugePages(corev1.ResourceName(name)) {
		details = append(details, "must be a standard resource for containers")
	}
	if isExtendedResource(corev1.ResourceName(name)) && strings.HasPrefix(name, corev1.DefaultResourceRequestsPrefix) {
		details = append(details, "doesn't follow extended resource name standard")
	}
	return details
}

func (p fieldValidator) quantity(name corev1.ResourceName, amount resource.Quantity) {
	if amount.Sign() < 0 {
		p.invalid(amount.String(), mustNotBeNegative)
	}
	if (isExtendedResource(name) || slices.Contains(countedResources, string(name))) && amount.MilliValue()%1000 != 0 {
		p.invalid(amount, "must be an integer")
	}
	if !builtin.IsHugePages(name) {
		return
	}
	if page, err := resource.ParseQuantity(string(name[len(corev1.ResourceHugePagesPrefix):])); err == nil && page.Value() > 0 && amount.Value()%page.Value() != 0 {
		p.invalid(amount.String(), fmt.Sprintf("%s is not positive integer multiple of %s", &amount, name))
	}
}

func (p fieldValidator) resourceList(list corev1.ResourceList, name formatRule) {
	for _, key := range sortedKeys(list) {
		at := p.key(string(key))
		at.checkFormat(string(key), name)
		at.quantity(key, list[key])
	}
}

func checkRequirements(p fieldValidator, requirements *corev1.ResourceRequirements, podClaims []corev1.PodResourceClaim) {
	p.child("limits").resourceList(requirements.Limits, containerResourceName)
	p.child("requests").resourceList(requirements.Requests, containerResourceName)
	for _, name := range sortedKeys(requirements.Requests) {
		checkRequestAgainstLimit(p, name, requirements)
	}
	if hasResource(requirements, builtin.IsHugePages) && !hasResource(requirements, builtin.IsCPUOrMemory) {
		p.forbidden("HugePages require cpu or memory")
	}
	for i, claim := range requirements.Claims {
		at := p.child("claims").index(i)
		// An entry with no request stands for the whole ResourceClaim. So it is a duplicate of any other entry for the same claim.
		overlaps := func(c corev1.ResourceClaim) bool {
			return c.Name == claim.Name && (c.Request == claim.Request || c.Request == "" || claim.Request == "")
		}
		if claim.Name != "" && slices.ContainsFunc(requirements.Claims[:i], overlaps) {
			at.duplicate(claim.Name)
		}
		declared := slices.ContainsFunc(podClaims, func(c corev1.PodResourceClaim) bool { return c.Name == claim.Name })
		if !at.requireValue(claim.Name) {
			continue
		}
		at.child("request").optionalFormat(claim.Request, dnsLabel)
		if !declared {
			at.notFound(claim.Name)
		}
	}
}

func checkRequestAgainstLimit(p fieldValidator, name corev1.ResourceName, requirements *corev1.ResourceRequirements) {
	request := requirements.Requests[name]
	limit, limited := requirements.Limits[name]
	mustEqualLimit := isExtendedResource(name) || builtin.IsHugePages(name) // such resources cannot be overcommitted
	switch {
	case mustEqualLimit && !limited:
		p.child("limits").required("Limit must be set for non overcommitable resources")
	case mustEqualLimit && request.Cmp(limit) != 0:
		p.child("requests").invalid(request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, limit.String()))
	case limited && request.Cmp(limit) > 0:
		p.child("requests").invalid(request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String()))
	}
}

func hasResource(requirements *corev1.ResourceRequirements, match func(corev1.ResourceName) bool) bool {
	for _, list := range [...]corev1.ResourceList{requirements.Limits, requirements.Requests} {
		for name := range list {
			if match(name) {
				return true
			}
		}
	}
	return false
}

func checkPodResources(p fieldValidator, spec *corev1.PodSpec) {
	if spec.Resources != nil {
		checkRequirements(p.child("resources"), spec.Resources, spec.ResourceClaims)
		checkPodLevelResources(p.child("resources"), spec)
	}
	if spec.Overhead != nil {
		p.child("overhead", "limits").resourceList(spec.Overhead, containerResourceName)
	}
}

// checkPodLevelResources validates a Pod's spec.resources, and requires its containers' requests and limits to fit within them.
func checkPodLevelResources(p fieldValidator, spec *corev1.PodSpec) {
	supported := func(at fieldValidator, list corev1.ResourceList) {
		for _, name := range sortedKeys(list) {
			if !builtin.IsHugePages(name) && len(resourceName(string(name))) == 0 {
				oneOf(at.key(string(name)), name, corev1.ResourceCPU, corev1.ResourceHugePagesPrefix, corev1.ResourceMemory)
			}
		}
	}
	p.forbidIfSet("claims may not be set for Resources at pod-level", optionalField{"claims", len(spec.Resources.Claims) > 0})
	supported(p.child("limits"), spec.Resources.Limits)
	supported(p.child("requests"), spec.Resources.Requests)
	needed := podtotal.ContainerRequests(spec)
	for _, name := range sortedKeys(spec.Resources.Requests) {
		if request, total := spec.Resources.Requests[name], needed[name]; total.Cmp(request) > 0 {
			p.child("requests").key(string(name)).invalid(request.String(), "must be greater than or equal to aggregate container requests of "+total.String())
		}
	}
	for _, name := range sortedKeys(spec.Resources.Limits) {
		for i := range spec.Containers {
			own, limited := spec.Containers[i].Resources.Limits[name]
			if limit := spec.Resources.Limits[name]; limited && own.Cmp(limit) > 0 {
				p.child("containers").index(i).key(string(name)).child("limits").invalid(own.String(), "must be less than or equal to pod limits of "+limit.String())
			}
		}
	}
}
