package removed

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func workload(scale *Version) differences { return differences{orphansByDefault: true, scale: scale} }

// optionalSelectorWorkload describes how an early API version of a workload, such as the extensions/v1beta1 Deployment, differs from
// apps/v1. In those versions spec.selector was optional and mutable.
func optionalSelectorWorkload[T client.Object](scale *Version, defaults func(T)) differences {
	d := workload(scale)
	d.defaults, d.filterErrors = forType(defaults), ignoringErrors(func(err *field.Error) bool {
		return err.Field == "spec.selector" && err.Detail == "field is immutable"
	})
	return d
}

func defaultFromTemplateLabels(object metav1.Object, selector **metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	if len(template.Labels) == 0 {
		return
	}
	setIfNil(selector, metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)})
	if len(object.GetLabels()) == 0 {
		object.SetLabels(maps.Clone(template.Labels))
	}
}

func earlyDeployments(scale *Version, defaults func(*appsv1.Deployment)) differences {
	d := optionalSelectorWorkload(scale, defaults)
	d.toCurrent, d.fromCurrent = keptInAnnotation("spec.rollbackTo.revision", appsv1.DeprecatedRollbackTo)
	return d
}

func defaultAppsDeployment(deployment *appsv1.Deployment) {
	defaultFromTemplateLabels(deployment, &deployment.Spec.Selector, &deployment.Spec.Template)
	setIfNil(&deployment.Spec.RevisionHistoryLimit, 2)
}

func defaultExtensionsDeployment(deployment *appsv1.Deployment) {
	spec := &deployment.Spec
	defaultFromTemplateLabels(deployment, &spec.Selector, &spec.Template)
	setIfNil(&spec.RevisionHistoryLimit, math.MaxInt32)
	setIfNil(&spec.ProgressDeadlineSeconds, math.MaxInt32)
	if spec.Strategy.Type == "" || spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		setIfNil(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		setIfNil(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		setIfNil(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromInt32(1))
	}
}

func earlyReplicaSets(scale *Version) differences {
	return optionalSelectorWorkload(scale, func(set *appsv1.ReplicaSet) { defaultFromTemplateLabels(set, &set.Spec.Selector, &set.Spec.Template) })
}

func earlyStatefulSets(scale *Version) differences {
	return optionalSelectorWorkload(scale, func(set *appsv1.StatefulSet) {
		defaultFromTemplateLabels(set, &set.Spec.Selector, &set.Spec.Template)
		if set.Spec.UpdateStrategy.Type == "" {
			set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		}
	})
}

var earlyDaemonSets = func() differences {
	d := optionalSelectorWorkload(nil, func(set *appsv1.DaemonSet) {
		defaultFromTemplateLabels(set, &set.Spec.Selector, &set.Spec.Template)
		if set.Spec.UpdateStrategy.Type == "" {
			set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		}
	})
	d.toCurrent, d.fromCurrent = keptInAnnotation("spec.templateGeneration", appsv1.DeprecatedTemplateGeneration)
	return d
}()

// keptInAnnotation returns the conversions for a numeric field that only the removed version has, such as
// spec.templateGeneration. The current version holds the value in the annotation named by key.
func keptInAnnotation(path, key string) (toCurrent, fromCurrent func(jsonObject) error) {
	toCurrent = func(object jsonObject) error {
		if number := takeField(object, path); number != nil {
			annotate(object, key, fmt.Sprint(number))
		}
		takeField(object, "spec.rollbackTo")
		return nil
	}
	fromCurrent = func(object jsonObject) error {
		text, _ := takeAnnotation(object, key)
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			setField(object, path, number)
		}
		return nil
	}
	return toCurrent, fromCurrent
}

// scales converts between the Scale of the removed beta APIs and that of autoscaling/v1. A beta Scale has the selector as text in
// status.targetSelector. If the selector only tests for equality, it also has it as a map in status.selector.
var scales = differences{
	toCurrent: func(scale jsonObject) error {
		takeField(scale, "status.selector")
		setField(scale, "status.selector", takeField(scale, "status.targetSelector"))
		return nil
	},
	fromCurrent: func(scale jsonObject) error {
		text, _ := takeField(scale, "status.selector").(string)
		setField(scale, "status.targetSelector", text)
		if set, err := labels.ConvertSelectorToLabelsMap(text); err == nil {
			setField(scale, "status.selector", set)
		}
		return nil
	},
}

func forType[T client.Object](change func(T)) func(client.Object) {
	return func(object client.Object) { change(object.(T)) }
}

func ignoringErrors(ignore func(*field.Error) bool) func(client.Object, field.ErrorList) field.ErrorList {
	return func(_ client.Object, errs field.ErrorList) field.ErrorList { return slices.DeleteFunc(errs, ignore) }
}

// setIfNil sets an optional field to a default value, unless the field is already set.
func setIfNil[V any](field **V, value V) {
	if *field == nil {
		*field = &value
	}
}
