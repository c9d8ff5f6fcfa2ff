package kubecontrollers

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// volumeProvisioner stands in for the CSI driver of every StorageClass: it creates, expands and deletes PersistentVolumes. For a
// WaitForFirstConsumer claim, it also sets the selected-node annotation, as the scheduler would.
func volumeProvisioner() controller.Controller {
	justScheduled := func(event controller.Event) bool {
		pod, ok := event.New.(*corev1.Pod)
		return ok && pod.Spec.NodeName != "" && pod.Status.StartTime == nil
	}
	return &funcController{
		name:      "volume-provisioner",
		watches:   watches{claimKind: enqueueObject, volumeKind: enqueueObjectIf(reclaimable), podKind: enqueuePodClaimsIf(justScheduled), storageClassKind: enqueueAll(claimKind)},
		syncFuncs: syncFuncs{claimKind: syncWithoutRequeue(provisionOrExpand), volumeKind: syncWithoutRequeue(reclaimVolume)},
	}
}

func provisionOrExpand(writer controller.Client, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case isDeleting(claim):
		return nil
	case claim.Status.Phase == corev1.ClaimBound:
		return expandVolume(writer, claim)
	case awaitsConsumer(writer, claim):
		return annotateSelectedNode(writer, claim)
	case claim.Spec.VolumeName == "" && claim.Annotations[provisionerAnnotation] != "":
		return provisionVolume(writer, claim)
	}
	return nil
}

func annotateSelectedNode(writer controller.Client, claim *corev1.PersistentVolumeClaim) error {
	pod := consumerOf(writer, claim)
	if pod == nil {
		return nil
	}
	_, err := updateObject(writer, claim, "Pod "+pod.Name+" is its first consumer", func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, selectedNodeAnnotation, pod.Spec.NodeName)
	})
	return err
}

func provisionVolume(writer controller.Client, claim *corev1.PersistentVolumeClaim) error {
	name := provisionedVolumeName(claim)
	class, ok := storageClassOf(writer, claim)
	if !ok || writer.Get(volumeKind, "", name) != nil {
		return nil
	}
	source := &corev1.CSIPersistentVolumeSource{Driver: strings.ReplaceAll(class.Provisioner, "/", "."), VolumeHandle: name}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedByAnnotation: class.Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			ClaimRef:                      new(referenceTo(claim)),
			StorageClassName:              class.Name,
			MountOptions:                  class.MountOptions,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: source},
		},
	}
	_, err := writer.Create(volume, "claim "+claim.Name+" needs a volume of class "+class.Name)
	return err
}

func expandVolume(writer controller.Client, claim *corev1.PersistentVolumeClaim) error {
	size := claim.Spec.Resources.Requests.Storage()
	volume, ok := getObject[*corev1.PersistentVolume](writer, volumeKind, "", claim.Spec.VolumeName)
	if !ok || size.Cmp(*claim.Status.Capacity.Storage()) <= 0 {
		return nil
	}
	capacity, reason := corev1.ResourceList{corev1.ResourceStorage: *size}, "claim "+claim.Name+" now requests "+size.String()
	if size.Cmp(*volume.Spec.Capacity.Storage()) > 0 {
		if _, err := updateObject(writer, volume, reason, func(volume *corev1.PersistentVolume) { volume.Spec.Capacity = capacity }); err != nil {
			return err
		}
	}
	return updateStatus(writer, claim, reason, func(claim *corev1.PersistentVolumeClaim) { claim.Status.Capacity = capacity })
}

func reclaimable(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased && !isDeleting(volume) &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func reclaimVolume(writer controller.Client, volume *corev1.PersistentVolume) error {
	if !reclaimable(volume) {
		return nil
	}
	return deleteObject(writer, volume, "its claim is gone and its reclaim policy is Delete")
}
