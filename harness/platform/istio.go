package platform

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

const (
	istioInject = "sidecar.istio.io/inject"
	istioProxy  = "istio-proxy"
	istioInit   = "istio-init"
	istioImage  = "docker.io/istio/proxyv2:1.27.0"
	istioUID    = int64(1337)
)

// Istio injects its init container and sidecar into new Pods, unless the Pod or
// its namespace opts out. With [OptIn], it does so only in namespaces labelled
// istio-injection=enabled, and for Pods labelled sidecar.istio.io/inject=true.
// With [NoNativeSidecar], the proxy is the last of the Pod's containers.
func Istio(settings ...Setting) Behavior {
	optIn := slices.Contains(settings, OptIn)
	native := strconv.FormatBool(!slices.Contains(settings, NoNativeSidecar))
	inject := func(request *admission.Request, pod *corev1.Pod) {
		namespace := metadataOf(request.Cluster, namespaceKind, "", request.Namespace).GetLabels()["istio-injection"]
		podSetting := cmp.Or(pod.Labels[istioInject], pod.Annotations[istioInject])
		requested := !optIn || namespace == "enabled" || pod.Labels[istioInject] == "true"
		if requested && namespace != "disabled" && podSetting != "false" && canInjectSidecar(pod) {
			injectSidecar(pod, cmp.Or(pod.Annotations["sidecar.istio.io/nativeSidecar"], native) == "true")
		}
	}
	return newBehavior(behavior.Parts{
		Name:    formatSelection("istio", settings),
		Err:     checkSettings(settings, OptIn, NoNativeSidecar),
		Plugins: []admission.Plugin{podWebhook{"Istio sidecar injector", inject}},
	})
}

func canInjectSidecar(pod *corev1.Pod) bool {
	injected := slices.ContainsFunc(podspec.Containers(&pod.Spec), func(c *corev1.Container) bool {
		return c.Name == istioProxy || c.Name == istioInit
	})
	return !injected && !pod.Spec.HostNetwork && len(pod.Spec.Containers) > 0
}

func injectSidecar(pod *corev1.Pod, native bool) {
	proxy := istioContainer(istioProxy, "proxy", "sidecar")
	proxy.Ports = []corev1.ContainerPort{{Name: "http-envoy-prom", ContainerPort: 15090, Protocol: corev1.ProtocolTCP}}
	proxy.SecurityContext.RunAsUser, proxy.SecurityContext.RunAsGroup = new(istioUID), new(istioUID)
	var volumes []string
	for _, mounted := range istioVolumes() {
		addVolume(pod, mounted.Volume)
		proxy.VolumeMounts = append(proxy.VolumeMounts, corev1.VolumeMount{Name: mounted.Name, MountPath: mounted.path})
		volumes = append(volumes, mounted.Name)
	}
	initContainer := istioContainer(istioInit, "istio-iptables")
	initContainer.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN", "NET_RAW"}
	initContainer.SecurityContext.RunAsUser, initContainer.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)

	if pod.Annotations["sidecar.istio.io/rewriteAppHTTPProbers"] != "false" {
		rewriteProbes(pod, &proxy)
	}
	status := sidecarStatus{InitContainers: []string{istioInit}, Volumes: volumes, Revision: "default"}
	if native {
		proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, initContainer, proxy)
		status.InitContainers = append(status.InitContainers, istioProxy)
	} else {
		pod.Spec.InitContainers, pod.Spec.Containers = append(pod.Spec.InitContainers, initContainer), append(pod.Spec.Containers, proxy)
		status.Containers = []string{istioProxy}
	}
	labelForMesh(pod)
	annotateForMesh(pod, status)
}

func istioContainer(name string, args ...string) corev1.Container {
	return corev1.Container{
		Name:      name,
		Image:     istioImage,
		Args:      args,
		Resources: corev1.ResourceRequirements{Requests: cpuAndMemory("100m", "128Mi"), Limits: cpuAndMemory("2", "1Gi")},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

type mountedVolume struct {
	corev1.Volume
	path string
}

func istioVolumes() []mountedVolume {
	volume := func(name, path string, source corev1.VolumeSource) mountedVolume {
		return mountedVolume{corev1.Volume{Name: name, VolumeSource: source}, path}
	}
	scratch := func(name, path string) mountedVolume {
		return volume(name, path, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	podInfo := &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: "labels", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels"}},
		{Path: "annotations", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations"}},
	}}
	// The volume is optional because no istiod is there to write the ConfigMap.
	rootCA := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "istio-ca-root-cert"}, Optional: new(true)}
	return []mountedVolume{
		scratch("workload-socket", "/var/run/secrets/workload-spiffe-uds"),
		scratch("credential-socket", "/var/run/secrets/credential-uds"),
		scratch("workload-certs", "/var/run/secrets/workload-spiffe-credentials"),
		scratch("istio-envoy", "/etc/istio/proxy"),
		scratch("istio-data", "/var/lib/istio/data"),
		volume("istio-podinfo", "/etc/istio/pod", corev1.VolumeSource{DownwardAPI: podInfo}),
		{tokenVolume("istio-token", "istio-token", "istio-ca", 43200), "/var/run/secrets/tokens"},
		volume("istiod-ca-cert", "/var/run/secrets/istio", corev1.VolumeSource{ConfigMap: rootCA}),
	}
}

func labelForMesh(pod *corev1.Pod) {
	const name, revision = "service.istio.io/canonical-name", "service.istio.io/canonical-revision"
	workload := cmp.Or(pod.GenerateName, pod.Name)
	workload = strings.TrimRight(workload[:min(len(workload), 63)], "-.")
	labels := pod.Labels
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "security.istio.io/tlsMode", "istio")
	pod.Labels[name] = cmp.Or(labels[name], labels["app.kubernetes.io/name"], labels["app"], workload)
	pod.Labels[revision] = cmp.Or(labels[revision], labels["app.kubernetes.io/version"], labels["version"], "latest")
}

// sidecarStatus is the value of the sidecar.istio.io/status annotation, which lists what Istio added to a Pod.
type sidecarStatus struct {
	InitContainers []string `json:"initContainers"`
	Containers     []string `json:"containers"`
	Volumes        []string `json:"volumes"`
	Revision       string   `json:"revision"`
}

func annotateForMesh(pod *corev1.Pod, status sidecarStatus) {
	encoded, _ := json.Marshal(status) // strings always encode
	annotate(pod, "sidecar.istio.io/status", string(encoded))
	annotate(pod, "prometheus.io/scrape", "true")
	annotate(pod, "prometheus.io/port", "15020")
	annotate(pod, "prometheus.io/path", "/stats/prometheus")
	for _, key := range []string{"kubectl.kubernetes.io/default-container", "kubectl.kubernetes.io/default-logs-container"} {
		annotate(pod, key, cmp.Or(pod.Annotations[key], pod.Spec.Containers[0].Name))
	}
}
