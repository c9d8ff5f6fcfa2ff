package kubecontrollers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const (
	claimProtectionFinalizer  = "kubernetes.io/pvc-protection"
	volumeProtectionFinalizer = "kubernetes.io/pv-protection"
)

func claimProtectionController() controller.Controller {
	sync := func(writer controller.Client, claim *corev1.PersistentVolumeClaim) error {
		return syncProtectionFinalizer(writer, claim, claimProtectionFinalizer, func() bool { return consumerOf(writer, claim) != nil })
	}
	return &funcController{
		name:      "pvc-protection-controller",
		watches:   watches{claimKind: enqueueObject, podKind: enqueuePodClaimsIf(func(event controller.Event) bool { return event.New == nil || isDeleting(event.New) })},
		syncFuncs: syncFuncs{claimKind: syncWithoutRequeue(sync)},
	}
}

func volumeProtectionController() controller.Controller {
	sync := func(writer controller.Client, volume *corev1.PersistentVolume) error {
		return syncProtectionFinalizer(writer, volume, volumeProtectionFinalizer, func() bool { return volume.Status.Phase == corev1.VolumeBound })
	}
	return &funcController{name: "pv-protection-controller", watches: watches{volumeKind: enqueueObject}, syncFuncs: syncFuncs{volumeKind: syncWithoutRequeue(sync)}}
}

// syncProtectionFinalizer keeps a finalizer on an object until it is both deleted and out of use.
func syncProtectionFinalizer(writer controller.Client, object client.Object, finalizer string, inUse func() bool) error {
	switch held := hasFinalizer(object, finalizer); {
	case !isDeleting(object) && !held:
		_, err := updateObject(writer, object, "it lacks the finalizer "+finalizer, func(object client.Object) {
			object.SetFinalizers(append(object.GetFinalizers(), finalizer))
		})
		return err
	case isDeleting(object) && held && !inUse():
		return dropFinalizer(writer, object, finalizer, "it is no longer in use")
	}
	return nil
}

// enqueuePodClaimsIf queues a Pod's PersistentVolumeClaims for a sync, if the predicate is true for the Pod's watch event.
func enqueuePodClaimsIf(predicate func(controller.Event) bool) mapFunc {
	return func(_ controller.Reader, event controller.Event) []controller.Key {
		if !predicate(event) {
			return nil
		}
		var keys []controller.Key
		pod := event.Object().(*corev1.Pod)
		for _, name := range claimsOf(pod) {
			keys = append(keys, keyOf(claimKind, pod.Namespace, name))
		}
		return keys
	}
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}

// consumerOf returns a Pod that uses the claim, is scheduled and has not shut down, or nil if there is none.
func consumerOf(reader controller.Reader, claim *corev1.PersistentVolumeClaim) *corev1.Pod {
	for _, pod := range controller.List[*corev1.Pod](reader, podKind, claim.Namespace) {
		shutDown := ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
		if pod.Spec.NodeName != "" && !shutDown && slices.Contains(claimsOf(pod), claim.Name) {
			return pod
		}
	}
	return nil
}
