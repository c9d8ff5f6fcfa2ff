package apiserver

import (
	"encoding/json"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// autoscaling/v1 has no fields for most of a v2 HorizontalPodAutoscaler's metrics, or for its behavior and conditions. A v1 object holds
// them as JSON in these annotations. The current-metrics annotation holds v2's status.currentMetrics unconverted.
const (
	metricsAnnotation        = "autoscaling.alpha.kubernetes.io/metrics"
	behaviorAnnotation       = "autoscaling.alpha.kubernetes.io/behavior"
	currentMetricsAnnotation = "autoscaling.alpha.kubernetes.io/current-metrics"
	conditionsAnnotation     = "autoscaling.alpha.kubernetes.io/conditions"
)

func toAutoscalerV1(in *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv1.HorizontalPodAutoscaler {
	out := &autoscalingv1.HorizontalPodAutoscaler{
		TypeMeta: metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: autoscalerKind.Kind}, ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
			CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
		},
	}
	if i := slices.IndexFunc(in.Spec.Metrics, isCPUTarget); i >= 0 {
		out.Spec.TargetCPUUtilizationPercentage = in.Spec.Metrics[i].Resource.Target.AverageUtilization
	}
	for _, metric := range in.Status.CurrentMetrics {
		if metric.Resource != nil && metric.Resource.Name == corev1.ResourceCPU && metric.Resource.Current.AverageUtilization != nil {
			out.Status.CurrentCPUUtilizationPercentage = metric.Resource.Current.AverageUtilization
		}
	}
	others := slices.DeleteFunc(in.Spec.Metrics, isCPUTarget)
	setJSONAnnotation(&out.ObjectMeta, metricsAnnotation, mapSlice(others, metricToV1), len(others) > 0)
	setJSONAnnotation(&out.ObjectMeta, behaviorAnnotation, toUntaggedBehavior(in.Spec.Behavior), in.Spec.Behavior != nil)
	setJSONAnnotation(&out.ObjectMeta, currentMetricsAnnotation, in.Status.CurrentMetrics, len(in.Status.CurrentMetrics) > 0)
	setJSONAnnotation(&out.ObjectMeta, conditionsAnnotation, in.Status.Conditions, len(in.Status.Conditions) > 0)
	return out
}

func toAutoscalerV2(in *autoscalingv1.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	out := &autoscalingv2.HorizontalPodAutoscaler{
		TypeMeta: metav1.TypeMeta{APIVersion: "autoscaling/v2", Kind: autoscalerKind.Kind}, ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
			CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
		},
	}
	out.Spec.Metrics = mapSlice(takeJSONAnnotation[[]autoscalingv1.MetricSpec](&out.ObjectMeta, metricsAnnotation), metricToV2)
	out.Spec.Behavior = takeJSONAnnotation[*autoscalingv2.HorizontalPodAutoscalerBehavior](&out.ObjectMeta, behaviorAnnotation)
	out.Status.CurrentMetrics = takeJSONAnnotation[[]autoscalingv2.MetricStatus](&out.ObjectMeta, currentMetricsAnnotation)
	out.Status.Conditions = takeJSONAnnotation[[]autoscalingv2.HorizontalPodAutoscalerCondition](&out.ObjectMeta, conditionsAnnotation)
	if target := in.Spec.TargetCPUUtilizationPercentage; target != nil {
		out.Spec.Metrics = append(out.Spec.Metrics, autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: target},
		}})
	}
	if current := in.Status.CurrentCPUUtilizationPercentage; current != nil && out.Status.CurrentMetrics == nil {
		out.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricStatus{
			Name: corev1.ResourceCPU, Current: autoscalingv2.MetricValueStatus{AverageUtilization: current},
		}}}
	}
	return out
}

func isCPUTarget(metric autoscalingv2.MetricSpec) bool {
	return metric.Resource != nil && metric.Resource.Name == corev1.ResourceCPU && metric.Resource.Target.AverageUtilization != nil
}

func setJSONAnnotation[T any](metadata *metav1.ObjectMeta, annotation string, value T, present bool) {
	delete(metadata.Annotations, annotation)
	if encoded, err := json.Marshal(value); present && err == nil {
		metav1.SetMetaDataAnnotation(metadata, annotation, string(encoded))
	}
}

// takeJSONAnnotation removes an annotation and returns its decoded value. Like
// kube-apiserver, it ignores malformed JSON, and returns the zero value.
func takeJSONAnnotation[T any](metadata *metav1.ObjectMeta, annotation string) T {
	var value, none T
	err := json.Unmarshal([]byte(metadata.Annotations[annotation]), &value)
	delete(metadata.Annotations, annotation)
	if len(metadata.Annotations) == 0 {
		metadata.Annotations = nil
	}
	if err != nil {
		return none
	}
	return value
}
