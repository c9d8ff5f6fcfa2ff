package rbac

import (
	"bytes"
	_ "embed"
	"fmt"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// defaultsJSONL holds the roles and bindings that a real control plane starts with, one JSON object a line.
// TestLiveDefaultRoles in package conformance checks the file, and rewrites it if given -record.
//
//go:embed defaults.jsonl
var defaultsJSONL []byte

// Defaults returns the roles and bindings that a new cluster starts with, each with resourceVersion 1.
// Every server shares the same objects, so they must not be changed.
var Defaults = sync.OnceValue(func() (objects []client.Object) {
	for line := range bytes.Lines(defaultsJSONL) {
		decoded, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), line)
		utilruntime.Must(err)
		object := decoded.(client.Object)
		object.SetUID(types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012x", len(objects)+1)))
		object.SetResourceVersion("1")
		object.SetCreationTimestamp(metav1.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC))
		objects = append(objects, object)
	}
	return objects
})

// defaultRules returns the rules of one of Kubernetes' default roles, and false if
// there is no such role. A key with no namespace names a ClusterRole.
func defaultRules(key types.NamespacedName) ([]rbacv1.PolicyRule, bool) {
	for _, object := range Defaults() {
		if client.ObjectKeyFromObject(object) != key {
			continue
		}
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			return role.Rules, true
		case *rbacv1.Role:
			return role.Rules, true
		}
	}
	return nil, false
}
