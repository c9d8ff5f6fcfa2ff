package candidate

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// namespace returns the namespace of the candidate's ServiceAccount, or "default" if there is none. The candidate's Pod
// would run there, so that is where its Roles allow a leader election Lease.
func (i *Instance) namespace() string {
	name := i.host.Accounts[i.Program.Name].Namespace
	if name == "" || i.host.Reader.Get(schema.GroupKind{Kind: "Namespace"}, "", name) == nil {
		return metav1.NamespaceDefault
	}
	return name
}
