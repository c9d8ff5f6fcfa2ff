package platform_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/harness/platform"
)

// To combine several behaviours, put them in a slice. A scenario's Platform field takes such a slice.
func Example() {
	cluster := []platform.Behavior{platform.Autopilot(platform.NoBursting), platform.PullSecrets("regcred")}
	fmt.Println(cluster)
	// Output: [autopilot=no-bursting pull-secrets=regcred]
}

func ExampleParse() {
	fmt.Println(platform.Parse("istio=opt-in"))
	_, err := platform.Parse("opneshift")
	fmt.Println(err)
	// Output:
	// istio=opt-in <nil>
	// unknown platform "opneshift"; did you mean "openshift"?
}

func ExampleMutator() {
	webhook := platform.Mutator("cost centre", func(deployment *appsv1.Deployment) {
		metav1.SetMetaDataLabel(&deployment.ObjectMeta, "cost-centre", "42")
	})
	fmt.Println(webhook)
	// Output: cost centre
}

// StandIn and StatusWriter together imitate another project's operator.
func ExampleStatusWriter() {
	database := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Database"}
	cluster := []platform.Behavior{
		platform.StandIn(database),
		platform.StatusWriter("database operator", func(object *unstructured.Unstructured) {
			object.Object["status"] = map[string]any{"host": object.GetName() + ".db"}
		}, platform.OfKind(database)),
	}
	fmt.Println(cluster)
	// Output: [stand-in=Database.v1.example.com database operator]
}

func ExampleKubelet() {
	oneSickReplica := platform.Kubelet(func(pod *corev1.Pod) platform.PodScript {
		return platform.PodScript{NeverReady: pod.Name == "db-2"}
	})
	fmt.Println(oneSickReplica)
	// Output: scripted kubelet
}
