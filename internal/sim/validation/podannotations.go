package validation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const appArmorPrefix = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix

func checkPodAnnotations(p fieldValidator, annotations map[string]string, spec *corev1.PodSpec) {
	for _, key := range sortedKeys(annotations) {
		value := annotations[key]
		container, appArmor := strings.CutPrefix(key, appArmorPrefix)
		switch {
		case key == corev1.PodDeletionCost && !isPlainInt32(value):
			p.key(key).invalid(value, "must be a 32bit integer")
		case key == corev1.MirrorPodAnnotationKey && spec.NodeName == "":
			p.key(key).invalid(value, "must set spec.nodeName if mirror pod annotation is set")
		case key == corev1.SeccompPodAnnotationKey, strings.HasPrefix(key, corev1.SeccompContainerAnnotationKeyPrefix):
			if !isProfileName(value) && value != corev1.DeprecatedSeccompProfileDockerDefault {
				p.child(key).invalid(value, "must be a valid seccomp profile")
			} else if file, local := strings.CutPrefix(value, "localhost/"); local {
				p.child(key).checkFormat(file, relativePath)
			}
		case appArmor:
			isNamed := func(c corev1.EphemeralContainer) bool { return c.Name == container }
			if !hasContainer(spec, container) && !slices.ContainsFunc(spec.EphemeralContainers, isNamed) {
				p.key(key).invalid(container, "container not found")
			}
			if value != "" && !isProfileName(value) {
				p.key(key).invalid(value, fmt.Sprintf("invalid AppArmor profile name: %q", value))
			}
		}
	}
}

// checkProfilesMatchAnnotations refuses a securityContext whose seccomp or AppArmor profile disagrees with the deprecated
// annotation for that profile.
func checkProfilesMatchAnnotations(p fieldValidator, annotations map[string]string, spec *corev1.PodSpec) {
	if len(annotations) == 0 {
		return
	}
	seccomp := func(at fieldValidator, key string, profile *corev1.SeccompProfile) {
		if name, ok := annotations[key]; ok && profile != nil {
			if name == corev1.DeprecatedSeccompProfileDockerDefault {
				name = corev1.SeccompProfileRuntimeDefault
			}
			checkSameProfile(at.child("securityContext", "seccompProfile"), name, string(profile.Type), profile.LocalhostProfile)
		}
	}
	ofPod := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	seccomp(p, corev1.SeccompPodAnnotationKey, ofPod.SeccompProfile)
	forEachContainer(p, spec, func(at fieldValidator, container *corev1.Container) {
		own := ptr.Deref(container.SecurityContext, corev1.SecurityContext{})
		seccomp(at, corev1.SeccompContainerAnnotationKeyPrefix+container.Name, own.SeccompProfile)
		name, ok := annotations[appArmorPrefix+container.Name]
		if profile := cmp.Or(own.AppArmorProfile, ofPod.AppArmorProfile); ok && profile != nil && (spec.OS == nil || spec.OS.Name != corev1.Windows) {
			checkSameProfile(at.child("securityContext", "appArmorProfile"), name, string(profile.Type), profile.LocalhostProfile)
		}
	})
}

func checkSameProfile(p fieldValidator, annotation, profileType string, localhostProfile *string) {
	const detail = "the annotation and the field must match"
	local, isLocal := strings.CutPrefix(annotation, "localhost/")
	switch {
	case profileType == "Unconfined" && annotation != "unconfined", profileType == "RuntimeDefault" && annotation != "runtime/default",
		profileType == "Localhost" && !isLocal:
		p.child("type").forbidden(detail)
	case profileType == "Localhost" && !ptr.Equal(localhostProfile, &local):
		p.child("localhostProfile").forbidden(detail)
	}
}

func isProfileName(name string) bool {
	return name == "runtime/default" || name == "unconfined" || strings.HasPrefix(name, "localhost/")
}

// checkImmutableAnnotations forbids changes to the annotations that the kubelet reads only once.
func checkImmutableAnnotations(p fieldValidator, annotations, old map[string]string) {
	check := func(key, action string) {
		if strings.HasPrefix(key, appArmorPrefix) {
			p.key(key).forbidden("may not " + action + " AppArmor annotations")
		} else if key == corev1.MirrorPodAnnotationKey {
			p.key(key).forbidden("may not " + action + " mirror pod annotation")
		}
	}
	for _, key := range sortedKeys(old) {
		if value, kept := annotations[key]; !kept || value != old[key] {
			check(key, "remove or update")
		}
	}
	for _, key := range sortedKeys(annotations) {
		if _, had := old[key]; !had {
			check(key, "add")
		}
	}
}
