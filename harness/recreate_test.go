package harness_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubesettle/kubesettle/harness"
	"github.com/kubesettle/kubesettle/reports"
)

// replacesPodIf returns a scenario whose operator creates a Pod with the memory that its Widget asks for. The operator deletes the running
// Pod whenever the function stale returns true.
func replacesPodIf(stale func(pod *corev1.Pod, memory string) bool) harness.Scenario {
	s := scenario(operator("op", func(r widgetReconcile) error {
		memory, _, _ := unstructured.NestedString(r.widget.Object, "spec", "memory")
		pod := &corev1.Pod{ObjectMeta: r.childMeta("pod")}
		if !r.exists(pod) {
			pod.Spec = podSpec()
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"memory": resource.MustParse(memory)}
			return r.Create(r.ctx, pod)
		}
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || !stale(pod, memory) {
			return nil
		}
		return r.Delete(r.ctx, pod)
	}))
	s.Objects[0].(*unstructured.Unstructured).Object["spec"] = map[string]any{"memory": "1.5Gi"}
	return s
}

func TestARecreateNamesWhatSetTheDeleteOff(t *testing.T) {
	t.Parallel()
	const finalizer = "example.com/cleanup"
	cleansUpLast := scenario(operator("op", func(r widgetReconcile) error {
		if err := setsFixedConfig(r); err != nil {
			return err
		}
		if r.widget.GetDeletionTimestamp() != nil {
			r.result.RequeueAfter = 10 * time.Second
			return r.Delete(r.ctx, &corev1.ConfigMap{ObjectMeta: r.childMeta("config")})
		}
		if controllerutil.AddFinalizer(r.widget, finalizer) {
			return r.Update(r.ctx, r.widget)
		}
		return nil
	}))
	cleansUpLast.Steps = []harness.Step{harness.Delete(widget("w"))}

	for name, test := range map[string]struct {
		scenario harness.Scenario
		fields   []string
		says     []string
	}{
		"the image in the status": {
			replacesPodIf(func(pod *corev1.Pod, _ string) bool { return pod.Status.ContainerStatuses[0].Image != "app:1" }),
			[]string{"status.containerStatuses[name=app].image"},
			[]string{"of Pod shop/pod is spelled app:1, and not docker.io/library/app:1", "with the object's spec"},
		},
		"a quantity compared as text": {
			replacesPodIf(func(pod *corev1.Pod, memory string) bool {
				return pod.Spec.Containers[0].Resources.Requests.Memory().String() != memory
			}),
			[]string{"spec.containers[name=app].resources.requests.memory"},
			[]string{"converges when spec.memory of Widget shop/w is spelled 1536Mi, and not 1.5Gi", "compare their values"},
		},
		"a clean-up after the create": {cleansUpLast, []string{"metadata.deletionTimestamp"}, []string{"its owner has a deletionTimestamp"}},
		"no spelling is blamed without proof": {
			replacesPodIf(func(*corev1.Pod, string) bool { return true }), nil, []string{"op deletes it when kubelet's"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := expect(t, test.scenario, reports.Diverged, test.says...)
			if f := result.Findings; len(f) != 1 || f[0].Type != reports.Recreate || !slices.Equal(f[0].Fields, test.fields) {
				t.Errorf("want one recreate with the fields %q", test.fields)
			}
		})
	}
}
