package admission

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var storageClassKind = schema.GroupKind{Group: storagev1.GroupName, Kind: "StorageClass"}

func defaultStorageClass() Plugin {
	return &builtinPlugin{name: "DefaultStorageClass", handles: isCreate[*corev1.PersistentVolumeClaim], mutate: forType(setStorageClass)}
}

func setStorageClass(request *Request, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.StorageClassName == nil && !metav1.HasAnnotation(claim.ObjectMeta, corev1.BetaStorageClassAnnotation) {
		claim.Spec.StorageClassName = defaultClass(request, storageClassKind,
			"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
	}
	return nil
}

func storageObjectInUseProtection() Plugin {
	return &builtinPlugin{
		name: "StorageObjectInUseProtection",
		handles: func(request *Request) bool {
			return isCreate[client.Object](request) && protectionFinalizer(request.Object) != ""
		},
		mutate: forType(addProtectionFinalizer),
	}
}

func addProtectionFinalizer(_ *Request, object client.Object) error {
	if finalizer := protectionFinalizer(object); !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
	return nil
}

func protectionFinalizer(object client.Object) string {
	switch object.(type) {
	case *corev1.PersistentVolumeClaim:
		return "kubernetes.io/pvc-protection"
	case *corev1.PersistentVolume:
		return "kubernetes.io/pv-protection"
	case *storagev1.VolumeAttributesClass:
		return "kubernetes.io/vac-protection"
	}
	return ""
}

func persistentVolumeClaimResize() Plugin {
	return &builtinPlugin{name: "PersistentVolumeClaimResize", handles: isCreateOrUpdate[*corev1.PersistentVolumeClaim], validate: forType(checkExpansion)}
}

func checkExpansion(request *Request, claim *corev1.PersistentVolumeClaim) error {
	old, ok := request.Old.(*corev1.PersistentVolumeClaim)
	if !ok || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	if old.Status.Phase != corev1.ClaimBound {
		return errors.New("only bound persistent volume claims can be expanded")
	}
	name := volume.GetPersistentVolumeClaimClass(claim)
	class := getObject[*storagev1.StorageClass](request, storageClassKind, "", name)
	if name != volume.GetPersistentVolumeClaimClass(old) || class == nil || class.AllowVolumeExpansion == nil || !*class.AllowVolumeExpansion {
		return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}
