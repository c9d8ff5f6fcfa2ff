package kubecontrollers

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

func TestPodsFollowTheirScripts(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		for _, image := range []string{"fail", "plain", "slow", "stuck"} {
			c.addPod(image, image, "")
		}
		c.addPod("task", "plain", "restartPolicy: OnFailure")
		c.addPod("timed", "plain", "activeDeadlineSeconds: 45")
		c.addPod("waits", "plain", "readinessGates: [{conditionType: example.com/in}]")
		c.addPod("withheld", "plain", "schedulingGates: [{name: later}]")
		states := func() (states []string) {
			for _, pod := range c.pods() {
				states = append(states, fmt.Sprint(pod.Status.Phase, " ", podReady(pod)))
			}
			return states
		}
		c.run(30 * time.Second)
		expect(c, "early", states(), []string{"Failed false", "Running true", "Running false", "Running false", "Succeeded false", "Running true", "Running false", "Pending false"})
		c.settle()
		expect(c, "settled", states(), []string{"Failed false", "Running true", "Running true", "Running false", "Succeeded false", "Failed false", "Running false", "Pending false"})
	})
}

func TestAWorkloadsFailingPodsCrashInPlaceAndGoQuiet(t *testing.T) {
	for kind, pods := range map[string]int{"Deployment": 1, "StatefulSet": 1, "DaemonSet": 3} {
		inCluster(t, func(c *testCluster) {
			c.addWorkload(kind, "fail", "", "")
			c.settle()
			expect(c, kind+": Pods ever created or removed", len(c.createsAndDeletes(podKind)), pods)
			status := c.pods()[0].Status.ContainerStatuses[0]
			expect(c, kind, []any{status.State.Waiting.Reason, status.Ready, status.RestartCount, status.LastTerminationState.Terminated.ExitCode},
				[]any{"CrashLoopBackOff", false, int32(maxRestarts), int32(exitError)})
		})
	}
}

func TestANewImageRestartsItsContainer(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		pod := c.addPod("web", "v1", "initContainers: [{name: setup, image: v1}]")
		c.settle()
		mustUpdate(c, pod, func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "v2" })
		c.settle()
		status := getLatest(c, pod).Status
		expect(c, "restarts", []int32{status.InitContainerStatuses[0].RestartCount, status.ContainerStatuses[0].RestartCount}, []int32{0, 1})
		expect(c, "ready on the new image", status.ContainerStatuses[0].Image == "docker.io/library/v2:latest" && podReady(getLatest(c, pod)), true)
	})
}

func TestTheSchedulerKeepsPodsApartOrTogether(t *testing.T) {
	const term = "{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchExpressions: [{key: app, operator: Exists}]}}"
	for spec, want := range map[string]int{
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + term + "]}}": 3,
		"affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [" + term + "]}}":     1,
		"topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " + term[1:] + "]":  3,
		"nodeSelector: {kubernetes.io/hostname: node-2}":                                                1,
	} {
		for _, prefix := range []string{"a", "b", "c"} {
			inCluster(t, func(c *testCluster) {
				for _, suffix := range []string{"x", "north", "77"} {
					c.addPod(prefix+suffix, "v1", spec)
				}
				c.settle()
				expect(c, spec, c.nodesInUse(), want)
			})
		}
	}
	inCluster(t, func(c *testCluster) {
		c.addDeployment("v1", "replicas: 3")
		c.settle()
		expect(c, "Nodes of a Deployment", c.nodesInUse(), 3)
	})
}

func (c *testCluster) nodesInUse() int {
	nodes := sets.New[string]()
	for _, pod := range c.pods() {
		nodes.Insert(pod.Spec.NodeName)
	}
	return len(nodes)
}

func TestEveryAddressIsLoopbackAndItsOwn(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		service := c.add("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}").(*corev1.Service)
		c.addDeployment("v1", "replicas: 101")
		c.settle()
		addresses := sets.New(getLatest(c, service).Status.LoadBalancer.Ingress[0].IP)
		slices := controlledBy[*discoveryv1.EndpointSlice](c, service)
		for _, slice := range slices {
			for _, endpoint := range slice.Endpoints {
				addresses.Insert(endpoint.Addresses...)
			}
		}
		loopback := count(sets.List(addresses), func(address string) bool { return netip.MustParseAddr(address).IsLoopback() })
		expect(c, "slices and addresses", []int32{int32(len(slices)), loopback}, []int32{2, 102})
	})
}

func TestVolumesAreProvisionedExpandedAndReclaimed(t *testing.T) {
	for _, mode := range []string{"Immediate", "WaitForFirstConsumer"} {
		inCluster(t, func(c *testCluster) {
			c.add("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk, allowVolumeExpansion: true, volumeBindingMode: %s}", mode)
			web := c.addWorkload("StatefulSet", "v1", `persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`, "").(*appsv1.StatefulSet)
			c.settle()
			claim := controller.List[*corev1.PersistentVolumeClaim](c, claimKind, testNamespace)[0]
			mustUpdate(c, claim, func(claim *corev1.PersistentVolumeClaim) {
				claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("2Gi")
			})
			c.settle()
			status := getLatest(c, claim).Status
			expect(c, mode, fmt.Sprint(status.Phase, " ", status.Capacity.Storage()), "Bound 2Gi")
			c.must(deleteObject(c, web, ""))
			c.settle()
			expect(c, "claims and volumes left", len(c.List(claimKind, ""))+len(c.List(volumeKind, "")), 0)
		})
	}
}
