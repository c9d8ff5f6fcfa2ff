package builtin_test

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

func service(t *testing.T, name, spec string) *corev1.Service {
	t.Helper()
	return decode[corev1.Service](t, "{metadata: {name: "+name+", uid: same}, spec: {"+spec+"}}")
}

const loadBalancerSpec = `type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: a, port: 80}, {name: b, port: 81}]`

func nodePorts(service *corev1.Service) []int32 {
	return []int32{service.Spec.Ports[0].NodePort, service.Spec.Ports[1].NodePort, service.Spec.HealthCheckNodePort}
}

// The search for a free cluster IP or node port starts at a place derived from the Service's UID. These Services all have the same UID, so
// each must skip over what the earlier ones were given.
func TestAllocationsNeverCollide(t *testing.T) {
	var others []client.Object
	addresses, ports := sets.New[string](), sets.New[int32]()
	for i := range 20 {
		created := create(t, service(t, "s"+strconv.Itoa(i), loadBalancerSpec), others...)
		others = append(others, created)
		if !netip.MustParsePrefix(builtin.ServiceCIDR).Contains(netip.MustParseAddr(created.Spec.ClusterIP)) {
			t.Errorf("%s is out of range", created.Spec.ClusterIP)
		}
		addresses.Insert(created.Spec.ClusterIP)
		ports.Insert(nodePorts(created)...)
	}
	expect(t, "distinct addresses and ports", []int{addresses.Len(), ports.Len()}, []int{20, 60})
}

func TestResendingTheManifestKeepsAllocations(t *testing.T) {
	old := create(t, service(t, "a", loadBalancerSpec))
	expect(t, "service", update(t, old, "", func(s *corev1.Service) { s.Spec = service(t, "a", loadBalancerSpec).Spec }), old)
}

func TestRenamedPortGetsAnotherNodePort(t *testing.T) {
	old := create(t, service(t, "a", loadBalancerSpec))
	renamed := update(t, old, "", func(s *corev1.Service) { s.Spec.Ports[0].Name, s.Spec.Ports[0].NodePort = "c", 0 })
	if got := renamed.Spec.Ports[0].NodePort; got == 0 || slices.Contains(nodePorts(old), got) {
		t.Errorf("node port %d, after %v", got, nodePorts(old))
	}
}

func TestChangeOfTypeDropsStaleFields(t *testing.T) {
	old := create(t, service(t, "a", loadBalancerSpec))
	const ports = `ports: [{name: a, port: 80}, {name: b, port: 81}]`
	for serviceType, want := range map[corev1.ServiceType]string{
		corev1.ServiceTypeClusterIP:    ports + ", clusterIP: " + old.Spec.ClusterIP,
		corev1.ServiceTypeExternalName: ports + ", type: ExternalName",
	} {
		got := update(t, old, "", func(s *corev1.Service) { s.Spec.Type = serviceType })
		expect(t, string(serviceType), got, create(t, service(t, "a", want)))
	}
}

func TestHeadlessServiceWithoutSelectorHasBothFamilies(t *testing.T) {
	expect(t, "without", create(t, service(t, "a", `clusterIP: None`)).Spec.IPFamilies, []corev1.IPFamily{"IPv4", "IPv6"})
	expect(t, "with", create(t, service(t, "a", `clusterIP: None, selector: {a: b}`)).Spec.IPFamilies, []corev1.IPFamily{"IPv4"})
}

func TestAllocationIsRefused(t *testing.T) {
	taken := create(t, service(t, "taken", `type: NodePort, clusterIP: 10.96.0.10, ports: [{port: 80, nodePort: 30001}]`))
	for spec, want := range map[string]string{
		`clusterIP: 10.96.0.10`:                                "already allocated",
		`clusterIP: 192.0.2.1`:                                 "does not match the current range",
		`type: NodePort, ports: [{port: 80, nodePort: 30001}]`: "already allocated",
		`type: NodePort, ports: [{port: 80, nodePort: 80}]`:    "30000-32767",
		`ipFamilyPolicy: RequireDualStack`:                     "not configured for dual-stack",
		`ipFamilies: [IPv6]`:                                   "not configured on this cluster",
	} {
		sent := service(t, "a", spec)
		builtin.Default(sent)
		err := builtin.PrepareCreate(sent, listReader{objects: []client.Object{taken}})
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}
