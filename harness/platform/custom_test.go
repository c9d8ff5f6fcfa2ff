package platform

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Widget is a user's Go type for a custom resource. It has no field for spec.size, so that tests can check that an edit keeps fields which
// the Go type lacks.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Colour string `json:"colour"`
		Shape  string `json:"shape"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	clone := *w
	w.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

func TestEditsOfEveryType(t *testing.T) {
	configMap := OfKind(configMapKind.WithVersion("v1"))
	paint := func(w *Widget) { w.Spec.Colour = "red" }
	grow := func(u *unstructured.Unstructured) { u.Object["spec"].(map[string]any)["size"] = 3 }
	fill := func(m *corev1.ConfigMap) { annotate(m, "typed", "yes") }
	stamp := func(u *unstructured.Unstructured) { u.Object["data"] = map[string]string{"unstructured": "yes"} }
	for name, behaviors := range map[string][]Behavior{
		"mutators": {Mutator("paint", paint), Mutator("grow", grow, OfKind(widgetKind)), Mutator("fill", fill), Mutator("stamp", stamp, configMap)},
		"writers":  {Writer("paint", paint), Writer("grow", grow, OfKind(widgetKind)), Writer("fill", fill), Writer("stamp", stamp, configMap)},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, append(behaviors, StandIn(widgetKind)), func(c *testCluster) {
				stored := update(c, create(c, widget(1)), func(u *unstructured.Unstructured) { u.Object["spec"] = widget(1).Object["spec"] })
				expect[any](c, "spec, with no zero values added", stored.Object["spec"], map[string]any{"colour": "red", "size": int64(3)})

				settings := create(c, &corev1.ConfigMap{ObjectMeta: objectMeta("settings")})
				expect(c, "ConfigMap", []string{settings.Annotations["typed"], settings.Data["unstructured"]}, []string{"yes", "yes"})
			})
		})
	}
}

func TestOfKindTellsGroupsApart(t *testing.T) {
	other := schema.GroupVersionKind{Group: "other.example.com", Version: "v1", Kind: "Widget"}
	start := StatusWriter("start", func(w *Widget) { w.Status.Phase = "Running" }, OfKind(widgetKind))
	inCluster(t, []Behavior{StandIn(widgetKind), StandIn(other), start}, func(c *testCluster) {
		expect[any](c, "status", create(c, widget(1)).Object["status"], map[string]any{"phase": "Running"})
		expect(c, "the other group's", create(c, customResource(other, shop, "web", nil)).Object["status"], nil)
	})
}

func TestMutatorLeavesPodUpdatesAlone(t *testing.T) {
	sidecar := Mutator("sidecar", func(p *corev1.Pod) {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "sidecar", Image: "sidecar:1"})
	})
	inCluster(t, []Behavior{sidecar}, func(c *testCluster) {
		expect(c, "containers", len(update(c, create(c, pod()), withLabel("seen", "yes")).Spec.Containers), 2)
	})
}

func TestAdmissionAndPolicies(t *testing.T) {
	refuse := admission.Validate("no Pods", func(*admission.Request, *corev1.Pod) error { return errors.New("no Pods here") })
	inCluster(t, []Behavior{Admission(refuse), Policies("testdata/policies.yaml")}, func(c *testCluster) {
		expectRefusal(c, pod(), "no Pods here")
		large := deployment()
		large.Spec.Replicas = new(int32(4))
		expectRefusal(c, large, "too many replicas")
		large.Spec.Replicas = new(int32(0))
		create(c, large)
	})
}

func TestPanicsBecomeErrors(t *testing.T) {
	inCluster(t, []Behavior{
		Mutator("careless", func(*appsv1.Deployment) { panic("oops") }),
		Admission(admission.Validate("strict", func(*admission.Request, *corev1.Service) error { panic("oops") })),
	}, func(c *testCluster) {
		expectRefusal(c, deployment(), "careless panicked: oops")
		expectRefusal(c, service(corev1.ServiceTypeClusterIP), "strict panicked: oops")

		key := trace.KeyOf(create(c, pod()))
		for _, behavior := range []Behavior{
			Writer("careless", func(*corev1.Pod) { panic("oops") }),
			Kubelet(func(*corev1.Pod) PodScript { panic("oops") }),
		} {
			if _, err := behavior.parts().Controllers[0].Sync(c.client, key); !errors.Is(err, writers.ErrUserFunction) {
				c.Errorf("%s failed with %v", behavior, err)
			}
		}
	})
}

func TestAnswers(t *testing.T) {
	exec := Exec(func(p *corev1.Pod, container string, command []string) (string, error) {
		p.Name = "changed"
		return container + " ran " + command[0], nil
	}).parts().Exec
	shared := pod()
	if stdout, err := exec(shared, "app", []string{"ls"}); stdout != "app ran ls" || err != nil || shared.Name == "changed" {
		t.Errorf("got %q, %v, and the stored Pod is named %q", stdout, err, shared.Name)
	}
	if _, err := exec(shared, "app", nil); !errors.Is(err, writers.ErrUserFunction) {
		t.Errorf("a panic gave the error %v", err)
	}

	log := Logs(func(_ *corev1.Pod, container string) string { return container[:2] }).parts().Log
	if fine, broken := log(shared, "app"), log(shared, ""); fine != "ap" || !strings.Contains(broken, "platform.Logs panicked") {
		t.Errorf("the logs are %q and %q", fine, broken)
	}

	if got := Version("1.31.4-gke.1183000").parts().Version; got != "v1.31.4-gke.1183000" {
		t.Errorf("the version is %q", got)
	}
}
