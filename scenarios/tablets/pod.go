package tablets

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tabletsv1 "github.com/kubesettle/kubesettle/scenarios/tablets/api/v1"
)

// specHashAnnotation holds a hash of the desired Pod spec, so that a change is noticed without comparing each field.
const specHashAnnotation = "tablets.example.com/spec-hash"

func newPod(tablet *tabletsv1.Tablet, ordinal int32) (*corev1.Pod, error) {
	own := tablet.Spec.DeepCopy()
	server := corev1.Container{Name: "server", Image: own.Image, Env: own.Env, Resources: own.Resources}
	for _, flag := range slices.Sorted(maps.Keys(own.ExtraFlags)) {
		server.Args = append(server.Args, "--"+flag+"="+own.ExtraFlags[flag])
	}
	spec := corev1.PodSpec{
		Containers:       []corev1.Container{server},
		ImagePullSecrets: own.ImagePullSecrets,
		Tolerations:      own.Tolerations,
	}
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       tablet.Namespace,
			Name:            fmt.Sprintf("%s-%d", tablet.Name, ordinal),
			Annotations:     map[string]string{specHashAnnotation: fmt.Sprintf("%.8x", sha256.Sum256(encoded))},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(tablet, tabletsv1.GroupVersion.WithKind("Tablet"))},
		},
		Spec: spec,
	}, nil
}

// readyCondition returns the Pod's Ready condition, or nil if the Pod is unready or is being deleted.
func readyCondition(pod *corev1.Pod) *corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return &condition
		}
	}
	return nil
}

func available(pod *corev1.Pod) bool {
	ready := readyCondition(pod)
	return ready != nil && time.Since(ready.LastTransitionTime.Time) >= minReadySeconds*time.Second
}
