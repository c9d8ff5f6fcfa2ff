package autopilot

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func withSecurityContext(security corev1.SecurityContext) templateOption {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].SecurityContext = &security }
}

func withCapability(capability corev1.Capability) templateOption {
	return withSecurityContext(corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{capability}}})
}

func withHostPath(path string, readOnly bool) templateOption {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}
		t.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", ReadOnly: readOnly}}
	}
}

func withPreferredAntiAffinity(t *corev1.PodTemplateSpec) {
	terms := []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname}}}
	t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}}
}

func withSysctl(name string) templateOption {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: name}}}
	}
}

func webhookFor(group, resource string) client.Object {
	rule := admissionv1.RuleWithOperations{Rule: admissionv1.Rule{APIGroups: []string{group}, Resources: []string{resource}}}
	return &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{{Rules: []admissionv1.RuleWithOperations{rule}}}}
}

func TestRefusals(t *testing.T) {
	const admitted = constraint("")
	sized := func(size string, options ...templateOption) client.Object {
		return buildWorkload("Deployment", podOf(size), options...)
	}
	plain := func(v templateOption) client.Object { return sized("", v) }
	inKubeSystem := sized("")
	inKubeSystem.SetNamespace("kube-system")
	for _, test := range []struct {
		name   string
		rules  Rules
		object client.Object
		want   constraint
	}{
		{"privileged", bursting, plain(withSecurityContext(corev1.SecurityContext{Privileged: new(true)})), noPrivilege},
		{"hostNetwork", bursting, plain(func(t *corev1.PodTemplateSpec) { t.Spec.HostNetwork = true }), noHostNamespaces},
		{"hostPID", bursting, plain(func(t *corev1.PodTemplateSpec) { t.Spec.HostPID = true }), noHostNamespaces},
		{"hostPort", bursting, plain(func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }), noHostPort},
		{"logs, read-only", bursting, plain(withHostPath("/var/log", true)), admitted},
		{"logs, writable", bursting, plain(withHostPath("/var/log/pods", false)), noHostPath},
		{"a path that only starts like the logs", bursting, plain(withHostPath("/var/log/../lib", true)), noHostPath},
		{"SYS_PTRACE", bursting, plain(withCapability("SYS_PTRACE")), admitted},
		{"NET_ADMIN", bursting, plain(withCapability("NET_ADMIN")), noCapability},
		{"NET_ADMIN, opted in", Rules{AllowNetAdmin: true}, plain(withCapability("NET_ADMIN")), admitted},
		{"procMount", bursting, plain(withSecurityContext(corev1.SecurityContext{ProcMount: new(corev1.UnmaskedProcMount)})), noUnmaskedProc},
		{"safe sysctl", bursting, plain(withSysctl("net.ipv4.tcp_syncookies")), admitted},
		{"unsafe sysctl", bursting, plain(withSysctl("net.core.somaxconn")), noUnsafeSysctls},
		{"kube-system", bursting, inKubeSystem, noManagedNamespace},
		{"at the maximum", bursting, sized("30/110Gi/10Gi"), admitted},
		{"too much CPU", bursting, sized("30001m/110Gi"), podLimits},
		{"too much memory", bursting, sized("30/111Gi"), podLimits},
		{"too much storage", bursting, sized("1/2Gi/11Gi"), podLimits},
		{"more than fits in 64 bits", bursting, sized("1e30/1e30"), podLimits},
		{"Balanced is larger", bursting, sized("222/851Gi", withNodeSelector(classLabel, "Balanced")), admitted},
		{"Scale-Out", bursting, sized("54/216Gi", withNodeSelector(classLabel, "Scale-Out")), admitted},
		{"Scale-Out is smaller on Arm", bursting, sized("54/216Gi", withNodeSelector(classLabel, "Scale-Out"), withNodeSelector(corev1.LabelArchStable, "arm64")), podLimits},
		{"no maximum is known for 2021", legacy, sized("64/200Gi"), admitted},
		{"small with anti-affinity", bursting, sized("250m/512Mi", withAntiAffinity), podLimits},
		{"small with preferred anti-affinity", bursting, sized("100m/128Mi", withPreferredAntiAffinity), admitted},
		{"much storage for Performance", bursting, sized("1/1Gi/56Ti", withNodeSelector(classLabel, "Performance")), admitted},
		{"much storage for a GPU", bursting, sized("1/1Gi/100Gi", withNodeSelector(acceleratorLabel, "nvidia-l4")), admitted},
		{"too much storage for Performance", bursting, sized("1/1Gi/57Ti", withNodeSelector(classLabel, "Performance")), podLimits},
		{"defaults with anti-affinity", bursting, plain(withAntiAffinity), admitted},
		{"externalIPs", bursting, &corev1.Service{Spec: corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}}}, noExternalIPs},
		{"a webhook for Pods", bursting, webhookFor("", "pods/*"), admitted},
		{"a webhook for Nodes", bursting, webhookFor("", "nodes/status"), noWebhookRule},
		{"a webhook for every resource", bursting, webhookFor("apps", "*"), noWebhookRule},
		{"a webhook for every group", bursting, webhookFor("*", "pods"), noWebhookRule},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.rules.Mutate(test.object, true)
			err := test.rules.Validate(test.object)
			if test.want == admitted && err != nil || test.want != admitted && (err == nil || !strings.Contains(err.Error(), "[denied by "+string(test.want)+"]")) {
				t.Errorf("got %v, want constraint %q", err, test.want)
			}
		})
	}
}

func TestRefusalMessages(t *testing.T) {
	pod := buildWorkload("Pod", podOf(""), withSecurityContext(corev1.SecurityContext{Privileged: new(true)}))

	err := bursting.Validate(pod)
	expect(t, "today is a 400", apierrors.IsBadRequest(err), true)
	expect(t, "today", err.Error(), `admission webhook "warden-validating.common-webhooks.networking.gke.io" denied the request: GKE Warden rejected the request because it violates one or more constraints.
Violations details: {"[denied by autogke-disallow-privilege]":["container c0 is privileged; not allowed in Autopilot"]}`)

	expect(t, "2021", legacy.Validate(pod).Error(),
		`admission webhook "validation.gatekeeper.sh" denied the request: [denied by autogke-disallow-privilege] container c0 is privileged; not allowed in Autopilot`)
}
