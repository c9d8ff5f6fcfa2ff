package platform

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	eksRoleAnnotation = "eks.amazonaws.com/role-arn"
	eksVolume         = "aws-iam-token"
	azureUseLabel     = "azure.workload.identity/use"
	azureVolume       = "azure-identity-token"
)

func envNames(container corev1.Container) []string {
	var names []string
	for _, variable := range container.Env {
		names = append(names, variable.Name)
	}
	return names
}

func annotatedAccount(c *testCluster, key, value string) func(*corev1.Pod) {
	account := &corev1.ServiceAccount{ObjectMeta: objectMeta("annotated")}
	annotate(account, key, value)
	create(c, account)
	return func(p *corev1.Pod) { p.Spec.ServiceAccountName = account.Name }
}

func withLabel(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, key, value) }
}

func TestPullSecretsReachPods(t *testing.T) {
	inCluster(t, []Behavior{PullSecrets("a", "b")}, func(c *testCluster) {
		expect(c, "inherited", create(c, pod()).Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "a"}, {Name: "b"}})
		expect(c, "with another account", create(c, pod(annotatedAccount(c, "a", "b"))).Spec.ImagePullSecrets, nil)
	})
}

func TestEKS(t *testing.T) {
	inCluster(t, []Behavior{EKS()}, func(c *testCluster) {
		spec := create(c, pod(func(p *corev1.Pod) { p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "AWS_REGION", Value: "own"}} })).Spec
		expect(c, "first volume", spec.Volumes[0].Name, "aws-iam-token")
		expect(c, "audience", spec.Volumes[0].Projected.Sources[0].ServiceAccountToken.Audience, "sts.amazonaws.com")
		expect(c, "init variables", envNames(spec.InitContainers[0]),
			[]string{"AWS_STS_REGIONAL_ENDPOINTS", "AWS_DEFAULT_REGION", "AWS_REGION", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"})
		expect(c, "variables beside the Pod's own region", envNames(spec.Containers[0]),
			[]string{"AWS_REGION", "AWS_STS_REGIONAL_ENDPOINTS", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"})
	})
	inCluster(t, []Behavior{EKS(OptIn)}, func(c *testCluster) {
		expect(c, "with no role", hasVolume(create(c, pod()), eksVolume), false)
		env := create(c, pod(annotatedAccount(c, eksRoleAnnotation, "mine"))).Spec.Containers[0].Env
		expect(c, "has its own role", slices.Contains(env, corev1.EnvVar{Name: "AWS_ROLE_ARN", Value: "mine"}), true)
	})
}

func TestAzureWorkloadIdentity(t *testing.T) {
	inCluster(t, []Behavior{AKS()}, func(c *testCluster) {
		expect(c, "variables", envNames(create(c, pod()).Spec.Containers[0]), []string{"AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE", "AZURE_AUTHORITY_HOST"})
		expect(c, "opted out", hasVolume(create(c, pod(withLabel(azureUseLabel, "false"))), azureVolume), false)
	})
	inCluster(t, []Behavior{AKS(OptIn)}, func(c *testCluster) {
		expect(c, "unlabelled", hasVolume(create(c, pod()), azureVolume), false)
		stored := create(c, pod(withLabel(azureUseLabel, "true"), annotatedAccount(c, "azure.workload.identity/client-id", "id")))
		expect(c, "client", stored.Spec.Containers[0].Env[0], corev1.EnvVar{Name: "AZURE_CLIENT_ID", Value: "id"})
		expect(c, "last volume", stored.Spec.Volumes[len(stored.Spec.Volumes)-1].Name, azureVolume)
	})
}

func TestIstioGates(t *testing.T) {
	for _, test := range []struct {
		behavior       Behavior
		namespace, pod string
		injected       bool
	}{
		{Istio(), "", "", true},
		{Istio(), "disabled", "true", false},
		{Istio(), "", "false", false},
		{Istio(OptIn), "", "", false},
		{Istio(OptIn), "enabled", "", true},
		{Istio(OptIn), "", "true", true},
	} {
		inCluster(t, []Behavior{test.behavior}, func(c *testCluster) {
			update(c, shopNamespace(), func(n *corev1.Namespace) { n.Labels["istio-injection"] = test.namespace })
			if containers := create(c, pod(withLabel(istioInject, test.pod))).Spec.InitContainers; (len(containers) == 3) != test.injected {
				c.Errorf("%s, namespace %q, Pod %q: %d containers", test.behavior, test.namespace, test.pod, len(containers))
			}
		})
	}
}

func TestIstioSidecar(t *testing.T) {
	inCluster(t, []Behavior{Istio(NoNativeSidecar)}, func(c *testCluster) {
		stored := create(c, pod())
		proxy := stored.Spec.Containers[1]
		expect(c, "names", []string{stored.Spec.InitContainers[1].Name, proxy.Name}, []string{"istio-init", "istio-proxy"})
		expect(c, "canonical name", stored.Labels["service.istio.io/canonical-name"], "web")
		expect(c, "default container", stored.Annotations["kubectl.kubernetes.io/default-container"], "app")
		hasToken := slices.ContainsFunc(proxy.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, "kube-api-access-") })
		expect(c, "stock admission saw the sidecar", hasToken, true)

		clone := create(c, pod(func(p *corev1.Pod) { p.Spec = *stored.Spec.DeepCopy() }))
		expect(c, "containers of a Pod copied from an injected one", len(clone.Spec.Containers), 2)
	})
}

func TestImageMirror(t *testing.T) {
	inCluster(t, []Behavior{ImageMirror("mirror.example.com/"), Istio(NoNativeSidecar)}, func(c *testCluster) {
		stored := create(c, pod())
		expect(c, "init image", stored.Spec.InitContainers[0].Image, "mirror.example.com/setup:1")
		stored = update(c, stored, func(p *corev1.Pod) { p.Spec.Containers[0].Image = "app:2" })
		expect(c, "updated image", stored.Spec.Containers[0].Image, "mirror.example.com/app:2")
		expect(c, "an image that the update left", stored.Spec.Containers[1].Image, istioImage)
	})
}

func TestLimitRangeAndAlwaysPullImages(t *testing.T) {
	inCluster(t, []Behavior{LimitRange(), AlwaysPullImages()}, func(c *testCluster) {
		app := create(c, pod()).Spec.Containers[0]
		expect(c, "CPU request", app.Resources.Requests.Cpu().String(), "100m")
		expect(c, "pull policy", app.ImagePullPolicy, corev1.PullAlways)
		large := create(c, pod(func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests = cpuAndMemory("16", "64Gi") }))
		expect(c, "limit of a large Pod", large.Spec.Containers[0].Resources.Limits.Cpu().String(), "64")
	})
}

func TestKubeletScripts(t *testing.T) {
	for _, test := range []struct {
		behavior Behavior
		phase    corev1.PodPhase
		ready    bool
	}{
		{KubeletSlow(time.Minute), corev1.PodRunning, true},
		{KubeletNeverReady(), corev1.PodRunning, false},
		{KubeletFailing(), corev1.PodFailed, false},
		{Kubelet(func(p *corev1.Pod) PodScript { return PodScript{Fail: p.Labels["app"] == "web"} }), corev1.PodFailed, false},
	} {
		inCluster(t, []Behavior{test.behavior}, func(c *testCluster) {
			stored := create(c, pod())
			i := slices.IndexFunc(stored.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
			ready := stored.Status.Conditions[i]
			expect(c, test.behavior.String()+" phase", stored.Status.Phase, test.phase)
			expect(c, test.behavior.String()+" ready", ready.Status == corev1.ConditionTrue, test.ready)
			if waited := ready.LastTransitionTime.Sub(stored.CreationTimestamp.Time); test.ready && waited < time.Minute {
				c.Errorf("ready after only %s", waited)
			}
		})
	}
}
