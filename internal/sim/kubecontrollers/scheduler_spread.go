package kubecontrollers

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/slicesx"
)

// weightedPods is a set of Pods that a new Pod should be placed near to, or far from.
type weightedPods struct {
	topologyKey string
	// weight is added to a Node's penalty once for each of these Pods that runs in the Node's topology domain, such as its
	// zone. The Node with the lowest penalty is chosen, so an affinity has a negative weight.
	weight int
	pods   []*corev1.Pod
}

// Required affinities outweigh preferred ones, which outweigh spreading the Pods of one controller.
const (
	siblingWeight   = 1
	preferredWeight = 1 << 10
	requiredWeight  = 1 << 20
)

// bestNode picks the Node that best meets a Pod's affinities and spread constraints. Among equals, it spreads the Pods of
// one controller over the Nodes. Spreading matters, because some operators delete Pods until they are on different Nodes.
func bestNode(reader controller.Reader, pod *corev1.Pod, nodes []*corev1.Node) *corev1.Node {
	penalty := map[*corev1.Node]int{}
	for _, group := range podsAffectingPlacement(reader, pod) {
		inDomain := map[string]int{}
		for _, other := range slicesx.Filter(group.pods, podActive) {
			if node, ok := getObject[*corev1.Node](reader, nodeKind, "", other.Spec.NodeName); ok {
				inDomain[node.Labels[group.topologyKey]]++
			}
		}
		for _, node := range nodes {
			penalty[node] += group.weight * inDomain[node.Labels[group.topologyKey]]
		}
	}
	first := checksum([]byte(pod.Name)) % uint32(len(nodes))
	return slices.MinFunc(slices.Concat(nodes[first:], nodes[:first]), func(a, b *corev1.Node) int { return cmp.Compare(penalty[a], penalty[b]) })
}

// podsAffectingPlacement returns the Pods that affect where a Pod is scheduled. Only Pods in its namespace count.
func podsAffectingPlacement(reader controller.Reader, pod *corev1.Pod) []weightedPods {
	var all []weightedPods
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		all = append(all, weightedPods{corev1.LabelHostname, siblingWeight, controller.Only[*corev1.Pod](reader.Dependents(owner.UID))})
	}
	finder := &podFinder{reader: reader, namespace: pod.Namespace}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		all = append(all, weightedPods{constraint.TopologyKey, preferredWeight, finder.selectedBy(constraint.LabelSelector)})
	}
	add := func(sign int, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for _, term := range required {
			all = append(all, weightedPods{term.TopologyKey, sign * requiredWeight, finder.selectedBy(term.LabelSelector)})
		}
		for _, weighted := range preferred {
			term := weighted.PodAffinityTerm
			all = append(all, weightedPods{term.TopologyKey, sign * preferredWeight, finder.selectedBy(term.LabelSelector)})
		}
	}
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	if near := affinity.PodAffinity; near != nil {
		add(-1, near.RequiredDuringSchedulingIgnoredDuringExecution, near.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if far := affinity.PodAntiAffinity; far != nil {
		add(1, far.RequiredDuringSchedulingIgnoredDuringExecution, far.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return all
}
