package kubecontrollers

import (
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Recommender stands in for a cluster's metrics. It returns the number of replicas that the autoscaler's target should have.
type Recommender func(autoscaler *autoscalingv2.HorizontalPodAutoscaler, current int32) int32

// Autoscaler returns the HorizontalPodAutoscaler controller. With a nil Recommender it only keeps each target between
// minReplicas and maxReplicas. The real controller syncs every 15 seconds. This one syncs only on a change, so that an idle
// cluster has no timers.
func Autoscaler(recommend Recommender) controller.Controller {
	sync := func(writer controller.Client, autoscaler *autoscalingv2.HorizontalPodAutoscaler) error {
		return autoscale(writer, autoscaler, recommend)
	}
	return &funcController{
		name:            "horizontal-pod-autoscaler",
		watches:         watches{autoscalerKind: enqueueObject},
		watchOtherKinds: enqueueAutoscalersOfTarget,
		syncFuncs:       syncFuncs{autoscalerKind: syncWithoutRequeue(sync)},
	}
}

func scaleTargetKey(autoscaler *autoscalingv2.HorizontalPodAutoscaler) controller.Key {
	target := autoscaler.Spec.ScaleTargetRef
	return keyOf(schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind(), autoscaler.Namespace, target.Name)
}

func enqueueAutoscalersOfTarget(reader controller.Reader, event controller.Event) (keys []controller.Key) {
	changed := trace.KeyOf(event.Object())
	for _, autoscaler := range controller.List[*autoscalingv2.HorizontalPodAutoscaler](reader, autoscalerKind, changed.Namespace) {
		if scaleTargetKey(autoscaler) == changed {
			keys = append(keys, trace.KeyOf(autoscaler))
		}
	}
	return keys
}

func autoscale(writer controller.Client, autoscaler *autoscalingv2.HorizontalPodAutoscaler, recommend Recommender) error {
	run := &autoscalerSync{writer: writer, autoscaler: autoscaler, status: autoscaler.Status.DeepCopy()}
	failure := run.scale(recommend)
	if !semanticEqual(run.status, &autoscaler.Status) {
		err := updateStatus(writer, autoscaler, "its target was looked at", func(a *autoscalingv2.HorizontalPodAutoscaler) { a.Status = *run.status })
		if err != nil {
			return err
		}
	}
	return failure
}

// autoscalerSync holds the state of one sync of a HorizontalPodAutoscaler.
type autoscalerSync struct {
	writer     controller.Client
	autoscaler *autoscalingv2.HorizontalPodAutoscaler
	status     *autoscalingv2.HorizontalPodAutoscalerStatus
}

func (s *autoscalerSync) scale(recommend Recommender) error {
	scale, err := s.writer.GetScale(scaleTargetKey(s.autoscaler))
	if err != nil {
		s.setCondition(autoscalingv2.AbleToScale, false, "FailedGetScale", "the HPA controller was unable to get the target's current scale: %v", err)
		return nil // No retry is needed: the autoscaler is synced again when its target changes.
	}
	current := scale.Spec.Replicas
	s.status.CurrentReplicas = current
	desired, why := s.desiredReplicas(current, scale.Status.Selector, recommend)
	if desired == current {
		reason, message := "SucceededGetScale", "the HPA controller was able to get the target's current scale"
		if recommend != nil && current != 0 {
			reason, message = "ReadyForNewScale", "recommended size matches current size"
		}
		s.setCondition(autoscalingv2.AbleToScale, true, reason, "%s", message)
		return nil
	}
	if err := s.writer.SetScale(scaleTargetKey(s.autoscaler), desired, fmt.Sprintf("%s and the spec has %d", why, current)); err != nil {
		s.setCondition(autoscalingv2.AbleToScale, false, "FailedUpdateScale", "the HPA controller was unable to update the target scale: %v", err)
		return err
	}
	s.setCondition(autoscalingv2.AbleToScale, true, "SucceededRescale", "the HPA controller was able to update the target scale to %d", desired)
	s.status.DesiredReplicas, s.status.LastScaleTime = desired, new(apiNow())
	return nil
}

func (s *autoscalerSync) desiredReplicas(current int32, selector string, recommend Recommender) (replicas int32, why string) {
	spec := &s.autoscaler.Spec
	switch minReplicas := ptr.Deref(spec.MinReplicas, 1); {
	case current == 0:
		s.status.DesiredReplicas, s.status.CurrentMetrics = 0, nil
		s.setCondition(autoscalingv2.ScalingActive, false, "ScalingDisabled", "scaling is disabled since the replica count of the target is zero")
	case current > spec.MaxReplicas:
		return spec.MaxReplicas, fmt.Sprintf("maxReplicas is %d", spec.MaxReplicas)
	case current < minReplicas:
		return minReplicas, fmt.Sprintf("minReplicas is %d", minReplicas)
	case recommend != nil:
		s.status.DesiredReplicas = min(max(recommend(s.autoscaler, current), minReplicas), spec.MaxReplicas)
		s.setCondition(autoscalingv2.ScalingActive, true, "ValidMetricFound", "the HPA was able to successfully calculate a replica count")
		return s.status.DesiredReplicas, fmt.Sprintf("the load needs %d replicas", s.status.DesiredReplicas)
	case selector == "":
		s.setCondition(autoscalingv2.ScalingActive, false, "InvalidSelector", "the HPA target's scale is missing a selector")
	default:
		s.reportNoMetrics()
	}
	return current, ""
}

func (s *autoscalerSync) reportNoMetrics() {
	s.writer.NotSimulated("metrics, so each HorizontalPodAutoscaler only keeps its target within its bounds; the platform autoscaler adds a load")
	metrics := s.autoscaler.Spec.Metrics // Defaulting adds a CPU metric if there is none.
	s.status.CurrentMetrics = make([]autoscalingv2.MetricStatus, len(metrics))
	if len(metrics) > 0 {
		s.setCondition(autoscalingv2.ScalingActive, false, "FailedGet"+string(metrics[0].Type)+"Metric", "the HPA was unable to compute the replica count: the cluster serves no metrics")
	}
}

func (s *autoscalerSync) setCondition(kind autoscalingv2.HorizontalPodAutoscalerConditionType, holds bool, reason, format string, args ...any) {
	condition := autoscalingv2.HorizontalPodAutoscalerCondition{
		Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...), LastTransitionTime: apiNow(),
	}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	conditions := s.status.Conditions
	i := slices.IndexFunc(conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind })
	if i < 0 {
		s.status.Conditions = append(conditions, condition)
		return
	}
	if conditions[i].Status == condition.Status {
		condition.LastTransitionTime = conditions[i].LastTransitionTime
	}
	conditions[i] = condition
}
