// Package apiserver is an in-process Kubernetes API server. A write goes through the same stages
// as in kube-apiserver: pruning, defaulting, managedFields, mutating admission, validation,
// validating admission and storage. Comments call those stages the write pipeline.
package apiserver

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// Options configure a Server. Every field is optional.
type Options struct {
	// Seed seeds the random UIDs and generateName suffixes, so that runs are repeatable.
	Seed uint64
	// Version is what /version reports, such as "v1.34.3". If it names an older
	// release, the server serves exactly the API versions that the release had.
	Version string
	// Accounts holds the ServiceAccount of each controller under test, by the controller's name.
	Accounts map[string]rbac.Account
	// Admission lists all the admission plugins, in the order that they run. The server adds none of its own.
	Admission []admission.Plugin
	// Lenient skips validation of built-in kinds and custom resources. To find a loop's cause, kubesettle reruns a
	// scenario with one field's default left out, and validation might reject an object that lacks that field.
	Lenient bool
	// Convert is called in place of a CRD's conversion webhook, to convert a custom resource to another API version.
	Convert func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, object *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error)
	// Exec returns the output of a command run through pods/exec. Log returns a container's text for pods/log.
	Exec func(pod *corev1.Pod, container string, command []string) (stdout string, err error)
	Log  func(pod *corev1.Pod, container string) string

	// Record is called for every write, including refused and no-op ones, before the client or any watcher sees
	// the result. Stored writes come in revision order. Record must not block or call the server.
	Record func(*trace.Write)
	// Denied is called for every request that RBAC refuses.
	Denied func(trace.Denial)
	// Missed is called for every get request that is answered NotFound.
	Missed func(origin trace.Origin, key trace.Key)
	// Unsupported is called when a request needs a feature that is not simulated, such as pods/attach.
	// what describes the feature, and refused is whether the request failed because of it.
	Unsupported func(origin trace.Origin, what string, refused bool)
	// Withhold lets the caller undo what the server does to an object. It is called after each stage of a write that changes the
	// object, such as defaulting, and the write continues with the object that it returns. To test whether one defaulted or
	// mutated field causes a loop, kubesettle reruns the scenario with a Withhold that undoes the change to that field.
	Withhold func(stage trace.Stage) client.Object
}
