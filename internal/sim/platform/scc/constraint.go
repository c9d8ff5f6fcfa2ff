// Package scc is OpenShift's security context constraints: the admission that
// picks one for each new Pod, and the namespace metadata that goes with them.
package scc

import (
	"cmp"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
)

// Kind is the kind of a security context constraint.
var Kind = schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}

// Resource is the plural of Kind.
const Resource = "securitycontextconstraints"

// constraint is an OpenShift SecurityContextConstraints object, with only the fields that the simulator enforces.
type constraint struct {
	metav1.ObjectMeta `json:"metadata"`
	Priority          int32    `json:"priority"`
	Users             []string `json:"users"`
	Groups            []string `json:"groups"`

	Privileged  bool `json:"allowPrivilegedContainer"`
	HostNetwork bool `json:"allowHostNetwork"`
	HostPorts   bool `json:"allowHostPorts"`
	HostPID     bool `json:"allowHostPID"`
	HostIPC     bool `json:"allowHostIPC"`
	HostPath    bool `json:"allowHostDirVolumePlugin"`
	// Escalation is nil if the constraint does not set it, and then privilege escalation is allowed.
	Escalation *bool `json:"allowPrivilegeEscalation"`

	Allowed []corev1.Capability `json:"allowedCapabilities"`
	Added   []corev1.Capability `json:"defaultAddCapabilities"`
	Dropped []corev1.Capability `json:"requiredDropCapabilities"`
	Volumes []string            `json:"volumes"`
	Seccomp []string            `json:"seccompProfiles"`

	User    strategy `json:"runAsUser"`
	SELinux strategy `json:"seLinuxContext"`
	FSGroup strategy `json:"fsGroup"`
}

// strategy is a constraint's rule for a Pod's user ID, fsGroup or SELinux label. If the rule gives no range or label, the one in the
// namespace's annotations applies.
type strategy struct {
	Type    string                 `json:"type"`
	UID     *int64                 `json:"uid"`
	MinUID  *int64                 `json:"uidRangeMin"`
	MaxUID  *int64                 `json:"uidRangeMax"`
	Ranges  []idRange              `json:"ranges"`
	Options *corev1.SELinuxOptions `json:"seLinuxOptions"`
}

const (
	mustRunAs        = "MustRunAs"
	mustRunAsRange   = "MustRunAsRange"
	mustRunAsNonRoot = "MustRunAsNonRoot"
	runAsAny         = "RunAsAny"
	wildcard         = "*"
)

// defaultConstraints returns the constraints that every cluster has.
func defaultConstraints() []constraint {
	vary := func(c constraint, name string, change func(*constraint)) constraint {
		c.Name = name
		change(&c)
		return c
	}
	v2 := func(c constraint) constraint {
		return vary(c, c.Name+"-v2", func(c *constraint) {
			c.Escalation, c.Seccomp = new(false), []string{"runtime/default"}
			c.Allowed, c.Dropped = []corev1.Capability{"NET_BIND_SERVICE"}, []corev1.Capability{"ALL"}
		})
	}
	restricted := constraint{
		ObjectMeta: metav1.ObjectMeta{Name: "restricted"},
		Dropped:    []corev1.Capability{"KILL", "MKNOD", "SETUID", "SETGID"},
		Volumes:    []string{"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected", "secret"},
		User:       strategy{Type: mustRunAsRange}, SELinux: strategy{Type: mustRunAs}, FSGroup: strategy{Type: mustRunAs},
	}
	nonRoot := vary(restricted, "nonroot", func(c *constraint) { c.User.Type, c.FSGroup.Type = mustRunAsNonRoot, runAsAny })
	hostNetwork := vary(restricted, "hostnetwork", func(c *constraint) { c.HostNetwork, c.HostPorts = true, true })
	hostAccess := vary(hostNetwork, "hostaccess", func(c *constraint) {
		c.HostPID, c.HostIPC, c.HostPath, c.Volumes = true, true, true, append(slices.Clone(c.Volumes), "hostPath")
	})
	anyUID := vary(nonRoot, "anyuid", func(c *constraint) { c.Priority, c.User.Type, c.Dropped = 10, runAsAny, []corev1.Capability{"MKNOD"} })
	hostMount := vary(anyUID, "hostmount-anyuid", func(c *constraint) {
		c.Priority, c.HostPath, c.Volumes = 0, true, append(slices.Clone(c.Volumes), "hostPath", "nfs")
	})
	privileged := vary(hostAccess, "privileged", func(c *constraint) {
		c.Privileged, c.Dropped, c.Allowed = true, nil, []corev1.Capability{wildcard}
		c.Volumes, c.Seccomp = []string{wildcard}, []string{wildcard}
		c.User.Type, c.SELinux.Type, c.FSGroup.Type = runAsAny, runAsAny, runAsAny
	})
	forAll := v2(restricted)
	forAll.Groups = []string{user.AllAuthenticated}
	return []constraint{forAll, restricted, v2(nonRoot), nonRoot, v2(hostNetwork), hostNetwork, hostAccess, anyUID, hostMount, privileged}
}

// Roles returns the ClusterRoles that grant the use of the default constraints.
func Roles() (roles []client.Object) {
	for _, c := range defaultConstraints() {
		roles = append(roles, &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: "system:openshift:scc:" + c.Name},
			Rules:      []rbacv1.PolicyRule{{Verbs: []string{"use"}, APIGroups: []string{Kind.Group}, Resources: []string{Resource}, ResourceNames: []string{c.Name}}},
		})
	}
	return roles
}

// sortedConstraints returns the default constraints and the stored ones, in the order in which they are tried: by
// priority, then the most restrictive first.
func sortedConstraints(reader admission.Reader) []constraint {
	all := defaultConstraints()
	if reader != nil {
		for _, stored := range controller.Only[*unstructured.Unstructured](reader.List(Kind, "")) {
			var own constraint
			if runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &own) == nil {
				all = append(slices.DeleteFunc(all, func(c constraint) bool { return c.Name == own.Name }), own)
			}
		}
	}
	slices.SortFunc(all, func(a, b constraint) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), slices.Compare(a.permissiveness(), b.permissiveness()), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// permissiveness returns a sort key that is higher the more the constraint allows. Its most significant element is
// first.
func (c constraint) permissiveness() []int {
	count := func(allowed bool) int {
		if allowed {
			return 1
		}
		return 0
	}
	strategyRank := func(s strategy) int {
		return slices.Index([]string{mustRunAs, mustRunAsRange, mustRunAsNonRoot, runAsAny}, cmp.Or(s.Type, runAsAny))
	}
	return []int{
		count(c.Privileged), count(c.HostPorts), count(c.HostNetwork), count(c.allowsVolume("hostPath")), strategyRank(c.User) + strategyRank(c.SELinux),
		count(slices.Contains(c.Allowed, wildcard)), count(!slices.Contains(c.Dropped, "ALL")), 30*len(c.Added) + len(c.Allowed) - 5*len(c.Dropped),
	}
}

func (c constraint) allowsVolume(kind string) bool {
	switch {
	case kind == "hostPath" && !c.HostPath:
		return false
	case kind == "projected" && slices.Contains(c.Volumes, "secret"):
		return true // The ServiceAccount's token is a projected volume, and counts as a Secret.
	}
	return len(c.Volumes) == 0 || slices.Contains(c.Volumes, kind) || slices.Contains(c.Volumes, wildcard)
}

// authorizeFunc reports whether RBAC allows a user the access.
type authorizeFunc func(authenticationv1.UserInfo, authorizationv1.ResourceAttributes) bool

func (c constraint) usableBy(userInfo authenticationv1.UserInfo, namespace string, allows authorizeFunc) bool {
	return slices.Contains(c.Users, userInfo.Username) ||
		slices.ContainsFunc(c.Groups, func(group string) bool { return slices.Contains(userInfo.Groups, group) }) ||
		allows(userInfo, authorizationv1.ResourceAttributes{Verb: "use", Group: Kind.Group, Resource: Resource, Name: c.Name, Namespace: namespace})
}
