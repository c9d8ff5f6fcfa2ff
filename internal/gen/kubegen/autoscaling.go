package kubegen

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func (g Gen) autoscaler(autoscaler *autoscalingv2.HorizontalPodAutoscaler) {
	autoscaler.Spec = autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: g.word()},
		MinReplicas:    oneOfOrNil[int32](g, 1, 2),
		MaxReplicas:    2 + g.count(),
		Metrics:        upTo(g, 2, g.metric),
	}
	if g.oneInTwo() {
		autoscaler.Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: optional(g, g.scalingRules), ScaleDown: optional(g, g.scalingRules)}
	}
}

func (g Gen) metric() autoscalingv2.MetricSpec {
	name := autoscalingv2.MetricIdentifier{Name: "requests", Selector: rarelySet(g, g.LabelSelector)}
	average := autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(g.quantity(cpus))}
	used := autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(oneOf[int32](g, 50, 80))}
	described := autoscalingv2.CrossVersionObjectReference{APIVersion: "v1", Kind: "Service", Name: "alpha"}
	return oneOf(g,
		autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{Name: oneOf(g, corev1.ResourceCPU, corev1.ResourceMemory), Target: oneOf(g, used, average)}},
		autoscalingv2.MetricSpec{Type: autoscalingv2.ContainerResourceMetricSourceType,
			ContainerResource: &autoscalingv2.ContainerResourceMetricSource{Name: corev1.ResourceCPU, Container: "main", Target: used}},
		autoscalingv2.MetricSpec{Type: autoscalingv2.PodsMetricSourceType,
			Pods: &autoscalingv2.PodsMetricSource{Metric: name, Target: average}},
		autoscalingv2.MetricSpec{Type: autoscalingv2.ObjectMetricSourceType,
			Object: &autoscalingv2.ObjectMetricSource{DescribedObject: described, Metric: name, Target: average}},
		autoscalingv2.MetricSpec{Type: autoscalingv2.ExternalMetricSourceType,
			External: &autoscalingv2.ExternalMetricSource{Metric: name, Target: average}})
}

func (g Gen) scalingRules() autoscalingv2.HPAScalingRules {
	rules := autoscalingv2.HPAScalingRules{
		StabilizationWindowSeconds: oneOfOrNil[int32](g, 0, 120),
		SelectPolicy:               oneOfOrNil(g, autoscalingv2.MinChangePolicySelect, autoscalingv2.DisabledPolicySelect),
		Policies:                   subset(g, autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 2, PeriodSeconds: 60}),
	}
	if g.setsGatedField() {
		rules.Tolerance = new(resource.MustParse("0.05"))
	}
	return rules
}

func (g Gen) autoscalerStatus(autoscaler *autoscalingv2.HorizontalPodAutoscaler) {
	autoscaler.Status = autoscalingv2.HorizontalPodAutoscalerStatus{CurrentReplicas: g.count(), DesiredReplicas: g.count(), LastScaleTime: optional(g, g.time)}
}

func (g Gen) cpuAutoscaler(autoscaler *autoscalingv1.HorizontalPodAutoscaler) {
	autoscaler.Spec = autoscalingv1.HorizontalPodAutoscalerSpec{
		ScaleTargetRef:                 autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: g.word()},
		MinReplicas:                    oneOfOrNil[int32](g, 1, 2),
		MaxReplicas:                    2 + g.count(),
		TargetCPUUtilizationPercentage: oneOfOrNil[int32](g, 50, 80),
	}
}
