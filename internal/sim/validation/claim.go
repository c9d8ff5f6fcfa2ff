package validation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func checkClaim(root fieldValidator, claim *corev1.PersistentVolumeClaim) {
	checkClaimSpec(root.child("spec"), &claim.Spec)
}

func checkClaimSpec(p fieldValidator, spec *corev1.PersistentVolumeClaimSpec) {
	checkAccessModes(p.child("accessModes"), spec.AccessModes)
	p.child("selector").labelSelector(spec.Selector)
	at := p.child("resources").key(string(corev1.ResourceStorage))
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; !ok {
		at.required("")
	} else if size.Sign() <= 0 {
		at.invalid(size.String(), "must be greater than zero")
	}
	p.child("storageClassName").optionalFormat(ptr.Deref(spec.StorageClassName, ""), dnsSubdomain)
	p.child("volumeAttributesClassName").optionalFormat(ptr.Deref(spec.VolumeAttributesClassName, ""), dnsSubdomain)
	p.child("volumeMode").volumeMode(spec.VolumeMode)
	if source := spec.DataSource; source != nil {
		checkDataSource(p.child("dataSource"), source.APIGroup, source.Kind, source.Name)
	}
	if source := spec.DataSourceRef; source != nil {
		checkDataSource(p.child("dataSourceRef"), source.APIGroup, source.Kind, source.Name)
		namespace := ptr.Deref(source.Namespace, "")
		p.child("dataSourceRef", "namespace").optionalFormat(namespace, dnsLabel)
		if namespace != "" && spec.DataSource != nil {
			p.invalid(field.OmitValueType{}, "may not be specified when dataSourceRef.namespace is specified")
		} else if local := spec.DataSource; local != nil && (!ptr.Equal(local.APIGroup, source.APIGroup) || local.Kind != source.Kind || local.Name != source.Name) {
			p.invalid(field.OmitValueType{}, "must match dataSourceRef")
		}
	}
}

func (p fieldValidator) volumeMode(mode *corev1.PersistentVolumeMode) {
	nilOrOneOf(p, mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
}

func checkAccessModes(p fieldValidator, modes []corev1.PersistentVolumeAccessMode) {
	if len(modes) == 0 {
		p.required("at least 1 access mode is required")
	}
	shared := false
	for _, mode := range modes {
		oneOf(p, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
		shared = shared || mode == corev1.ReadOnlyMany || mode == corev1.ReadWriteMany || mode == corev1.ReadWriteOnce
	}
	if shared && slices.Contains(modes, corev1.ReadWriteOncePod) {
		p.forbidden("may not use ReadWriteOncePod with other access modes")
	}
}

func checkDataSource(p fieldValidator, group *string, kind, name string) {
	p.child("name").requireValue(name)
	p.child("kind").requireValue(kind)
	p.child("apiGroup").optionalFormat(ptr.Deref(group, ""), dnsSubdomain)
	if ptr.Deref(group, "") == "" && kind != "PersistentVolumeClaim" {
		p.invalid(kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup")
	}
}

func checkClaimUpdate(root fieldValidator, claim, old *corev1.PersistentVolumeClaim) {
	p := root.child("spec")
	if allowed := claimSpecAfterAllowedChanges(old, claim); differs(&claim.Spec, allowed) {
		p.forbidden("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n" +
			diff.Diff(allowed, &claim.Spec))
	}
	// A claim's requested storage may be lowered after a failed expansion, but must stay above status.capacity.
	size := claim.Spec.Resources.Requests.Storage()
	if size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		p.child("resources", "requests", "storage").forbidden("field can not be less than status.capacity")
	}
	root.child("volumeMode").immutable(claim.Spec.VolumeMode, old.Spec.VolumeMode)
	if class := claim.Spec.VolumeAttributesClassName; ptr.Deref(class, "") == "" && old.Status.CurrentVolumeAttributesClassName != nil &&
		!ptr.Equal(class, old.Spec.VolumeAttributesClassName) {
		p.child("volumeAttributesClassName").forbidden("update to nil or an empty string is forbidden when status.currentVolumeAttributesClassName is not nil")
	}
	// The beta storage-class annotation is immutable, with one exception: an update may move its value into spec.storageClassName.
	const annotation = corev1.BetaStorageClassAnnotation
	before, had := old.Annotations[annotation]
	updated, has := claim.Annotations[annotation]
	if moved := had && !has && old.Spec.StorageClassName == nil && ptr.Equal(claim.Spec.StorageClassName, &before); !moved {
		root.child("metadata", "annotations", annotation).immutable(updated, before)
	}
}

func claimSpecAfterAllowedChanges(old, wanted *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaimSpec {
	spec := old.Spec.DeepCopy()
	if spec.VolumeName == "" {
		spec.VolumeName = wanted.Spec.VolumeName
	}
	if class, annotated := old.Annotations[corev1.BetaStorageClassAnnotation]; spec.StorageClassName == nil && (!annotated || ptr.Equal(wanted.Spec.StorageClassName, &class)) {
		spec.StorageClassName = wanted.Spec.StorageClassName
	}
	if old.Status.Phase == corev1.ClaimBound {
		spec.VolumeAttributesClassName = wanted.Spec.VolumeAttributesClassName
		if size, ok := wanted.Spec.Resources.Requests[corev1.ResourceStorage]; ok && spec.Resources.Requests != nil {
			spec.Resources.Requests[corev1.ResourceStorage] = size
		}
	}
	return spec
}

func checkClaimStatus(root fieldValidator, claim, _ *corev1.PersistentVolumeClaim) {
	for _, name := range sortedKeys(claim.Status.Capacity) {
		root.child("status", "capacity").key(string(name)).quantity(name, claim.Status.Capacity[name])
	}
	p := root.child("status", "allocatedResources")
	for _, name := range sortedKeys(claim.Status.AllocatedResources) {
		if p.claimResourceName(name) {
			p.key(string(name)).quantity(corev1.ResourceStorage, claim.Status.AllocatedResources[name])
		}
	}
	p = root.child("status", "allocatedResourceStatuses")
	for _, name := range sortedKeys(claim.Status.AllocatedResourceStatuses) {
		p.claimResourceName(name)
		oneOf(p, claim.Status.AllocatedResourceStatuses[name],
			"ControllerResizeInProgress", "ControllerResizeInfeasible", "NodeResizeInProgress", "NodeResizeInfeasible", "NodeResizePending")
	}
}

// claimResourceName validates a resource name in a PersistentVolumeClaim's status, and reports whether it is valid. The name
// must be "storage" or an extended resource.
func (p fieldValidator) claimResourceName(name corev1.ResourceName) bool {
	errsBefore := len(*p.errs)
	if p.checkFormat(string(name), qualifiedName); len(*p.errs) == errsBefore && !isExtendedResource(name) {
		oneOf(p, name, corev1.ResourceStorage)
	}
	return len(*p.errs) == errsBefore
}
