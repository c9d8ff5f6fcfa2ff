package builtin

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

// chooseIPFamilies sets a Service's ipFamilyPolicy and ipFamilies. It refuses a Service that needs IPv6, which the simulated cluster lacks.
func (a *allocator) chooseIPFamilies() field.ErrorList {
	spec := &a.service.Spec
	if !hasClusterIP(spec) {
		return nil
	}
	// A headless Service with no selector may name any IP family.
	anyFamilyAllowed := spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
	policy := corev1.IPFamilyPolicySingleStack
	if anyFamilyAllowed {
		policy = corev1.IPFamilyPolicyRequireDualStack
	}
	setIfNil(&spec.IPFamilyPolicy, ptr.Deref(a.old.IPFamilyPolicy, policy))

	singleStack := *spec.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack
	if singleStack && len(spec.IPFamilies) > 1 && slices.Equal(spec.IPFamilies, a.old.IPFamilies) {
		spec.IPFamilies = spec.IPFamilies[:1]
	}
	if errs := checkIPFamilies(spec, anyFamilyAllowed); errs != nil {
		return errs
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	if anyFamilyAllowed && !singleStack && len(spec.IPFamilies) == 1 {
		spec.IPFamilies = append(spec.IPFamilies, otherIPFamily(spec.IPFamilies[0]))
	}
	return nil
}

func checkIPFamilies(spec *corev1.ServiceSpec, anyFamilyAllowed bool) (errs field.ErrorList) {
	path, policy := field.NewPath("spec"), *spec.IPFamilyPolicy
	ipv6Address := slices.IndexFunc(spec.ClusterIPs, netutils.IsIPv6String)
	refusePolicy := func(detail string) field.ErrorList {
		return field.ErrorList{field.Invalid(path.Child("ipFamilyPolicy"), policy, detail)}
	}
	switch {
	case policy == corev1.IPFamilyPolicySingleStack && len(spec.ClusterIPs) == 2:
		return refusePolicy("must be 'RequireDualStack' or 'PreferDualStack' when multiple cluster IPs are specified")
	case policy == corev1.IPFamilyPolicySingleStack && len(spec.IPFamilies) == 2:
		return refusePolicy("must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified")
	case anyFamilyAllowed:
		return nil
	case ipv6Address >= len(spec.IPFamilies):
		return field.ErrorList{field.Invalid(path.Child("clusterIPs").Index(ipv6Address), spec.ClusterIPs, "IPv6 is not configured on this cluster")}
	case policy == corev1.IPFamilyPolicyRequireDualStack:
		errs = refusePolicy("this cluster is not configured for dual-stack services")
	}
	if i := slices.Index(spec.IPFamilies, corev1.IPv6Protocol); i >= 0 {
		errs = append(errs, field.Invalid(path.Child("ipFamilies").Index(i), corev1.IPv6Protocol, "not configured on this cluster"))
	}
	return errs
}

func otherIPFamily(family corev1.IPFamily) corev1.IPFamily {
	if family == corev1.IPv4Protocol {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}
