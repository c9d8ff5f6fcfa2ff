package autopilot

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

type constraint string

const (
	noPrivilege      constraint = "autogke-disallow-privilege"
	noHostNamespaces constraint = "autogke-disallow-hostnamespaces"
	noHostPath       constraint = "autogke-no-write-mode-hostpath"
	noHostPort       constraint = "autogke-no-host-port"
	noCapability     constraint = "autogke-default-linux-capabilities"
	podLimits        constraint = "autogke-pod-limit-constraints"

	// Google documents these restrictions, but not their constraint names, so the names here are made up.
	noManagedNamespace constraint = "managed-namespaces"
	noExternalIPs      constraint = "no-external-ips"
	noUnsafeSysctls    constraint = "no-unsafe-sysctls"
	noUnmaskedProc     constraint = "no-unmasked-proc-mount"
	noWebhookRule      constraint = "mutating-webhook-rules"
)

var allowedCapabilities = []corev1.Capability{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
	"NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_PTRACE",
}

// safeSysctls is the set that Kubernetes enables on every Node.
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
	"net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout",
	"net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time",
	"net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

// violations holds the reasons for a refusal, under keys of the form "[denied by <constraint>]".
type violations map[string][]string

func (v violations) add(c constraint, format string, args ...any) {
	key := "[denied by " + string(c) + "]"
	v[key] = append(v[key], fmt.Sprintf(format, args...))
}

// Validate returns the API error with which Autopilot refuses an object, if it does.
func (r Rules) Validate(object client.Object) error {
	v := violations{}
	switch o := object.(type) {
	case *corev1.Service:
		if len(o.Spec.ExternalIPs) > 0 {
			v.add(noExternalIPs, "service %s sets externalIPs; not allowed in Autopilot", o.Name)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		v.checkWebhooks(o)
	}
	if w, ok := r.workloadOf(object); ok {
		v.checkPod(w)
		for _, container := range podspec.Containers(w.spec) {
			v.checkContainer(container, r)
			v.checkHostPaths(container, w.spec.Volumes)
		}
		if !r.Legacy {
			v.checkSize(w, r.classOf(w))
		}
	}
	switch {
	case len(v) == 0:
		return nil
	case r.Legacy:
		return v.gatekeeperDenial()
	}
	return v.wardenDenial()
}

func (v violations) checkPod(w workload) {
	if w.object.GetNamespace() == metav1.NamespaceSystem {
		v.add(noManagedNamespace, "the namespace kube-system is managed; workloads are not allowed there in Autopilot")
	}
	for _, field := range podspec.HostNamespaces(w.spec) {
		v.add(noHostNamespaces, "enabling %s is not allowed in Autopilot", field)
	}
	if w.spec.SecurityContext == nil {
		return
	}
	for _, sysctl := range w.spec.SecurityContext.Sysctls {
		if !slices.Contains(safeSysctls, strings.ReplaceAll(sysctl.Name, "/", ".")) {
			v.add(noUnsafeSysctls, "sysctl %s is unsafe; not allowed in Autopilot", sysctl.Name)
		}
	}
}

func (v violations) checkContainer(container *corev1.Container, r Rules) {
	if podspec.Privileged(container) {
		v.add(noPrivilege, "container %s is privileged; not allowed in Autopilot", container.Name)
	}
	for _, port := range podspec.HostPorts(container) {
		v.add(noHostPort, "container %s specifies host port %d; not allowed in Autopilot", container.Name, port)
	}
	for _, capability := range podspec.AddedCapabilities(container) {
		optedIn := r.AllowNetAdmin && capability == "NET_ADMIN"
		if !optedIn && !slices.Contains(allowedCapabilities, capability) {
			v.add(noCapability, "linux capability '%s' on container '%s' not allowed in Autopilot", capability, container.Name)
		}
	}
	security := container.SecurityContext
	if !r.Legacy && security != nil && security.ProcMount != nil && *security.ProcMount == corev1.UnmaskedProcMount {
		v.add(noUnmaskedProc, "container %s sets procMount to Unmasked; not allowed in Autopilot", container.Name)
	}
}

func (v violations) checkHostPaths(container *corev1.Container, volumes []corev1.Volume) {
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		if i < 0 || volumes[i].HostPath == nil {
			continue
		}
		hostPath := volumes[i].HostPath.Path
		if !mount.ReadOnly || !strings.HasPrefix(path.Clean(hostPath)+"/", "/var/log/") {
			v.add(noHostPath, "hostPath volume %s in container %s uses %s; only read-only paths under /var/log/ are allowed in Autopilot", mount.Name, container.Name, hostPath)
		}
	}
}

func (v violations) checkSize(w workload, c computeClass) {
	var least cpuAndMemory
	if hasAntiAffinity(w.spec) {
		least = c.isolatedMinimum
	}
	check := func(name corev1.ResourceName, least, most int64) {
		sum := totalRequests(w.spec, name)
		has, low, high := quantity(name, sum), quantity(name, least), quantity(name, most)
		if most > 0 && sum > most {
			v.add(podLimits, "total %s requests of %s are higher than the Autopilot maximum of %s", name, &has, &high)
		}
		if sum < least {
			v.add(podLimits, "total %s requests of %s are lower than the Autopilot minimum of %s for pod anti-affinity", name, &has, &low)
		}
	}
	check(cpu, least.cpu, c.maximum.cpu)
	check(memory, least.memory, c.maximum.memory)
	check(storage, 0, c.maxStorage())
}

func (v violations) wardenDenial() error {
	details, _ := json.Marshal(v) // a map of strings always encodes, in key order
	return denial("warden-validating.common-webhooks.networking.gke.io", http.StatusBadRequest, metav1.StatusReasonBadRequest,
		"GKE Warden rejected the request because it violates one or more constraints.\nViolations details: "+string(details))
}

func (v violations) gatekeeperDenial() error {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(v)) {
		for _, reason := range v[key] {
			lines = append(lines, key+" "+reason)
		}
	}
	return denial("validation.gatekeeper.sh", http.StatusForbidden, metav1.StatusReasonForbidden, strings.Join(lines, "\n"))
}

func denial(webhook string, code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    code,
		Reason:  reason,
		Message: fmt.Sprintf("admission webhook %q denied the request: %s", webhook, message),
	}}
}
