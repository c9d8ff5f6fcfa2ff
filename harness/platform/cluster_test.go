package platform

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/kubecontrollers"
	"github.com/kubesettle/kubesettle/internal/sim/platform/behavior"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// testCluster is a simulated API server with the stock controllers and some behaviours. After each
// change that a test makes through it, the controllers run until none has anything left to do.
type testCluster struct {
	*testing.T
	client controller.Client
	server *apiserver.Server
	// failures are the errors of the controllers.
	failures []error
	runner   *controller.Runner
	writes   []*trace.Write
}

func inCluster(t *testing.T, behaviors []Behavior, test func(*testCluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := &testCluster{T: t}
		all := behavior.ForRun([]behavior.Parts{combine(behaviors).parts()})[0]
		c.must(all.Err)
		stock := slices.Concat(kubecontrollers.Controllers(), kubecontrollers.Infrastructure(), []controller.Controller{kubecontrollers.Kubelet(nil)})
		c.start(slices.Concat(all.Early, admission.Stock(), all.Plugins))
		for _, own := range all.Controllers {
			if i := slices.IndexFunc(stock, func(s controller.Controller) bool { return s.Name() == own.Name() }); i >= 0 {
				stock[i] = own
			} else {
				c.runner.Add(trace.Platform, own)
			}
		}
		c.runner.Add(trace.Stock, stock...)
		for _, object := range append(all.Objects, shopNamespace()) {
			create(c, object)
		}
		test(c)
	})
}

func (c *testCluster) start(chain []admission.Plugin) {
	server, err := apiserver.New(apiserver.Options{Admission: chain, Record: func(write *trace.Write) {
		c.writes = append(c.writes, write)
		if write.Stored() {
			c.runner.Observe(controller.Event{Old: write.Before, New: write.After, Revision: write.Revision})
		}
	}})
	c.must(err)
	c.server, c.runner = server, controller.NewRunner(server.Reader(), server.Client)
	c.runner.Failed = func(err error) { c.failures = append(c.failures, err) }
	c.actAs(trace.Scenario)
}

// actAs sends later writes in the given role: as an administrator, or as an operator with no RBAC permissions.
func (c *testCluster) actAs(role trace.Role) {
	c.client = c.server.Client(trace.Origin{Actor: trace.Actor{Role: role, Name: string(role)}})
}

// writesBy returns the stored writes of a platform's controller.
func (c *testCluster) writesBy(name string) []*trace.Write {
	return slices.DeleteFunc(slices.Clone(c.writes), func(w *trace.Write) bool { return w.Actor.Name != name || !w.Stored() })
}

func (c *testCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// run runs the controllers, and reports whether they ran out of work within the given number of syncs.
func (c *testCluster) run(syncs int) bool {
	for range syncs {
		due, ok := c.runner.Due()
		if !ok {
			return true
		}
		time.Sleep(time.Until(due))
		c.runner.Step()
	}
	return false
}

func (c *testCluster) settle() {
	c.Helper()
	if !c.run(2000) {
		last := c.writes[len(c.writes)-1]
		c.Fatalf("the cluster does not settle; the last write was by %s to %s, refused with %v; the first failures: %v", last.Actor.Name, last.Key, last.Refusal, c.failures[:min(len(c.failures), 1)])
	}
}

func (c *testCluster) kindOf(object client.Object) schema.GroupKind {
	kind, err := apiutil.GVKForObject(object, apiserver.Scheme())
	c.must(err)
	return kind.GroupKind()
}

func (c *testCluster) keyOf(object client.Object) controller.Key {
	return controller.Key{Kind: c.kindOf(object), Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (c *testCluster) remove(object client.Object) {
	c.Helper()
	c.must(c.client.Delete(c.keyOf(object), metav1.DeleteOptions{}, ""))
	c.settle()
}

func create[T client.Object](c *testCluster, object T) T {
	c.Helper()
	stored, err := c.client.Create(object, "")
	c.must(err)
	c.settle()
	return getLatest(c, stored.(T))
}

func update[T client.Object](c *testCluster, object T, edit func(T)) T {
	c.Helper()
	object = getLatest(c, object).DeepCopyObject().(T)
	edit(object)
	_, err := c.client.Update(object, "")
	c.must(err)
	c.settle()
	return getLatest(c, object)
}

func getLatest[T client.Object](c *testCluster, object T) T {
	c.Helper()
	stored, ok := controller.Get[T](c.client, c.keyOf(object))
	if !ok {
		c.Fatalf("%s does not exist", c.keyOf(object))
	}
	return stored
}

// listAll lists the objects of a built-in type in the test's namespace.
func listAll[T interface {
	*O
	client.Object
}, O any](c *testCluster) []T {
	return controller.List[T](c.client, c.kindOf(T(new(O))), shop)
}

func secretNames(c *testCluster) []string {
	var names []string
	for _, secret := range listAll[*corev1.Secret](c) {
		names = append(names, secret.Name)
	}
	return names
}

func expect[T any](c *testCluster, what string, got, want T) {
	c.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectText(c *testCluster, got, part string) {
	c.Helper()
	if !strings.Contains(got, part) {
		c.Errorf("%q does not contain %q", got, part)
	}
}

func expectRefusal(c *testCluster, object client.Object, reason string) {
	c.Helper()
	if _, err := c.client.Create(object, ""); err == nil || !strings.Contains(err.Error(), reason) {
		c.Errorf("creating a %T failed with %v, want %q", object, err, reason)
	}
}

func namesOf[T client.Object](objects []T) (names []string) {
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names
}
