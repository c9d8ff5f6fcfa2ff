package removed

import (
	"encoding/json"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var autoscalersV2beta2 = differences{filterErrors: ignoringErrors(func(fault *field.Error) bool { return strings.HasSuffix(fault.Field, ".apiVersion") })}

const behaviorAnnotation = "autoscaling.alpha.kubernetes.io/behavior"

// autoscalersV2beta1 converts a HorizontalPodAutoscaler in autoscaling/v2beta1. Its
// metrics have flat fields, such as metricName, where v2 has metric.name.
var autoscalersV2beta1 = differences{
	filterErrors: autoscalersV2beta2.filterErrors,
	toCurrent: func(autoscaler jsonObject) error {
		translateMetrics(autoscaler, false)
		visitObjects(autoscaler, "spec.metrics", func(metric jsonObject) {
			for _, source := range metric {
				visitObjects(source, "target", setTargetType)
			}
		})
		var behavior jsonObject
		if text, ok := takeAnnotation(autoscaler, behaviorAnnotation); ok && json.Unmarshal([]byte(text), &behavior) == nil {
			setField(autoscaler, "spec.behavior", behavior)
		}
		return nil
	},
	fromCurrent: func(autoscaler jsonObject) error {
		translateMetrics(autoscaler, true)
		behavior := takeField(autoscaler, "spec.behavior")
		if behavior == nil {
			return nil
		}
		text, err := json.Marshal(behavior)
		annotate(autoscaler, behaviorAnnotation, string(text))
		return err
	},
}

func translateMetrics(autoscaler jsonObject, toOld bool) {
	for list, side := range map[string]string{"spec.metrics": "target", "status.currentMetrics": "current"} {
		renames := []renamedField{
			{"metricName", "metric.name"},
			{side + "Value", side + ".value"}, {side + "AverageValue", side + ".averageValue"}, {side + "AverageUtilization", side + ".averageUtilization"},
		}
		for source, own := range map[string][]renamedField{
			"resource": nil, "containerResource": nil,
			"pods":     {{"selector", "metric.selector"}},
			"external": {{"metricSelector", "metric.selector"}},
			"object":   {{"selector", "metric.selector"}, {"target", "describedObject"}, {"averageValue", side + ".averageValue"}},
		} {
			visitObjects(autoscaler, list+"."+source, func(metric jsonObject) { renameFields(metric, append(own, renames...), toOld) })
		}
	}
}

// setTargetType sets the type of a metric's target, according to which of its value fields is set.
func setTargetType(target jsonObject) {
	switch {
	case target["averageUtilization"] != nil:
		target["type"] = "Utilization"
	case target["averageValue"] != nil:
		target["type"] = "AverageValue"
		if target["value"] == "0" { // v2beta1 cannot omit an object metric's value, so "0" stands for unset.
			delete(target, "value")
		}
	default:
		target["type"] = "Value"
	}
}

// autoscalerV2beta1 is the Go type of an autoscaling/v2beta1 HorizontalPodAutoscaler, which
// k8s.io/api no longer has. Most of its nested types still exist in autoscaling/v1.
type autoscalerV2beta1 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata" number:"1"`
	Spec              flatAutoscalerSpec   `json:"spec" number:"2"`
	Status            flatAutoscalerStatus `json:"status" number:"3"`
}

type flatAutoscalerSpec struct {
	ScaleTargetRef autoscalingv1.CrossVersionObjectReference `json:"scaleTargetRef" number:"1"`
	MinReplicas    *int32                                    `json:"minReplicas,omitempty" number:"2"`
	MaxReplicas    int32                                     `json:"maxReplicas" number:"3"`
	Metrics        []flatMetric                              `json:"metrics,omitempty" number:"4"`
}

type flatMetric struct {
	Type              string                              `json:"type" number:"1"`
	Object            *autoscalingv1.ObjectMetricSource   `json:"object,omitempty" number:"2"`
	Pods              *autoscalingv1.PodsMetricSource     `json:"pods,omitempty" number:"3"`
	Resource          *autoscalingv1.ResourceMetricSource `json:"resource,omitempty" number:"4"`
	External          *autoscalingv1.ExternalMetricSource `json:"external,omitempty" number:"5"`
	ContainerResource *flatContainerMetric                `json:"containerResource,omitempty" number:"7"`
}

type flatContainerMetric struct {
	Name                     string             `json:"name" number:"1"`
	TargetAverageUtilization *int32             `json:"targetAverageUtilization,omitempty" number:"2"`
	TargetAverageValue       *resource.Quantity `json:"targetAverageValue,omitempty" number:"3"`
	Container                string             `json:"container" number:"4"`
}

type flatAutoscalerStatus struct {
	ObservedGeneration *int64                                           `json:"observedGeneration,omitempty" number:"1"`
	LastScaleTime      *metav1.Time                                     `json:"lastScaleTime,omitempty" number:"2"`
	CurrentReplicas    int32                                            `json:"currentReplicas" number:"3"`
	DesiredReplicas    int32                                            `json:"desiredReplicas" number:"4"`
	CurrentMetrics     []autoscalingv1.MetricStatus                     `json:"currentMetrics" number:"5"`
	Conditions         []autoscalingv1.HorizontalPodAutoscalerCondition `json:"conditions" number:"6"`
}

func (a *autoscalerV2beta1) DeepCopyObject() runtime.Object { return copyOf(a) }
func (a *autoscalerV2beta1) Marshal() ([]byte, error)       { return marshalFields(a) }
func (a *autoscalerV2beta1) Unmarshal(data []byte) error    { return unmarshalFields(data, a) }
func (a *autoscalerV2beta1) Size() int                      { return sizeOf(a) }
