package kubegen

import corev1 "k8s.io/api/core/v1"

// SecurityContext generates a container's security context.
func (g Gen) SecurityContext() corev1.SecurityContext {
	security := corev1.SecurityContext{
		RunAsUser:              oneOfOrNil[int64](g, 1000, 0),
		RunAsGroup:             oneOfOrNil[int64](g, 1000, 0),
		RunAsNonRoot:           g.optionalBool(),
		ReadOnlyRootFilesystem: g.optionalBool(),
		Capabilities:           optional(g, g.capabilities),
		SeccompProfile:         rarelySet(g, g.seccompProfile),
		AppArmorProfile:        rarelySet(g, g.appArmorProfile),
		SELinuxOptions:         rarelySet(g, g.seLinuxOptions),
		ProcMount:              rarelySet(g, func() corev1.ProcMountType { return corev1.DefaultProcMount }),
	}
	if g.oneInFour() {
		security.Privileged = new(g.oneInTwo())
	} else {
		security.AllowPrivilegeEscalation = g.optionalBool()
	}
	return security
}

// PodSecurityContext generates a Pod's security context.
func (g Gen) PodSecurityContext() corev1.PodSecurityContext {
	security := corev1.PodSecurityContext{
		RunAsUser:      oneOfOrNil[int64](g, 1000, 0),
		RunAsGroup:     oneOfOrNil[int64](g, 1000, 0),
		RunAsNonRoot:   g.optionalBool(),
		FSGroup:        oneOfOrNil[int64](g, 2000),
		SeccompProfile: rarelySet(g, g.seccompProfile),
	}
	if g.oneInFour() {
		security.FSGroupChangePolicy = oneOfOrNil(g, corev1.FSGroupChangeOnRootMismatch, corev1.FSGroupChangeAlways)
		security.SupplementalGroups = subset[int64](g, 3000, 4000)
		security.SupplementalGroupsPolicy = oneOfOrNil(g, corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
		security.Sysctls = subset(g, corev1.Sysctl{Name: "kernel.panic", Value: "0"})
		security.AppArmorProfile = optional(g, g.appArmorProfile)
		security.SELinuxOptions = optional(g, g.seLinuxOptions)
		security.SELinuxChangePolicy = oneOfOrNil(g, corev1.SELinuxChangePolicyRecursive)
	}
	return security
}

func (g Gen) capabilities() corev1.Capabilities {
	return corev1.Capabilities{
		Drop: subset[corev1.Capability](g, "ALL", "NET_RAW"),
		Add:  subset[corev1.Capability](g, "NET_BIND_SERVICE", "CHOWN"),
	}
}

func (g Gen) seccompProfile() corev1.SeccompProfile {
	return oneOf(g,
		corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined},
		corev1.SeccompProfile{Type: corev1.SeccompProfileTypeLocalhost, LocalhostProfile: new("app.json")})
}

func (g Gen) appArmorProfile() corev1.AppArmorProfile {
	return oneOf(g,
		corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault},
		corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined},
		corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: new("app")})
}

func (g Gen) seLinuxOptions() corev1.SELinuxOptions {
	return corev1.SELinuxOptions{Level: oneOfOrZero(g, "s0:c1,c2"), Type: oneOfOrZero(g, "container_t")}
}
