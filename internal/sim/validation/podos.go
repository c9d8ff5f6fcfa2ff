package validation

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func checkPodOS(p fieldValidator, spec *corev1.PodSpec) {
	checkHostProcess(p, spec)
	switch {
	case spec.OS == nil:
	case spec.OS.Name == "":
		p.child("os", "name").required("")
	case spec.OS.Name == corev1.Linux:
		const detail = "windows options cannot be set for a linux pod"
		p.child("securityContext").forbidIfSet(detail, optionalField{"windowsOptions", spec.SecurityContext != nil && spec.SecurityContext.WindowsOptions != nil})
		forEachSecurityContext(p, spec, func(at fieldValidator, context *corev1.SecurityContext) {
			at.forbidIfSet(detail, optionalField{"windowsOptions", context.WindowsOptions != nil})
		})
	case spec.OS.Name == corev1.Windows:
		checkWindowsPod(p, spec)
	default:
		oneOf(p.child("os"), spec.OS.Name, corev1.Linux, corev1.Windows)
	}
}

func checkWindowsPod(p fieldValidator, spec *corev1.PodSpec) {
	const detail = "cannot be set for a windows pod"
	p.forbidIfSet(detail, optionalField{"hostUsers", spec.HostUsers != nil}, optionalField{"hostPID", spec.HostPID}, optionalField{"hostIPC", spec.HostIPC},
		optionalField{"shareProcessNamespace", spec.ShareProcessNamespace != nil}, optionalField{"resources", spec.Resources != nil})
	if c := spec.SecurityContext; c != nil {
		p.child("securityContext").forbidIfSet(detail,
			optionalField{"appArmorProfile", c.AppArmorProfile != nil}, optionalField{"seLinuxOptions", c.SELinuxOptions != nil},
			optionalField{"seccompProfile", c.SeccompProfile != nil}, optionalField{"fsGroup", c.FSGroup != nil},
			optionalField{"fsGroupChangePolicy", c.FSGroupChangePolicy != nil}, optionalField{"sysctls", len(c.Sysctls) > 0},
			optionalField{"runAsUser", c.RunAsUser != nil}, optionalField{"runAsGroup", c.RunAsGroup != nil},
			optionalField{"supplementalGroups", len(c.SupplementalGroups) > 0}, optionalField{"supplementalGroupsPolicy", c.SupplementalGroupsPolicy != nil},
			optionalField{"seLinuxChangePolicy", c.SELinuxChangePolicy != nil})
	}
	forEachSecurityContext(p, spec, func(at fieldValidator, c *corev1.SecurityContext) {
		at.forbidIfSet(detail,
			optionalField{"appArmorProfile", c.AppArmorProfile != nil}, optionalField{"seLinuxOptions", c.SELinuxOptions != nil},
			optionalField{"seccompProfile", c.SeccompProfile != nil}, optionalField{"capabilities", c.Capabilities != nil},
			optionalField{"readOnlyRootFilesystem", c.ReadOnlyRootFilesystem != nil}, optionalField{"privileged", c.Privileged != nil},
			optionalField{"allowPrivilegeEscalation", c.AllowPrivilegeEscalation != nil}, optionalField{"procMount", c.ProcMount != nil},
			optionalField{"runAsUser", c.RunAsUser != nil}, optionalField{"runAsGroup", c.RunAsGroup != nil})
	})
}

// checkHostProcess requires that either all of a Pod's containers are Windows HostProcess containers, or none is.
func checkHostProcess(p fieldValidator, spec *corev1.PodSpec) {
	var ofPod *bool
	if spec.SecurityContext != nil && spec.SecurityContext.WindowsOptions != nil {
		ofPod = spec.SecurityContext.WindowsOptions.HostProcess
	}
	var some, others bool
	forEachContainer(p, spec, func(at fieldValidator, container *corev1.Container) {
		var own *bool
		if container.SecurityContext != nil && container.SecurityContext.WindowsOptions != nil {
			own = container.SecurityContext.WindowsOptions.HostProcess
		}
		if own != nil && ofPod != nil && *own != *ofPod {
			at.child("securityContext", "windowsOptions", "hostProcess").invalid(*own, "pod hostProcess value must be identical if both are specified")
		}
		hostProcess := ptr.Deref(cmp.Or(own, ofPod), false)
		some, others = some || hostProcess, others || !hostProcess
	})
	if some && others {
		p.invalid("", "If pod contains any hostProcess containers then all containers must be HostProcess containers")
	}
	if some && !spec.HostNetwork {
		p.child("hostNetwork").invalid(false, "hostNetwork must be true if pod contains any hostProcess containers")
	}
}

func checkWindowsOptions(p fieldValidator, options *corev1.WindowsSecurityContextOptions) {
	if options == nil {
		return
	}
	p.child("gmsaCredentialSpecName").nilOrFormat(options.GMSACredentialSpecName, dnsSubdomain)
	if spec := options.GMSACredentialSpec; spec != nil && (*spec == "" || len(*spec) > 64<<10) {
		p.child("gmsaCredentialSpec").invalid(*spec, "gmsaCredentialSpec cannot be an empty string, or larger than 64 KiB")
	}
	p.child("runAsUserName").nilOrFormat(options.RunAsUserName, windowsUserName)
}

var (
	netBIOSName   = regexp.MustCompile(`^[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}$`)
	windowsDomain = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(\.[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?)*$`)
)

// windowsUserName validates a runAsUserName: "user" or "domain\user".
func windowsUserName(name string) []string {
	domain, user, qualified := strings.Cut(name, `\`)
	if !qualified {
		domain, user = "", name
	}
	switch {
	case strings.ContainsFunc(name, unicode.IsControl):
		return []string{"runAsUserName cannot contain control characters"}
	case len(domain) >= 256 || domain != "" && !netBIOSName.MatchString(domain) && !windowsDomain.MatchString(domain):
		return []string{"runAsUserName's Domain doesn't match the NetBios nor the DNS format"}
	case strings.Trim(user, ". ") == "" || len(user) > 104 || strings.ContainsAny(user, `"/\:;|=,+*?<>@[]`):
		return []string{`runAsUserName's User must have 1 to 104 characters, not only periods or spaces, and none of "/\:;|=,+*?<>@[]`}
	}
	return nil
}

func forEachContainer(p fieldValidator, spec *corev1.PodSpec, visit func(fieldValidator, *corev1.Container)) {
	for i := range spec.InitContainers {
		visit(p.child("initContainers").index(i), &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		visit(p.child("containers").index(i), &spec.Containers[i])
	}
	for i := range spec.EphemeralContainers {
		visit(p.child("ephemeralContainers").index(i), (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
}

func forEachSecurityContext(p fieldValidator, spec *corev1.PodSpec, visit func(fieldValidator, *corev1.SecurityContext)) {
	forEachContainer(p, spec, func(at fieldValidator, container *corev1.Container) {
		if container.SecurityContext != nil {
			visit(at.child("securityContext"), container.SecurityContext)
		}
	})
}
