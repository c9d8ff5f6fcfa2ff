package kubecontrollers

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// resolveIntOrPercent turns a value such as 3 or "25%" into a number of Pods out of total. It ignores errors, because
// validation has refused malformed values.
func resolveIntOrPercent(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	if value == nil {
		return 0
	}
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp)
	return int32(n)
}

func (r *deploymentSync) maxSurge() int32 {
	if rolling := r.deployment.Spec.Strategy.RollingUpdate; rolling != nil {
		return resolveIntOrPercent(rolling.MaxSurge, r.replicas, true)
	}
	return 0
}

func (r *deploymentSync) maxUnavailable() int32 {
	rolling := r.deployment.Spec.Strategy.RollingUpdate
	if rolling == nil {
		return 0
	}
	n := resolveIntOrPercent(rolling.MaxUnavailable, r.replicas, false)
	if n == 0 && r.maxSurge() == 0 {
		n = 1 // if maxUnavailable and maxSurge were both 0, the rollout could never replace a Pod
	}
	return min(n, r.replicas)
}

// setReplicas scales a ReplicaSet. It also records the Deployment's replicas in annotations, so that
// a later sync can tell that the Deployment has been scaled, and is not just rolling out.
func (r *deploymentSync) setReplicas(set *appsv1.ReplicaSet, size int32) {
	set.Spec.Replicas = &size
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, desiredReplicasAnnotation, strconv.Itoa(int(r.replicas)))
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, maxReplicasAnnotation, strconv.Itoa(int(r.replicas+r.maxSurge())))
}

func (r *deploymentSync) scale(set *appsv1.ReplicaSet, size int32, reason string) error {
	if replicasOf(set) == size && !r.desiredReplicasDiffer(set) {
		return nil
	}
	updated, err := updateObject(r.writer, set, reason, func(set *appsv1.ReplicaSet) { r.setReplicas(set, size) })
	if set == r.current {
		r.current = updated
	} else {
		r.old[slices.Index(r.old, set)] = updated
	}
	return err
}

func (r *deploymentSync) desiredReplicasDiffer(set *appsv1.ReplicaSet) bool {
	desired, err := strconv.Atoi(set.Annotations[desiredReplicasAnnotation])
	return err == nil && desired != int(r.replicas)
}

func (r *deploymentSync) activeReplicaSets() []*appsv1.ReplicaSet {
	return slicesx.Filter(r.allReplicaSets(), func(set *appsv1.ReplicaSet) bool { return replicasOf(set) > 0 })
}

// isScalingEvent reports whether spec.replicas has changed since the ReplicaSets were last scaled.
func (r *deploymentSync) isScalingEvent() bool {
	return slices.ContainsFunc(r.activeReplicaSets(), r.desiredReplicasDiffer)
}

// scaleReplicaSets scales the ReplicaSets to a new spec.replicas, without advancing the rollout.
func (r *deploymentSync) scaleReplicaSets() error {
	reason := fmt.Sprintf("the Deployment's replicas is %d", r.replicas)
	switch active := r.activeReplicaSets(); {
	case len(r.allReplicaSets()) == 0:
		return nil
	case len(active) == 0:
		return r.scale(cmp.Or(r.current, slices.MaxFunc(r.allReplicaSets(), oldestFirst)), r.replicas, reason)
	case len(active) == 1:
		return r.scale(active[0], r.replicas, reason)
	case r.saturated():
		return r.scaleDownOldBy(sumReplicas(r.old, replicasOf), replicasOf, "the current ReplicaSet has every replica available")
	case r.deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return nil
	default:
		return r.scaleProportionally(active, reason+", shared in proportion")
	}
}

// saturated reports whether the current ReplicaSet alone has all of the Deployment's replicas, and they are all available.
func (r *deploymentSync) saturated() bool {
	return r.current != nil && !r.desiredReplicasDiffer(r.current) && replicasOf(r.current) == r.replicas && availableReplicasOf(r.current) == r.replicas
}

// scaleProportionally handles a change of spec.replicas during a rollout. Each active ReplicaSet is scaled in proportion to
// its size, and the largest takes the remainder from rounding.
func (r *deploymentSync) scaleProportionally(active []*appsv1.ReplicaSet, reason string) error {
	var allowed int32
	if r.replicas > 0 {
		allowed = r.replicas + r.maxSurge()
	}
	change := allowed - sumReplicas(active, replicasOf)
	slices.SortFunc(active, func(a, b *appsv1.ReplicaSet) int {
		tie := oldestFirst(a, b)
		if change > 0 {
			tie = -tie // of two equally large ReplicaSets, the newer grows first and the older shrinks first
		}
		return cmp.Or(cmp.Compare(replicasOf(b), replicasOf(a)), tie)
	})
	sizes := make([]int32, len(active))
	left := change
	for i, set := range active {
		share := r.proportionalSize(set, allowed) - replicasOf(set)
		switch {
		case left == 0:
			share = 0
		case change > 0:
			share = min(share, left)
		default:
			share = max(share, left)
		}
		sizes[i] = replicasOf(set) + share
		left -= share
	}
	sizes[0] = max(sizes[0]+left, 0)
	for i, set := range active {
		if err := r.scale(set, sizes[i], reason); err != nil {
			return err
		}
	}
	return nil
}

func (r *deploymentSync) proportionalSize(set *appsv1.ReplicaSet, allowed int32) int32 {
	before := cmp.Or(intValue(set.Annotations, maxReplicasAnnotation), int(r.deployment.Status.Replicas))
	if before == 0 {
		return min(replicasOf(set), allowed)
	}
	return int32(math.Round(float64(replicasOf(set)) * float64(allowed) / float64(before)))
}
