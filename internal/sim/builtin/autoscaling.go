package builtin

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

type horizontalPodAutoscaler = autoscalingv2.HorizontalPodAutoscaler

var horizontalPodAutoscalerRules = rules[*horizontalPodAutoscaler]{
	defaults: defaultAutoscaler,
	dropUnknownFields: func(a *horizontalPodAutoscaler, in fieldPath) {
		dropInEach(in, "status.conditions", a.Status.Conditions, func(condition *autoscalingv2.HorizontalPodAutoscalerCondition, in fieldPath) {
			dropField(in, "observedGeneration", condition)
		})
	},
	dropDisabledFields: func(a *horizontalPodAutoscaler) {
		if behavior := a.Spec.Behavior; behavior != nil {
			for _, scaling := range [...]*autoscalingv2.HPAScalingRules{behavior.ScaleUp, behavior.ScaleDown} {
				if scaling != nil {
					scaling.Tolerance = nil
				}
			}
		}
	},
	spec:   accessorFor(func(a *horizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscalerSpec { return &a.Spec }),
	status: accessorFor(func(a *horizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscalerStatus { return &a.Status }),
}

func defaultAutoscaler(a *horizontalPodAutoscaler) {
	setIfNil(&a.Spec.MinReplicas, 1)
	if len(a.Spec.Metrics) == 0 {
		a.Spec.Metrics = []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{
				Name:   corev1.ResourceCPU,
				Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
			},
		}}
	}
	if behavior := a.Spec.Behavior; behavior != nil {
		fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
		allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		defaultScaling(&behavior.ScaleUp, fourPods, allPods)
		defaultScaling(&behavior.ScaleDown, allPods)
		// The scale-down window stays unset, because its default is a flag of kube-controller-manager.
		setIfNil(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
	}
}

func defaultScaling(scaling **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	setIfNil(scaling, autoscalingv2.HPAScalingRules{})
	setIfNil(&(*scaling).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*scaling).Policies == nil {
		(*scaling).Policies = policies
	}
}
