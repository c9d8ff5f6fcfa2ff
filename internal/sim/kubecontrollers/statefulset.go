package kubecontrollers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

const revisionHashLabel = "controller.kubernetes.io/hash"

var (
	statefulSetPods = controllerRefManager[*appsv1.StatefulSet, *corev1.Pod]{
		parentKind: statefulSetKind, childKind: podKind,
		selectorOf: func(set *appsv1.StatefulSet) func(*corev1.Pod) bool {
			matches := matchesSelector[*corev1.Pod](set.Spec.Selector)
			return func(pod *corev1.Pod) bool { return matches(pod) && ordinalOf(set, pod) >= 0 }
		},
	}
	statefulSetRevisions = controllerRefManager[*appsv1.StatefulSet, *appsv1.ControllerRevision]{
		parentKind: statefulSetKind, childKind: revisionKind,
		selectorOf: func(set *appsv1.StatefulSet) func(*appsv1.ControllerRevision) bool {
			return matchesSelector[*appsv1.ControllerRevision](set.Spec.Selector)
		},
	}
)

func statefulSetController() controller.Controller {
	return &funcController{
		name:    "statefulset-controller",
		watches: watches{statefulSetKind: enqueueObject, podKind: statefulSetPods.enqueueForChild, revisionKind: statefulSetRevisions.enqueueForChild},
		syncFuncs: syncFuncs{
			statefulSetKind: syncWithRequeue(syncStatefulSet),
			podKind:         syncWithoutRequeue(statefulSetPods.syncOrphan),
			revisionKind:    syncWithoutRequeue(statefulSetRevisions.syncOrphan),
		},
	}
}

// ordinalOf returns the ordinal in a Pod's name, such as 2 for web-2, or -1 if the name is not <StatefulSet>-<number>.
func ordinalOf(set *appsv1.StatefulSet, pod *corev1.Pod) int {
	suffix, ok := strings.CutPrefix(pod.Name, set.Name+"-")
	ordinal, err := strconv.ParseUint(suffix, 10, 31)
	if !ok || err != nil {
		return -1
	}
	return int(ordinal)
}

// statefulSetSync holds the state of one sync of a StatefulSet.
type statefulSetSync struct {
	writer controller.Client
	set    *appsv1.StatefulSet
	pods   map[int]*corev1.Pod
	// The StatefulSet wants the ordinals from startOrdinal up to, but not including, endOrdinal.
	startOrdinal, endOrdinal        int
	currentRevision, updateRevision *appsv1.ControllerRevision
	availability                    availabilityChecker
}

func syncStatefulSet(writer controller.Client, set *appsv1.StatefulSet) (time.Duration, error) {
	if isDeleting(set) || namespaceTerminating(writer, set.Namespace) {
		return syncStatusOnly(writer, set)
	}
	specChanged := set.Generation != set.Status.ObservedGeneration
	pods, err := statefulSetPods.claim(writer, set, specChanged)
	if err != nil {
		return 0, err
	}
	history := revisionHistory{writer: writer, owner: set, hashLabel: revisionHashLabel, collisionCount: new(ptr.Deref(set.Status.CollisionCount, 0))}
	if history.revisions, err = statefulSetRevisions.claim(writer, set, specChanged); err != nil {
		return 0, err
	}
	s := newStatefulSetSync(writer, set, pods)
	if s.updateRevision, err = history.ensureRevision(&set.Spec.Template); err != nil {
		return 0, err
	}
	s.currentRevision = s.updateRevision
	if i := slices.IndexFunc(history.revisions, func(r *appsv1.ControllerRevision) bool { return r.Name == set.Status.CurrentRevision }); i >= 0 {
		s.currentRevision = history.revisions[i]
	}
	err = errors.Join(s.managePods(), s.saveStatus(history.collisionCount), history.trim(set.Spec.RevisionHistoryLimit, s.usesRevision))
	return s.availability.requeueAfter, err
}

// syncStatusOnly updates the status of a StatefulSet that is being deleted, and changes no Pod.
func syncStatusOnly(writer controller.Client, set *appsv1.StatefulSet) (time.Duration, error) {
	s := newStatefulSetSync(writer, set, controlledBy[*corev1.Pod](writer, set))
	s.currentRevision, s.updateRevision = new(appsv1.ControllerRevision), new(appsv1.ControllerRevision)
	s.currentRevision.Name, s.updateRevision.Name = set.Status.CurrentRevision, set.Status.UpdateRevision
	err := s.saveStatus(set.Status.CollisionCount)
	return s.availability.requeueAfter, err
}

func newStatefulSetSync(writer controller.Client, set *appsv1.StatefulSet, pods []*corev1.Pod) *statefulSetSync {
	s := &statefulSetSync{writer: writer, set: set, pods: map[int]*corev1.Pod{}, availability: availabilityChecker{minReadySeconds: set.Spec.MinReadySeconds}}
	if set.Spec.Ordinals != nil {
		s.startOrdinal = int(set.Spec.Ordinals.Start)
	}
	s.endOrdinal = s.startOrdinal + int(ptr.Deref(set.Spec.Replicas, 1))
	for _, pod := range pods {
		s.pods[ordinalOf(set, pod)] = pod
	}
	return s
}

func (s *statefulSetSync) ordered() bool {
	return s.set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

func (s *statefulSetSync) healthy(pod *corev1.Pod) bool {
	return pod != nil && podActive(pod) && s.availability.isAvailable(pod)
}

func (s *statefulSetSync) wantsOrdinal(ordinal int) bool {
	return s.startOrdinal <= ordinal && ordinal < s.endOrdinal
}

// managePods creates missing Pods, then deletes surplus Pods, then replaces outdated Pods. With podManagementPolicy
// OrderedReady, it waits for each Pod in turn.
func (s *statefulSetSync) managePods() error {
	for ordinal := s.startOrdinal; ordinal < s.endOrdinal; ordinal++ {
		if err := s.ensurePod(ordinal); err != nil || s.ordered() && !s.healthy(s.pods[ordinal]) {
			return err
		}
	}
	if waiting, err := s.removeSurplus(); err != nil || waiting {
		return err
	}
	return s.replaceOutdated()
}

// ensurePod creates the Pod of an ordinal if it is missing, and deletes the Pod if it has finished. For any other Pod that is not being
// deleted, it repairs two things: the Pod's name and index labels, and the ownerReferences of its PersistentVolumeClaims.
func (s *statefulSetSync) ensurePod(ordinal int) error {
	switch pod := s.pods[ordinal]; {
	case pod == nil:
		return s.createPod(ordinal)
	case isDeleting(pod):
		return nil
	case podFinished(pod):
		return deleteObject(s.writer, pod, "its phase is "+string(pod.Status.Phase))
	default:
		return errors.Join(s.restoreIdentity(pod, ordinal), s.applyRetention(pod, ordinal))
	}
}

// removeSurplus deletes the Pods whose ordinals the StatefulSet no longer wants, highest first. It reports whether the
// StatefulSet must wait for a deletion before it updates any Pod.
func (s *statefulSetSync) removeSurplus() (bool, error) {
	surplus := slices.DeleteFunc(slices.Sorted(maps.Keys(s.pods)), s.wantsOrdinal)
	for _, ordinal := range surplus {
		if err := s.applyRetention(s.pods[ordinal], ordinal); err != nil {
			return true, err
		}
	}
	firstUnhealthy := slices.IndexFunc(surplus, func(ordinal int) bool { return !s.healthy(s.pods[ordinal]) })
	for i, ordinal := range slices.Backward(surplus) {
		pod := s.pods[ordinal]
		if !isDeleting(pod) && (!s.ordered() || s.healthy(pod) || i == firstUnhealthy) {
			if err := deleteObject(s.writer, pod, fmt.Sprintf("replicas is %d", s.endOrdinal-s.startOrdinal)); err != nil {
				return true, err
			}
		}
		if s.ordered() {
			return true, nil
		}
	}
	return false, nil
}

// replaceOutdated deletes the outdated Pod with the highest ordinal, once all Pods above it are healthy.
func (s *statefulSetSync) replaceOutdated() error {
	if s.set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return nil
	}
	for ordinal := s.endOrdinal - 1; ordinal >= s.startOrdinal+s.partition(); ordinal-- {
		pod := s.pods[ordinal]
		if podRevision(pod) != s.updateRevision.Name && podActive(pod) {
			return deleteObject(s.writer, pod, "rolling update to revision "+s.updateRevision.Name)
		}
		if !s.healthy(pod) {
			break
		}
	}
	return nil
}

func (s *statefulSetSync) partition() int {
	if rolling := s.set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		return int(ptr.Deref(rolling.Partition, 0))
	}
	return 0
}

// revisionFor returns the revision for a new Pod. That is currentRevision if the rolling update has not reached the ordinal,
// and otherwise updateRevision.
func (s *statefulSetSync) revisionFor(ordinal int) *appsv1.ControllerRevision {
	notUpdated := s.partition()
	if strategy := s.set.Spec.UpdateStrategy; strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate == nil {
		notUpdated = int(s.set.Status.CurrentReplicas)
	}
	if ordinal < s.startOrdinal+notUpdated {
		return s.currentRevision
	}
	return s.updateRevision
}

func (s *statefulSetSync) createPod(ordinal int) error {
	revision := s.revisionFor(ordinal)
	template, err := decodeTemplate(revision)
	if err != nil {
		return err
	}
	pod := podFromTemplate(template, s.set)
	pod.Name = fmt.Sprintf("%s-%d", s.set.Name, ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, s.set.Spec.ServiceName
	pod.Labels = withEntry(identityLabels(pod, ordinal), appsv1.ControllerRevisionHashLabelKey, revision.Name)
	if err := s.ensureClaims(pod); err != nil {
		return err
	}
	if pod, err = createObject(s.writer, pod, fmt.Sprintf("ordinal %d has no Pod", ordinal)); err != nil {
		return err
	}
	s.pods[ordinal] = pod
	return s.applyRetention(pod, ordinal)
}

func identityLabels(pod *corev1.Pod, ordinal int) map[string]string {
	labels := withEntry(pod.Labels, appsv1.StatefulSetPodNameLabel, pod.Name)
	labels[appsv1.PodIndexLabel] = strconv.Itoa(ordinal)
	return labels
}

func (s *statefulSetSync) restoreIdentity(pod *corev1.Pod, ordinal int) error {
	if pod.Labels[appsv1.StatefulSetPodNameLabel] == pod.Name {
		return nil
	}
	_, err := updateObject(s.writer, pod, "it lacks the label "+appsv1.StatefulSetPodNameLabel, func(pod *corev1.Pod) { pod.Labels = identityLabels(pod, ordinal) })
	return err
}

func (s *statefulSetSync) usesRevision(revision *appsv1.ControllerRevision) bool {
	for _, pod := range s.pods {
		if podRevision(pod) == revision.Name {
			return true
		}
	}
	return revision.Name == s.currentRevision.Name || revision.Name == s.updateRevision.Name
}

func (s *statefulSetSync) saveStatus(collisions *int32) error {
	pods := slices.Collect(maps.Values(s.pods))
	at := func(revision *appsv1.ControllerRevision) int32 {
		return count(pods, func(pod *corev1.Pod) bool { return !isDeleting(pod) && podRevision(pod) == revision.Name })
	}
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: s.set.Generation,
		Replicas:           int32(len(pods)),
		ReadyReplicas:      count(pods, podReady),
		AvailableReplicas:  count(pods, s.availability.isAvailable),
		CurrentRevision:    s.currentRevision.Name,
		CurrentReplicas:    at(s.currentRevision),
		UpdateRevision:     s.updateRevision.Name,
		UpdatedReplicas:    at(s.updateRevision),
		CollisionCount:     collisions,
		Conditions:         s.set.Status.Conditions,
	}
	// Once every Pod is updated and ready, updateRevision becomes currentRevision. With the OnDelete strategy, Kubernetes never does that.
	wanted := int32(s.endOrdinal - s.startOrdinal)
	if s.set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType &&
		status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		status.CurrentRevision, status.CurrentReplicas = status.UpdateRevision, status.UpdatedReplicas
		s.currentRevision = s.updateRevision
	}
	if semanticEqual(&status, &s.set.Status) {
		return nil
	}
	return updateStatus(s.writer, s.set, readyPodsMessage(status.ReadyReplicas, status.Replicas), func(set *appsv1.StatefulSet) { set.Status = status })
}
