package validation

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func checkPod(root fieldValidator, pod *corev1.Pod) {
	spec := root.child("spec")
	checkPodAnnotations(root.child("metadata", "annotations"), pod.Annotations, &pod.Spec)
	checkPodSpec(spec, &pod.Spec)
	checkEphemeralClaimNames(spec.child("volumes"), pod)
	// An image with leading or trailing spaces is allowed in a template, but not in a Pod.
	checkImageWhitespace(spec.child("containers"), pod.Spec.Containers)
	checkImageWhitespace(spec.child("initContainers"), pod.Spec.InitContainers)
}

// checkEphemeralClaimNames validates the name, <pod>-<volume>, of the PersistentVolumeClaim that each ephemeral volume will
// get. No other volume of the Pod may refer to such a claim.
func checkEphemeralClaimNames(p fieldValidator, pod *corev1.Pod) {
	var generated []string
	for i, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Name != "" && pod.Name != "" {
			generated = append(generated, pod.Name+"-"+volume.Name)
			p.index(i).child("name").invalidForEach(volume.Name, dnsSubdomain(pod.Name+"-"+volume.Name))
		}
	}
	for i, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && slices.Contains(generated, source.ClaimName) {
			p.index(i).child("persistentVolumeClaim", "claimName").invalid(source.ClaimName, "must not reference a PVC that gets created for an ephemeral volume")
		}
	}
}

func checkImageWhitespace(p fieldValidator, containers []corev1.Container) {
	for i := range containers {
		if image := containers[i].Image; image != strings.TrimSpace(image) {
			p.index(i).child("image").invalid(image, "must not have leading or trailing whitespace")
		}
	}
}

func checkNewPod(root fieldValidator, pod *corev1.Pod) {
	checkProfilesMatchAnnotations(root.child("spec"), pod.Annotations, &pod.Spec)
	if len(pod.Spec.EphemeralContainers) > 0 {
		root.child("spec", "ephemeralContainers").forbidden("cannot be set on create")
	}
	if pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0 {
		root.child("spec", "nodeName").forbidden("cannot be set until all schedulingGates have been cleared")
	}
}

func checkPodTemplate(root fieldValidator, template *corev1.PodTemplate) {
	checkTemplate(root.child("template"), &template.Template)
}

// checkTemplate validates a Pod template. Like kube-apiserver, it reports errors under template.labels and template.annotations, without
// "metadata" in the path.
func checkTemplate(p fieldValidator, template *corev1.PodTemplateSpec) {
	p.child("labels").labels(template.Labels)
	p.child("annotations").annotations(template.Annotations)
	checkPodAnnotations(p.child("annotations"), template.Annotations, &template.Spec)
	checkPodSpec(p.child("spec"), &template.Spec)
	checkProfilesMatchAnnotations(p.child("spec"), template.Annotations, &template.Spec)
	if len(template.Spec.EphemeralContainers) > 0 {
		p.child("spec", "ephemeralContainers").forbidden("ephemeral containers not allowed in pod template")
	}
}

func checkPodSpec(p fieldValidator, spec *corev1.PodSpec) {
	// Check the containers against only the valid volumes, so that a mount of an invalid volume is reported as not found.
	mountable := *spec
	mountable.Volumes = checkVolumes(p.child("volumes"), spec.Volumes)
	checkPodClaims(p.child("resourceClaims"), spec.ResourceClaims)
	checkContainers(p, &mountable)
	checkPodResources(p, spec)
	requiredOneOf(p.child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	checkPodSecurity(p, spec)
	checkScheduling(p, spec)
	checkPodNetwork(p, spec)
	p.child("serviceAccountName").optionalFormat(spec.ServiceAccountName, dnsSubdomain)
	if spec.RuntimeClassName != nil {
		p.child("runtimeClassName").checkFormat(*spec.RuntimeClassName, dnsSubdomain)
	}
	if spec.ActiveDeadlineSeconds != nil {
		between(p.child("activeDeadlineSeconds"), *spec.ActiveDeadlineSeconds, 1, math.MaxInt32)
	}
	for i, gate := range spec.ReadinessGates {
		p.child("readinessGates").index(i).child("conditionType").checkFormat(string(gate.ConditionType), qualifiedName)
	}
	checkPodOS(p, spec)
}

func checkPodClaims(p fieldValidator, claims []corev1.PodResourceClaim) {
	var names seenValues[string]
	for i, claim := range claims {
		at := p.index(i)
		if at.child("name").requiredFormat(claim.Name, dnsLabel); claim.Name != "" && names.seenBefore(claim.Name) {
			at.child("name").duplicate(claim.Name)
		}
		at.child("resourceClaimName").nilOrFormat(claim.ResourceClaimName, dnsSubdomain)
		at.child("resourceClaimTemplateName").nilOrFormat(claim.ResourceClaimTemplateName, dnsSubdomain)
		switch countSet(claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil) {
		case 0:
			at.invalid(claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")
		case 2:
			at.invalid(claim, "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified")
		}
	}
}

func checkPodNetwork(p fieldValidator, spec *corev1.PodSpec) {
	requiredOneOf(p.child("dnsPolicy"), spec.DNSPolicy,
		corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	switch {
	case spec.DNSPolicy != corev1.DNSNone:
	case spec.DNSConfig == nil:
		p.child("dnsConfig").required("must provide `dnsConfig` when `dnsPolicy` is None")
	case len(spec.DNSConfig.Nameservers) == 0:
		p.child("dnsConfig", "nameservers").required("must provide at least one DNS nameserver when `dnsPolicy` is None")
	}
	if spec.DNSConfig != nil {
		checkDNSConfig(p.child("dnsConfig"), spec.DNSConfig)
	}
	p.child("hostname").optionalFormat(spec.Hostname, dnsLabel)
	p.child("subdomain").optionalFormat(spec.Subdomain, dnsLabel)
	for i, alias := range spec.HostAliases {
		at := p.child("hostAliases").index(i)
		at.child("ip").ip(alias.IP)
		for j, hostname := range alias.Hostnames {
			at.child("hostnames").index(j).checkFormat(hostname, dnsSubdomain)
		}
	}
}

func checkDNSConfig(p fieldValidator, config *corev1.PodDNSConfig) {
	if len(config.Nameservers) > 3 {
		p.child("nameservers").invalid(config.Nameservers, "must not have more than 3 nameservers")
	}
	for i, server := range config.Nameservers {
		p.child("nameservers").index(i).ip(server)
	}
	if len(config.Searches) > 32 {
		p.child("searches").invalid(config.Searches, "must not have more than 32 search paths")
	}
	if len(strings.Join(config.Searches, " ")) > 2048 {
		p.child("searches").invalid(config.Searches, "must not have more than 2048 characters (including spaces) in the search list")
	}
	for i, search := range config.Searches {
		if search != "." {
			p.child("searches").index(i).checkFormat(strings.TrimSuffix(search, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		if option.Name == "" {
			p.child("options").index(i).required("must not be empty")
		}
	}
}
