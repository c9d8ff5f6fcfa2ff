package kubegen

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

func (g Gen) accessModes() []corev1.PersistentVolumeAccessMode {
	if g.oneInFour() {
		return []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	}
	return firstAndSubset(g, corev1.ReadWriteOnce, corev1.ReadOnlyMany)
}

// PersistentVolumeClaim generates a claim template. Templates with different indexes have different names.
func (g Gen) PersistentVolumeClaim(index int) corev1.PersistentVolumeClaim {
	claim := corev1.PersistentVolumeClaim{ObjectMeta: g.templateMeta(), Spec: g.PersistentVolumeClaimSpec()}
	claim.Name = numbered("data", index)
	return claim
}

// PersistentVolumeClaimSpec generates the spec of a claim that is not bound.
func (g Gen) PersistentVolumeClaimSpec() corev1.PersistentVolumeClaimSpec {
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes:      g.accessModes(),
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: g.Quantity()}},
		StorageClassName: oneOfOrNil(g, "standard", ""),
		VolumeMode:       oneOfOrNil(g, corev1.PersistentVolumeFilesystem),
	}
	if g.oneInFour() {
		spec.Selector, spec.VolumeAttributesClassName = optional(g, g.LabelSelector), optional(g, g.word)
		source := oneOf(g,
			corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "origin"},
			corev1.TypedLocalObjectReference{APIGroup: new("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: "origin"},
			corev1.TypedLocalObjectReference{APIGroup: new("example.com"), Kind: "Backup", Name: "origin"})
		spec.DataSourceRef = oneOfOrNil(g, corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name})
		spec.DataSource = oneOfOrNil(g, source).DeepCopy()
	}
	return spec
}

func (g Gen) claim(claim *corev1.PersistentVolumeClaim) {
	claim.Spec = g.PersistentVolumeClaimSpec()
	claim.Spec.VolumeMode = oneOfOrNil(g, corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock)
	if claim.Spec.DataSourceRef == nil && g.setsGatedField() {
		claim.Spec.DataSourceRef = &corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: "origin", Namespace: new("alpha")}
	}
}

func (g Gen) updateClaim(claim *corev1.PersistentVolumeClaim) {

	if claim.Spec.VolumeName == "" {
		claim.Spec.VolumeName = zeroOr(g, g.word)
	}

}

func (g Gen) claimStatus(claim *corev1.PersistentVolumeClaim) {
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: oneOfOrZero(g, corev1.ClaimBound), AccessModes: zeroOr(g, g.accessModes)}
	if g.oneInTwo() {
		claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: g.Quantity()}
	}
}

func (g Gen) persistentVolume(volume *corev1.PersistentVolume) {
	volume.Spec = corev1.PersistentVolumeSpec{
		PersistentVolumeSource: g.persistentSource(),
		VolumeMode:             oneOfOrNil(g, corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock),
	}
	if volume.Spec.Local != nil || g.oneInFour() {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: new(g.nodeSelector())}
	}
	g.updatePersistentVolume(volume)
}

func (g Gen) updatePersistentVolume(volume *corev1.PersistentVolume) {
	spec := &volume.Spec
	spec.Capacity, spec.AccessModes = corev1.ResourceList{corev1.ResourceStorage: g.Quantity()}, g.accessModes()
	spec.PersistentVolumeReclaimPolicy = oneOfOrZero(g, corev1.PersistentVolumeReclaimRetain, corev1.PersistentVolumeReclaimDelete)
	spec.StorageClassName, spec.MountOptions = zeroOr(g, g.word), subset(g, "noatime")
	spec.ClaimRef = rarelySet(g, g.objectReference)
}

func (g Gen) persistentVolumeStatus(volume *corev1.PersistentVolume) {
	volume.Status = corev1.PersistentVolumeStatus{
		Phase:                   oneOfOrZero(g, corev1.VolumeAvailable, corev1.VolumeBound),
		LastPhaseTransitionTime: optional(g, g.time),
	}
}

func (g Gen) storageClass(class *storagev1.StorageClass) {
	class.Provisioner, class.Parameters = driver, g.Labels()
	class.ReclaimPolicy = oneOfOrNil(g, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	class.VolumeBindingMode = oneOfOrNil(g, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	g.updateStorageClass(class)
}

func (g Gen) updateStorageClass(class *storagev1.StorageClass) {
	class.AllowVolumeExpansion, class.MountOptions = g.optionalBool(), subset(g, "noatime")
	class.AllowedTopologies = subset(g, corev1.TopologySelectorTerm{
		MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: g.words()}},
	})
}

func (g Gen) csiDriver(csi *storagev1.CSIDriver) {
	csi.Spec.AttachRequired = g.optionalBool()
	csi.Spec.VolumeLifecycleModes = subset(g, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	g.updateCSIDriver(csi)
}

func (g Gen) updateCSIDriver(csi *storagev1.CSIDriver) {
	spec := &csi.Spec
	spec.PodInfoOnMount, spec.StorageCapacity, spec.RequiresRepublish, spec.SELinuxMount = g.optionalBool(), g.optionalBool(), g.optionalBool(), g.optionalBool()
	spec.FSGroupPolicy = oneOfOrNil(g, storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy)
	spec.TokenRequests = subset(g, storagev1.TokenRequest{Audience: "vault", ExpirationSeconds: oneOfOrNil[int64](g, 3600)})
	if g.setsGatedField() {
		spec.NodeAllocatableUpdatePeriodSeconds = new(int64(60))
	}
}

// csiNode adds drivers to a CSINode. It leaves the existing ones alone, since they are immutable.
func (g Gen) csiNode(node *storagev1.CSINode) {
	for range g.intn(3) {
		node.Spec.Drivers = append(node.Spec.Drivers, storagev1.CSINodeDriver{
			Name:         numbered("driver", len(node.Spec.Drivers)) + ".example.com",
			NodeID:       g.word(),
			TopologyKeys: subset(g, corev1.LabelTopologyZone),
			Allocatable:  oneOfOrNil(g, storagev1.VolumeNodeResources{Count: optional(g, g.count)}),
		})
	}
}

func (g Gen) storageCapacity(capacity *storagev1.CSIStorageCapacity) {
	capacity.StorageClassName, capacity.NodeTopology = g.word(), optional(g, g.LabelSelector)
	g.updateStorageCapacity(capacity)
}

func (g Gen) updateStorageCapacity(capacity *storagev1.CSIStorageCapacity) {
	capacity.Capacity, capacity.MaximumVolumeSize = optional(g, g.Quantity), optional(g, g.Quantity)
}

func (g Gen) volumeAttachment(attachment *storagev1.VolumeAttachment) {
	attachment.Spec = storagev1.VolumeAttachmentSpec{Attacher: driver, NodeName: g.word()}
	if g.oneInTwo() {
		source := corev1.PersistentVolumeSource{CSI: g.csiSource()}
		attachment.Spec.Source.InlineVolumeSpec = &corev1.PersistentVolumeSpec{PersistentVolumeSource: source, AccessModes: g.accessModes()}
	} else {
		attachment.Spec.Source.PersistentVolumeName = new(g.word())
	}
}

func (g Gen) volumeAttachmentStatus(attachment *storagev1.VolumeAttachment) {
	attachment.Status = storagev1.VolumeAttachmentStatus{Attached: g.oneInTwo(), AttachmentMetadata: g.Annotations()}
	if g.oneInTwo() {
		attachment.Status.AttachError = &storagev1.VolumeError{Time: g.time(), Message: "busy"}
		if g.setsGatedField() {
			attachment.Status.AttachError.ErrorCode = new(int32(8))
		}
	}
}

func (g Gen) volumeAttributesClass(class *storagev1.VolumeAttributesClass) {
	class.DriverName, class.Parameters = driver, map[string]string{"speed": g.word()}
}
