package validation

import (
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodesysctl "k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"
)

// userID validates a user or group ID.
func (p fieldValidator) userID(id *int64) {
	if id != nil {
		between(p, *id, 0, math.MaxInt32)
	}
}

func checkPodSecurity(p fieldValidator, spec *corev1.PodSpec) {
	if spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false) {
		p.child("securityContext", "shareProcessNamespace").invalid(true, "ShareProcessNamespace and HostPID cannot both be enabled")
	}
	if !ptr.Deref(spec.HostUsers, true) {
		p.forbidIfSet("when `hostUsers` is false", optionalField{"hostNetwork", spec.HostNetwork}, optionalField{"HostPID", spec.HostPID}, optionalField{"HostIPC", spec.HostIPC})
		forEachContainer(p, spec, func(at fieldValidator, container *corev1.Container) {
			at.forbidIfSet("when `hostUsers` is false", optionalField{"volumeDevices", len(container.VolumeDevices) > 0})
		})
	}
	if spec.SecurityContext != nil {
		checkPodSecurityContext(p.child("securityContext"), spec.SecurityContext)
		checkSysctls(p.child("securityContext", "sysctls"), spec)
	}
}

func checkPodSecurityContext(p fieldValidator, context *corev1.PodSecurityContext) {
	p.child("fsGroup").userID(context.FSGroup)
	p.child("runAsUser").userID(context.RunAsUser)
	p.child("runAsGroup").userID(context.RunAsGroup)
	for i := range context.SupplementalGroups {
		p.child("supplementalGroups").index(i).userID(&context.SupplementalGroups[i])
	}
	nilOrOneOf(p.child("seLinuxChangePolicy"), context.SELinuxChangePolicy, corev1.SELinuxChangePolicyRecursive)
	nilOrOneOf(p.child("fsGroupChangePolicy"), context.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	nilOrOneOf(p.child("supplementalGroupsPolicy"), context.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	checkSeccomp(p, context.SeccompProfile)
	checkAppArmor(p, context.AppArmorProfile)
	checkWindowsOptions(p.child("windowsOptions"), context.WindowsOptions)
}

var sysctlName = regexp.MustCompile(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`)

func checkSysctls(p fieldValidator, spec *corev1.PodSpec) {
	var names seenValues[string]
	for i, sysctl := range spec.SecurityContext.Sysctls {
		switch at := p.index(i).child("name"); {
		case !at.requireValue(sysctl.Name):
		case len(sysctl.Name) > 253 || !sysctlName.MatchString(sysctl.Name):
			at.invalid(sysctl.Name, "must have at most 253 characters and match regex "+sysctlName.String())
		case names.seenBefore(sysctl.Name):
			at.duplicate(sysctl.Name)
		}
		switch namespace, _, _ := nodesysctl.GetNamespace(sysctl.Name); {
		case spec.HostNetwork && namespace == nodesysctl.NetNamespace:
			p.index(i).child("name").invalid(sysctl.Name, "may not be specified when 'hostNetwork' is true")
		case spec.HostIPC && namespace == nodesysctl.IPCNamespace:
			p.index(i).child("name").invalid(sysctl.Name, "may not be specified when 'hostIPC' is true")
		}
	}
}

func checkContainerSecurity(p fieldValidator, context *corev1.SecurityContext, pod *corev1.PodSpec) {
	p.child("runAsUser").userID(context.RunAsUser)
	p.child("runAsGroup").userID(context.RunAsGroup)
	nilOrOneOf(p.child("procMount"), context.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(context.ProcMount, "") == corev1.UnmaskedProcMount && ptr.Deref(pod.HostUsers, true) {
		p.child("procMount").invalid(corev1.UnmaskedProcMount, "`hostUsers` must be false to use `Unmasked`")
	}
	checkSeccomp(p, context.SeccompProfile)
	checkAppArmor(p, context.AppArmorProfile)
	checkWindowsOptions(p.child("windowsOptions"), context.WindowsOptions)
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

func checkSeccomp(context fieldValidator, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	p := context.child("seccompProfile")
	checkProfile(p, "seccomp", string(profile.Type), profile.LocalhostProfile)
	if profile.Type == corev1.SeccompProfileTypeLocalhost && profile.LocalhostProfile != nil {
		p.child("localhostProfile").checkFormat(*profile.LocalhostProfile, relativePath)
	}
}

func checkAppArmor(context fieldValidator, profile *corev1.AppArmorProfile) {
	if profile == nil {
		return
	}
	p := context.child("appArmorProfile")
	checkProfile(p, "AppArmor", string(profile.Type), profile.LocalhostProfile)
	if name := profile.LocalhostProfile; name != nil && profile.Type == corev1.AppArmorProfileTypeLocalhost {
		p.child("localhostProfile").maxLength(*name, 4095)
		if *name != strings.TrimSpace(*name) {
			p.child("localhostProfile").invalid(*name, "must not be padded with whitespace")
		}
	}
}

func checkProfile(p fieldValidator, mechanism, profileType string, localhostProfile *string) {
	requiredOneOf(p.child("type"), profileType, "Localhost", "RuntimeDefault", "Unconfined")
	switch local := profileType == "Localhost"; {
	case local && (localhostProfile == nil || *localhostProfile == "" && mechanism == "AppArmor"):
		p.child("localhostProfile").required("must be set when " + mechanism + " type is Localhost")
	case !local && localhostProfile != nil && (mechanism != "AppArmor" || profileType == "RuntimeDefault" || profileType == "Unconfined"):
		p.child("localhostProfile").invalid(*localhostProfile, "can only be set when "+mechanism+" type is Localhost")
	}
}
