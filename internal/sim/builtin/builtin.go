// Package builtin holds the defaults and the create and update rules of the
// stable built-in kinds. Objects are Go types in the preferred version; any
// other object is left alone.
package builtin

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// Default sets the defaults that kube-apiserver sets when it decodes an object. It also makes the changes that come from
// converting to the server's internal type and back, such as moving a Secret's stringData into data.
func Default(object client.Object) {
	if kind := rulesOf(object); kind != nil {
		kind.setDefaults(object)
	}
}

// DropUnknown clears the fields that k8s.io/api has and Kubernetes 1.34 does not,
// and returns the paths of those that were set.
func DropUnknown(object client.Object) []string {
	if kind := rulesOf(object); kind != nil {
		return kind.dropUnknown(object)
	}
	return nil
}

// PrepareCreate applies the kind's create rules: it sets the initial status and generation, drops
// write-only fields and those of disabled feature gates, generates selectors, and allocates addresses.
// Call it after mutating admission, once name, UID and creationTimestamp are set.
func PrepareCreate(object client.Object, reader controller.Reader) error {
	if kind := rulesOf(object); kind != nil {
		return kind.prepareCreate(object, reader)
	}
	return nil
}

// PrepareUpdate applies the kind's update rules. It restores the fields that the subresource ("" for none) may not write,
// keeps allocated values such as cluster IPs, and raises the generation if the change calls for that. The object must
// already have old's generation and other server-set metadata. PrepareUpdate does not change old, and leaves object sharing
// no memory with old.
func PrepareUpdate(object, old client.Object, subresource string, reader controller.Reader) error {
	if kind := rulesOf(object); kind != nil {
		return kind.prepareUpdate(object, old, subresource, reader)
	}
	return nil
}

// DefaultedOnRead reports whether kube-apiserver would store this new object without one of its defaults, and add that
// default on every read. A PersistentVolumeClaim's status.phase is an example. Call it before PrepareCreate.
func DefaultedOnRead(object client.Object) bool {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return true // a new claim is stored without status.phase, which reads back as Pending
	case *batchv1.Job:
		// A Job with no labels is stored without any, and reads back with the labels of its Pod template.
		return len(object.Labels) == 0 && !ptr.Deref(object.Spec.ManualSelector, false)
	}
	return false
}
