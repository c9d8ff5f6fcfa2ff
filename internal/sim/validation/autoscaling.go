package validation

import (
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"
)

func checkScale(root fieldValidator, scale *autoscalingv1.Scale) {
	nonNegative(root.child("spec", "replicas"), scale.Spec.Replicas)
}

func checkAutoscaler(root fieldValidator, autoscaler *autoscalingv2.HorizontalPodAutoscaler) {
	p, spec := root.child("spec"), &autoscaler.Spec
	if spec.MinReplicas != nil && *spec.MinReplicas < 1 {
		p.child("minReplicas").invalid(*spec.MinReplicas, "must be greater than or equal to 1")
	}
	nilOrPositive(p.child("maxReplicas"), &spec.MaxReplicas)
	if spec.MinReplicas != nil && spec.MaxReplicas < *spec.MinReplicas {
		p.child("maxReplicas").invalid(spec.MaxReplicas, "must be greater than or equal to `minReplicas`")
	}
	checkCrossVersionReference(p.child("scaleTargetRef"), spec.ScaleTargetRef)
	if ref := spec.ScaleTargetRef; strings.Index(ref.APIVersion, "/") <= 0 && ref.Kind != "ReplicationController" {
		p.child("scaleTargetRef", "apiVersion").invalid(ref.APIVersion, "apiVersion must specify API group")
	}
	needsNoPods := func(metric autoscalingv2.MetricSpec) bool { return metric.Object != nil || metric.External != nil }
	if ptr.Deref(spec.MinReplicas, 1) == 0 && !slices.ContainsFunc(spec.Metrics, needsNoPods) {
		p.child("metrics").forbidden("must specify at least one Object or External metric to support scaling to zero replicas")
	}
	for i := range spec.Metrics {
		checkMetric(p.child("metrics").index(i), &spec.Metrics[i])
	}
	if spec.Behavior != nil {
		checkScalingRules(p.child("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		checkScalingRules(p.child("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
}

func checkAutoscalerStatus(root fieldValidator, autoscaler, _ *autoscalingv2.HorizontalPodAutoscaler) {
	checkCounts(root.child("status"), statusCount{"currentReplicas", autoscaler.Status.CurrentReplicas}, statusCount{"desiredReplicas", autoscaler.Status.DesiredReplicas})
}

func checkCrossVersionReference(p fieldValidator, ref autoscalingv2.CrossVersionObjectReference) {
	p.child("kind").requiredFormat(ref.Kind, content.IsPathSegmentName)
	p.child("name").requiredFormat(ref.Name, content.IsPathSegmentName)
	p.child("apiVersion").checkFormat(ref.APIVersion, groupVersion)
}

func checkMetric(p fieldValidator, metric *autoscalingv2.MetricSpec) {
	if metric.Type == "" {
		p.child("type").required("must specify a metric source type")
	}
	oneOf(p.child("type"), metric.Type, "ContainerResource", "External", "Object", "Pods", "Resource")
	sources := []optionalField{
		{"object", metric.Object != nil}, {"external", metric.External != nil}, {"pods", metric.Pods != nil},
		{"resource", metric.Resource != nil}, {"containerResource", metric.ContainerResource != nil},
	}
	for _, source := range sources {
		if wanted := strings.EqualFold(source.name, string(metric.Type)); wanted && !source.set {
			p.child(source.name).required("must populate information for the given metric source")
		}
	}
	chosen := ""
	for _, source := range slices.Backward(sources) {
		if source.set {
			chosen = source.name
		}
	}
	if several := countSet(metric.Object != nil, metric.External != nil, metric.Pods != nil, metric.Resource != nil, metric.ContainerResource != nil) > 1; several {
		p.forbidIfSet("must populate the given metric source only",
			slices.DeleteFunc(sources, func(source optionalField) bool { return strings.EqualFold(source.name, string(metric.Type)) })...)
	}
	switch at := p.child(chosen); chosen {
	case "object":
		checkCrossVersionReference(at.child("describedObject"), metric.Object.DescribedObject)
		checkNamedMetric(at, metric.Object.Metric, metric.Object.Target)
	case "external":
		checkNamedMetric(at, metric.External.Metric, metric.External.Target)
		if target := metric.External.Target; target.Value != nil && target.AverageValue != nil {
			at.child("target", "value").forbidden("may not set both a target value for metric and a per-pod target")
		}
	case "pods":
		checkNamedMetric(at, metric.Pods.Metric, metric.Pods.Target)
		if target := metric.Pods.Target; target.Value != nil && target.AverageValue == nil {
			at.child("target", "averageValue").required("must specify a positive target averageValue")
		}
	case "resource":
		checkResourceMetric(at, string(metric.Resource.Name), metric.Resource.Target)
	case "containerResource":
		at.child("name").optionalFormat(string(metric.ContainerResource.Name), containerResourceName)
		at.child("container").requiredFormat(metric.ContainerResource.Container, dnsLabel)
		checkResourceMetric(at, string(metric.ContainerResource.Name), metric.ContainerResource.Target)
	}
}

func checkNamedMetric(p fieldValidator, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget) {
	p.child("metric", "name").requiredFormat(metric.Name, content.IsPathSegmentName)
	checkMetricTarget(p.child("target"), target)
	if target.Value == nil && target.AverageValue == nil {
		p.child("target", "averageValue").required("must set either a target value or averageValue")
	}
}

func checkResourceMetric(p fieldValidator, name string, target autoscalingv2.MetricTarget) {
	if name == "" {
		p.child("name").required("must specify a resource name")
	}
	checkMetricTarget(p.child("target"), target)
	switch countSet(target.AverageUtilization != nil, target.AverageValue != nil) {
	case 0:
		p.child("target", "averageUtilization").required("must set either a target raw value or a target utilization")
	case 2:
		p.child("target", "averageValue").forbidden("may not set both a target raw value and a target utilization")
	}
}

func checkMetricTarget(p fieldValidator, target autoscalingv2.MetricTarget) {
	if target.Type == "" {
		p.child("type").required("must specify a metric target type")
	}
	if t := target.Type; t != autoscalingv2.UtilizationMetricType && t != autoscalingv2.ValueMetricType && t != autoscalingv2.AverageValueMetricType {
		p.child("type").invalid(t, "must be either Utilization, Value, or AverageValue")
	}
	positive := func(name string, value *resource.Quantity) {
		if value != nil && value.Sign() <= 0 {
			p.child(name).invalid(value, "must be positive")
		}
	}
	positive("value", target.Value)
	positive("averageValue", target.AverageValue)
	nilOrPositive(p.child("averageUtilization"), target.AverageUtilization)
}

func checkScalingRules(p fieldValidator, rules *autoscalingv2.HPAScalingRules) {
	if rules == nil {
		return
	}
	if window := rules.StabilizationWindowSeconds; window != nil {
		between(p.child("stabilizationWindowSeconds"), *window, 0, 3600)
	}
	nilOrOneOf(p.child("selectPolicy"), rules.SelectPolicy, "Disabled", "Max", "Min")
	if len(rules.Policies) == 0 {
		p.child("policies").required("must specify at least one Policy")
	}
	for i, policy := range rules.Policies {
		at := p.child("policies").index(i)
		oneOf(at.child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		nilOrPositive(at.child("value"), &policy.Value)
		between(at.child("periodSeconds"), policy.PeriodSeconds, 1, 1800)
	}
}
