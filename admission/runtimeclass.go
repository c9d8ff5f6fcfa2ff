package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var runtimeClassKind = schema.GroupKind{Group: nodev1.GroupName, Kind: "RuntimeClass"}

func runtimeClass() Plugin {
	return &builtinPlugin{
		name: "RuntimeClass",
		handles: func(request *Request) bool {
			pod, ok := request.Object.(*corev1.Pod)
			return ok && isCreate[*corev1.Pod](request) && (pod.Spec.RuntimeClassName != nil || pod.Spec.Overhead != nil)
		},
		mutate:   forType(applyRuntimeClass),
		validate: forType(checkOverhead),
	}
}

// runtimeClassOf returns the Pod's RuntimeClass, or an empty one for a Pod that names none.
func runtimeClassOf(request *Request, pod *corev1.Pod) (*nodev1.RuntimeClass, error) {
	if pod.Spec.RuntimeClassName == nil {
		return &nodev1.RuntimeClass{}, nil
	}
	class := getObject[*nodev1.RuntimeClass](request, runtimeClassKind, "", *pod.Spec.RuntimeClassName)
	if class == nil {
		return nil, fmt.Errorf("pod rejected: RuntimeClass %q not found", *pod.Spec.RuntimeClassName)
	}
	return class, nil
}

func applyRuntimeClass(request *Request, pod *corev1.Pod) error {
	class, err := runtimeClassOf(request, pod)
	if err != nil {
		return err
	}
	if class.Overhead != nil {
		if len(pod.Spec.Overhead) == 0 {
			pod.Spec.Overhead = class.Overhead.PodFixed.DeepCopy()
		}
		if err := checkOverhead(request, pod); err != nil {
			return err
		}
	}
	if class.Scheduling == nil {
		return nil
	}
	pod.Spec.Tolerations = withoutRedundantTolerations(slices.Concat(pod.Spec.Tolerations, class.Scheduling.DeepCopy().Tolerations))
	return mergeNodeSelector(pod, class.Scheduling.NodeSelector)
}

func checkOverhead(request *Request, pod *corev1.Pod) error {
	class, err := runtimeClassOf(request, pod)
	switch {
	case err != nil:
		return err
	case class.Overhead == nil && pod.Spec.Overhead != nil:
		return errors.New("pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
	case class.Overhead != nil && !equality.Semantic.DeepEqual(class.Overhead.PodFixed, pod.Spec.Overhead):
		return errors.New("pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")
	}
	return nil
}

func mergeNodeSelector(pod *corev1.Pod, required map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(required)) {
		if own, ok := pod.Spec.NodeSelector[key]; ok && own != required[key] {
			return fmt.Errorf("conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%s] = %s", key, required[key], key, own)
		}
	}
	if len(required) > 0 {
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, required)
	}
	return nil
}

// withoutRedundantTolerations drops each toleration that a broader one in the list already covers.
// Of two equivalent tolerations, the first stays.
func withoutRedundantTolerations(tolerations []corev1.Toleration) []corev1.Toleration {
	var kept []corev1.Toleration
	for i, toleration := range tolerations {
		earlier := slices.ContainsFunc(kept, func(other corev1.Toleration) bool { return tolerationCovers(other, toleration) })
		later := slices.ContainsFunc(tolerations[i+1:], func(other corev1.Toleration) bool {
			return tolerationCovers(other, toleration) && !tolerationCovers(toleration, other)
		})
		if !earlier && !later {
			kept = append(kept, toleration)
		}
	}
	return kept
}

// tolerationCovers reports whether wide tolerates every taint that narrow does, and for at least as long.
func tolerationCovers(wide, narrow corev1.Toleration) bool {
	anyValue := wide.Operator == corev1.TolerationOpExists
	keys := wide.Key == narrow.Key || wide.Key == "" && anyValue
	values := anyValue || narrow.Operator != corev1.TolerationOpExists && wide.Value == narrow.Value
	effects := wide.Effect == "" || wide.Effect == narrow.Effect
	lasts := wide.TolerationSeconds == nil || narrow.TolerationSeconds != nil && *narrow.TolerationSeconds <= *wide.TolerationSeconds
	return keys && values && effects && lasts
}
