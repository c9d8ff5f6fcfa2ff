package kubecontrollers

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

func claimName(template *corev1.PersistentVolumeClaim, pod *corev1.Pod) string {
	return template.Name + "-" + pod.Name
}

// ensureClaims creates the PersistentVolumeClaims that a new Pod lacks. It puts a volume for each claim template at the
// front of the Pod's volumes.
func (s *statefulSetSync) ensureClaims(pod *corev1.Pod) error {
	var volumes []corev1.Volume
	for _, template := range s.set.Spec.VolumeClaimTemplates {
		if err := s.ensureClaim(&template, pod); err != nil {
			return err
		}
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(&template, pod)}
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == template.Name })
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
	return nil
}

func (s *statefulSetSync) ensureClaim(template *corev1.PersistentVolumeClaim, pod *corev1.Pod) error {
	name := claimName(template, pod)
	if claim, ok := getObject[*corev1.PersistentVolumeClaim](s.writer, claimKind, pod.Namespace, name); ok {
		if isDeleting(claim) || slices.ContainsFunc(claim.OwnerReferences, refersTo("Pod", pod.Name)) {
			return fmt.Errorf("claim %s is on its way out, and Pod %s must wait for a new one", name, pod.Name)
		}
		return nil
	}
	claim := template.DeepCopy()
	claim.Namespace, claim.Name = pod.Namespace, name
	claim.Labels = labels.Merge(claim.Labels, s.set.Spec.Selector.MatchLabels)
	_, err := s.writer.Create(claim, fmt.Sprintf("Pod %s needs it for volumeClaimTemplate %s", pod.Name, template.Name))
	return err
}

func refersTo(kind, name string) func(metav1.OwnerReference) bool {
	return func(ref metav1.OwnerReference) bool { return ref.Kind == kind && ref.Name == name }
}

// applyRetention implements persistentVolumeClaimRetentionPolicy. It makes the StatefulSet, the Pod or neither the owner of the Pod's
// claims, so that the garbage collector deletes them at the right time. It adds no owner to a claim that something else controls.
func (s *statefulSetSync) applyRetention(pod *corev1.Pod, ordinal int) error {
	ours := func(ref metav1.OwnerReference) bool {
		return refersTo("Pod", pod.Name)(ref) || refersTo("StatefulSet", s.set.Name)(ref)
	}
	controls := func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }
	for _, template := range s.set.Spec.VolumeClaimTemplates {
		claim, ok := getObject[*corev1.PersistentVolumeClaim](s.writer, claimKind, pod.Namespace, claimName(&template, pod))
		if !ok {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(claim.OwnerReferences), ours)
		var wanted []metav1.OwnerReference
		if !slices.ContainsFunc(others, controls) {
			wanted = s.claimOwner(pod, ordinal)
		}
		if slices.EqualFunc(slicesx.Filter(claim.OwnerReferences, ours), wanted, sameOwner) {
			continue
		}
		_, err := updateObject(s.writer, claim, "its owner follows persistentVolumeClaimRetentionPolicy", func(claim *corev1.PersistentVolumeClaim) {
			claim.OwnerReferences = append(others, wanted...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *statefulSetSync) claimOwner(pod *corev1.Pod, ordinal int) []metav1.OwnerReference {
	switch policy := s.set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case policy == nil:
	case policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && !s.wantsOrdinal(ordinal):
		return controllerRef(pod)
	case policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		return controllerRef(s.set)
	}
	return nil
}
