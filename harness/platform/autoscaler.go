package platform

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// replicasAboveMin is how many replicas above minReplicas the simulated load calls for. It is
// enough to differ from the count that an operator is likely to set.
const replicasAboveMin = 5

// Autoscaler puts HorizontalPodAutoscalers under a steady load: it holds each
// target at five replicas more than minReplicas, or at maxReplicas if that is
// lower. It leaves a target alone that is scaled to zero.
func Autoscaler() Behavior {
	load := func(autoscaler *autoscalingv2.HorizontalPodAutoscaler, _ int32) int32 {
		return ptr.Deref(autoscaler.Spec.MinReplicas, 1) + replicasAboveMin
	}
	return newBehavior(behavior.Parts{Name: "autoscaler", Controllers: []controller.Controller{kubecontrollers.Autoscaler(load)}})
}

// AutoscaleAll holds every Deployment in a user namespace at a number of
// replicas, with no HorizontalPodAutoscaler. It fights any operator that keeps
// spec.replicas at something else.
func AutoscaleAll(replicas int32) Behavior {
	name := fmt.Sprintf("autoscale-all=%d", replicas)
	if replicas < 0 {
		return invalidBehavior(name, fmt.Errorf("a Deployment cannot have %d replicas", replicas))
	}
	scale := func(writer controller.Client, deployment *appsv1.Deployment) error {
		if !writers.IsUserNamespace(deployment.Namespace) {
			return nil
		}
		current := ptr.Deref(deployment.Spec.Replicas, 1)
		if current == replicas || deployment.DeletionTimestamp != nil {
			return nil
		}
		return writer.SetScale(trace.KeyOf(deployment), replicas, fmt.Sprintf("the load needs %d replicas and the spec has %d", replicas, current))
	}
	return newBehavior(behavior.Parts{
		Name:        name,
		Controllers: []controller.Controller{writers.New("autoscaler", writers.Existing(scale), writers.On(deploymentKind))},
	})
}
