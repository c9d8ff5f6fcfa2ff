package validation

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

func (p fieldValidator) driverName(name string) {
	p.requireValue(name)
	p.maxLength(name, 63)
	p.checkFormat(strings.ToLower(name), dnsSubdomain)
}

func checkCSISource(p fieldValidator, source *corev1.CSIPersistentVolumeSource) {
	p.child("driver").driverName(source.Driver)
	p.child("volumeHandle").requireValue(source.VolumeHandle)
	secret := func(name string, ref *corev1.SecretReference) {
		if ref != nil {
			p.child(name, "name").requiredFormat(ref.Name, dnsSubdomain)
			p.child(name, "namespace").requiredFormat(ref.Namespace, dnsLabel)
		}
	}
	secret("controllerPublishSecretRef", source.ControllerPublishSecretRef)
	secret("controllerExpandSecretRef", source.ControllerExpandSecretRef)
	secret("nodePublishSecretRef", source.NodePublishSecretRef)
	secret("nodeExpandSecretRef", source.NodeExpandSecretRef)
}

func checkCSIDriver(root fieldValidator, driver *storagev1.CSIDriver) {
	p, spec := root.child("spec"), &driver.Spec
	nilOrOneOf(p.child("fsGroupPolicy"), spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	var audiences seenValues[string]
	for i, request := range spec.TokenRequests {
		at := p.child("tokenRequests").index(i)
		audiences.checkUnique(at.child("audience"), request.Audience)
		at.child("expirationSeconds").tokenLifetime(request.ExpirationSeconds)
	}
	for _, mode := range spec.VolumeLifecycleModes {
		oneOf(p.child("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
}

func checkCSINode(root fieldValidator, node *storagev1.CSINode) {
	var names seenValues[string]
	for i, driver := range node.Spec.Drivers {
		p := root.child("spec", "drivers").index(i)
		p.child("name").driverName(driver.Name)
		names.checkUnique(p.child("name"), driver.Name)
		if p.child("nodeID").requireValue(driver.NodeID) && len(driver.NodeID) > 256 {
			p.child("nodeID").invalid(driver.NodeID, "must be 256 characters or less")
		}
		if driver.Allocatable != nil {
			nilOrNonNegative(p.child("allocatable", "count"), driver.Allocatable.Count)
		}
		var keys seenValues[string]
		for _, key := range driver.TopologyKeys {
			p.requireValue(key)
			p.checkFormat(key, qualifiedName)
			keys.checkUnique(p, key)
		}
	}
}

func checkStorageCapacity(root fieldValidator, capacity *storagev1.CSIStorageCapacity) {
	root.child("nodeTopology").labelSelector(capacity.NodeTopology)
	root.child("storageClassName").checkFormat(capacity.StorageClassName, dnsSubdomain)
	if capacity.Capacity != nil {
		root.child("capacity").quantity(corev1.ResourceStorage, *capacity.Capacity)
	}
}

func checkVolumeAttachment(root fieldValidator, attachment *storagev1.VolumeAttachment) {
	p, source := root.child("spec"), attachment.Spec.Source
	p.child("attacher").requireValue(attachment.Spec.Attacher)
	p.child("nodeName").checkFormat(attachment.Spec.NodeName, dnsSubdomain)
	const choice = "must specify exactly one of inlineVolumeSpec and persistentVolumeName"
	switch inline := source.InlineVolumeSpec; {
	case inline == nil && source.PersistentVolumeName == nil:
		p.child("source").required(choice)
	case inline == nil:
		p.child("source", "persistentVolumeName").requireValue(*source.PersistentVolumeName)
	case source.PersistentVolumeName != nil:
		p.child("source").forbidden(choice)
	default:
		at := p.child("source", "inlineVolumeSpec")
		checkAccessModes(at.child("accessModes"), inline.AccessModes)
		checkPersistentSource(at, inline, "")
		const detail = "may not be specified in the context of inline volumes"
		at.forbidIfSet(detail, optionalField{"claimRef", inline.ClaimRef != nil}, optionalField{"capacity", len(inline.Capacity) > 0},
			optionalField{"nodeAffinity", inline.NodeAffinity != nil}, optionalField{"storageClassName", inline.StorageClassName != ""},
			optionalField{"persistentVolumeReclaimPolicy", inline.PersistentVolumeReclaimPolicy != "" && inline.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain},
			optionalField{"volumeMode", ptr.Deref(inline.VolumeMode, corev1.PersistentVolumeFilesystem) != corev1.PersistentVolumeFilesystem})
		if inline.CSI == nil {
			at.child("csi").required("has to be specified in the context of inline volumes")
		}
	}
}

func checkNewVolumeAttachment(root fieldValidator, attachment *storagev1.VolumeAttachment) {
	root.child("spec", "attacher").driverName(attachment.Spec.Attacher)
	root.child("spec", "source", "persistentVolumeName").nilOrFormat(attachment.Spec.Source.PersistentVolumeName, dnsSubdomain)
}

func checkVolumeAttachmentStatus(root fieldValidator, attachment, _ *storagev1.VolumeAttachment) {
	failure := func(name string, failure *storagev1.VolumeError) {
		if failure != nil {
			root.child("status", name, "message").maxLength(failure.Message, 1024)
		}
	}
	failure("attachError", attachment.Status.AttachError)
	failure("detachError", attachment.Status.DetachError)
}

func checkVolumeAttributesClass(root fieldValidator, class *storagev1.VolumeAttributesClass) {
	root.child("driverName").requiredFormat(strings.ToLower(class.DriverName), qualifiedName)
	if len(class.Parameters) == 0 {
		root.child("parameters").required("must contain at least one key/value pair")
	}
	checkParameters(root.child("parameters"), class.Parameters)
}
