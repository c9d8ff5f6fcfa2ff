package builtin

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

var persistentVolumeClaimRules = rules[*corev1.PersistentVolumeClaim]{
	defaults:          defaultClaim,
	dropUnknownFields: dropUnknownInClaim,
	dropDisabledFields: func(c *corev1.PersistentVolumeClaim) {
		if source := c.Spec.DataSourceRef; source != nil && ptr.Deref(source.Namespace, "") != "" {
			c.Spec.DataSourceRef = nil
		}
	},
	spec:   accessorFor(func(c *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaimSpec { return &c.Spec }),
	status: accessorFor(func(c *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaimStatus { return &c.Status }),
	create: func(c *corev1.PersistentVolumeClaim) {
		c.Status.Phase = corev1.ClaimPending
		dropUnsupportedDataSource(&c.Spec)
		mirrorDataSources(&c.Spec)
	},
	update: func(c, old *corev1.PersistentVolumeClaim) {
		if old.Spec.DataSourceRef == nil {
			dropUnsupportedDataSource(&c.Spec)
		}
		mirrorDataSources(&c.Spec)
	},
}

func defaultClaim(claim *corev1.PersistentVolumeClaim) {
	defaultClaimSpec(&claim.Spec)
	setIfZero(&claim.Status.Phase, corev1.ClaimPending)
	roundUpToMilli(claim.Status.Capacity, claim.Status.AllocatedResources)
}

func defaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	setIfNil(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundUpToMilli(spec.Resources.Limits, spec.Resources.Requests)
}

func dropUnknownInClaim(claim *corev1.PersistentVolumeClaim, in fieldPath) {
	dropField(in, "status.healthStatus", &claim.Status)
}

// dropUnsupportedDataSource clears a dataSource that is neither a PersistentVolumeClaim
// nor a VolumeSnapshot, unless dataSourceRef is set.
func dropUnsupportedDataSource(spec *corev1.PersistentVolumeClaimSpec) {
	if spec.DataSource == nil || spec.DataSourceRef != nil {
		return
	}
	switch (schema.GroupKind{Group: ptr.Deref(spec.DataSource.APIGroup, ""), Kind: spec.DataSource.Kind}) {
	case schema.GroupKind{Kind: "PersistentVolumeClaim"}, schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}:
	default:
		spec.DataSource = nil
	}
}

// mirrorDataSources copies a claim's dataSource to dataSourceRef, or the reverse, if only one of the two is set.
func mirrorDataSources(spec *corev1.PersistentVolumeClaimSpec) {
	if source := spec.DataSource.DeepCopy(); source != nil {
		setIfNil(&spec.DataSourceRef, corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name})
	} else if source := spec.DataSourceRef.DeepCopy(); source != nil {
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	}
}

var persistentVolumeRules = rules[*corev1.PersistentVolume]{
	defaults: func(v *corev1.PersistentVolume) {
		setIfZero(&v.Status.Phase, corev1.VolumePending)
		setIfZero(&v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		setIfNil(&v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		roundUpToMilli(v.Spec.Capacity)
		defaultPersistentSource(&v.Spec.PersistentVolumeSource)
	},
	spec:   accessorFor(func(v *corev1.PersistentVolume) *corev1.PersistentVolumeSpec { return &v.Spec }),
	status: accessorFor(func(v *corev1.PersistentVolume) *corev1.PersistentVolumeStatus { return &v.Status }),
	create: func(v *corev1.PersistentVolume) {
		v.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: new(now())}
	},
	subresources: map[string]func(v, old *corev1.PersistentVolume){"status": setPhaseTransitionTime},
}

// setPhaseTransitionTime sets a PersistentVolume's lastPhaseTransitionTime to now if the phase changes, and otherwise keeps
// the old time. If the client sends a new time, that time is used.
func setPhaseTransitionTime(volume, old *corev1.PersistentVolume) {
	sent, before := volume.Status.LastPhaseTransitionTime, old.Status.LastPhaseTransitionTime
	switch {
	case volume.Status.Phase == old.Status.Phase:
		setIfZero(&volume.Status.LastPhaseTransitionTime, before.DeepCopy())
	case sent == nil || sent.Equal(before):
		volume.Status.LastPhaseTransitionTime = new(now())
	}
}

var storageClassRules = rules[*storagev1.StorageClass]{
	defaults: func(class *storagev1.StorageClass) {
		setIfNil(&class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		setIfNil(&class.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	},
}

var csiDriverRules = rules[*storagev1.CSIDriver]{
	defaults: defaultCSIDriver,
	dropUnknownFields: func(d *storagev1.CSIDriver, in fieldPath) {
		dropField(in, "spec.preventPodSchedulingIfMissing", &d.Spec)
		dropField(in, "spec.serviceAccountTokenInSecrets", &d.Spec)
	},
	dropDisabledFields: func(d *storagev1.CSIDriver) { d.Spec.NodeAllocatableUpdatePeriodSeconds = nil },
	// A change to the spec raises a CSIDriver's generation. tracksGeneration is left unset because a new CSIDriver has generation 0, not 1.
	generationChanged: func(d, old *storagev1.CSIDriver) bool { return !semanticEqual(&d.Spec, &old.Spec) },
}

func defaultCSIDriver(driver *storagev1.CSIDriver) {
	spec := &driver.Spec
	setIfNil(&spec.AttachRequired, true)
	setIfNil(&spec.PodInfoOnMount, false)
	setIfNil(&spec.StorageCapacity, false)
	setIfNil(&spec.RequiresRepublish, false)
	setIfNil(&spec.SELinuxMount, false)
	setIfNil(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	if len(spec.VolumeLifecycleModes) == 0 {
		spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

var csiNodeRules = rules[*storagev1.CSINode]{
	dropUnknownFields: func(node *storagev1.CSINode, in fieldPath) { dropField(in, "status", node) },
}

var volumeAttachmentRules = rules[*storagev1.VolumeAttachment]{
	defaults: func(a *storagev1.VolumeAttachment) {
		if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
			roundUpToMilli(inline.Capacity)
			defaultPersistentSource(&inline.PersistentVolumeSource)
		}
	},
	dropDisabledFields: func(a *storagev1.VolumeAttachment) {
		for _, failure := range [...]*storagev1.VolumeError{a.Status.AttachError, a.Status.DetachError} {
			if failure != nil {
				failure.ErrorCode = nil
			}
		}
	},
	spec:         accessorFor(func(a *storagev1.VolumeAttachment) *storagev1.VolumeAttachmentSpec { return &a.Spec }),
	status:       accessorFor(func(a *storagev1.VolumeAttachment) *storagev1.VolumeAttachmentStatus { return &a.Status }),
	subresources: map[string]func(a, old *storagev1.VolumeAttachment){"status": keepMetadata[*storagev1.VolumeAttachment]},
}
