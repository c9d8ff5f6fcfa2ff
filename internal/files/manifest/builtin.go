package manifest

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// checkBuiltIn rejects a value of the wrong type in a built-in object, such as "enabled: yes" in a ConfigMap. The API server would reject
// it too, but could not name the line in the file. Unknown fields are not checked here, since the server may be of a Kubernetes version
// that has them.
func (n *Node) checkBuiltIn(kind schema.GroupVersionKind) error {
	t, builtIn := scheme.Scheme.AllKnownTypes()[kind]
	if !builtIn {
		return nil
	}
	known := jsonFields(t)
	for _, key := range n.keys() {
		if field := known[key]; field != nil && key != "metadata" && key != "status" {
			if err := n.Field(key).checkDecodable(field, key, skipUnknown); err != nil {
				return err
			}
		}
	}
	return nil
}
