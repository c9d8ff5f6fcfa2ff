package kubecontrollers

import (
	"errors"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

var (
	daemonSetPods = controllerRefManager[*appsv1.DaemonSet, *corev1.Pod]{
		parentKind: daemonSetKind, childKind: podKind,
		selectorOf: func(set *appsv1.DaemonSet) func(*corev1.Pod) bool {
			return matchesSelector[*corev1.Pod](set.Spec.Selector)
		},
	}
	daemonSetRevisions = controllerRefManager[*appsv1.DaemonSet, *appsv1.ControllerRevision]{
		parentKind: daemonSetKind, childKind: revisionKind,
		selectorOf: func(set *appsv1.DaemonSet) func(*appsv1.ControllerRevision) bool {
			return matchesSelector[*appsv1.ControllerRevision](set.Spec.Selector)
		},
	}
)

func daemonSetController() controller.Controller {
	return &funcController{
		name:    "daemonset-controller",
		watches: watches{daemonSetKind: enqueueObject, podKind: daemonSetPods.enqueueForChild, revisionKind: daemonSetRevisions.enqueueForChild, nodeKind: enqueueAll(daemonSetKind)},
		syncFuncs: syncFuncs{
			daemonSetKind: syncWithRequeue(syncDaemonSet),
			podKind:       syncWithoutRequeue(daemonSetPods.syncOrphan),
			revisionKind:  syncWithoutRequeue(daemonSetRevisions.syncOrphan),
		},
	}
}

// daemonSetSync holds the state of one sync of a DaemonSet.
type daemonSetSync struct {
	writer controller.Client
	set    *appsv1.DaemonSet
	// templatePod is the Pod that the DaemonSet's current template describes. createPod copies it, and adds an affinity for one Node.
	templatePod  *corev1.Pod
	availability availabilityChecker
}

// nodePods is a Node and the DaemonSet's Pods on it, oldest first.
type nodePods struct {
	node string
	pods []*corev1.Pod
	// shouldRun is whether a Pod should start on the Node. shouldContinueRunning is whether an existing Pod may stay there,
	// as it may after a NoSchedule taint is added.
	shouldRun, shouldContinueRunning bool
}

func syncDaemonSet(writer controller.Client, set *appsv1.DaemonSet) (time.Duration, error) {
	if isDeleting(set) || namespaceTerminating(writer, set.Namespace) {
		return 0, nil
	}
	specChanged := set.Generation != set.Status.ObservedGeneration
	pods, err := daemonSetPods.claim(writer, set, specChanged)
	if err != nil {
		return 0, err
	}
	history := revisionHistory{writer: writer, owner: set, hashLabel: appsv1.DefaultDaemonSetUniqueLabelKey, collisionCount: set.Status.CollisionCount}
	if history.revisions, err = daemonSetRevisions.claim(writer, set, specChanged); err != nil {
		return 0, err
	}
	revision, err := history.ensureRevision(&set.Spec.Template)
	if err != nil {
		return 0, err
	}
	d := &daemonSetSync{writer: writer, set: set, templatePod: daemonPod(set, revision.Labels[history.hashLabel]), availability: availabilityChecker{minReadySeconds: set.Spec.MinReadySeconds}}
	inUse := func(r *appsv1.ControllerRevision) bool {
		return r.Name == revision.Name || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return podRevision(pod) == r.Labels[history.hashLabel] })
	}
	entries := d.podsByNode(pods)
	err = errors.Join(d.managePods(entries), d.saveStatus(entries, history.collisionCount), history.trim(set.Spec.RevisionHistoryLimit, inUse))
	return d.availability.requeueAfter, err
}

// podsByNode groups the Pods by Node. It returns an entry for every Node, followed by one for each deleted Node
// that still has Pods.
func (d *daemonSetSync) podsByNode(pods []*corev1.Pod) []*nodePods {
	slices.SortFunc(pods, oldestFirst)
	onNode := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		onNode[targetNode(pod)] = append(onNode[targetNode(pod)], pod)
	}
	var entries []*nodePods
	for _, node := range controller.List[*corev1.Node](d.writer, nodeKind, "") {
		named := d.templatePod.Spec.NodeName == "" || d.templatePod.Spec.NodeName == node.Name
		allowed := named && selectsNode(d.templatePod, node) && tolerates(d.templatePod, node, corev1.TaintEffectNoExecute)
		wanted := allowed && tolerates(d.templatePod, node, corev1.TaintEffectNoSchedule)
		entries = append(entries, &nodePods{node: node.Name, pods: onNode[node.Name], shouldRun: wanted, shouldContinueRunning: allowed})
		delete(onNode, node.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(onNode)) {
		entries = append(entries, &nodePods{node: name, pods: onNode[name]})
	}
	return entries
}

func (d *daemonSetSync) isUpdated(pod *corev1.Pod) bool {
	return podRevision(pod) == podRevision(d.templatePod)
}

// managePods creates and deletes Pods so that each eligible Node has one. If every Node is already in that state, it takes the next step of
// a rolling update.
func (d *daemonSetSync) managePods(entries []*nodePods) error {
	wanted := slicesx.Filter(entries, func(entry *nodePods) bool { return entry.shouldRun })
	surge, unavailable := d.surgeAndUnavailable(int32(len(wanted)))
	idle := true
	for _, entry := range entries {
		acted, err := d.syncNode(entry, surge > 0)
		if err != nil {
			return err
		}
		idle = idle && !acted
	}
	switch {
	case !idle || d.set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return nil
	case surge > 0:
		return d.updateBySurge(wanted, surge)
	}
	return d.updateByDeletion(wanted, unavailable)
}

func (d *daemonSetSync) surgeAndUnavailable(nodes int32) (surge, unavailable int32) {
	strategy := d.set.Spec.UpdateStrategy
	if strategy.Type == appsv1.OnDeleteDaemonSetStrategyType || strategy.RollingUpdate == nil {
		return 0, 1
	}
	return resolveIntOrPercent(strategy.RollingUpdate.MaxSurge, nodes, true), max(resolveIntOrPercent(strategy.RollingUpdate.MaxUnavailable, nodes, true), 1)
}

// syncNode creates a Node's missing Pod, or deletes the Pods that the Node should not have, and reports whether it did
// either. With surging, the Node may keep both an old and an updated Pod.
func (d *daemonSetSync) syncNode(entry *nodePods, surging bool) (acted bool, err error) {
	if entry.shouldRun && len(entry.pods) == 0 {
		return true, d.createPod(entry, "Node "+entry.node+" has no Pod of the DaemonSet")
	}
	var kept []*corev1.Pod
	for _, pod := range entry.pods {
		var reason string
		switch {
		case isDeleting(pod):
			continue
		case !entry.shouldContinueRunning:
			reason = "the DaemonSet should not run on Node " + entry.node
		case podFinished(pod):
			reason = "its phase is " + string(pod.Status.Phase)
		case slices.ContainsFunc(kept, func(older *corev1.Pod) bool { return !surging || d.isUpdated(older) == d.isUpdated(pod) }):
			reason = "Node " + entry.node + " has an older Pod of the DaemonSet"
		default:
			kept = append(kept, pod)
			continue
		}
		if err := deleteObject(d.writer, pod, reason); err != nil {
			return true, err
		}
		acted = true
	}
	return acted, nil
}

func (d *daemonSetSync) createPod(entry *nodePods, reason string) error {
	pod, err := createObject(d.writer, withNodeNameAffinity(d.templatePod, entry.node), reason)
	if err == nil {
		entry.pods = append(entry.pods, pod)
	}
	return err
}

// oldAndUpdatedPods returns a Node's active Pod of an old revision, and its active Pod of the current revision. Either may be nil.
func (d *daemonSetSync) oldAndUpdatedPods(entry *nodePods) (old, updated *corev1.Pod) {
	for _, pod := range slicesx.Filter(entry.pods, podActive) {
		if d.isUpdated(pod) {
			updated = pod
		} else {
			old = pod
		}
	}
	return old, updated
}

// updateByDeletion takes one step of a rolling update without maxSurge. It deletes every old Pod that is unavailable, and as
// many available ones as budget (maxUnavailable) allows.
func (d *daemonSetSync) updateByDeletion(entries []*nodePods, budget int32) error {
	var broken, serving []*corev1.Pod
	for _, entry := range entries {
		switch old, updated := d.oldAndUpdatedPods(entry); {
		case old != nil && d.availability.isAvailable(old):
			serving = append(serving, old)
		case old != nil:
			broken = append(broken, old)
			budget--
		case updated == nil || !d.availability.isAvailable(updated):
			budget--
		}
	}
	for _, pod := range append(broken, serving[:min(len(serving), int(max(budget, 0)))]...) {
		if err := deleteObject(d.writer, pod, "rolling update to revision "+podRevision(d.templatePod)); err != nil {
			return err
		}
	}
	return nil
}

// updateBySurge takes one step of a rolling update with maxSurge, given as budget. It starts a new Pod beside a Node's old
// Pod, and deletes the old Pod once the new Pod is available.
func (d *daemonSetSync) updateBySurge(entries []*nodePods, budget int32) error {
	reason := "rolling update to revision " + podRevision(d.templatePod)
	var failures []error
	var waiting []*nodePods
	for _, entry := range entries {
		switch old, updated := d.oldAndUpdatedPods(entry); {
		case old == nil:
		case updated == nil && d.availability.isAvailable(old):
			waiting = append(waiting, entry)
		case updated == nil:
			failures = append(failures, d.createPod(entry, reason))
		case d.availability.isAvailable(updated) || !podReady(old):
			failures = append(failures, deleteObject(d.writer, old, reason))
		default:
			budget--
		}
	}
	for _, entry := range waiting[:min(len(waiting), int(max(budget, 0)))] {
		failures = append(failures, d.createPod(entry, reason))
	}
	return errors.Join(failures...)
}

// saveStatus writes the DaemonSet's status. The status counts Nodes, so only the oldest Pod on each Node is considered.
func (d *daemonSetSync) saveStatus(entries []*nodePods, collisions *int32) error {
	status := appsv1.DaemonSetStatus{ObservedGeneration: d.set.Generation, CollisionCount: collisions, Conditions: d.set.Status.Conditions}
	var pods []*corev1.Pod
	for _, entry := range entries {
		if entry.shouldRun {
			status.DesiredNumberScheduled++
			pods = append(pods, entry.pods[:min(len(entry.pods), 1)]...)
		} else if len(entry.pods) > 0 {
			status.NumberMisscheduled++
		}
	}
	status.CurrentNumberScheduled = int32(len(pods))
	status.UpdatedNumberScheduled = count(pods, d.isUpdated)
	status.NumberReady = count(pods, podReady)
	status.NumberAvailable = count(pods, d.availability.isAvailable)
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	if semanticEqual(&status, &d.set.Status) {
		return nil
	}
	return updateStatus(d.writer, d.set, readyPodsMessage(status.NumberReady, status.DesiredNumberScheduled), func(set *appsv1.DaemonSet) { set.Status = status })
}
