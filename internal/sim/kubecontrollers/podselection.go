package kubecontrollers

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// podFinder finds the Pods of one namespace by selector, in order of name.
type podFinder struct {
	reader    controller.Reader
	namespace string
	searched  bool
	// byLabel indexes the Pods by label key and value, so that each Service or PodDisruptionBudget need not scan all the Pods. It is
	// built only when a second search is made, since a single search is cheaper without it.
	byLabel map[[2]string][]*corev1.Pod
}

func (f *podFinder) selectedBy(selector *metav1.LabelSelector) []*corev1.Pod {
	if selector == nil {
		return nil
	}
	return slicesx.Filter(f.candidates(selector.MatchLabels), matchesSelector[*corev1.Pod](selector))
}

func (f *podFinder) candidates(required map[string]string) []*corev1.Pod {
	if !f.searched || len(required) == 0 {
		f.searched = true
		return controller.List[*corev1.Pod](f.reader, podKind, f.namespace)
	}
	if f.byLabel == nil {
		f.byLabel = map[[2]string][]*corev1.Pod{}
		for _, pod := range controller.List[*corev1.Pod](f.reader, podKind, f.namespace) {
			for key, value := range pod.Labels {
				f.byLabel[[2]string{key, value}] = append(f.byLabel[[2]string{key, value}], pod)
			}
		}
	}
	var fewest []*corev1.Pod
	for key, value := range required {
		pods := f.byLabel[[2]string{key, value}]
		if len(pods) == 0 {
			return nil
		}
		if fewest == nil || len(pods) < len(fewest) {
			fewest = pods
		}
	}
	return fewest
}

// syncWithPodFinder is like syncWithRequeue, for kinds that select Pods without owning them, such as Service. If all the Services of a
// namespace are synced together, they share one podFinder, so that the Pods are indexed only once.
func syncWithPodFinder[T client.Object](sync func(controller.Client, T, *podFinder) (time.Duration, error)) syncFunc {
	return func(writer controller.Client, key controller.Key) (time.Duration, error) {
		finder := &podFinder{reader: writer, namespace: key.Namespace}
		return syncWithRequeue(func(writer controller.Client, object T) (time.Duration, error) { return sync(writer, object, finder) })(writer, key)
	}
}

// enqueueAllOnPodChange is for Services and PodDisruptionBudgets, which select Pods. When a Pod changes in a way that matters to them, such
// as its readiness, it queues a sync of all the objects of the given kind in the Pod's namespace.
func enqueueAllOnPodChange(kind schema.GroupKind) mapFunc {
	return func(_ controller.Reader, event controller.Event) []controller.Key {
		if pods := oldAndNew[*corev1.Pod](event); len(pods) == 2 && sameServingState(pods[0], pods[1]) {
			return nil
		}
		return []controller.Key{keyOf(kind, event.Object().GetNamespace(), "")}
	}
}

func sameServingState(a, b *corev1.Pod) bool {
	return a.Status.PodIP == b.Status.PodIP && podReady(a) == podReady(b) && podFinished(a) == podFinished(b) &&
		isDeleting(a) == isDeleting(b) && maps.Equal(a.Labels, b.Labels) && len(a.OwnerReferences) == len(b.OwnerReferences)
}
