package autopilot

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAnnotations(t *testing.T) {
	const sizes = `{"input":{"containers":[{"name":"app"}]},"output":{"containers":[{"limits":{"cpu":"500m","ephemeral-storage":"1Gi","memory":"2Gi"},"requests":{"cpu":"500m","ephemeral-storage":"1Gi","memory":"2Gi"},"name":"app"}]},`
	for rules, want := range map[Rules]map[string]string{
		legacy:     {adjustmentAnnotation: sizes + `"modified":true}`},
		noBursting: {adjustmentAnnotation: sizes + `"computeClassAtAdmission":"Default","modified":true}`, versionAnnotation: wardenVersion},
	} {
		deployment := buildWorkload("Deployment", corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}})
		rules.Mutate(deployment, true)
		expect(t, "annotations", deployment.GetAnnotations(), want)
		w, _ := rules.workloadOf(deployment)
		expect(t, "template annotations", w.podAnnotations, nil)

		rules.Mutate(deployment, false)
		expect(t, "annotations after an update that needs nothing", deployment.GetAnnotations(), want)
	}
}

func TestAnnotationListsInitContainersFirst(t *testing.T) {
	pod := buildWorkload("Pod", podOf("init 1/1Gi/1Gi", "1/1Gi/1Gi ="))
	legacy.Mutate(pod, true)
	const figures = `{"cpu":"1","ephemeral-storage":"1Gi","memory":"1Gi"}`
	const app = `"containers":[{"limits":` + figures + `,"requests":` + figures + `,"name":"c1"}]`
	expect(t, "annotation", pod.GetAnnotations()[adjustmentAnnotation],
		`{"input":{"initContainers":[{"requests":`+figures+`,"name":"c0"}],`+app+`},`+
			`"output":{"initContainers":[{"limits":`+figures+`,"requests":`+figures+`,"name":"c0"}],`+app+`},"modified":true}`)
}

func TestWarnings(t *testing.T) {
	const prefix = "autopilot-default-resources-mutator:Autopilot updated Deployment shop/web: "
	for _, test := range []struct {
		name    string
		rules   Rules
		sizes   []string
		options []templateOption
		want    []string
	}{
		{"defaulted", bursting, stringList("", ""), nil, stringList(prefix + "defaulted unspecified 'cpu' resource for containers [c0, c1] (see http://g.co/gke/autopilot-defaults).")},
		{"defaulted storage", bursting, stringList("1/2Gi"), nil, stringList(prefix + "defaulted unspecified resources for containers [c0] (see http://g.co/gke/autopilot-defaults)")},
		{"adjusted", bursting, stringList("1m/1Gi/1Gi"), nil, stringList(prefix + "adjusted 'cpu' resource to meet requirements for containers [c0] (see http://g.co/gke/autopilot-defaults).")},
		{"adjusted memory", bursting, stringList("1/1Mi/1Gi"), nil, stringList(prefix + "adjusted resources to meet requirements for containers [c0] (see http://g.co/gke/autopilot-resources)")},
		{"spot", bursting, stringList("1/2Gi/1Gi ="), []templateOption{withNodeSelector(spotLabel, "true")}, stringList("autopilot-workload-defaulter:Autopilot added tolerations matching: cloud.google.com/gke-spot")},
		{"compliant", bursting, stringList("1/2Gi/1Gi ="), nil, nil},
		{"none are known for 2021", legacy, stringList(""), nil, nil},
	} {
		expect(t, test.name, test.rules.Mutate(buildWorkload("Deployment", podOf(test.sizes...), test.options...), true), test.want)
	}
}

func TestSeccompProfile(t *testing.T) {
	unconfined := &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
	for _, test := range []struct {
		name string
		spec corev1.PodSpec
		want *corev1.PodSecurityContext
	}{
		{"default", corev1.PodSpec{}, &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}}},
		{"explicit", corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{SeccompProfile: unconfined.DeepCopy()}}, &corev1.PodSecurityContext{SeccompProfile: unconfined}},
		{"sandbox", corev1.PodSpec{RuntimeClassName: new("gvisor")}, nil},
	} {
		pod := buildWorkload("Pod", test.spec)
		bursting.Mutate(pod, true)
		expect(t, test.name, specOf(pod).SecurityContext, test.want)
	}
}

func TestNetRawIsDropped(t *testing.T) {
	type list = []corev1.Capability
	for _, test := range []struct{ in, want corev1.Capabilities }{
		{corev1.Capabilities{}, corev1.Capabilities{Drop: list{"NET_RAW"}}},
		{corev1.Capabilities{Drop: list{"KILL"}}, corev1.Capabilities{Drop: list{"KILL", "NET_RAW"}}},
		{corev1.Capabilities{Drop: list{"ALL"}}, corev1.Capabilities{Drop: list{"ALL"}}},
		{corev1.Capabilities{Add: list{"NET_RAW"}}, corev1.Capabilities{Add: list{"NET_RAW"}, Drop: list{"NET_RAW"}}},
	} {
		spec := podOf("init ", "")
		spec.InitContainers[0].SecurityContext = &corev1.SecurityContext{Capabilities: &test.in}
		pod := buildWorkload("Pod", spec)
		bursting.Mutate(pod, true)
		expect(t, "capabilities", *specOf(pod).InitContainers[0].SecurityContext.Capabilities, test.want)
	}
}

func TestTolerations(t *testing.T) {
	toleration := func(key, value string) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: "Equal", Value: value, Effect: "NoSchedule"}
	}
	amd64, spot := toleration("kubernetes.io/arch", "amd64"), toleration("cloud.google.com/gke-spot", "true")
	grace := func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(30)) }
	for _, test := range []struct {
		name      string
		rules     Rules
		variation templateOption
		want      []corev1.Toleration
		grace     int64
	}{
		{"plain", bursting, grace, []corev1.Toleration{amd64}, 30},
		{"arm", bursting, withNodeSelector(corev1.LabelArchStable, "arm64"), []corev1.Toleration{toleration("kubernetes.io/arch", "arm64")}, 30},
		{"either architecture", bursting, withNodeAffinity(corev1.LabelArchStable, "arm64", "amd64"), []corev1.Toleration{amd64}, 30},
		{"spot by affinity", bursting, withNodeAffinity(spotLabel, "true"), []corev1.Toleration{amd64, spot}, 25},
		{"preemptible", bursting, withNodeSelector(preemptibleLabel, "true"), []corev1.Toleration{amd64, spot}, 25},
		{"2021", legacy, grace, nil, 30},
	} {
		job := buildWorkload("Job", podOf(""), grace, test.variation)
		test.rules.Mutate(job, true)
		expect(t, test.name, specOf(job).Tolerations, test.want)
		expect(t, test.name+": grace", *specOf(job).TerminationGracePeriodSeconds, test.grace)
		expect(t, test.name+": preemptible selector", requiredLabelValues(specOf(job), preemptibleLabel), nil)
	}
}

func TestMutatingWebhooksSkipManagedNamespaces(t *testing.T) {
	configuration := &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{{Name: "a.example.com"}}}
	bursting.Mutate(configuration, true)
	bursting.Mutate(configuration, false)
	expect(t, "selector", configuration.Webhooks[0].NamespaceSelector.MatchExpressions, []metav1.LabelSelectorRequirement{
		{Key: "kubernetes.io/metadata.name", Operator: "NotIn", Values: []string{"kube-system", "gke-gmp-system", "gke-managed-cim"}},
	})
}
