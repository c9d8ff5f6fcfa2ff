package scc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

// provider applies one OpenShift SecurityContextConstraints object to the Pods of one namespace. If that object gives no ID range or
// SELinux level, the namespace's is used. The name "provider" comes from OpenShift's code.
type provider struct {
	constraint
	namespace namespaceRanges
}

// uids returns the allowed user IDs, or nil if any is allowed.
func (r provider) uids() *idRange {
	switch s := r.User; {
	case s.Type == mustRunAs && s.UID != nil:
		return &idRange{*s.UID, *s.UID}
	case s.Type != mustRunAsRange:
		return nil
	case s.MinUID != nil && s.MaxUID != nil:
		return &idRange{*s.MinUID, *s.MaxUID}
	}
	return &r.namespace.uids
}

// fsGroups returns the allowed fsGroup ranges, or nil if any is allowed. If the constraint lists no ranges, only the first group ID of
// the namespace's range is allowed.
func (r provider) fsGroups() []idRange {
	switch {
	case r.FSGroup.Type != mustRunAs:
		return nil
	case len(r.FSGroup.Ranges) > 0:
		return r.FSGroup.Ranges
	}
	return []idRange{{r.namespace.groups.Min, r.namespace.groups.Min}}
}

func (r provider) seLinux() *corev1.SELinuxOptions {
	if r.SELinux.Type != mustRunAs {
		return nil
	}
	options := ptr.Deref(r.SELinux.Options, corev1.SELinuxOptions{})
	options.Level = cmp.Or(options.Level, r.namespace.seLinuxLevel)
	return &options
}

func (r provider) applyDefaults(pod *corev1.Pod) {
	podContext := podspec.Ensure(&pod.Spec.SecurityContext)
	if groups := r.fsGroups(); groups != nil {
		podspec.Default(&podContext.FSGroup, groups[0].Min)
	}
	podContext.SELinuxOptions = cmp.Or(podContext.SELinuxOptions, r.seLinux())
	if podContext.SeccompProfile == nil && slices.Contains(r.Seccomp, "runtime/default") {
		podContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "seccomp.security.alpha.kubernetes.io/pod", "runtime/default")
	}
	for _, container := range podspec.Containers(&pod.Spec) {
		containerContext := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		if r.applyContainerDefaults(&containerContext, podContext); containerContext != (corev1.SecurityContext{}) {
			container.SecurityContext = &containerContext
		}
	}
}

func (r provider) applyContainerDefaults(containerContext *corev1.SecurityContext, podContext *corev1.PodSecurityContext) {
	if uids := r.uids(); uids != nil && podContext.RunAsUser == nil {
		podspec.Default(&containerContext.RunAsUser, uids.Min)
	}
	uid := cmp.Or(containerContext.RunAsUser, podContext.RunAsUser)
	if podContext.RunAsNonRoot == nil && (ptr.Deref(uid, 0) > 0 || uid == nil && r.User.Type == mustRunAsNonRoot) {
		podspec.Default(&containerContext.RunAsNonRoot, true)
	}
	if !ptr.Deref(r.Escalation, true) {
		podspec.Default(&containerContext.AllowPrivilegeEscalation, false)
	}
	given := ptr.Deref(containerContext.Capabilities, corev1.Capabilities{})
	added := slices.DeleteFunc(slices.Clone(r.Added), func(c corev1.Capability) bool { return slices.Contains(given.Drop, c) })
	if merged := (corev1.Capabilities{Add: union(given.Add, added), Drop: union(given.Drop, r.Dropped)}); len(merged.Add) > len(given.Add) || len(merged.Drop) > len(given.Drop) {
		containerContext.Capabilities = &merged
	}
}

func union(a, b []corev1.Capability) []corev1.Capability {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// violations lists what the SecurityContextConstraints object forbids in a Pod. The caller must already have applied that object's defaults
// to the Pod.
func (r provider) violations(pod *corev1.Pod) (found []string) {
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	allowed := map[string]bool{"hostNetwork": r.HostNetwork, "hostPID": r.HostPID, "hostIPC": r.HostIPC}
	for _, field := range podspec.HostNamespaces(&pod.Spec) {
		if !allowed[field] {
			add("%s is not allowed", field)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if kind := volumeKind(volume); !r.allowsVolume(kind) {
			add("volume %s: %s is not allowed", volume.Name, kind)
		}
	}
	podContext := pod.Spec.SecurityContext
	if groups := r.fsGroups(); groups != nil && !slices.ContainsFunc(groups, func(g idRange) bool { return g.contains(*podContext.FSGroup) }) {
		add("fsGroup %d is not an allowed group", *podContext.FSGroup)
	}
	found = append(found, r.profileViolations(podContext.SeccompProfile, podContext.SELinuxOptions)...)
	for _, container := range podspec.Containers(&pod.Spec) {
		for _, violation := range r.containerViolations(container, podContext) {
			add("container %s: %s", container.Name, violation)
		}
	}
	return found
}

func (r provider) containerViolations(container *corev1.Container, podContext *corev1.PodSecurityContext) (found []string) {
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	containerContext := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
	if podspec.Privileged(container) && !r.Privileged {
		add("privileged is not allowed")
	}
	if ptr.Deref(containerContext.AllowPrivilegeEscalation, false) && !ptr.Deref(r.Escalation, true) {
		add("allowPrivilegeEscalation is not allowed")
	}
	if ports := podspec.HostPorts(container); len(ports) > 0 && !r.HostPorts {
		add("hostPort %d is not allowed", ports[0])
	}
	for _, capability := range podspec.AddedCapabilities(container) {
		if allowed := slices.Concat(r.Allowed, r.Added); !slices.Contains(allowed, capability) && !slices.Contains(allowed, wildcard) {
			add("capability %s may not be added", capability)
		}
	}
	uid, nonRoot := cmp.Or(containerContext.RunAsUser, podContext.RunAsUser), cmp.Or(containerContext.RunAsNonRoot, podContext.RunAsNonRoot)
	if uids := r.uids(); uids != nil && !uids.contains(*uid) {
		add("runAsUser %d is outside the range %s", *uid, uids)
	}
	if r.User.Type == mustRunAsNonRoot && (ptr.Deref(uid, 1) == 0 || !ptr.Deref(nonRoot, true)) {
		add("running as root is not allowed")
	}
	return append(found, r.profileViolations(containerContext.SeccompProfile, containerContext.SELinuxOptions)...)
}

func (r provider) profileViolations(seccomp *corev1.SeccompProfile, seLinux *corev1.SELinuxOptions) (found []string) {
	if seccomp != nil {
		name := map[corev1.SeccompProfileType]string{
			corev1.SeccompProfileTypeRuntimeDefault: "runtime/default",
			corev1.SeccompProfileTypeUnconfined:     "unconfined",
			corev1.SeccompProfileTypeLocalhost:      "localhost/" + ptr.Deref(seccomp.LocalhostProfile, ""),
		}[seccomp.Type]
		if !slices.Contains(r.Seccomp, name) && !slices.Contains(r.Seccomp, wildcard) {
			found = append(found, "seccomp profile "+name+" is not allowed")
		}
	}
	if want := r.seLinux(); want != nil && seLinux != nil && *seLinux != *want {
		found = append(found, "seLinuxOptions must have just the level "+want.Level)
	}
	return found
}

// volumeKind returns the name under which a SecurityContextConstraints object allows this type of volume, such as "hostPath". It is the
// JSON name of the volume's source field.
func volumeKind(volume corev1.Volume) string {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&volume.VolumeSource) // A built-in type always converts.
	if kinds := slices.Sorted(maps.Keys(fields)); len(kinds) > 0 {
		return kinds[0]
	}
	return "emptyDir"
}
