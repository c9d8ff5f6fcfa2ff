package kubegen

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// selectorLabels returns the labels by which every generated workload selects its Pods.
func selectorLabels() map[string]string { return map[string]string{"app": "generated"} }

func selector() *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: selectorLabels()} }

func (g Gen) selectedTemplate() corev1.PodTemplateSpec {
	template := g.PodTemplateSpec()
	labels := selectorLabels()
	maps.Copy(labels, template.Labels)
	template.Labels = labels
	return template
}

// keepOrReplaceTemplate returns the stored Pod template half of the time, and otherwise a new one. An empty
// template is always replaced.
func (g Gen) keepOrReplaceTemplate(stored corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	if len(stored.Spec.Containers) > 0 && !g.oneInTwo() {
		return stored
	}
	return g.selectedTemplate()
}

func (g Gen) deployment(deployment *appsv1.Deployment) {
	deployment.Spec = appsv1.DeploymentSpec{
		Selector:                selector(),
		Template:                g.keepOrReplaceTemplate(deployment.Spec.Template),
		Replicas:                optional(g, g.count),
		Strategy:                g.DeploymentStrategy(),
		MinReadySeconds:         g.count(),
		RevisionHistoryLimit:    optional(g, g.count),
		ProgressDeadlineSeconds: oneOfOrNil[int32](g, 120),
		Paused:                  g.oneInFour(),
	}
}

// DeploymentStrategy generates a Deployment's spec.strategy.
func (g Gen) DeploymentStrategy() appsv1.DeploymentStrategy {
	strategy := appsv1.DeploymentStrategy{Type: oneOfOrZero(g, appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType)}
	if strategy.Type != appsv1.RecreateDeploymentStrategyType && g.oneInTwo() {
		strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: optional(g, g.intOrPercent), MaxSurge: optional(g, g.intOrPercent)}
	}
	return strategy
}

func (g Gen) deploymentStatus(deployment *appsv1.Deployment) {
	n := g.count()
	deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: deployment.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n}
	if g.setsGatedField() {
		deployment.Status.TerminatingReplicas = new(n)
	}
}

func (g Gen) replicaSet(set *appsv1.ReplicaSet) {
	set.Spec = appsv1.ReplicaSetSpec{
		Selector:        selector(),
		Template:        g.keepOrReplaceTemplate(set.Spec.Template),
		Replicas:        optional(g, g.count),
		MinReadySeconds: g.count(),
	}
}

func (g Gen) replicaSetStatus(set *appsv1.ReplicaSet) {
	n := g.count()
	set.Status = appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation, Replicas: n, ReadyReplicas: n}
	if g.setsGatedField() {
		set.Status.TerminatingReplicas = new(n)
	}
}

func (g Gen) replicationController(controller *corev1.ReplicationController) {
	controller.Spec = corev1.ReplicationControllerSpec{
		Selector:        zeroOr(g, selectorLabels),
		Template:        new(g.selectedTemplate()),
		Replicas:        optional(g, g.count),
		MinReadySeconds: g.count(),
	}
}

func (g Gen) replicationControllerStatus(controller *corev1.ReplicationController) {
	controller.Status = corev1.ReplicationControllerStatus{ObservedGeneration: controller.Generation, Replicas: g.count()}
}

func (g Gen) statefulSet(set *appsv1.StatefulSet) {
	set.Spec = appsv1.StatefulSetSpec{
		Selector:             selector(),
		ServiceName:          zeroOr(g, g.word),
		PodManagementPolicy:  oneOfOrZero(g, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement),
		RevisionHistoryLimit: optional(g, g.count),
		VolumeClaimTemplates: list(g, 0, 2, g.PersistentVolumeClaim),
	}
	g.updateStatefulSet(set)
}

func (g Gen) updateStatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	spec.Template = g.keepOrReplaceTemplate(spec.Template)
	spec.Replicas, spec.MinReadySeconds = optional(g, g.count), g.count()
	spec.UpdateStrategy = g.StatefulSetUpdateStrategy()
	spec.Ordinals = rarelySet(g, func() appsv1.StatefulSetOrdinals { return appsv1.StatefulSetOrdinals{Start: g.count()} })
	spec.PersistentVolumeClaimRetentionPolicy = optional(g, func() appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy {
		const remove = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		return appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: oneOfOrZero(g, remove), WhenScaled: oneOfOrZero(g, remove)}
	})
}

// StatefulSetUpdateStrategy generates a StatefulSet's spec.updateStrategy.
func (g Gen) StatefulSetUpdateStrategy() appsv1.StatefulSetUpdateStrategy {
	strategy := appsv1.StatefulSetUpdateStrategy{Type: oneOfOrZero(g, appsv1.RollingUpdateStatefulSetStrategyType, appsv1.OnDeleteStatefulSetStrategyType)}
	if strategy.Type != appsv1.OnDeleteStatefulSetStrategyType && g.oneInTwo() {
		strategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: optional(g, g.count)}
		if g.setsGatedField() {
			strategy.RollingUpdate.MaxUnavailable = new(g.intOrPercent())
		}
	}
	return strategy
}

func (g Gen) statefulSetStatus(set *appsv1.StatefulSet) {
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, Replicas: g.count(), CurrentRevision: zeroOr(g, g.word)}
}

func (g Gen) daemonSet(set *appsv1.DaemonSet) {
	set.Spec = appsv1.DaemonSetSpec{
		Selector:             selector(),
		Template:             g.keepOrReplaceTemplate(set.Spec.Template),
		MinReadySeconds:      g.count(),
		RevisionHistoryLimit: optional(g, g.count),
	}
	strategy := &set.Spec.UpdateStrategy
	strategy.Type = oneOfOrZero(g, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	g.runOneOf(
		nothing,
		func() {
			strategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: optional(g, g.intOrPercent)}
		},
		func() {
			strategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(g.intOrPercent())}
		},
	)
}

func (g Gen) daemonSetStatus(set *appsv1.DaemonSet) {
	set.Status = appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, DesiredNumberScheduled: g.count(), NumberReady: g.count()}
}

func (g Gen) controllerRevision(revision *appsv1.ControllerRevision) {
	revision.Data.Raw = []byte(`{"spec":{"name":"` + g.word() + `"}}`)
	g.updateControllerRevision(revision)
}

func (g Gen) updateControllerRevision(revision *appsv1.ControllerRevision) {
	revision.Revision = int64(g.count())
}
