package kubecontrollers

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// The tests in conformance/ compare the final state of objects with what a real kube-controller-manager produces. The tests in this
// package cover the rest: intermediate states, timing, and the simulated kubelet and cloud controllers.

const testNamespace = metav1.NamespaceDefault

// testCluster is a simulated cluster that runs every controller in virtual time. A Pod's image name chooses how the Pod behaves.
type testCluster struct {
	*testing.T
	controller.Client
	runner *controller.Runner
	writes []*trace.Write
	notes  []string
	// afterSync, if set, is called after every sync, so that a test can check the states that the cluster passes through.
	afterSync func()
}

func scriptByImage(pod *corev1.Pod) PodScript {
	return map[string]PodScript{
		"slow": {ReadyAfter: time.Minute}, "stuck": {NeverReady: true}, "fail": {Fail: true}, "long": {RunFor: 25 * time.Minute},
	}[pod.Spec.Containers[0].Image]
}

// inCluster runs a test in a new cluster, and then checks that the controllers have nothing more to write.
func inCluster(t *testing.T, test func(*testCluster), plugins ...admission.Plugin) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &testCluster{T: t}
		note := func(_ trace.Origin, what string, _ bool) { c.notes = append(c.notes, what) }
		server, err := apiserver.New(apiserver.Options{Admission: append(admission.Stock(), plugins...), Unsupported: note, Record: func(w *trace.Write) {
			c.writes = append(c.writes, w)
			if w.Stored() {
				c.runner.Observe(controller.Event{Old: w.Before, New: w.After, Revision: w.Revision})
			}
		}})
		c.must(err)
		c.Client = server.Client(trace.Origin{Actor: trace.Actor{Role: trace.Scenario, Name: "test"}})
		c.runner = controller.NewRunner(server.Reader(), server.Client)
		c.runner.Add(trace.Stock, append(append(Controllers(), Infrastructure()...), Kubelet(scriptByImage))...)
		c.resyncAll()
		test(c)
		c.settle()
		c.writes = nil
		c.resyncAll()
		for _, w := range c.writes {
			t.Errorf("a settled cluster was woken, and %s wrote to %s: %s", w.Actor.Name, w.Key, w.Reason)
		}
	})
}

func (c *testCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *testCluster) resyncAll() {
	for _, kind := range c.Kinds() {
		for _, object := range c.List(kind.Kind.GroupKind(), "") {
			c.runner.Observe(controller.Event{New: object})
		}
	}
	c.settle()
}

// run runs the controllers for at most the given virtual time, and reports whether they ran out of work before then.
func (c *testCluster) run(longest time.Duration) (idle bool) {
	end := time.Now().Add(longest)
	for {
		due, ok := c.runner.Due()
		if !ok {
			return true
		}
		if due.After(end) {
			time.Sleep(time.Until(end))
			return false
		}
		time.Sleep(time.Until(due))
		c.runner.Step()
		if c.afterSync != nil {
			c.afterSync()
		}
	}
}

func (c *testCluster) settle() {
	c.Helper()
	if !c.run(2 * time.Hour) {
		last := c.writes[len(c.writes)-1]
		c.Fatalf("the cluster does not settle; the last write was by %s to %s: %s, refused with %v", last.Actor.Name, last.Key, last.Reason, last.Refusal)
	}
}

// add creates an object from YAML, and lets no time pass.
func (c *testCluster) add(format string, args ...any) client.Object {
	c.Helper()
	object := new(unstructured.Unstructured)
	c.must(yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	object.SetNamespace(testNamespace)
	stored, err := c.Create(object, "")
	c.must(err)
	return stored
}

func (c *testCluster) addWorkload(kind, image, spec, podSpec string) client.Object {
	c.Helper()
	return c.add(`{apiVersion: apps/v1, kind: %s, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: %s}], %s}}, %s}}`, kind, image, podSpec, spec)
}

func (c *testCluster) addPod(name, image, spec string) *corev1.Pod {
	c.Helper()
	return c.add("{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %s}], %s}}", name, image, spec).(*corev1.Pod)
}

func (c *testCluster) pods() []*corev1.Pod {
	return controller.List[*corev1.Pod](c, podKind, testNamespace)
}

func (c *testCluster) names(kind schema.GroupKind) (names []string) {
	for _, object := range c.List(kind, testNamespace) {
		names = append(names, object.GetName())
	}
	return names
}

// createsAndDeletes lists the recorded creates and removals of objects of a kind, as "+name" and "-name".
func (c *testCluster) createsAndDeletes(kind schema.GroupKind) (events []string) {
	for _, w := range c.writes {
		switch {
		case w.Key.Kind != kind:
		case w.Created():
			events = append(events, "+"+w.Key.Name)
		case w.Removed():
			events = append(events, "-"+w.Key.Name)
		}
	}
	return events
}

func getLatest[T client.Object](c *testCluster, object T) T {
	c.Helper()
	stored, ok := controller.Get[T](c, trace.KeyOf(object))
	if !ok {
		c.Fatalf("%s does not exist", trace.KeyOf(object))
	}
	return stored
}

func mustUpdate[T client.Object](c *testCluster, object T, how func(T)) {
	c.Helper()
	_, err := updateObject(c, getLatest(c, object), "", how)
	c.must(err)
}

func expect[T any](c *testCluster, what string, got, want T) {
	c.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
