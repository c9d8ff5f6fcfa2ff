package autopilot

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// workload is a Pod, or an object with a Pod template.
type workload struct {
	object client.Object
	kind   string
	// podAnnotations and spec come from the object's Pod template, or from the object itself if it is a Pod.
	podAnnotations map[string]string
	spec           *corev1.PodSpec
}

func (r Rules) workloadOf(object client.Object) (workload, bool) {
	templated := func(kind string, template *corev1.PodTemplateSpec) workload {
		return workload{object, kind, template.Annotations, &template.Spec}
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return workload{o, "Pod", o.Annotations, &o.Spec}, true
	case *appsv1.Deployment:
		return templated("Deployment", &o.Spec.Template), true
	case *appsv1.StatefulSet:
		return templated("StatefulSet", &o.Spec.Template), true
	case *appsv1.DaemonSet:
		return templated("DaemonSet", &o.Spec.Template), true
	case *batchv1.Job:
		return templated("Job", &o.Spec.Template), true
	case *batchv1.CronJob:
		return templated("CronJob", &o.Spec.JobTemplate.Spec.Template), true
	case *appsv1.ReplicaSet:
		// As far as is known, Autopilot mutated ReplicaSets only under its legacy rules of 2021. That matters because a ReplicaSet whose
		// template differs from its Deployment's makes the Deployment controller loop.
		return templated("ReplicaSet", &o.Spec.Template), r.Legacy
	}
	return workload{}, false
}

func (w workload) isFromDaemonSet() bool {
	owner := metav1.GetControllerOfNoCopy(w.object)
	return w.kind == "DaemonSet" || w.kind == "Pod" && owner != nil && owner.Kind == "DaemonSet"
}

// requiredLabelValues returns the values of a node label that the Pod's selector or affinity requires.
func requiredLabelValues(spec *corev1.PodSpec, key string) []string {
	if value, ok := spec.NodeSelector[key]; ok {
		return []string{value}
	}
	var values []string
	for _, requirement := range nodeRequirements(spec) {
		if requirement.Key == key && requirement.Operator == corev1.NodeSelectorOpIn {
			values = append(values, requirement.Values...)
		}
	}
	return values
}

func requiresNodeLabel(spec *corev1.PodSpec, key, value string) bool {
	return slices.Contains(requiredLabelValues(spec, key), value)
}

// wantsArm reports whether a Pod can run only on Arm. It is false for a Pod that accepts both arm64 and amd64.
func wantsArm(spec *corev1.PodSpec) bool {
	return requiresNodeLabel(spec, corev1.LabelArchStable, "arm64") && !requiresNodeLabel(spec, corev1.LabelArchStable, "amd64")
}

func nodeRequirements(spec *corev1.PodSpec) []*corev1.NodeSelectorRequirement {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return nil
	}
	var requirements []*corev1.NodeSelectorRequirement
	for _, term := range required.NodeSelectorTerms {
		for i := range term.MatchExpressions {
			requirements = append(requirements, &term.MatchExpressions[i])
		}
	}
	return requirements
}
