package kubecontrollers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// ephemeralVolumeController creates a PersistentVolumeClaim for each of a Pod's ephemeral volumes.
func ephemeralVolumeController() controller.Controller {
	declaresClaims := func(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isEphemeralVolume) }
	enqueueOwnerPod := func(_ controller.Reader, event controller.Event) []controller.Key {
		return controllersOf(event, podKind)
	}
	return &funcController{
		name:      "ephemeral-volume-controller",
		watches:   watches{podKind: enqueueObjectIf(declaresClaims), claimKind: enqueueOwnerPod},
		syncFuncs: syncFuncs{podKind: syncWithoutRequeue(createEphemeralClaims)},
	}
}

func isEphemeralVolume(volume corev1.Volume) bool {
	return volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil
}

func createEphemeralClaims(writer controller.Client, pod *corev1.Pod) error {
	if isDeleting(pod) || namespaceTerminating(writer, pod.Namespace) {
		return nil
	}
	for _, volume := range slicesx.Filter(pod.Spec.Volumes, isEphemeralVolume) {
		name, template := pod.Name+"-"+volume.Name, volume.Ephemeral.VolumeClaimTemplate
		if writer.Get(claimKind, pod.Namespace, name) != nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: name, OwnerReferences: controllerRef(pod),
				Labels: template.Labels, Annotations: template.Annotations,
			},
			Spec: template.Spec,
		}
		if _, err := writer.Create(claim, "Pod "+pod.Name+" has the ephemeral volume "+volume.Name); err != nil {
			return err
		}
	}
	return nil
}
