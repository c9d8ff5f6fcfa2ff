package validation

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func checkStatefulSet(root fieldValidator, set *appsv1.StatefulSet) {
	p, spec := root.child("spec"), &set.Spec
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		p.child("podManagementPolicy").invalid(policy, "must be 'OrderedReady' or 'Parallel'")
	}
	checkStatefulSetStrategy(p.child("updateStrategy"), spec.UpdateStrategy)
	if policy := spec.PersistentVolumeClaimRetentionPolicy; policy != nil {
		at := p.child("persistentVolumeClaimRetentionPolicy")
		oneOf(at.child("whenDeleted"), policy.WhenDeleted, "Retain", "Delete")
		oneOf(at.child("whenScaled"), policy.WhenScaled, "Retain", "Delete")
	}
	nilOrNonNegative(p.child("replicas"), spec.Replicas)
	nonNegative(p.child("minReadySeconds"), spec.MinReadySeconds)
	if spec.Ordinals != nil {
		nonNegative(p.child("ordinals", "start"), spec.Ordinals.Start)
	}
	if checkSelector(p, "statefulset", spec.Selector, &spec.Template) {
		checkLongRunningTemplate(p.child("template"), "StatefulSet", templateWithClaims(spec))
	}
}

// templateWithClaims returns the Pod template with a volume for each volumeClaimTemplate, so that a container may mount those volumes.
func templateWithClaims(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template := spec.Template
	template.Spec.Volumes = nil
	for _, claim := range spec.VolumeClaimTemplates {
		if findVolume(template.Spec.Volumes, claim.Name) == nil {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
		}
	}
	claimed := slices.Clip(template.Spec.Volumes)
	for _, volume := range spec.Template.Spec.Volumes {
		if findVolume(claimed, volume.Name) == nil {
			template.Spec.Volumes = append(template.Spec.Volumes, volume)
		}
	}
	return &template
}

func checkStatefulSetStrategy(p fieldValidator, strategy appsv1.StatefulSetUpdateStrategy) {
	switch rolling := strategy.RollingUpdate; strategy.Type {
	case appsv1.OnDeleteStatefulSetStrategyType:
		if rolling != nil {
			p.child("rollingUpdate").invalid(rolling, "only allowed for updateStrategy 'RollingUpdate'")
		}
	case appsv1.RollingUpdateStatefulSetStrategyType:
		if rolling != nil {
			nilOrNonNegative(p.child("rollingUpdate", "partition"), rolling.Partition)
		}
	default:
		p.invalid(strategy, "must be 'RollingUpdate' or 'OnDelete'")
	}
}

func checkNewStatefulSet(root fieldValidator, set *appsv1.StatefulSet) {
	root.child("spec", "serviceName").optionalFormat(set.Spec.ServiceName, dnsLabel)
	for i := range set.Spec.VolumeClaimTemplates {
		checkClaimSpec(root.child("spec", "volumeClaimTemplates").index(i).child("spec"), &set.Spec.VolumeClaimTemplates[i].Spec)
	}
}

func checkStatefulSetUpdate(root fieldValidator, set, old *appsv1.StatefulSet) {
	updated, before := &set.Spec, &old.Spec
	if updated.ServiceName != before.ServiceName || updated.PodManagementPolicy != before.PodManagementPolicy ||
		differs(updated.Selector, before.Selector) || !slices.EqualFunc(updated.VolumeClaimTemplates, before.VolumeClaimTemplates, sameClaimTemplate) {
		root.child("spec").forbidden("updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', " +
			"'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
	}
}

// sameClaimTemplate compares two claim templates. It ignores apiVersion and kind, which protobuf does not carry.
func sameClaimTemplate(a, b corev1.PersistentVolumeClaim) bool {
	a.TypeMeta = b.TypeMeta
	return !differs(&a, &b)
}

func checkStatefulSetStatus(root fieldValidator, set, old *appsv1.StatefulSet) {
	p, status := root.child("status"), &set.Status
	nonNegative(p.child("observedGeneration"), status.ObservedGeneration)
	checkReplicaCounts(p, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
		statusCount{"currentReplicas", status.CurrentReplicas}, statusCount{"updatedReplicas", status.UpdatedReplicas})
	checkCollisionCount(p, status.CollisionCount, old.Status.CollisionCount)
}

func checkControllerRevision(root fieldValidator, revision *appsv1.ControllerRevision) {
	if len(revision.Data.Raw) == 0 && revision.Data.Object == nil {
		root.child("data").required("data is mandatory")
	}
	nonNegative(root.child("revision"), revision.Revision)
}

func checkControllerRevisionUpdate(root fieldValidator, revision, old *appsv1.ControllerRevision) {
	nonNegative(root.child("revision"), revision.Revision)
	root.child("data").immutable(revision.Data, old.Data)
}
