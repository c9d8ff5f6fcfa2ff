package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/kubesettle/kubesettle/internal/sim/podtotal"
)

var limitRangeKind = schema.GroupKind{Kind: "LimitRange"}

func limitRanger() Plugin {
	return &builtinPlugin{name: "LimitRanger", handles: limitRangerHandles, mutate: forType(applyLimitDefaults), validate: checkLimitRanges}
}

func limitRangerHandles(request *Request) bool {
	_, isPod := request.Object.(*corev1.Pod)
	sized := isCreate[*corev1.Pod](request) || isPod && request.Subresource == "resize" || isCreateOrUpdate[*corev1.PersistentVolumeClaim](request)
	if !sized || request.Old != nil && request.Old.GetDeletionTimestamp() != nil {
		return false
	}
	return len(limitRangesOf(request)) > 0
}

func limitRangesOf(request *Request) []*corev1.LimitRange {
	return listObjects[*corev1.LimitRange](request, limitRangeKind, request.Namespace)
}

func applyLimitDefaults(request *Request, pod *corev1.Pod) error {
	for _, limitRange := range limitRangesOf(request) {
		defaults := containerDefaults(limitRange)
		notes := slices.Concat(
			fillContainers(pod.Spec.Containers, "container", defaults),
			fillContainers(pod.Spec.InitContainers, "init container", defaults))
		if len(notes) > 0 {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/limit-ranger", "LimitRanger plugin set: "+strings.Join(notes, "; "))
		}
	}
	return nil
}

func containerDefaults(limitRange *corev1.LimitRange) corev1.ResourceRequirements {
	defaults := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, item := range limitRange.Spec.Limits {
		if item.Type == corev1.LimitTypeContainer {
			maps.Copy(defaults.Requests, item.DefaultRequest)
			maps.Copy(defaults.Limits, item.Default)
		}
	}
	return defaults
}

// fillContainers sets the default requests and limits. It returns a description of each change, for the Pod's kubernetes.io/limit-ranger
// annotation.
func fillContainers(containers []corev1.Container, role string, defaults corev1.ResourceRequirements) (notes []string) {
	for i := range containers {
		container := &containers[i]
		if names := fillResources(&container.Resources.Requests, defaults.Requests); names != "" {
			notes = append(notes, fmt.Sprintf("%s request for %s %s", names, role, container.Name))
		}
		if names := fillResources(&container.Resources.Limits, defaults.Limits); names != "" {
			notes = append(notes, fmt.Sprintf("%s limit for %s %s", names, role, container.Name))
		}
	}
	return notes
}

func fillResources(resources *corev1.ResourceList, defaults corev1.ResourceList) (names string) {
	var filled []string
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if _, ok := (*resources)[name]; ok {
			continue
		}
		if *resources == nil {
			*resources = corev1.ResourceList{}
		}
		(*resources)[name] = defaults[name].DeepCopy()
		filled = append(filled, string(name))
	}
	return strings.Join(filled, ", ")
}

func checkLimitRanges(request *Request) error {
	for _, limitRange := range limitRangesOf(request) {
		var errs []error
		for _, item := range limitRange.Spec.Limits {
			for _, usage := range usagesOf(request, item.Type) {
				errs = append(errs, usage.check(item)...)
			}
		}
		if err := utilerrors.NewAggregate(errs); err != nil {
			return err
		}
	}
	return nil
}

// usagesOf returns the requests and limits that a LimitRange item of the given type applies to:
// those of each container, of the whole Pod, or of a PersistentVolumeClaim.
func usagesOf(request *Request, limitType corev1.LimitType) (usages []resourceUsage) {
	switch object := request.Object.(type) {
	case *corev1.PersistentVolumeClaim:
		if limitType == corev1.LimitTypePersistentVolumeClaim {
			usages = append(usages, resourceUsage{limitType, object.Spec.Resources.Requests, nil})
		}
	case *corev1.Pod:
		if limitType == corev1.LimitTypePod {
			usages = append(usages, resourceUsage{limitType, podtotal.Requests(&object.Spec), podtotal.Limits(&object.Spec)})
		}
		if limitType == corev1.LimitTypeContainer {
			for _, container := range slices.Concat(object.Spec.Containers, object.Spec.InitContainers) {
				usages = append(usages, resourceUsage{limitType, container.Resources.Requests, container.Resources.Limits})
			}
		}
	}
	return usages
}
