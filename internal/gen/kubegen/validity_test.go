package kubegen_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/validation"
)

type emptyCluster struct{ controller.Reader }

func (emptyCluster) List(schema.GroupKind, string) []client.Object { return nil }

// Generated Pod specs must pass the simulator's validation. Checking generated objects against a real API server is left to the conformance
// tests.
func TestGeneratedPodSpecsAreValid(t *testing.T) {
	for seed := range uint64(500) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}, Spec: generator(seed).PodSpec()}
		builtin.Default(pod)
		if err := builtin.PrepareCreate(pod, emptyCluster{}); err != nil {
			t.Fatal(err)
		}
		if faults := validation.Create(pod); len(faults) > 0 {
			t.Errorf("seed %d: %v", seed, faults)
		}
	}
}
