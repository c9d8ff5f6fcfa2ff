// Package harness answers one question about Kubernetes controllers: once their
// inputs stop changing, do their writes stop, and stay stopped?
//
// A [Scenario] says what to run, and on what kind of cluster. [Check] runs it
// against an in-process control plane, in virtual time, and fails the test with
// a report unless it converges.
package harness

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/harness/platform"
)

// Scenario is a cluster, the controllers under test, and what happens to them. Every field but
// Candidates is optional. Running a Scenario does not modify it, so it may be run twice, or in parallel.
type Scenario struct {
	// Name labels the result. The default is the test's name.
	Name string
	// Scheme holds your own API types. It need not have the built-in kinds, which are always added.
	Scheme *runtime.Scheme
	// CRDs are the files or folders that hold your CustomResourceDefinitions, as in envtest's CRDDirectoryPaths.
	CRDs []string
	// Manifests are files or folders of any objects, such as webhook
	// configurations and samples. They are created before Objects.
	Manifests []string
	// Platform is what the cluster does beyond stock Kubernetes, such as platform.Autopilot() or platform.Istio().
	Platform []platform.Behavior
	// Objects, typed or unstructured, are created in order. Namespaces are made as needed.
	Objects []client.Object
	// Candidates are the code under test.
	Candidates []Candidate
	// Steps run in order, once the starting objects have settled. The cluster must settle again after each step.
	Steps []Step
	// Faults, such as cache lag and API errors, are injected at the start and at each step. They stop before the harness begins to look
	// for loops.
	Faults Faults
	// Allow exempts findings that are known and accepted.
	Allow  []Allowance
	Limits Limits
	// Seed makes a run repeatable. It determines the generated names, the UIDs, and the order in which controllers run.
	Seed uint64
	// Start is where virtual time begins. The default is the next whole hour, and the result records it.
	Start time.Time

	// Strict also fails the run on warnings, and on API calls that are only wasted: an update that sends what is already
	// stored, a create of an object that exists, or a delete of one that does not.
	Strict bool
	// RealClock runs the scenario in real time. Set it for a candidate that waits on sockets, since that stops virtual time.
	RealClock bool
	// Backend is the control plane. The default is the Simulator.
	Backend Backend
	// SkipCause turns off the reruns that find the cause of a loop.
	SkipCause bool
}

// Backend names a control plane.
type Backend string

// The backends.
const (
	// Simulator is the in-process control plane.
	Simulator Backend = "sim"
	// Envtest is a real kube-apiserver and etcd, in real time.
	Envtest Backend = "envtest"
)
