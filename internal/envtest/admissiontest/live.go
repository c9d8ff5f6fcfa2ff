package admissiontest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/envtest/binaries"
)

// Real says how to run a file of admission test cases on a real kube-apiserver, as opposed to the simulator.
type Real struct {
	Flags map[string]string
	// Lag is how long the server's admission caches may take to see a write.
	Lag time.Duration
	// Adapt, if set, may change each object that a test case creates as set-up, before the object is created.
	Adapt func(*unstructured.Unstructured)
}

// Run runs the file's cases on a new kube-apiserver. It skips the test unless conformance tests are on.
func (r Real) Run(t *testing.T, file string) {
	plane := binaries.StartForTest(t, binaries.Options{Flags: r.Flags})
	cases := load(t, file)
	r.applyGiven(connect(t, plane.Config, ""), cases.Shared)
	for i, c := range cases.Cases {
		t.Run(c.Name, func(t *testing.T) {
			s := connect(t, plane.Config, fmt.Sprintf("case-%d", i))
			c := c.inNamespace(t, s.namespace)
			given := slices.Concat(c.Given, c.Static)
			t.Cleanup(func() { r.removeClusterWide(s, given) })
			s.createNamespace()
			r.applyGiven(s, given)
			r.awaitExpectedDryRun(s, c)
			s.check(c)
		})
	}
}

func (r Real) applyGiven(s *caseClient, objects []*unstructured.Unstructured) {
	for _, object := range objects {
		if r.Adapt != nil {
			r.Adapt(object)
		}
		if s.apply(s.t.Context(), s.withNamespace(object)) != nil {
			// Wait, since the server's caches may still hold the previous case's rules.
			time.Sleep(r.Lag)
			s.applyGiven(object)
		}
	}
	time.Sleep(r.Lag)
}

// awaitExpectedDryRun repeats the case's write as a dry run until it has the expected outcome. On a busy machine, the server's
// admission caches may need longer than Lag.
func (r Real) awaitExpectedDryRun(s *caseClient, c testCase) {
	c.DryRun = true
	for tries := 0; tries < 8 && len(s.sendAndCompare(c)) > 0; tries++ {
		time.Sleep(r.Lag)
	}
}

// removeClusterWide deletes a case's cluster-scoped objects, which would otherwise affect the next case.
func (r Real) removeClusterWide(s *caseClient, objects []*unstructured.Unstructured) {
	for _, object := range slices.Backward(objects) {
		if s.withNamespace(object).GetNamespace() != "" || object.GetKind() == "Namespace" {
			continue
		}
		if err := s.Delete(context.Background(), object); client.IgnoreNotFound(err) != nil {
			s.t.Errorf("remove %s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
}
