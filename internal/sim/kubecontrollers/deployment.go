package kubecontrollers

import (
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

var deploymentReplicaSets = controllerRefManager[*appsv1.Deployment, *appsv1.ReplicaSet]{
	parentKind: deploymentKind, childKind: replicaSetKind,
	selectorOf: func(d *appsv1.Deployment) func(*appsv1.ReplicaSet) bool {
		return matchesSelector[*appsv1.ReplicaSet](d.Spec.Selector)
	},
}

func deploymentController() controller.Controller {
	return &funcController{
		name:      "deployment-controller",
		watches:   watches{deploymentKind: enqueueObject, replicaSetKind: deploymentReplicaSets.enqueueForChild, podKind: enqueueRecreateDeployment},
		syncFuncs: syncFuncs{deploymentKind: syncWithRequeue(syncDeployment), replicaSetKind: syncWithoutRequeue(deploymentReplicaSets.syncOrphan)},
	}
}

// enqueueRecreateDeployment queues a Deployment with the Recreate strategy when one of its Pods has stopped. The Deployment
// waits for its old Pods to stop, and a ReplicaSet's status does not show when they have.
func enqueueRecreateDeployment(reader controller.Reader, event controller.Event) []controller.Key {
	if pod, ok := event.New.(*corev1.Pod); ok && !podFinished(pod) {
		return nil
	}
	set, ok := controllerOf[*appsv1.ReplicaSet](reader, event.Object(), replicaSetKind)
	if !ok {
		return nil
	}
	d, ok := controllerOf[*appsv1.Deployment](reader, set, deploymentKind)
	if !ok || d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		return nil
	}
	return []controller.Key{keyOf(deploymentKind, d.Namespace, d.Name)}
}

// deploymentSync holds the state of one sync of a Deployment.
type deploymentSync struct {
	writer controller.Client
	// deployment is a copy of the stored Deployment. The sync changes its status and revision annotation, and saveStatus writes them.
	deployment *appsv1.Deployment
	replicas   int32
	// current is the ReplicaSet that has the Deployment's Pod template, or nil.
	current *appsv1.ReplicaSet
	// old holds the other ReplicaSets, oldest first.
	old []*appsv1.ReplicaSet
	// statusReason, if set, is the reason that reports show for the status write. The default reason gives the replica counts.
	statusReason string
}

func syncDeployment(writer controller.Client, stored *appsv1.Deployment) (time.Duration, error) {
	sets, err := deploymentReplicaSets.claim(writer, stored, stored.Generation != stored.Status.ObservedGeneration)
	if err != nil {
		return 0, err
	}
	slices.SortFunc(sets, oldestFirst)
	r := &deploymentSync{writer: writer, deployment: stored.DeepCopy(), replicas: ptr.Deref(stored.Spec.Replicas, 1), old: sets}
	if i := slices.IndexFunc(sets, r.hasTemplate); i >= 0 {
		r.current = sets[i]
		r.old = slices.Delete(sets, i, i+1)
	}
	err = r.syncReplicaSets()
	return r.untilDeadline(), errors.Join(err, r.saveStatus(stored))
}

func (r *deploymentSync) syncReplicaSets() error {
	if isDeleting(r.deployment) || namespaceTerminating(r.writer, r.deployment.Namespace) {
		r.setCounts()
		return nil
	}
	r.setPausedCondition()
	if err := r.updateCurrentAnnotations(); err != nil {
		return err
	}
	if r.deployment.Spec.Paused || r.isScalingEvent() {
		return r.scaleOnly()
	}
	step := r.rollingUpdate
	if r.deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		step = r.recreate
	}
	if err := step(); err != nil {
		return err
	}
	r.setProgress()
	if r.complete() {
		return r.trimHistory()
	}
	return nil
}

func (r *deploymentSync) scaleOnly() error {
	if err := r.scaleReplicaSets(); err != nil {
		return err
	}
	r.setCounts()
	if r.deployment.Spec.Paused {
		return r.trimHistory()
	}
	return nil
}

// rollingUpdate takes one step of a rolling update. It scales the current ReplicaSet up if maxSurge leaves room,
// and otherwise scales the old ones down.
func (r *deploymentSync) rollingUpdate() error {
	if r.current == nil {
		if err := r.createCurrent(); err != nil {
			return err
		}
	}
	if size := r.allowedReplicas(replicasOf(r.current)); size != replicasOf(r.current) {
		return r.scale(r.current, size, fmt.Sprintf("rolling update to %d replicas, with a surge of %d", r.replicas, r.maxSurge()))
	}
	return r.scaleDownOld()
}

// allowedReplicas returns how many replicas the current ReplicaSet may have without exceeding maxSurge, given its present size.
func (r *deploymentSync) allowedReplicas(size int32) int32 {
	if size >= r.replicas || r.deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return r.replicas
	}
	room := r.replicas + r.maxSurge() - sumReplicas(r.allReplicaSets(), replicasOf)
	return min(size+max(room, 0), r.replicas)
}

// scaleDownOld scales the old ReplicaSets down as far as maxUnavailable allows. It removes unavailable replicas first.
func (r *deploymentSync) scaleDownOld() error {
	needed := r.replicas - r.maxUnavailable()
	starting := replicasOf(r.current) - availableReplicasOf(r.current)
	spare := sumReplicas(r.allReplicaSets(), replicasOf) - needed - starting
	if spare <= 0 {
		return nil
	}
	unavailable := func(set *appsv1.ReplicaSet) int32 { return replicasOf(set) - availableReplicasOf(set) }
	if err := r.scaleDownOldBy(spare, unavailable, "its template is old and its Pods are not available"); err != nil {
		return err
	}
	// A ReplicaSet that was just scaled down may still count the Pods that it is about to lose.
	available := sumReplicas(r.allReplicaSets(), func(set *appsv1.ReplicaSet) int32 { return min(availableReplicasOf(set), replicasOf(set)) })
	return r.scaleDownOldBy(available-needed, replicasOf, fmt.Sprintf("its template is old, and %s available where %d must be", countPhrase(available, "Pod"), needed))
}

func (r *deploymentSync) scaleDownOldBy(budget int32, limitOf func(*appsv1.ReplicaSet) int32, reason string) error {
	for _, set := range r.old {
		if by := min(budget, limitOf(set)); by > 0 {
			if err := r.scale(set, replicasOf(set)-by, reason); err != nil {
				return err
			}
			budget -= by
		}
	}
	return nil
}

// recreate stops every old Pod before it starts a new one.
func (r *deploymentSync) recreate() error {
	if running := sumReplicas(r.old, replicasOf); running > 0 {
		return r.scaleDownOldBy(running, replicasOf, "its template is old and the strategy is Recreate")
	}
	switch {
	case slices.ContainsFunc(r.old, r.hasRunningPods):
		return nil
	case r.current == nil:
		return r.createCurrent()
	}
	return r.scale(r.current, r.replicas, "no Pod of an old template is left")
}

func (r *deploymentSync) hasRunningPods(set *appsv1.ReplicaSet) bool {
	running := func(pod *corev1.Pod) bool { return !podFinished(pod) }
	return set.Status.Replicas > 0 || slices.ContainsFunc(controlledBy[*corev1.Pod](r.writer, set), running)
}

// trimHistory deletes the empty ReplicaSets beyond revisionHistoryLimit.
func (r *deploymentSync) trimHistory() error {
	limit := r.deployment.Spec.RevisionHistoryLimit
	history := slicesx.Filter(r.old, func(set *appsv1.ReplicaSet) bool { return !isDeleting(set) })
	if limit == nil || len(history) <= int(*limit) {
		return nil
	}
	slices.SortStableFunc(history, func(a, b *appsv1.ReplicaSet) int { return revisionOf(a) - revisionOf(b) })
	for _, set := range history[:len(history)-int(*limit)] {
		if replicasOf(set) > 0 || set.Status.Replicas > 0 || set.Generation > set.Status.ObservedGeneration {
			continue
		}
		if err := deleteObject(r.writer, set, fmt.Sprintf("revisionHistoryLimit is %d", *limit)); err != nil {
			return err
		}
	}
	return nil
}

func (r *deploymentSync) allReplicaSets() []*appsv1.ReplicaSet {
	if r.current == nil {
		return r.old
	}
	return append(slices.Clip(r.old), r.current)
}

func availableReplicasOf(set *appsv1.ReplicaSet) int32 { return set.Status.AvailableReplicas }

func sumReplicas(sets []*appsv1.ReplicaSet, of func(*appsv1.ReplicaSet) int32) int32 {
	var sum int32
	for _, set := range sets {
		sum += of(set)
	}
	return sum
}
