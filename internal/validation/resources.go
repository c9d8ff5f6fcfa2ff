package validation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// sortedKeys keeps map order out of the order of faults.
func sortedKeys[M ~map[K]V, K ~string, V any](m M) []K {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// isExtended says whether a resource is a third party's, such as a GPU.
func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func containerResourceName(name string) []string {
	switch corev1.ResourceName(name) {
	case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return nil
	}
	details := qualifiedName(name)
	if !strings.Contains(name, "/") && !isHugePages(corev1.ResourceName(name)) {
		details = append(details, "must be a standard resource for containers")
	}
	return details
}

func (p place) quantity(name corev1.ResourceName, amount resource.Quantity) {
	if amount.Sign() < 0 {
		p.invalid(amount.String(), mustNotBeNegative)
	}
	if isExtended(name) && amount.MilliValue()%1000 != 0 {
		p.invalid(amount, "must be an integer")
	}
}

func (p place) resourceList(list corev1.ResourceList, name format) {
	for _, key := range sortedKeys(list) {
		at := p.key(string(key))
		at.matches(string(key), name)
		at.quantity(key, list[key])
	}
}

func checkRequirements(p place, requirements *corev1.ResourceRequirements, podClaims []corev1.PodResourceClaim) {
	p.child("limits").resourceList(requirements.Limits, containerResourceName)
	p.child("requests").resourceList(requirements.Requests, containerResourceName)
	for _, name := range sortedKeys(requirements.Requests) {
		checkRequestAgainstLimit(p, name, requirements)
	}
	if mentions(requirements, isHugePages) && !mentions(requirements, isCPUOrMemory) {
		p.forbidden("HugePages require cpu or memory")
	}
	for i, claim := range requirements.Claims {
		at := p.child("claims").index(i)
		declared := slices.ContainsFunc(podClaims, func(c corev1.PodResourceClaim) bool { return c.Name == claim.Name })
		if at.present(claim.Name) && !declared {
			at.notFound(claim.Name)
		}
	}
}

func checkRequestAgainstLimit(p place, name corev1.ResourceName, requirements *corev1.ResourceRequirements) {
	request := requirements.Requests[name]
	limit, limited := requirements.Limits[name]
	exact := isExtended(name) || isHugePages(name) // these cannot be overcommitted
	switch {
	case exact && !limited:
		p.child("limits").required("Limit must be set for non overcommitable resources")
	case exact && request.Cmp(limit) != 0:
		p.child("requests").invalid(request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, limit.String()))
	case limited && request.Cmp(limit) > 0:
		p.child("requests").invalid(request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String()))
	}
}

func isCPUOrMemory(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

func mentions(requirements *corev1.ResourceRequirements, match func(corev1.ResourceName) bool) bool {
	for _, list := range [...]corev1.ResourceList{requirements.Limits, requirements.Requests} {
		for name := range list {
			if match(name) {
				return true
			}
		}
	}
	return false
}

func checkPodResources(p place, spec *corev1.PodSpec) {
	if spec.Resources != nil {
		checkRequirements(p.child("resources"), spec.Resources, spec.ResourceClaims)
	}
	if spec.Overhead != nil {
		p.child("overhead", "limits").resourceList(spec.Overhead, containerResourceName)
	}
}
