package kubecontrollers

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// podFromTemplate returns a new Pod that is made from a template and controlled by parent.
func podFromTemplate(template *corev1.PodTemplateSpec, parent client.Object) *corev1.Pod {
	template = template.DeepCopy()
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       parent.GetNamespace(),
			GenerateName:    parent.GetName() + "-",
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			Finalizers:      template.Finalizers,
			OwnerReferences: controllerRef(parent),
		},
		Spec: template.Spec,
	}
}

// templateHash returns the hash of a Pod template, as used in the pod-template-hash label. The values differ from a real cluster's. No
// operator can rely on the real values, since they change between Kubernetes releases.
func templateHash(template *corev1.PodTemplateSpec, collisions *int32) string {
	encoded, _ := template.Marshal() // marshalling a PodTemplateSpec to protobuf cannot fail
	if collisions != nil && *collisions > 0 {
		encoded = binary.LittleEndian.AppendUint32(encoded, uint32(*collisions))
	}
	return rand.SafeEncodeString(strconv.FormatUint(uint64(checksum(encoded)), 10))
}

func checksum(data []byte) uint32 {
	hash := fnv.New32a()
	hash.Write(data)
	return hash.Sum32()
}

func podFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func podActive(pod *corev1.Pod) bool { return !podFinished(pod) && !isDeleting(pod) }

func podCondition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

func podConditionTrue(status *corev1.PodStatus, kind corev1.PodConditionType) bool {
	condition := podCondition(status, kind)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

func podReady(pod *corev1.Pod) bool { return podConditionTrue(&pod.Status, corev1.PodReady) }

// readySince returns when the Pod became ready, or the zero time if it is not ready.
func readySince(pod *corev1.Pod) time.Time {
	if !podReady(pod) {
		return time.Time{}
	}
	return podCondition(&pod.Status, corev1.PodReady).LastTransitionTime.Time
}

// availabilityChecker tells whether Pods are available, which means ready for minReadySeconds. As it checks Pods, it records in
// requeueAfter how long it is until the next of them becomes available.
type availabilityChecker struct {
	minReadySeconds int32
	requeueAfter    time.Duration
}

func (a *availabilityChecker) isAvailable(pod *corev1.Pod) bool {
	if !podReady(pod) || a.minReadySeconds == 0 {
		return podReady(pod)
	}
	left := time.Until(readySince(pod).Add(seconds(a.minReadySeconds)))
	a.requeueAfter = shorterDelay(a.requeueAfter, left)
	return left <= 0
}

// sortForDeletion sorts Pods into the order in which a scale-down deletes them. The criteria, in order, are: unscheduled,
// pending, unready, low deletion cost, on a Node with more Pods, recently ready, often restarted, recently created.
func sortForDeletion(pods []*corev1.Pod, podsOnNode map[string]int) {
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(readinessRank(a), readinessRank(b)),
			cmp.Compare(deletionCost(a), deletionCost(b)),
			cmp.Compare(podsOnNode[b.Spec.NodeName], podsOnNode[a.Spec.NodeName]),
			readySince(b).Compare(readySince(a)),
			cmp.Compare(restartCount(b), restartCount(a)),
			oldestFirst(b, a),
		)
	})
}

// readinessRank ranks a Pod by how close it is to ready: 0 if unscheduled, 1 if Pending, 2 if in another phase than Running,
// 3 if Running but unready, and 4 if ready.
func readinessRank(pod *corev1.Pod) int {
	steps := []bool{pod.Spec.NodeName != "", pod.Status.Phase != corev1.PodPending, pod.Status.Phase == corev1.PodRunning, podReady(pod), false}
	return slices.Index(steps, false)
}

func deletionCost(pod *corev1.Pod) int {
	return intValue(pod.Annotations, corev1.PodDeletionCost)
}

// intValue returns the integer in a label or annotation, or 0 if the value is missing or malformed.
func intValue(entries map[string]string, key string) int {
	text, ok := entries[key]
	if !ok {
		return 0
	}
	n, _ := strconv.Atoi(text)
	return n
}

func restartCount(pod *corev1.Pod) int32 {
	var total int32
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		total += container.RestartCount
	}
	return total
}

// count returns how many items satisfy the predicate, as the int32 that status fields use.
func count[T any](items []T, predicate func(T) bool) int32 {
	return int32(slicesx.Count(items, predicate))
}
