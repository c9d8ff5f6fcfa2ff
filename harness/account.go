package harness

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// WithServiceAccount names the ServiceAccount that a candidate runs as. Webhooks and admission policies see it as the
// user. If the starting objects bind roles to it, the candidate may do only what those roles allow.
//
// Without this option, a [Process] has its Deployment's ServiceAccount. For any other
// candidate it is inferred from the starting objects; see docs/permissions.md.
func WithServiceAccount(namespace, name string) CandidateOption {
	return func(o *candidateOptions) {
		o.account = types.NamespacedName{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
	}
}
