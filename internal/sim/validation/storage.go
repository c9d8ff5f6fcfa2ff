package validation

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/diff"
)

func checkPersistentVolume(root fieldValidator, volume *corev1.PersistentVolume) {
	p, spec := root.child("spec"), &volume.Spec
	checkAccessModes(p.child("accessModes"), spec.AccessModes)
	checkCapacity(p.child("capacity"), spec.Capacity)
	oneOf(p.child("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy, "Delete", "Recycle", "Retain")
	p.child("storageClassName").optionalFormat(spec.StorageClassName, dnsSubdomain)
	p.child("volumeMode").volumeMode(spec.VolumeMode)
	switch affinity := spec.NodeAffinity; {
	case affinity == nil:
	case affinity.Required == nil:
		p.child("nodeAffinity", "required").required("must specify required node constraints")
	default:
		checkNodeSelector(p.child("nodeAffinity", "required"), affinity.Required)
	}
	checkPersistentSource(p, spec, volume.Name)
	if spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" && spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		p.child("persistentVolumeReclaimPolicy").forbidden("may not be 'recycle' for a hostPath mount of '/'")
	}
	if class := spec.VolumeAttributesClassName; class != nil {
		p.child("volumeAttributesClassName").requiredFormat(*class, dnsSubdomain)
		if spec.CSI == nil {
			p.child("csi").required("has to be specified when using volumeAttributesClassName")
		}
	}
}

func checkCapacity(p fieldValidator, capacity corev1.ResourceList) {
	p.requireItems(len(capacity))
	if _, ok := capacity[corev1.ResourceStorage]; !ok || len(capacity) > 1 {
		oneOf(p, "", corev1.ResourceStorage)
	}
	for _, name := range sortedKeys(capacity) {
		if size := capacity[name]; size.Sign() <= 0 {
			p.key(string(name)).invalid(size.String(), "must be greater than zero")
		}
	}
}

func checkPersistentVolumeUpdate(root fieldValidator, volume, old *corev1.PersistentVolume) {
	source, before := volume.Spec.PersistentVolumeSource.DeepCopy(), &old.Spec.PersistentVolumeSource
	if source.CSI != nil && before.CSI != nil && before.CSI.ControllerExpandSecretRef == nil {
		source.CSI.ControllerExpandSecretRef = nil // an update may add this reference, but not change it
	}
	if differs(source, before) {
		root.child("spec", "persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation\n" + diff.Diff(before, source))
	}
	root.child("volumeMode").immutable(volume.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.VolumeAttributesClassName != nil && volume.Spec.VolumeAttributesClassName == nil {
		root.child("spec", "volumeAttributesClassName").forbidden("update from non-nil value to nil is forbidden")
	}
	if old.Spec.NodeAffinity != nil {
		root.child("nodeAffinity").immutable(volume.Spec.NodeAffinity, old.Spec.NodeAffinity)
	}
}

func checkStorageClass(root fieldValidator, class *storagev1.StorageClass) {
	root.child("provisioner").requiredFormat(strings.ToLower(class.Provisioner), qualifiedName)
	if class.ReclaimPolicy != nil && *class.ReclaimPolicy != "" {
		oneOf(root.child("reclaimPolicy"), *class.ReclaimPolicy, "Delete", "Retain")
	}
	nilOrOneOf(root.child("volumeBindingMode"), class.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	checkParameters(root.child("parameters"), class.Parameters)
	for i, term := range class.AllowedTopologies {
		p := root.child("allowedTopologies").index(i).child("matchLabelExpressions")
		checkTopologyTerm(p, term)
		if slices.ContainsFunc(class.AllowedTopologies[:i], func(earlier corev1.TopologySelectorTerm) bool { return !differs(earlier, term) }) {
			p.duplicate("")
		}
	}
}

func checkParameters(p fieldValidator, parameters map[string]string) {
	if _, ok := parameters[""]; ok {
		p.invalid("", "field can not be empty.")
	}
	size := 0
	for key, value := range parameters {
		size += len(key) + len(value)
	}
	if len(parameters) > 512 || size > 256<<10 {
		p.tooLong(256 << 10)
	}
}

func checkTopologyTerm(p fieldValidator, term corev1.TopologySelectorTerm) {
	if len(term.MatchLabelExpressions) == 0 {
		p.duplicate("") // kube-apiserver reports an empty term as a duplicate
	}
	var keys seenValues[string]
	for i, expression := range term.MatchLabelExpressions {
		at := p.index(i)
		at.child("key").checkFormat(expression.Key, qualifiedName)
		keys.checkUnique(at.child("key"), expression.Key)
		if len(expression.Values) == 0 {
			at.child("values").required("")
		}
		var values seenValues[string]
		for j, value := range expression.Values {
			values.checkUnique(at.child("values").index(j), value)
		}
	}
}

// forbidUpdate adds a Forbidden error if a field changed. kube-apiserver reports a changed immutable field that way for a few kinds. For
// the other kinds, use fieldValidator.immutable, which adds an Invalid error.
func (p fieldValidator) forbidUpdate(value, old any) {
	if differs(value, old) {
		p.forbidden("updates to " + p.path.String() + " are forbidden.")
	}
}

func checkStorageClassUpdate(root fieldValidator, class, old *storagev1.StorageClass) {
	root.child("parameters").forbidUpdate(class.Parameters, old.Parameters)
	root.child("provisioner").forbidUpdate(class.Provisioner, old.Provisioner)
	root.child("reclaimPolicy").forbidUpdate(class.ReclaimPolicy, old.ReclaimPolicy)
	root.child("volumeBindingMode").immutable(class.VolumeBindingMode, old.VolumeBindingMode)
}

func checkVolumeAttributesClassUpdate(root fieldValidator, class, old *storagev1.VolumeAttributesClass) {
	root.child("driverName").forbidUpdate(class.DriverName, old.DriverName)
	root.child("parameters").forbidUpdate(class.Parameters, old.Parameters)
}

func checkCSIDriverUpdate(root fieldValidator, driver, old *storagev1.CSIDriver) {
	// The field is attachRequired, but kube-apiserver reports its error under attachedRequired.
	root.child("spec", "attachedRequired").immutable(driver.Spec.AttachRequired, old.Spec.AttachRequired)
	root.child("spec", "volumeLifecycleModes").immutable(driver.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
}

func checkCSINodeUpdate(root fieldValidator, node, old *storagev1.CSINode) {
	for _, before := range old.Spec.Drivers {
		for _, updated := range node.Spec.Drivers {
			if updated.Name == before.Name && differs(updated, before) {
				root.child("spec", "drivers").invalid(updated, "field is immutable")
			}
		}
	}
}

func checkStorageCapacityUpdate(root fieldValidator, capacity, old *storagev1.CSIStorageCapacity) {
	root.child("nodeTopology").immutable(capacity.NodeTopology, old.NodeTopology)
	root.child("storageClassName").immutable(capacity.StorageClassName, old.StorageClassName)
}

func checkVolumeAttachmentUpdate(root fieldValidator, attachment, old *storagev1.VolumeAttachment) {
	root.child("spec").immutable(&attachment.Spec, &old.Spec)
}
