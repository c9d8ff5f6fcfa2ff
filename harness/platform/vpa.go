package platform

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
)

var vpaKind = schema.GroupVersionKind{Group: "autoscaling.k8s.io", Version: "v1", Kind: "VerticalPodAutoscaler"}

// VPA is the admission webhook of the Vertical Pod Autoscaler. It gives the new
// Pods of Deployments, StatefulSets and DaemonSets the requests that it recommends
// for an idle container, and keeps their limits in proportion. With [OptIn], a
// VerticalPodAutoscaler must target the Pod's workload.
func VPA(settings ...Setting) Behavior {
	optIn := slices.Contains(settings, OptIn)
	resize := func(request *admission.Request, pod *corev1.Pod) {
		if request.Cluster == nil || pod.Spec.Resources != nil || hasResourceConstraints(request.Cluster, request.Namespace) {
			return
		}
		if name := autoscalerOf(request.Cluster, request.Namespace, pod, optIn); name != "" {
			applyRecommendation(pod, name)
		}
	}
	return newBehavior(behavior.Parts{
		Name:    formatSelection("vpa", settings),
		Err:     checkSettings(settings, OptIn),
		Plugins: []admission.Plugin{podWebhook{"VPA admission webhook", resize}},
		Objects: []client.Object{standInCRD(vpaKind, nil)},
	})
}

// hasResourceConstraints reports whether the namespace has a quota or a LimitRange that might
// refuse the recommended resources.
func hasResourceConstraints(reader admission.Reader, namespace string) bool {
	for _, limits := range controller.Only[*corev1.LimitRange](reader.List(schema.GroupKind{Kind: "LimitRange"}, namespace)) {
		if slices.ContainsFunc(limits.Spec.Limits, func(l corev1.LimitRangeItem) bool { return len(l.Min)+len(l.Max) > 0 }) {
			return true
		}
	}
	return len(reader.List(schema.GroupKind{Kind: "ResourceQuota"}, namespace)) > 0
}

// autoscalerOf returns the name of the VerticalPodAutoscaler that sets the Pod's requests, or "" if there is none. If optIn is false,
// every workload is autoscaled, so a Pod of the Deployment "web" gets the name "web" even if no VerticalPodAutoscaler exists.
func autoscalerOf(reader admission.Reader, namespace string, pod *corev1.Pod, optIn bool) string {
	owner := metav1.GetControllerOf(pod)
	if owner != nil && owner.Kind == "ReplicaSet" {
		owner = metav1.GetControllerOf(metadataOf(reader, schema.GroupKind{Group: "apps", Kind: owner.Kind}, namespace, owner.Name))
	}
	if owner == nil {
		return ""
	}
	for _, vpa := range controller.Only[*unstructured.Unstructured](reader.List(vpaKind.GroupKind(), namespace)) {
		if nestedString(vpa, "spec", "targetRef", "kind") != owner.Kind || nestedString(vpa, "spec", "targetRef", "name") != owner.Name {
			continue
		}
		if nestedString(vpa, "spec", "updatePolicy", "updateMode") == "Off" {
			return ""
		}
		return vpa.GetName()
	}
	if optIn || !slices.Contains(workloadKinds, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()) {
		return ""
	}
	return owner.Name
}

func applyRecommendation(pod *corev1.Pod, autoscaler string) {
	// These are the lowest requests that the real VPA recommends.
	recommended := cpuAndMemory("25m", "250Mi")
	var names, updates []string
	for i := range pod.Spec.Containers {
		resources := &pod.Spec.Containers[i].Resources
		changes := []string{"cpu request", "memory request"}
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if limit, request := resources.Limits[name], resources.Requests[name]; !limit.IsZero() {
				resources.Limits[name], changes = proportionalLimit(name, limit, request, recommended[name]), append(changes, string(name)+" limit")
			}
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			resources.Requests[name] = recommended[name]
		}
		names, updates = append(names, pod.Spec.Containers[i].Name), append(updates, fmt.Sprintf("container %d: %s", i, strings.Join(changes, ", ")))
	}
	annotate(pod, "vpaObservedContainers", strings.Join(names, ", "))
	annotate(pod, "vpaUpdates", "Pod resources updated by "+autoscaler+": "+strings.Join(updates, "; "))
}

// proportionalLimit returns the limit for the recommended request, keeping the old ratio of limit to request.
func proportionalLimit(name corev1.ResourceName, limit, request, recommended resource.Quantity) resource.Quantity {
	if request.IsZero() {
		return recommended
	}
	scale := func(amount int64) int64 {
		return int64(min(math.Round(float64(amount)*limit.AsApproximateFloat64()/request.AsApproximateFloat64()), 1<<62))
	}
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(scale(recommended.MilliValue()), resource.DecimalSI)
	}
	return *resource.NewQuantity(scale(recommended.Value()), resource.BinarySI)
}
