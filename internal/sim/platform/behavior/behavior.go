// Package behavior holds the admission plugins, controllers and objects that a platform.Behavior adds to a cluster. It is a separate
// package so that harness/platform can build them and the engine can read them without making them public API.
package behavior

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// Parts is what a behaviour adds to a cluster. Runs share it and never change it.
type Parts struct {
	// Name is the behaviour as a user selects it, such as "pull-secrets=regcred".
	Name string
	// Err says why the behaviour cannot be used. A run reports it.
	Err error

	// Managed marks a provider's platform, such as GKE Autopilot. If its admission plugins reject a workload, the result says so, and does
	// not blame the operator under test.
	Managed bool
	// Stub marks a behaviour that fakes the operator's application, as by answering pods/exec in place of a database. The experiments that
	// look for a loop's cause remove behaviours one by one, but never remove a stub.
	Stub bool

	// Early and Plugins are admission plugins. Those in Early run before Kubernetes' default admission plugins. Those in Plugins run after
	// them, where admission webhooks do.
	Early, Plugins []admission.Plugin
	// WebhooksLast makes the platforms' admission plugins run after the cluster's configured webhooks, instead of before them. If one
	// behaviour sets it, it applies to the Plugins field of every behaviour.
	WebhooksLast bool
	// Controllers are the platform's own controllers. One that has the name of a built-in Kubernetes controller replaces that controller.
	Controllers []controller.Controller
	// Stateful is for admission plugins and controllers that keep state, and so cannot be shared between runs. Each run calls these
	// functions to make its own.
	Stateful []func() Parts
	// Objects, CRDs included, are created before the scenario's own. A CRD, PriorityClass or RuntimeClass is left out if the
	// scenario has one of the same name.
	Objects []client.Object
	// Rules names the webhooks and controllers of a platform that the user defined with platform.File. If none of them
	// changes anything, the report says so.
	Rules []string
	// Version overrides what /version reports.
	Version string
	// Exec answers pods/exec, and Log answers pods/log.
	Exec func(pod *corev1.Pod, container string, command []string) (stdout string, err error)
	Log  func(pod *corev1.Pod, container string) string

	members        []Parts
	managedPlugins []string
}

// Behavior is the underlying type of platform.Behavior.
type Behavior struct{ parts Parts }

// New returns a Behavior that is made of the parts.
func New(parts Parts) Behavior { return Behavior{parts} }

// Parts returns what the behaviour adds to a cluster.
func (b Behavior) Parts() Parts { return b.parts }
