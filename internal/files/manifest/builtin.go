package manifest

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// checkBuiltIn rejects a value of the wrong type in a built-in object, such as "enabled: yes"
// in a ConfigMap. The API server would too, but could not give the line. Unknown fields are
// left to the server, since it may be of another version.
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
