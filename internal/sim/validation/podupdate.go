package validation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"
)

const podUpdateForbiddenMessage = "pod updates may not change fields other than `spec.containers[*].image`," +
	"`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations)," +
	"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)\n"

func checkPodUpdate(root fieldValidator, pod, old *corev1.Pod) {
	checkTokensHaveAccount(root.child("spec", "volumes"), &pod.Spec)
	checkImmutableAnnotations(root.child("metadata", "annotations"), pod.Annotations, old.Annotations)
	p := root.child("spec")
	if !checkSameContainerCount(p.child("containers"), pod.Spec.Containers, old.Spec.Containers) ||
		!checkSameContainerCount(p.child("initContainers"), pod.Spec.InitContainers, old.Spec.InitContainers) {
		return
	}
	checkDeadlineOnlyShrinks(p.child("activeDeadlineSeconds"), pod.Spec.ActiveDeadlineSeconds, old.Spec.ActiveDeadlineSeconds)
	checkTolerationsOnlyGrow(p.child("tolerations"), pod.Spec.Tolerations, old.Spec.Tolerations)
	for i, gate := range pod.Spec.SchedulingGates {
		if !slices.Contains(old.Spec.SchedulingGates, gate) {
			p.child("schedulingGates").index(i).child("name").
				forbidden(fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
		}
	}
	if len(old.Spec.SchedulingGates) > 0 {
		checkNodeSelectorOnlyGrows(p.child("nodeSelector"), pod.Spec.NodeSelector, old.Spec.NodeSelector)
		checkNodeTermsOnlyNarrow(p.child("affinity", "nodeAffinity", requiredTerms, "nodeSelectorTerms"), nodeTerms(&pod.Spec), nodeTerms(&old.Spec))
	}
	if rest := withMutableFieldsOf(&old.Spec, &pod.Spec); differs(rest, &old.Spec) {
		p.forbidden(podUpdateForbiddenMessage + diff.Diff(&old.Spec, rest))
	}
}

// checkTokensHaveAccount requires serviceAccountName in a Pod that projects a ServiceAccount token. Only updates are
// checked, because admission gives every new Pod a ServiceAccount.
func checkTokensHaveAccount(p fieldValidator, spec *corev1.PodSpec) {
	for i, volume := range spec.Volumes {
		if volume.Projected == nil || spec.ServiceAccountName != "" {
			continue
		}
		for j, source := range volume.Projected.Sources {
			p.index(i).child("projected", "sources").index(j).
				forbidIfSet("must not be specified when serviceAccountName is not set", optionalField{"serviceAccountToken", source.ServiceAccountToken != nil})
		}
	}
}

func checkSameContainerCount(p fieldValidator, containers, old []corev1.Container) bool {
	if len(containers) != len(old) {
		p.forbidden("pod updates may not add or remove containers")
	}
	return len(containers) == len(old)
}

func checkDeadlineOnlyShrinks(p fieldValidator, deadline, old *int64) {
	switch {
	case old == nil:
	case deadline == nil:
		p.invalid(deadline, "must not update from a positive integer to nil value")
	case *deadline > *old:
		p.invalid(*deadline, "must be less than or equal to previous value")
	}
}

func checkTolerationsOnlyGrow(p fieldValidator, tolerations, old []corev1.Toleration) {
	for _, before := range old {
		if !slices.ContainsFunc(tolerations, func(updated corev1.Toleration) bool { return updated.MatchToleration(&before) }) {
			p.forbidden("existing toleration can not be modified except its tolerationSeconds")
			return
		}
	}
}

func checkNodeSelectorOnlyGrows(p fieldValidator, selector, old map[string]string) {
	for key, before := range old {
		if updated, ok := selector[key]; !ok || updated != before {
			p.invalid(selector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			return
		}
	}
}

func nodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return ptr.Deref(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

func checkNodeTermsOnlyNarrow(p fieldValidator, terms, old []corev1.NodeSelectorTerm) {
	if len(old) > 0 && len(terms) != len(old) {
		p.invalid(terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
		return
	}
	extends := func(updated, before []corev1.NodeSelectorRequirement) bool {
		return len(updated) >= len(before) && !differs(updated[:len(before)], before)
	}
	for i, before := range old {
		if !extends(terms[i].MatchExpressions, before.MatchExpressions) || !extends(terms[i].MatchFields, before.MatchFields) {
			p.index(i).invalid(terms[i], "only additions are allowed (no mutations or deletions)")
		}
	}
}

// withMutableFieldsOf returns a copy of spec in which the mutable fields, such as images, have their values from old. Any
// remaining difference from old is then a forbidden change.
func withMutableFieldsOf(old, spec *corev1.PodSpec) *corev1.PodSpec {
	rest := spec.DeepCopy()
	for i := range rest.Containers {
		rest.Containers[i].Image = old.Containers[i].Image
	}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image = old.InitContainers[i].Image
	}
	rest.ActiveDeadlineSeconds, rest.Tolerations, rest.SchedulingGates = old.ActiveDeadlineSeconds, old.Tolerations, old.SchedulingGates
	if ptr.Deref(old.TerminationGracePeriodSeconds, 0) < 0 && ptr.Deref(rest.TerminationGracePeriodSeconds, 0) == 1 {
		rest.TerminationGracePeriodSeconds = old.TerminationGracePeriodSeconds
	}
	if len(old.SchedulingGates) > 0 {
		rest.NodeSelector = old.NodeSelector
		if differs(ptr.Deref(rest.Affinity, corev1.Affinity{}).NodeAffinity, ptr.Deref(old.Affinity, corev1.Affinity{}).NodeAffinity) {
			rest.Affinity = withNodeAffinityOf(old.Affinity, rest.Affinity)
		}
	}
	return rest
}

func withNodeAffinityOf(old, affinity *corev1.Affinity) *corev1.Affinity {
	result := ptr.Deref(affinity, corev1.Affinity{})
	result.NodeAffinity = ptr.Deref(old, corev1.Affinity{}).NodeAffinity
	if old == nil && result == (corev1.Affinity{}) {
		return nil
	}
	return &result
}

func checkEphemeralUpdate(root fieldValidator, pod, old *corev1.Pod) {
	checkPod(root, pod)
	p := root.child("spec", "ephemeralContainers")
	for _, before := range old.Spec.EphemeralContainers {
		i := slices.IndexFunc(pod.Spec.EphemeralContainers, func(updated corev1.EphemeralContainer) bool { return updated.Name == before.Name })
		if i < 0 {
			p.forbidden(fmt.Sprintf("existing ephemeral containers %q may not be removed\n", before.Name))
		} else if differs(pod.Spec.EphemeralContainers[i], before) {
			p.forbidden(fmt.Sprintf("existing ephemeral containers %q may not be changed\n", before.Name))
		}
	}
}
