package autopilot

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	bursting   = Rules{}
	noBursting = Rules{NoBursting: true}
	legacy     = Rules{Legacy: true}
)

// container builds a container from sizes, which is "REQUESTS" or "REQUESTS LIMITS". Each of those is
// cpu/memory/storage, with "-" for unset. Limits of "=" equal the requests.
func container(name, sizes string) corev1.Container {
	requests, limits, _ := strings.Cut(sizes, " ")
	if limits == "=" {
		limits = requests
	}
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: resources(requests), Limits: resources(limits)}}
}

func resources(text string) corev1.ResourceList {
	var list corev1.ResourceList
	for i, figure := range strings.Split(text, "/") {
		if figure != "" && figure != "-" {
			setQuantity(&list, managedResources[i], resource.MustParse(figure))
		}
	}
	return list
}

// podOf returns a Pod spec with one container, named c0, c1 and so on, for each string of resources, such as "500m/2Gi". A string that
// begins with "init " makes an init container.
func podOf(sizes ...string) corev1.PodSpec {
	var spec corev1.PodSpec
	for i, text := range sizes {
		if text, isInit := strings.CutPrefix(text, "init "); isInit {
			spec.InitContainers = append(spec.InitContainers, container(fmt.Sprint("c", i), text))
		} else {
			spec.Containers = append(spec.Containers, container(fmt.Sprint("c", i), text))
		}
	}
	return spec
}

func objectOf(kind string, template corev1.PodTemplateSpec) client.Object {
	meta := metav1.ObjectMeta{Namespace: "shop", Name: "web"}
	switch kind {
	case "Deployment":
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Template: template}}
	case "ReplicaSet":
		return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Template: template}}
	case "StatefulSet":
		return &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Template: template}}
	case "DaemonSet":
		return &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Template: template}}
	case "Job":
		return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: template}}
	case "CronJob":
		job := batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}
		return &batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{JobTemplate: job}}
	case "DaemonSet Pod":
		meta.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	}
	meta.Annotations = template.Annotations
	return &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}
}

type templateOption func(*corev1.PodTemplateSpec)

func buildWorkload(kind string, spec corev1.PodSpec, options ...templateOption) client.Object {
	template := corev1.PodTemplateSpec{Spec: spec}
	for _, vary := range options {
		vary(&template)
	}
	return objectOf(kind, template)
}

func specOf(object client.Object) *corev1.PodSpec {
	w, _ := legacy.workloadOf(object)
	return w.spec
}

func withNodeSelector(key, value string) templateOption {
	return func(t *corev1.PodTemplateSpec) {
		if t.Spec.NodeSelector == nil {
			t.Spec.NodeSelector = map[string]string{}
		}
		t.Spec.NodeSelector[key] = value
	}
}

func withNodeAffinity(key string, values ...string) templateOption {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}}
	return func(t *corev1.PodTemplateSpec) {
		required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{*term.DeepCopy()}}
		t.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
}

func withAnnotation(key, value string) templateOption {
	return func(t *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value) }
}

func withAntiAffinity(t *corev1.PodTemplateSpec) {
	terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname}}
	t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
}

func withWorkloadSeparation(t *corev1.PodTemplateSpec) {
	withNodeSelector("team", "a")(t)
	t.Spec.Tolerations = append(t.Spec.Tolerations, corev1.Toleration{Key: "team", Value: "a", Effect: corev1.TaintEffectNoSchedule})
}
