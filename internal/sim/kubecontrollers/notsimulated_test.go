package kubecontrollers

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhatIsNotSimulatedIsNoted(t *testing.T) {
	onNode := func(c *testCluster) *corev1.Node {
		c.addPod("web", "v1", "nodeName: node-1")
		c.settle()
		node, _ := getObject[*corev1.Node](c, nodeKind, "", "node-1")
		return node
	}
	for want, act := range map[string]func(*testCluster){
		"":                 func(c *testCluster) { c.addDeployment("v1", "") },
		"no Node suits":    func(c *testCluster) { c.addPod("web", "v1", "nodeSelector: {disk: fast}") },
		"resource claims":  func(c *testCluster) { c.addPod("web", "v1", "resourceClaims: [{name: gpu, resourceClaimName: gpu}]") },
		"Node was deleted": func(c *testCluster) { c.must(deleteObject(c, onNode(c), "")) },
		"NoExecute": func(c *testCluster) {
			mustUpdate(c, onNode(c), func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoExecute}}
			})
		},
		"CrossNamespacePodAffinity": func(c *testCluster) {
			c.add(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: "1"}, scopes: [CrossNamespacePodAffinity]}}`)
		},
		"metrics": func(c *testCluster) {
			c.addDeployment("v1", "")
			c.add("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
		},
	} {
		inCluster(t, func(c *testCluster) {
			act(c)
			c.settle()
			if notes := strings.Join(c.notes, "\n"); !strings.Contains(notes, want) || want == "" && notes != "" {
				c.Errorf("got the notes %q, want %q", notes, want)
			}
		})
	}
}
