package admission

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var priorityClassKind = schema.GroupKind{Group: schedulingv1.GroupName, Kind: "PriorityClass"}

// systemPriorities are the classes that every cluster has.
var systemPriorities = map[string]int32{
	"system-cluster-critical": 2_000_000_000,
	"system-node-critical":    2_000_001_000,
}

func priority() Plugin {
	return &builtinPlugin{
		name: "Priority",
		handles: func(request *Request) bool {
			return isCreateOrUpdate[*corev1.Pod](request) || isCreateOrUpdate[*schedulingv1.PriorityClass](request)
		},
		mutate:   forType(resolvePriority),
		validate: forType(checkSingleGlobalDefault),
	}
}

func resolvePriority(request *Request, pod *corev1.Pod) error {
	if old, ok := request.Old.(*corev1.Pod); ok {
		keepPriority(&pod.Spec, &old.Spec)
		return nil
	}
	class, err := priorityClassOf(request, pod)
	if err != nil {
		return err
	}
	policy := corev1.PreemptLowerPriority
	if class.PreemptionPolicy != nil {
		policy = *class.PreemptionPolicy
	}
	const computed = "must not be provided in pod spec; priority admission controller computed %v from the given PriorityClass name"
	if given := pod.Spec.Priority; given != nil && *given != class.Value {
		return fmt.Errorf("the integer value of priority (%d) "+computed, *given, class.Value)
	}
	if given := pod.Spec.PreemptionPolicy; given != nil && *given != policy {
		return fmt.Errorf("the string value of PreemptionPolicy (%s) "+computed, *given, policy)
	}
	pod.Spec.PriorityClassName = cmp.Or(pod.Spec.PriorityClassName, class.Name)
	pod.Spec.Priority = new(class.Value)
	pod.Spec.PreemptionPolicy = &policy
	return nil
}

// keepPriority copies priority and preemptionPolicy from the old Pod, if an update leaves them out.
func keepPriority(spec, old *corev1.PodSpec) {
	if spec.Priority == nil && old.Priority != nil {
		spec.Priority = new(*old.Priority)
	}
	if spec.PreemptionPolicy == nil && old.PreemptionPolicy != nil {
		spec.PreemptionPolicy = new(*old.PreemptionPolicy)
	}
}

func priorityClassOf(request *Request, pod *corev1.Pod) (*schedulingv1.PriorityClass, error) {
	name := pod.Spec.PriorityClassName
	if name == "" {
		return cmp.Or(defaultPriorityClass(request), &schedulingv1.PriorityClass{}), nil
	}
	if class := getObject[*schedulingv1.PriorityClass](request, priorityClassKind, "", name); class != nil {
		return class, nil
	}
	if value, ok := systemPriorities[name]; ok {
		return &schedulingv1.PriorityClass{Value: value}, nil
	}
	return nil, fmt.Errorf("no PriorityClass with name %s was found", name)
}

func defaultPriorityClass(request *Request) (lowest *schedulingv1.PriorityClass) {
	for _, class := range listObjects[*schedulingv1.PriorityClass](request, priorityClassKind, "") {
		if class.GlobalDefault && (lowest == nil || class.Value < lowest.Value) {
			lowest = class
		}
	}
	return lowest
}

func checkSingleGlobalDefault(request *Request, class *schedulingv1.PriorityClass) error {
	current := defaultPriorityClass(request)
	if class.GlobalDefault && current != nil && (request.Operation == Create || current.Name != class.Name) {
		return fmt.Errorf("PriorityClass %s is already marked as default. Only one default can exist", current.Name)
	}
	return nil
}
