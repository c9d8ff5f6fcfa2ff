package kubecontrollers

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

const (
	indexVariable = "JOB_COMPLETION_INDEX"
	// maxGenerateName is the longest generateName that leaves room for the random suffix in a name of 63 characters.
	maxGenerateName = 58
)

func (j *jobSync) indexed() bool {
	return ptr.Deref(j.job.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// indexOf returns a Pod's completion index, or -1 if it has none.
func indexOf(pod *corev1.Pod) int {
	index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	if err != nil {
		return -1
	}
	return index
}

func (j *jobSync) inRange(index int) bool { return 0 <= index && index < j.completions() }

func (j *jobSync) recordIndexes() {
	if !j.indexed() {
		return
	}
	maps.DeleteFunc(j.completed, func(index int, _ sets.Empty) bool { return !j.inRange(index) })
	maps.DeleteFunc(j.failed, func(index int, _ sets.Empty) bool { return !j.inRange(index) || j.completed.Has(index) })
	j.status.CompletedIndexes, j.status.Succeeded = formatIndexes(j.completed), int32(len(j.completed))
	if j.job.Spec.BackoffLimitPerIndex != nil {
		j.status.FailedIndexes = new(formatIndexes(j.failed))
	}
}

// podsWithBadIndex returns the active Pods whose completion index is out of range, or is also that of an earlier active Pod.
func (j *jobSync) podsWithBadIndex() []*corev1.Pod {
	if !j.indexed() {
		return nil
	}
	taken := sets.New[int]()
	return slicesx.Filter(j.active, func(pod *corev1.Pod) bool {
		index := indexOf(pod)
		spare := taken.Has(index) || !j.inRange(index)
		taken.Insert(index)
		return spare
	})
}

// newIndexedPods returns at most limit Pods to create, for the lowest completion indexes that need a Pod.
func (j *jobSync) newIndexedPods(limit int) []*corev1.Pod {
	byIndex := map[int][]*corev1.Pod{}
	for _, pod := range j.pods {
		byIndex[indexOf(pod)] = append(byIndex[indexOf(pod)], pod)
	}
	busy := func(pod *corev1.Pod) bool { return !podFinished(pod) && !j.podFailed(pod) }
	var pods []*corev1.Pod
	for index := 0; index < j.completions() && len(pods) < limit; index++ {
		earlier := byIndex[index]
		if j.completed.Has(index) || j.failed.Has(index) || slices.ContainsFunc(earlier, busy) {
			continue
		}
		pod := j.newIndexedPod(strconv.Itoa(index))
		if j.job.Spec.BackoffLimitPerIndex != nil {
			if j.backingOff(earlier) {
				continue
			}
			pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(j.failuresAmong(earlier))
		}
		pods = append(pods, pod)
	}
	return pods
}

func (j *jobSync) failuresAmong(pods []*corev1.Pod) int {
	failures := 0
	for _, pod := range slicesx.Filter(pods, j.podFailed) {
		n := earlierFailures(pod)
		if action, _ := j.failureAction(pod); action != batchv1.PodFailurePolicyActionIgnore {
			n++
		}
		failures = max(failures, n)
	}
	return failures
}

func (j *jobSync) newIndexedPod(index string) *corev1.Pod {
	const key = batchv1.JobCompletionIndexAnnotation
	pod, name, suffix := j.newPod(), j.job.Name, "-"+index+"-"
	pod.GenerateName = name[:min(len(name), maxGenerateName-len(suffix))] + suffix
	pod.Labels, pod.Annotations = withEntry(pod.Labels, key, index), withEntry(pod.Annotations, key, index)
	pod.Spec.Hostname = name + "-" + index
	variable := corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + key + "']"}}}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if !slices.ContainsFunc(containers[i].Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				containers[i].Env = append(containers[i].Env, variable)
			}
		}
	}
	return pod
}

// parseIndexes parses a list of completion indexes, such as "1,3-5,7". Validation has refused malformed lists.
func parseIndexes(text string) sets.Set[int] {
	indexes := sets.New[int]()
	for interval := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		first, err := strconv.Atoi(from)
		if err != nil {
			continue
		}
		last := first
		if isRange {
			last, _ = strconv.Atoi(to)
		}
		for index := first; index <= last; index++ {
			indexes.Insert(index)
		}
	}
	return indexes
}

// formatIndexes formats completion indexes as in "1,2,4-6": three or more in a row become a range.
func formatIndexes(indexes sets.Set[int]) string {
	var parts []string
	for _, first := range sets.List(indexes) {
		if indexes.Has(first - 1) {
			continue
		}
		last := first
		for indexes.Has(last + 1) {
			last++
		}
		switch last - first {
		case 0:
			parts = append(parts, strconv.Itoa(first))
		case 1:
			parts = append(parts, fmt.Sprintf("%d,%d", first, last))
		default:
			parts = append(parts, fmt.Sprintf("%d-%d", first, last))
		}
	}
	return strings.Join(parts, ",")
}
