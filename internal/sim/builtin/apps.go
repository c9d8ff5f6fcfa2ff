package builtin

import (
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	templatePath           = "spec.template.spec"
	defaultRevisionHistory = 10
)

var deploymentRules = rules[*appsv1.Deployment]{
	defaults: defaultDeployment,
	dropUnknownFields: func(d *appsv1.Deployment, in fieldPath) {
		dropUnknownInPodSpec(&d.Spec.Template.Spec, in.child(templatePath))
	},
	dropDisabledFields: func(d *appsv1.Deployment) {
		dropDisabledInPodSpec(&d.Spec.Template.Spec)
		d.Status.TerminatingReplicas = nil
	},
	spec:             accessorFor(func(d *appsv1.Deployment) *appsv1.DeploymentSpec { return &d.Spec }),
	status:           accessorFor(func(d *appsv1.Deployment) *appsv1.DeploymentStatus { return &d.Status }),
	tracksGeneration: true,
	// A change to a Deployment's annotations raises its generation too, because they are copied to its ReplicaSets.
	generationChanged: func(d, old *appsv1.Deployment) bool {
		return !maps.Equal(d.Annotations, old.Annotations) || !semanticEqual(&d.Spec, &old.Spec)
	},
	subresources: map[string]func(d, old *appsv1.Deployment){
		"status": func(d, old *appsv1.Deployment) { d.Labels = maps.Clone(old.Labels) },
	},
}

func defaultDeployment(deployment *appsv1.Deployment) {
	spec := &deployment.Spec
	setIfNil(&spec.Replicas, 1)
	setIfNil(&spec.RevisionHistoryLimit, defaultRevisionHistory)
	setIfNil(&spec.ProgressDeadlineSeconds, 600)
	setIfZero(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		setIfNil(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		setIfNil(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		setIfNil(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
	defaultPodSpec(&spec.Template.Spec)
}

var replicaSetRules = rules[*appsv1.ReplicaSet]{
	defaults: func(s *appsv1.ReplicaSet) {
		setIfNil(&s.Spec.Replicas, 1)
		defaultPodSpec(&s.Spec.Template.Spec)
	},
	dropUnknownFields: func(s *appsv1.ReplicaSet, in fieldPath) {
		dropUnknownInPodSpec(&s.Spec.Template.Spec, in.child(templatePath))
	},
	dropDisabledFields: func(s *appsv1.ReplicaSet) {
		dropDisabledInPodSpec(&s.Spec.Template.Spec)
		s.Status.TerminatingReplicas = nil
	},
	spec:             accessorFor(func(s *appsv1.ReplicaSet) *appsv1.ReplicaSetSpec { return &s.Spec }),
	status:           accessorFor(func(s *appsv1.ReplicaSet) *appsv1.ReplicaSetStatus { return &s.Status }),
	tracksGeneration: true,
}

var statefulSetRules = rules[*appsv1.StatefulSet]{
	defaults: defaultStatefulSet,
	dropUnknownFields: func(s *appsv1.StatefulSet, in fieldPath) {
		dropUnknownInPodSpec(&s.Spec.Template.Spec, in.child(templatePath))
		dropInEach(in, "spec.volumeClaimTemplates", s.Spec.VolumeClaimTemplates, dropUnknownInClaim)
	},
	dropDisabledFields: func(s *appsv1.StatefulSet) {
		dropDisabledInPodSpec(&s.Spec.Template.Spec)
		if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
			rolling.MaxUnavailable = nil
		}
	},
	spec:             accessorFor(func(s *appsv1.StatefulSet) *appsv1.StatefulSetSpec { return &s.Spec }),
	status:           accessorFor(func(s *appsv1.StatefulSet) *appsv1.StatefulSetStatus { return &s.Status }),
	tracksGeneration: true,
}

func defaultStatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	setIfNil(&spec.Replicas, 1)
	setIfNil(&spec.RevisionHistoryLimit, defaultRevisionHistory)
	setIfZero(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)

	// A StatefulSet gets a default rollingUpdate only if updateStrategy.type was left out too.
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		setIfNil(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		setIfNil(&strategy.RollingUpdate.Partition, 0)
	}

	setIfNil(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	setIfZero(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	setIfZero(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	forEach(spec.VolumeClaimTemplates, func(claim *corev1.PersistentVolumeClaim) {
		claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		defaultClaim(claim)
	})
	defaultPodSpec(&spec.Template.Spec)
}

// A DaemonSet counts the changes to its Pod template. kube-apiserver keeps that count in its internal spec, and clients see
// it as the annotation deprecated.daemonset.template.generation.
var daemonSetRules = rules[*appsv1.DaemonSet]{
	defaults: defaultDaemonSet,
	dropUnknownFields: func(s *appsv1.DaemonSet, in fieldPath) {
		dropUnknownInPodSpec(&s.Spec.Template.Spec, in.child(templatePath))
	},
	dropDisabledFields: func(s *appsv1.DaemonSet) { dropDisabledInPodSpec(&s.Spec.Template.Spec) },
	spec:               accessorFor(func(s *appsv1.DaemonSet) *appsv1.DaemonSetSpec { return &s.Spec }),
	status:             accessorFor(func(s *appsv1.DaemonSet) *appsv1.DaemonSetStatus { return &s.Status }),
	tracksGeneration:   true,
	create:             func(s *appsv1.DaemonSet) { setTemplateGeneration(s, max(templateGeneration(s), 1)) },
	update: func(s, old *appsv1.DaemonSet) {
		generation := templateGeneration(old)
		if !semanticEqual(&s.Spec.Template, &old.Spec.Template) {
			generation++
		}
		setTemplateGeneration(s, generation)
	},
	subresources: map[string]func(s, old *appsv1.DaemonSet){
		"status": func(s, old *appsv1.DaemonSet) { setTemplateGeneration(s, templateGeneration(old)) },
	},
}

func defaultDaemonSet(set *appsv1.DaemonSet) {
	spec := &set.Spec
	setIfNil(&spec.RevisionHistoryLimit, defaultRevisionHistory)
	setIfZero(&spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		setIfNil(&spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		setIfNil(&spec.UpdateStrategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	if rolling := spec.UpdateStrategy.RollingUpdate; rolling != nil {
		// maxUnavailable and maxSurge are not pointers in kube-apiserver's internal type, so an omitted one reads back as 0.
		setIfNil(&rolling.MaxUnavailable, intstr.FromInt32(0))
		setIfNil(&rolling.MaxSurge, intstr.FromInt32(0))
	}
	defaultPodSpec(&spec.Template.Spec)
	setTemplateGeneration(set, templateGeneration(set))
}

func templateGeneration(set *appsv1.DaemonSet) int64 {
	generation, err := strconv.ParseInt(set.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
	if err != nil {
		return 0
	}
	return generation
}

func setTemplateGeneration(set *appsv1.DaemonSet, generation int64) {
	set.Annotations = withEntry(set.Annotations, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(generation, 10))
}

var replicationControllerRules = rules[*corev1.ReplicationController]{
	defaults: defaultReplicationController,
	dropUnknownFields: func(c *corev1.ReplicationController, in fieldPath) {
		if c.Spec.Template != nil {
			dropUnknownInPodSpec(&c.Spec.Template.Spec, in.child(templatePath))
		}
	},
	dropDisabledFields: func(c *corev1.ReplicationController) {
		if c.Spec.Template != nil {
			dropDisabledInPodSpec(&c.Spec.Template.Spec)
		}
	},
	spec:             accessorFor(func(c *corev1.ReplicationController) *corev1.ReplicationControllerSpec { return &c.Spec }),
	status:           accessorFor(func(c *corev1.ReplicationController) *corev1.ReplicationControllerStatus { return &c.Status }),
	tracksGeneration: true,
}

func defaultReplicationController(controller *corev1.ReplicationController) {
	setIfNil(&controller.Spec.Replicas, 1)
	if template := controller.Spec.Template; template != nil {
		inheritLabels(&controller.Spec.Selector, template)
		inheritLabels(&controller.Labels, template)
		defaultPodSpec(&template.Spec)
	}
}

func inheritLabels(labels *map[string]string, template *corev1.PodTemplateSpec) {
	if len(*labels) == 0 && len(template.Labels) > 0 {
		*labels = maps.Clone(template.Labels)
	}
}
