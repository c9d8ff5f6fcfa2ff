package kubecontrollers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestPodStatusIsTheKubelets(t *testing.T) {
	pinned := "quay.io/a/b@sha256:" + strings.Repeat("0", 64)
	inCluster(t, func(c *testCluster) {
		pod := c.add(`{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {initContainers: [{name: z, image: "a/z:1"}, {name: m, image: "quay.io/m"}],
containers: [{name: web, image: nginx}, {name: agent, image: "%s"}]}}`, pinned).(*corev1.Pod)
		c.settle()
		status := getLatest(c, pod).Status
		var got []string
		for _, container := range append(status.InitContainerStatuses[:2:2], status.ContainerStatuses...) {
			got = append(got, container.Name+" "+container.Image)
		}
		expect(c, "containers", got, []string{"z docker.io/a/z:1", "m quay.io/m:latest", "agent " + digestOf(pinned), "web docker.io/library/nginx:latest"})
		expect(c, "imageID", status.ContainerStatuses[0].ImageID, pinned)
		node, _ := getObject[*corev1.Node](c, nodeKind, "", getLatest(c, pod).Spec.NodeName)
		expect(c, "hostIP", status.HostIP, node.Status.Addresses[0].Address)
	})
}

func TestAResizeWaitsForRoom(t *testing.T) {
	inCluster(t, func(c *testCluster) {
		add := func(name, cpu, policy string) *corev1.Pod {
			return c.add(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: node-1, containers: [{name: main, image: v1,
resources: {requests: {cpu: %s}}, resizePolicy: [{resourceName: cpu, restartPolicy: %s}]}]}}`, name, cpu, policy).(*corev1.Pod)
		}
		pod, neighbour := add("web", "1", "NotRequired"), add("db", "60", "RestartContainer")
		c.settle()
		resize := func(pod *corev1.Pod, cpu string) {
			resized := copyOf(getLatest(c, pod))
			resized.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(cpu)
			_, err := c.UpdateSubresource(resized, "resize", "")
			c.must(err)
			c.run(time.Millisecond)
		}
		state := func(pod *corev1.Pod) string {
			status := getLatest(c, pod).Status
			main := status.ContainerStatuses[0]
			text := fmt.Sprint("allocated ", main.AllocatedResources.Cpu(), ", has ", main.Resources.Requests.Cpu(), ", restarts ", main.RestartCount)
			for _, condition := range status.Conditions {
				if strings.HasPrefix(string(condition.Type), "PodResize") {
					text += strings.TrimRight(fmt.Sprintf(", %s %s %s", condition.Type, condition.Reason, condition.Message), " ")
				}
			}
			return text
		}
		resize(pod, "2")
		expect(c, "at first", state(pod), "allocated 2, has 1, restarts 0, PodResizeInProgress")
		c.settle()
		expect(c, "then", state(pod), "allocated 2, has 2, restarts 0")
		resize(pod, "5000")
		expect(c, "too large", state(pod), "allocated 2, has 2, restarts 0, PodResizePending Infeasible Node didn't have enough capacity: cpu, requested: 5000000, capacity: 64000")
		resize(pod, "8")
		expect(c, "crowded", state(pod), "allocated 2, has 2, restarts 0, PodResizePending Deferred Node didn't have enough resource: cpu, requested: 8000, used: 60000, capacity: 64000")
		resize(neighbour, "4")
		c.settle()
		expect(c, "with room", []string{state(pod), state(neighbour)}, []string{"allocated 8, has 8, restarts 0", "allocated 4, has 4, restarts 1"})
		expect(c, "ready again", podReady(getLatest(c, neighbour)), true)
	})
}
