package scc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"

	"github.com/kubesettle/kubesettle/admission"
	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

const (
	uidAnnotation    = "openshift.io/sa.scc.uid-range"
	groupsAnnotation = "openshift.io/sa.scc.supplemental-groups"
	levelAnnotation  = "openshift.io/sa.scc.mcs"
	defaultLevel     = "s0:c26,c0"
	firstID, idCount = 1000650000, 10000

	labelSyncer = "pod-security-admission-label-synchronization-controller"
	syncLabel   = "security.openshift.io/scc.podSecurityLabelSync"
)

var (
	namespaceKind      = schema.GroupKind{Kind: "Namespace"}
	serviceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}
)

type idRange struct {
	Min int64 `json:"min"`
	Max int64 `json:"max"`
}

func (r idRange) String() string { return fmt.Sprintf("%d/%d", r.Min, r.Max-r.Min+1) }

func (r idRange) contains(id int64) bool { return r.Min <= id && id <= r.Max }

// parseRange reads "start/size" or "first-last". For anything else it
// returns the range that a new namespace gets.
func parseRange(text string) idRange {
	var start, bound int64
	var separator rune
	if _, err := fmt.Sscanf(text, "%d%c%d", &start, &separator, &bound); err != nil {
		start, separator, bound = firstID, '/', idCount
	}
	if separator == '-' {
		return idRange{start, bound}
	}
	return idRange{start, start + bound - 1}
}

// namespaceRanges holds the user IDs, group IDs and SELinux level that a namespace's annotations allot to its Pods.
type namespaceRanges struct {
	uids, groups idRange
	seLinuxLevel string
}

func rangesOf(reader admission.Reader, name string) namespaceRanges {
	var annotations map[string]string
	if reader != nil {
		if namespace := reader.Get(namespaceKind, "", name); namespace != nil {
			annotations = namespace.GetAnnotations()
		}
	}
	return namespaceRanges{parseRange(annotations[uidAnnotation]), parseRange(annotations[groupsAnnotation]), cmp.Or(annotations[levelAnnotation], defaultLevel)}
}

// Controllers returns two of OpenShift's controllers. One annotates each namespace with its ranges of user and group IDs, and the other
// sets the namespace's Pod Security labels.
func Controllers() []controller.Controller {
	return []controller.Controller{
		writers.New("cluster-policy-controller", writers.Existing(allocateRanges), writers.On(namespaceKind)),
		writers.New(labelSyncer, writers.Existing(syncLabels), writers.On(namespaceKind), affectedNamespaces),
	}
}

func allocateRanges(writer controller.Client, namespace *corev1.Namespace) error {
	if !writers.AcceptsObjects(writer, namespace.Name) {
		return nil
	}
	return writers.Update(writer, namespace, "it has no range of user IDs", func(n *corev1.Namespace) {
		ids := parseRange("").String()
		for key, value := range map[string]string{uidAnnotation: ids, groupsAnnotation: ids, levelAnnotation: defaultLevel} {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, key, cmp.Or(n.Annotations[key], value))
		}
	})
}

func affectedNamespaces(reader controller.Reader, event controller.Event) []controller.Key {
	switch key := trace.KeyOf(event.Object()); {
	case key.Kind != serviceAccountKind && key.Kind != Kind && key.Kind.Group != rbacv1.GroupName, event.Revision == 0:
		return nil
	case key.Namespace != "":
		return []controller.Key{{Kind: namespaceKind, Name: key.Namespace}}
	}
	return writers.Keys(reader, "", namespaceKind)
}

// syncLabels sets a namespace's Pod Security warn and audit labels to the level that its
// ServiceAccounts need. It sets no enforce label, as OpenShift by default does not.
func syncLabels(writer controller.Client, namespace *corev1.Namespace) error {
	forced := namespace.Labels[syncLabel] == "true"
	exempt := namespace.Labels[syncLabel] == "false" || namespace.Name == metav1.NamespaceDefault || !forced && strings.HasPrefix(namespace.Name, "openshift-")
	if exempt || namespace.Annotations[uidAnnotation] == "" || !writers.AcceptsObjects(writer, namespace.Name) {
		return nil
	}
	isOurs := func(label string) bool { return forced || !managedByAnother(namespace, label) }
	all := []string{psa.EnforceLevelLabel, psa.EnforceVersionLabel, psa.WarnLevelLabel, psa.WarnVersionLabel, psa.AuditLevelLabel, psa.AuditVersionLabel}
	if !slices.ContainsFunc(all, isOurs) {
		return nil
	}
	level := string(requiredPodSecurityLevel(writer, namespace.Name))
	return writers.Update(writer, namespace, "its Pod Security labels do not say "+level+", which its ServiceAccounts need", func(n *corev1.Namespace) {
		for label, value := range map[string]string{psa.WarnLevelLabel: level, psa.AuditLevelLabel: level, psa.WarnVersionLabel: psa.VersionLatest, psa.AuditVersionLabel: psa.VersionLatest} {
			if isOurs(label) {
				metav1.SetMetaDataLabel(&n.ObjectMeta, label, value)
			}
		}
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, "security.openshift.io/MinimallySufficientPodSecurityStandard", level)
	})
}

func managedByAnother(namespace *corev1.Namespace, label string) bool {
	return slices.ContainsFunc(namespace.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != labelSyncer && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+label+`"`)
	})
}

// requiredPodSecurityLevel returns the Pod Security level that a namespace needs: that of the most permissive constraint that any of
// its ServiceAccounts may use.
func requiredPodSecurityLevel(reader controller.Reader, namespace string) psa.Level {
	authorizer := rbac.Authorizer{Reader: reader}
	allows := func(userInfo authenticationv1.UserInfo, access authorizationv1.ResourceAttributes) bool {
		return authorizer.Review(rbac.Access(userInfo, access)).Allowed
	}
	needed, accounts := psa.LevelRestricted, reader.List(serviceAccountKind, namespace)
	for _, c := range sortedConstraints(reader) {
		for _, account := range accounts {
			if psa.CompareLevels(c.podSecurityLevel(), needed) < 0 && c.usableBy(rbac.ServiceAccount(namespace, account.GetName()), namespace, allows) {
				needed = c.podSecurityLevel()
			}
		}
	}
	return needed
}

func (c constraint) podSecurityLevel() psa.Level {
	onHost := c.HostNetwork || c.HostPorts || c.HostPID || c.HostIPC || c.HostPath
	switch {
	case onHost || c.Privileged || c.SELinux.Type != mustRunAs || slices.Contains(c.Allowed, wildcard) || slices.Contains(c.Seccomp, wildcard):
		return psa.LevelPrivileged
	case ptr.Deref(c.Escalation, true) || len(c.Seccomp) == 0 || !slices.Contains(c.Dropped, "ALL") || c.User.Type == runAsAny:
		return psa.LevelBaseline
	}
	return psa.LevelRestricted
}
