// Package rbac works out which Kubernetes user each request comes from, and what the cluster's RBAC roles allow that user to do.
package rbac

import (
	"cmp"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/kubesettle/kubesettle/internal/trace"
)

// Administrator is the user who creates a scenario's starting objects and makes the edits in its steps.
const Administrator = "kubesettle"

var (
	serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}
	podKind            = schema.GroupKind{Kind: "Pod"}
)

const tokenController = "serviceaccount-token-controller"

// controllerAccounts maps the names of Kubernetes' own controllers to their ServiceAccounts in
// kube-system. A controller that is not listed has a ServiceAccount of its own name.
var controllerAccounts = map[string]string{
	"daemonset-controller":               "daemon-set-controller",
	"endpointslice-mirroring-controller": "endpointslicemirroring-controller",
	"garbage-collector":                  "generic-garbage-collector",
	"load-balancer":                      "service-controller",
	"node-lifecycle-controller":          "node-controller",
	"persistentvolume-binder":            "persistent-volume-binder",
	"root-ca-publisher":                  "root-ca-cert-publisher",
	"serviceaccount-controller":          "service-account-controller",
	tokenController:                      "tokens-controller",
}

// ControllerOf takes the name of a ServiceAccount in kube-system, and returns the name of the Kubernetes controller that runs as it. For
// example, "daemon-set-controller" gives "daemonset-controller".
func ControllerOf(account string) string {
	for name, own := range controllerAccounts {
		if own == account {
			return name
		}
	}
	return account
}

// Account is the ServiceAccount that a controller under test runs as.
type Account struct {
	Namespace, Name string
	// Enforced is whether RBAC applies to the account, which is so if the scenario's
	// manifests bind roles to it. Otherwise the account may do anything.
	Enforced bool
}

// Caller is the Kubernetes user that a request is made as.
type Caller struct {
	User authenticationv1.UserInfo
	// Enforced is whether the user's requests are refused unless an RBAC role allows them.
	Enforced bool
}

// ServiceAccount returns the user name and groups that a ServiceAccount authenticates as. The UID is left empty.
func ServiceAccount(namespace, name string) authenticationv1.UserInfo {
	return authenticationv1.UserInfo{
		Username: serviceaccount.MakeUsername(namespace, name),
		Groups:   append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
	}
}

func authenticated(name string, groups ...string) Caller {
	return Caller{User: authenticationv1.UserInfo{Username: name, Groups: append(groups, user.AllAuthenticated)}}
}

// Identify returns the Kubernetes user of whoever sent a request, such as a controller under
// test or a kubelet. The result also says whether RBAC is enforced for that user.
func (a Authorizer) Identify(origin trace.Origin) Caller {
	switch actor := origin.Actor; {
	case actor.Role == trace.Candidate:
		account := cmp.Or(a.Accounts[actor.Name], defaultAccount(actor.Name))
		return Caller{User: a.AccountUser(account.Namespace, account.Name), Enforced: account.Enforced}
	case actor.Role != trace.Stock && actor.Role != trace.Platform:
		return authenticated(Administrator, user.SystemPrivilegedGroup)
	case actor.Name == "kubelet":
		return a.kubeletFor(origin.Subject)
	case actor.Name == tokenController:
		// The token controller issues the other controllers' credentials, so it
		// runs as kube-controller-manager and not as a ServiceAccount.
		return authenticated(user.KubeControllerManager)
	default:
		return Caller{User: a.AccountUser(metav1.NamespaceSystem, cmp.Or(controllerAccounts[actor.Name], accountName(actor.Name)))}
	}
}

// defaultAccount returns the ServiceAccount to use for a controller under test when the manifests do not show one.
func defaultAccount(candidate string) Account {
	return Account{Namespace: metav1.NamespaceDefault, Name: accountName(candidate)}
}

// accountName turns a controller's name, which can be any text, into a valid ServiceAccount name. "My Operator" becomes "my-operator".
func accountName(actor string) string {
	words := strings.FieldsFunc(strings.ToLower(actor), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return cmp.Or(strings.Join(words, "-"), "controller")
}

// AccountUser returns the same user as [ServiceAccount], and adds the UID if the account exists.
func (a Authorizer) AccountUser(namespace, name string) authenticationv1.UserInfo {
	info := ServiceAccount(namespace, name)
	if account := a.Reader.Get(serviceAccountKind, namespace, name); account != nil {
		info.UID = string(account.GetUID())
	}
	return info
}

// kubeletFor returns the user that a Node's kubelet authenticates as. subject is the Node's name, or the "namespace/name" of a Pod on it.
func (a Authorizer) kubeletFor(subject string) Caller {
	node := subject
	if namespace, name, isPod := strings.Cut(subject, "/"); isPod {
		pod, ok := a.Reader.Get(podKind, namespace, name).(*corev1.Pod)
		if !ok || pod.Spec.NodeName == "" {
			// One simulated controller plays both the kubelets and the scheduler. For a Pod that has no Node yet, it is the scheduler.
			return authenticated(user.KubeScheduler)
		}
		node = pod.Spec.NodeName
	}
	return authenticated("system:node:"+node, user.NodesGroup)
}
