package validation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func checkPodStatus(root fieldValidator, pod, old *corev1.Pod) {
	p, status := root.child("status"), &pod.Status
	checkImmutableAnnotations(root.child("metadata", "annotations"), pod.Annotations, old.Annotations)
	checkPodAnnotations(root.child("metadata", "annotations"), pod.Annotations, &pod.Spec)
	for i, condition := range status.Conditions {
		p.child("conditions").index(i).child("Type").checkFormat(string(condition.Type), qualifiedName)
		nonNegative(p.child("conditions").index(i).child("observedGeneration"), condition.ObservedGeneration)
	}
	p.child("nominatedNodeName").optionalFormat(status.NominatedNodeName, dnsSubdomain)
	nonNegative(p.child("observedGeneration"), status.ObservedGeneration)
	if old.Status.QOSClass != "" && status.QOSClass != "" {
		p.child("qosClass").immutable(status.QOSClass, old.Status.QOSClass)
	}
	checkPodAddresses(p, status)
	checkPodClaimStatuses(p.child("resourceClaimStatuses"), pod)

	// A status update may move a container out of the terminated state only if its restart policy would restart it.
	restarts := func(state *corev1.ContainerStateTerminated) bool {
		policy := pod.Spec.RestartPolicy
		return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && state.ExitCode != 0
	}
	checkContainerStatuses(p.child("containerStatuses"), status.ContainerStatuses, old.Status.ContainerStatuses,
		func(_ string, state *corev1.ContainerStateTerminated) bool { return restarts(state) })
	checkContainerStatuses(p.child("initContainerStatuses"), status.InitContainerStatuses, old.Status.InitContainerStatuses,
		func(name string, state *corev1.ContainerStateTerminated) bool {
			return restarts(state) || slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name && c.RestartPolicy != nil })
		})
	checkContainerStatuses(p.child("ephemeralContainerStatuses"), status.EphemeralContainerStatuses, old.Status.EphemeralContainerStatuses,
		func(string, *corev1.ContainerStateTerminated) bool { return false })
}

func checkPodAddresses(p fieldValidator, status *corev1.PodStatus) {
	var own, hosts []string
	for i, address := range status.PodIPs {
		p.child("podIPs").index(i).ip(address.IP)
		own = append(own, address.IP)
	}
	for i, address := range status.HostIPs {
		p.child("hostIPs").index(i).ip(address.IP)
		hosts = append(hosts, address.IP)
	}
	p.child("podIPs").onePerIPFamily(own)
	p.child("hostIPs").onePerIPFamily(hosts)
	if len(hosts) > 0 && hosts[0] != status.HostIP {
		p.child("hostIPs").index(0).child("ip").invalid(hosts[0], "must be equal to `hostIP`")
	}
}

func checkPodClaimStatuses(p fieldValidator, pod *corev1.Pod) {
	var names seenValues[string]
	for i, claim := range pod.Status.ResourceClaimStatuses {
		if !slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == claim.Name }) {
			p.index(i).child("name").invalid(claim.Name, "must match the name of an entry in `spec.resourceClaims`")
		}
		names.checkUnique(p.index(i).child("name"), claim.Name)
		// kube-apiserver reports an invalid resourceClaimName under the field "name".
		p.index(i).child("name").nilOrFormat(claim.ResourceClaimName, dnsSubdomain)
	}
}

func checkContainerStatuses(p fieldValidator, statuses, old []corev1.ContainerStatus, restarts func(name string, state *corev1.ContainerStateTerminated) bool) {
	for i := range statuses {
		status := &statuses[i]
		for _, before := range old {
			if ended := before.State.Terminated; before.Name == status.Name && ended != nil && status.State.Terminated == nil && !restarts(status.Name, ended) {
				p.index(i).child("state").forbidden("may not be transitioned to non-terminated state")
			}
		}
		if status.User == nil || status.User.Linux == nil {
			continue
		}
		at, user := p.index(i).child("user", "linux"), status.User.Linux
		at.child("uid").userID(&user.UID)
		at.child("gid").userID(&user.GID)
		for j := range user.SupplementalGroups {
			at.child("supplementalGroups").index(j).userID(&user.SupplementalGroups[j])
		}
	}
}
