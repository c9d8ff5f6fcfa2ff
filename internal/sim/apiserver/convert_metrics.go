package apiserver

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// This file converts a HorizontalPodAutoscaler's spec.metrics and spec.behavior
// to and from the form that autoscaling/v1 stores in annotations.

func metricToV1(in autoscalingv2.MetricSpec) autoscalingv1.MetricSpec {
	out := autoscalingv1.MetricSpec{Type: autoscalingv1.MetricSourceType(in.Type)}
	if m := in.Resource; m != nil {
		out.Resource = &autoscalingv1.ResourceMetricSource{Name: m.Name, TargetAverageUtilization: m.Target.AverageUtilization, TargetAverageValue: m.Target.AverageValue}
	}
	if m := in.ContainerResource; m != nil {
		out.ContainerResource = &autoscalingv1.ContainerResourceMetricSource{
			Name: m.Name, Container: m.Container, TargetAverageUtilization: m.Target.AverageUtilization, TargetAverageValue: m.Target.AverageValue,
		}
	}
	if m := in.Pods; m != nil {
		out.Pods = &autoscalingv1.PodsMetricSource{MetricName: m.Metric.Name, Selector: m.Metric.Selector, TargetAverageValue: ptr.Deref(m.Target.AverageValue, resource.Quantity{})}
	}
	if m := in.Object; m != nil {
		out.Object = &autoscalingv1.ObjectMetricSource{
			Target: autoscalingv1.CrossVersionObjectReference(m.DescribedObject), MetricName: m.Metric.Name, Selector: m.Metric.Selector,
			TargetValue: ptr.Deref(m.Target.Value, resource.Quantity{}), AverageValue: m.Target.AverageValue,
		}
	}
	if m := in.External; m != nil {
		out.External = &autoscalingv1.ExternalMetricSource{
			MetricName: m.Metric.Name, MetricSelector: m.Metric.Selector, TargetValue: m.Target.Value, TargetAverageValue: m.Target.AverageValue,
		}
	}
	return out
}

func metricToV2(in autoscalingv1.MetricSpec) autoscalingv2.MetricSpec {
	out := autoscalingv2.MetricSpec{Type: autoscalingv2.MetricSourceType(in.Type)}
	if m := in.Resource; m != nil {
		out.Resource = &autoscalingv2.ResourceMetricSource{Name: m.Name, Target: metricTarget(nil, m.TargetAverageValue, m.TargetAverageUtilization)}
	}
	if m := in.ContainerResource; m != nil {
		out.ContainerResource = &autoscalingv2.ContainerResourceMetricSource{
			Name: m.Name, Container: m.Container, Target: metricTarget(nil, m.TargetAverageValue, m.TargetAverageUtilization),
		}
	}
	if m := in.Pods; m != nil {
		out.Pods = &autoscalingv2.PodsMetricSource{
			Metric: autoscalingv2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector}, Target: metricTarget(nil, &m.TargetAverageValue, nil),
		}
	}
	if m := in.Object; m != nil {
		value := &m.TargetValue
		if value.IsZero() && m.AverageValue != nil {
			value = nil
		}
		out.Object = &autoscalingv2.ObjectMetricSource{
			DescribedObject: autoscalingv2.CrossVersionObjectReference(m.Target),
			Metric:          autoscalingv2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector}, Target: metricTarget(value, m.AverageValue, nil),
		}
	}
	if m := in.External; m != nil {
		out.External = &autoscalingv2.ExternalMetricSource{
			Metric: autoscalingv2.MetricIdentifier{Name: m.MetricName, Selector: m.MetricSelector}, Target: metricTarget(m.TargetValue, m.TargetAverageValue, nil),
		}
	}
	return out
}

func metricTarget(value, average *resource.Quantity, utilization *int32) autoscalingv2.MetricTarget {
	target := autoscalingv2.MetricTarget{Type: autoscalingv2.ValueMetricType, Value: value, AverageValue: average, AverageUtilization: utilization}
	if utilization != nil {
		target.Type = autoscalingv2.UtilizationMetricType
	} else if average != nil {
		target.Type = autoscalingv2.AverageValueMetricType
	}
	return target
}

// These types encode spec.behavior for an autoscaling/v1 annotation. They have no JSON tags, because kube-apiserver writes
// capitalised field names there. Decoding can use the v2 types, since it ignores the case of field names.
type (
	untaggedBehavior struct{ ScaleUp, ScaleDown *untaggedRules }
	untaggedRules    struct {
		StabilizationWindowSeconds *int32
		SelectPolicy               *autoscalingv2.ScalingPolicySelect
		Policies                   []untaggedPolicy
		Tolerance                  *resource.Quantity
	}
	untaggedPolicy struct {
		Type                 autoscalingv2.HPAScalingPolicyType
		Value, PeriodSeconds int32
	}
)

func toUntaggedBehavior(behavior *autoscalingv2.HorizontalPodAutoscalerBehavior) *untaggedBehavior {
	if behavior == nil {
		return nil
	}
	rules := func(in *autoscalingv2.HPAScalingRules) *untaggedRules {
		if in == nil {
			return nil
		}
		policies := mapSlice(in.Policies, func(policy autoscalingv2.HPAScalingPolicy) untaggedPolicy { return untaggedPolicy(policy) })
		return &untaggedRules{in.StabilizationWindowSeconds, in.SelectPolicy, policies, in.Tolerance}
	}
	return &untaggedBehavior{rules(behavior.ScaleUp), rules(behavior.ScaleDown)}
}

func mapSlice[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
