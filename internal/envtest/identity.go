package envtest

import (
	"net/http"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/apiserver"
)

// unrestrictedGroup is bound to cluster-admin, and given to the clients whose RBAC rules the scenario does not enforce.
// system:masters would work too, but admission policies often exempt it.
const unrestrictedGroup = "kubesettle:unrestricted"

func (p *ControlPlane) bindUnrestricted() error {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: unrestrictedGroup},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: unrestrictedGroup}},
	}
	binding.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"))
	return p.createUnrecorded(binding)
}

// forwardAsSender passes an authorized request on to the real kube-apiserver, impersonating the user who sent it.
func (p *ControlPlane) forwardAsSender(request *http.Request, call apiserver.Call) (*http.Response, error) {
	sender := p.shadow.SenderOf(request)
	groups := sender.User.Groups
	// Bypass RBAC if the scenario does not enforce it for this sender. Bypass it for CRDs and admissionregistration objects too: kubesettle
	// may turn an authorized patch of such an object into an update, and the sender's role may not allow updates.
	if !sender.Enforced || admittedByProxy(call.Key.Kind.Group) {
		groups = append(slices.Clip(groups), unrestrictedGroup)
	}
	named := request.Clone(request.Context())
	named.Header.Set(authenticationv1.ImpersonateUserHeader, sender.User.Username)
	named.Header[authenticationv1.ImpersonateGroupHeader] = groups
	if sender.User.UID != "" {
		named.Header.Set(authenticationv1.ImpersonateUIDHeader, sender.User.UID)
	}
	response, err := p.forward(named)
	if err == nil {
		response.Request = request
	}
	return response, err
}
