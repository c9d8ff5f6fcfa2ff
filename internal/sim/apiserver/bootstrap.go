package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/sim/store"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	serviceAddress = "10.96.0.1"
	// serverAddress is the API server's address in the "kubernetes" Endpoints. Endpoints may not hold a loopback address, so this one is
	// from a range reserved for documentation.
	serverAddress = "192.0.2.1"
	serverPort    = 6443
	nodeCount     = 3
)

// bootstrap stores the objects that a new cluster starts with.
func (s *Server) bootstrap() {
	objects := append(systemObjects(), apiServerService()...)
	for i := range nodeCount {
		objects = append(objects, readyNode(i+1, s.version.GitVersion))
	}
	for i, object := range objects {
		kinds, _, err := Scheme().ObjectKinds(object)
		utilruntime.Must(err)
		e := s.endpointForKind(kinds[0])
		object.SetUID(s.random.uid())
		object.SetCreationTimestamp(now())
		e.rules.setDefaults(object)
		stored, size, err := e.reserialize(object)
		utilruntime.Must(err)
		s.put(&store.Entry{Key: trace.KeyOf(stored), Object: stored, Size: size})
		if i == 0 {
			s.addDefaultRoles()
		}
	}
}

// addDefaultRoles stores Kubernetes' default roles and bindings. They all get
// revision 1, so that every Server can share the same objects.
func (s *Server) addDefaultRoles() {
	for _, object := range rbac.Defaults() {
		s.store.Put(&store.Entry{Key: trace.KeyOf(object), Object: object, Revision: 1})
	}
}

func systemObjects() []client.Object {
	var objects []client.Object
	for _, name := range []string{metav1.NamespaceDefault, corev1.NamespaceNodeLease, metav1.NamespacePublic, metav1.NamespaceSystem} {
		objects = append(objects, &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
			Spec:       corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
			Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
		})
	}
	return append(objects,
		&schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: "system-cluster-critical", Generation: 1}, Value: 2000000000,
			Description: "Used for system critical pods that must run in the cluster, but can be moved to another node if necessary.",
		},
		&schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical", Generation: 1}, Value: 2000001000,
			Description: "Used for system critical pods that must not be moved from their current node.",
		},
		&storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
			Provisioner: "kubesettle.io/simulated", AllowVolumeExpansion: new(true),
		},
		&networkingv1.ServiceCIDR{
			ObjectMeta: metav1.ObjectMeta{Name: "kubernetes"},
			Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{builtin.ServiceCIDR}},
			Status: networkingv1.ServiceCIDRStatus{Conditions: []metav1.Condition{{
				Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue, LastTransitionTime: now(), Message: "Kubernetes default Service CIDR is ready",
			}}},
		})
}

func apiServerService() []client.Object {
	labelled := func(labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "kubernetes", Labels: labels}
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  labelled(map[string]string{discoveryv1.LabelServiceName: "kubernetes"}),
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{serverAddress}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(serverPort))}},
	}
	slice.Generation = 1
	return []client.Object{
		&corev1.Service{
			ObjectMeta: labelled(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
			Spec: corev1.ServiceSpec{
				Ports:     []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(serverPort)}},
				ClusterIP: serviceAddress, ClusterIPs: []string{serviceAddress},
				IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, IPFamilyPolicy: new(corev1.IPFamilyPolicySingleStack),
			},
		},
		&corev1.Endpoints{ //nolint:staticcheck // Deprecated, and still served.
			ObjectMeta: labelled(map[string]string{discoveryv1.LabelSkipMirror: "true"}),
			Subsets: []corev1.EndpointSubset{{ //nolint:staticcheck // As above.
				Addresses: []corev1.EndpointAddress{{IP: serverAddress}},
				Ports:     []corev1.EndpointPort{{Name: "https", Port: serverPort}},
			}},
		},
		slice,
	}
}

// readyNode returns a Ready Node in a zone of its own. The Node has a loopback address, so
// that an operator which connects to it sends nothing out of the machine.
func readyNode(number int, kubeletVersion string) *corev1.Node {
	name := fmt.Sprintf("node-%d", number)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"), corev1.ResourcePods: resource.MustParse("110"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			corev1.LabelTopologyRegion: "region-1", corev1.LabelTopologyZone: fmt.Sprintf("zone-%d", number),
			corev1.LabelInstanceTypeStable: "simulated",
		}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now(), LastTransitionTime: now(),
			}},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("127.0.1.%d", number)}, {Type: corev1.NodeHostName, Address: name}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: kubeletVersion, OperatingSystem: "linux", Architecture: "amd64"},
		},
	}
}
