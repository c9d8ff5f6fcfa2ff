package platform

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

const istioStatusPort = 15020

// appProber is a container's original probe or lifecycle hook, which Istio's proxy performs on the container's behalf.
type appProber struct {
	HTTPGet        *corev1.HTTPGetAction   `json:"httpGet,omitempty"`
	TCPSocket      *corev1.TCPSocketAction `json:"tcpSocket,omitempty"`
	GRPC           *corev1.GRPCAction      `json:"grpc,omitempty"`
	TimeoutSeconds int32                   `json:"timeoutSeconds,omitempty"`
}

// appProbers maps a URL path on Istio's proxy to the original probe or hook that the proxy performs when that path is requested.
type appProbers map[string]appProber

// rewriteProbes points the Pod's network probes and lifecycle hooks at the proxy. Call it
// before the proxy is added to the Pod.
func rewriteProbes(pod *corev1.Pod, proxy *corev1.Container) {
	originals := appProbers{}
	for _, c := range podspec.Containers(&pod.Spec) {
		for name, probe := range map[string]*corev1.Probe{"readyz": c.ReadinessProbe, "livez": c.LivenessProbe, "startupz": c.StartupProbe} {
			if probe != nil && probe.Exec == nil {
				original := appProber{probe.HTTPGet, probe.TCPSocket, probe.GRPC, probe.TimeoutSeconds}
				probe.ProbeHandler = corev1.ProbeHandler{HTTPGet: originals.redirect(c, "/app-health/"+c.Name+"/"+name, original)}
			}
		}
		hooks := derefOrZero(c.Lifecycle)
		for name, hook := range map[string]*corev1.LifecycleHandler{"prestopz": hooks.PreStop, "poststartz": hooks.PostStart} {
			if hook != nil && (hook.HTTPGet != nil || hook.TCPSocket != nil) {
				original := appProber{HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket}
				*hook = corev1.LifecycleHandler{HTTPGet: originals.redirect(c, "/app-lifecycle/"+c.Name+"/"+name, original)}
			}
		}
	}
	if len(originals) > 0 {
		encoded, _ := json.Marshal(originals) // built-in types always encode
		proxy.Env = append(proxy.Env, corev1.EnvVar{Name: "ISTIO_KUBE_APP_PROBERS", Value: string(encoded)})
	}
}

func (p appProbers) redirect(container *corev1.Container, path string, original appProber) *corev1.HTTPGetAction {
	redirected := derefOrZero(original.HTTPGet)
	redirected.Path, redirected.Port, redirected.Scheme = path, intstr.FromInt32(istioStatusPort), corev1.URISchemeHTTP
	if original.HTTPGet != nil {
		resolvePort(container, &original.HTTPGet.Port)
	} else if original.TCPSocket != nil {
		resolvePort(container, &original.TCPSocket.Port)
	}
	p[path] = original
	return &redirected
}

// resolvePort turns a port's name into its number, since the proxy cannot look it up.
func resolvePort(container *corev1.Container, port *intstr.IntOrString) {
	if i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.StrVal }); i >= 0 && port.Type == intstr.String {
		*port = intstr.FromInt32(container.Ports[i].ContainerPort)
	}
}
