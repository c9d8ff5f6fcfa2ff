package validation

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// userID is for user and group IDs alike.
func (p place) userID(id *int64) {
	if id != nil {
		between(p, *id, 0, math.MaxInt32)
	}
}

func checkPodSecurity(p place, spec *corev1.PodSpec) {
	if spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false) {
		p.child("shareProcessNamespace").invalid(true, "ShareProcessNamespace and HostPID cannot both be enabled")
	}
	if !ptr.Deref(spec.HostUsers, true) {
		for _, m := range []member{{"hostNetwork", spec.HostNetwork}, {"HostPID", spec.HostPID}, {"HostIPC", spec.HostIPC}} {
			if m.set {
				p.child(m.name).forbidden("when `hostUsers` is false")
			}
		}
	}
	if spec.SecurityContext != nil {
		checkPodSecurityContext(p.child("securityContext"), spec.SecurityContext)
	}
}

func checkPodSecurityContext(p place, context *corev1.PodSecurityContext) {
	p.child("fsGroup").userID(context.FSGroup)
	p.child("runAsUser").userID(context.RunAsUser)
	p.child("runAsGroup").userID(context.RunAsGroup)
	for i := range context.SupplementalGroups {
		p.child("supplementalGroups").index(i).userID(&context.SupplementalGroups[i])
	}
	var sysctls seen[string]
	for i, sysctl := range context.Sysctls {
		if at := p.child("sysctls").index(i).child("name"); at.present(sysctl.Name) && sysctls.again(sysctl.Name) {
			at.duplicate(sysctl.Name)
		}
	}
	nilOrOneOf(p.child("fsGroupChangePolicy"), context.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	nilOrOneOf(p.child("supplementalGroupsPolicy"), context.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	checkSeccomp(p, context.SeccompProfile)
	checkAppArmor(p, context.AppArmorProfile)
}

func checkContainerSecurity(p place, context *corev1.SecurityContext) {
	p.child("runAsUser").userID(context.RunAsUser)
	p.child("runAsGroup").userID(context.RunAsGroup)
	nilOrOneOf(p.child("procMount"), context.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	checkSeccomp(p, context.SeccompProfile)
	checkAppArmor(p, context.AppArmorProfile)
	if ptr.Deref(context.AllowPrivilegeEscalation, true) {
		return
	}
	if ptr.Deref(context.Privileged, false) {
		p.invalid(context, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
	}
	if context.Capabilities != nil && slices.Contains(context.Capabilities.Add, "CAP_SYS_ADMIN") {
		p.invalid(context, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
	}
}

func checkSeccomp(context place, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	p := context.child("seccompProfile")
	checkProfile(p, "seccomp", string(profile.Type), profile.LocalhostProfile)
	if profile.Type == corev1.SeccompProfileTypeLocalhost && profile.LocalhostProfile != nil {
		p.child("localhostProfile").matches(*profile.LocalhostProfile, relativePath)
	}
}

func checkAppArmor(context place, profile *corev1.AppArmorProfile) {
	if profile != nil {
		checkProfile(context.child("appArmorProfile"), "AppArmor", string(profile.Type), profile.LocalhostProfile)
	}
}

func checkProfile(p place, mechanism, profileType string, localhostProfile *string) {
	requiredOneOf(p.child("type"), profileType, "Localhost", "RuntimeDefault", "Unconfined")
	switch local := profileType == "Localhost"; {
	case local && localhostProfile == nil:
		p.child("localhostProfile").required("must be set when " + mechanism + " type is Localhost")
	case !local && localhostProfile != nil:
		p.child("localhostProfile").invalid(*localhostProfile, "can only be set when "+mechanism+" type is Localhost")
	}
}
