package kubecontrollers

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	bindCompletedAnnotation     = "pv.kubernetes.io/bind-completed"
	boundByControllerAnnotation = "pv.kubernetes.io/bound-by-controller"
	provisionedByAnnotation     = "pv.kubernetes.io/provisioned-by"
	provisionerAnnotation       = "volume.kubernetes.io/storage-provisioner"
	betaProvisionerAnnotation   = "volume.beta.kubernetes.io/storage-provisioner"
	selectedNodeAnnotation      = "volume.kubernetes.io/selected-node"

	noProvisioner = "kubernetes.io/no-provisioner"
)

// volumeBinder binds PersistentVolumeClaims to PersistentVolumes. If no volume fits a claim, it annotates the claim so that
// the provisioner creates a volume.
func volumeBinder() controller.Controller {
	return &funcController{
		name:      "persistentvolume-binder",
		watches:   watches{claimKind: enqueueClaimOrItsVolume, volumeKind: enqueueVolumeAndClaims, storageClassKind: enqueueAll(claimKind)},
		syncFuncs: syncFuncs{claimKind: syncWithoutRequeue(syncClaim), volumeKind: syncWithoutRequeue(syncVolume)},
	}
}

func enqueueClaimOrItsVolume(reader controller.Reader, event controller.Event) []controller.Key {
	if claim, ok := event.Old.(*corev1.PersistentVolumeClaim); ok && event.New == nil {
		return []controller.Key{keyOf(volumeKind, "", cmp.Or(claim.Spec.VolumeName, provisionedVolumeName(claim)))}
	}
	return enqueueObject(reader, event)
}

func enqueueVolumeAndClaims(reader controller.Reader, event controller.Event) []controller.Key {
	// Any claim might bind to a volume that has no claimRef, so queue them all by default. A key with no name stands for every claim.
	claims := controller.Key{Kind: claimKind}
	if ref := event.Object().(*corev1.PersistentVolume).Spec.ClaimRef; ref != nil {
		claims = keyOf(claimKind, ref.Namespace, ref.Name)
	}
	return append(enqueueObject(reader, event), claims)
}

func provisionedVolumeName(claim *corev1.PersistentVolumeClaim) string {
	return "pvc-" + string(claim.UID)
}

func storageClassNameOf(claim *corev1.PersistentVolumeClaim) string {
	return cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
}

func storageClassOf(reader controller.Reader, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, bool) {
	return getObject[*storagev1.StorageClass](reader, storageClassKind, "", storageClassNameOf(claim))
}

// awaitsConsumer reports whether a claim must not be bound until a Pod that uses it has a Node.
func awaitsConsumer(reader controller.Reader, claim *corev1.PersistentVolumeClaim) bool {
	class, ok := storageClassOf(reader, claim)
	return ok && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer &&
		claim.Spec.VolumeName == "" && claim.Annotations[selectedNodeAnnotation] == ""
}

func syncClaim(writer controller.Client, claim *corev1.PersistentVolumeClaim) error {
	switch volume := volumeFor(writer, claim); {
	case volume != nil:
		return bind(writer, claim, volume)
	case claim.Status.Phase == corev1.ClaimBound:
		return updateStatus(writer, claim, "its volume is gone", func(claim *corev1.PersistentVolumeClaim) {
			claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost}
		})
	case claim.Spec.VolumeName != "" || awaitsConsumer(writer, claim):
		return nil
	}
	class, ok := storageClassOf(writer, claim)
	if !ok || class.Provisioner == noProvisioner || claim.Annotations[provisionerAnnotation] == class.Provisioner {
		return nil
	}
	_, err := updateObject(writer, claim, "no volume fits, so "+class.Provisioner+" is to make one", func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, provisionerAnnotation, class.Provisioner)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, betaProvisionerAnnotation, class.Provisioner)
	})
	return err
}

// volumeFor returns the PersistentVolume to bind a claim to, or nil. It prefers the volume that the claim names, then a
// volume reserved for the claim, then the smallest volume that fits.
func volumeFor(reader controller.Reader, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	named, ok := getObject[*corev1.PersistentVolume](reader, volumeKind, "", cmp.Or(claim.Spec.VolumeName, provisionedVolumeName(claim)))
	if ok && (reservedFor(named, claim) || volumeSatisfiesClaim(named, claim)) {
		return named
	}
	if claim.Spec.VolumeName != "" {
		return nil
	}
	var best *corev1.PersistentVolume
	selected, waits := matchesSelector[*corev1.PersistentVolume](cmp.Or(claim.Spec.Selector, &metav1.LabelSelector{})), awaitsConsumer(reader, claim)
	for _, volume := range controller.List[*corev1.PersistentVolume](reader, volumeKind, "") {
		if reservedFor(volume, claim) {
			return volume
		}
		if !waits && volumeSatisfiesClaim(volume, claim) && selected(volume) && (best == nil || volume.Spec.Capacity.Storage().Cmp(*best.Spec.Capacity.Storage()) < 0) {
			best = volume
		}
	}
	return best
}

func reservedFor(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	ref := volume.Spec.ClaimRef
	return ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name && (ref.UID == "" || ref.UID == claim.UID)
}

func volumeSatisfiesClaim(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	lacks := func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(volume.Spec.AccessModes, mode)
	}
	return volume.Spec.ClaimRef == nil && !isDeleting(volume) &&
		volume.Spec.StorageClassName == storageClassNameOf(claim) &&
		ptr.Equal(volume.Spec.VolumeMode, claim.Spec.VolumeMode) &&
		volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 &&
		!slices.ContainsFunc(claim.Spec.AccessModes, lacks)
}

// bind binds a claim to a volume in three writes: the volume's claimRef, the claim's volumeName, and the claim's status. It
// skips any write that an earlier sync has made.
func bind(writer controller.Client, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (err error) {
	reason := "claim " + claim.Name + " is bound to volume " + volume.Name
	if volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "" {
		volume, err = updateObject(writer, volume, reason, func(volume *corev1.PersistentVolume) {
			if volume.Spec.ClaimRef == nil {
				metav1.SetMetaDataAnnotation(&volume.ObjectMeta, boundByControllerAnnotation, "yes")
			}
			volume.Spec.ClaimRef = new(referenceTo(claim))
		})
	}
	if err == nil && (claim.Spec.VolumeName == "" || claim.Annotations[bindCompletedAnnotation] == "") {
		claim, err = updateObject(writer, claim, reason, func(claim *corev1.PersistentVolumeClaim) {
			if claim.Spec.VolumeName == "" {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, boundByControllerAnnotation, "yes")
			}
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, bindCompletedAnnotation, "yes")
			claim.Spec.VolumeName = volume.Name
		})
	}
	if err != nil || claim.Status.Phase == corev1.ClaimBound {
		return err
	}
	return updateStatus(writer, claim, reason, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.Phase, claim.Status.AccessModes, claim.Status.Capacity = corev1.ClaimBound, volume.Spec.AccessModes, volume.Spec.Capacity
	})
}

func syncVolume(writer controller.Client, volume *corev1.PersistentVolume) error {
	phase, reason := corev1.VolumeAvailable, "it has no claim"
	if ref := volume.Spec.ClaimRef; ref != nil && ref.UID != "" {
		phase, reason = corev1.VolumeReleased, "claim "+ref.Name+" is gone"
		if claim, ok := getObject[*corev1.PersistentVolumeClaim](writer, claimKind, ref.Namespace, ref.Name); ok && claim.UID == ref.UID {
			phase, reason = corev1.VolumeBound, "claim "+ref.Name+" has it"
		}
	}
	if volume.Status.Phase == phase {
		return nil
	}
	return updateStatus(writer, volume, reason, func(volume *corev1.PersistentVolume) { volume.Status.Phase = phase })
}
