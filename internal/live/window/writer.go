package window

import (
	"cmp"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	managed "sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubesettle/kubesettle/internal/sim/rbac"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// stockComponents are Kubernetes' own components, as user agents and field managers name them.
var stockComponents = []string{"kube-controller-manager", "kube-scheduler", "kubelet", "kube-apiserver", "cloud-controller-manager", "k3s"}

// controllerAccounts are the ServiceAccounts in kube-system that kube-controller-manager's controllers run as. They identify those
// controllers in an audit log that omits the user agent.
var controllerAccounts = []string{
	"attachdetach-controller", "clusterrole-aggregation-controller", "cronjob-controller", "daemon-set-controller", "deployment-controller",
	"disruption-controller", "endpoint-controller", "endpointslice-controller", "endpointslicemirroring-controller", "ephemeral-volume-controller",
	"generic-garbage-collector", "horizontal-pod-autoscaler", "job-controller", "namespace-controller", "node-controller", "persistent-volume-binder",
	"pod-garbage-collector", "pv-protection-controller", "pvc-protection-controller", "replicaset-controller", "replication-controller",
	"resourcequota-controller", "root-ca-cert-publisher", "service-account-controller", "service-controller", "statefulset-controller", "ttl-after-finished-controller",
}

// isTool reports whether a user agent or field manager is that of kubectl, helm or oc.
func isTool(program string) bool {
	return strings.HasPrefix(program, "kubectl") || slices.Contains([]string{"helm", "oc"}, strings.ToLower(program))
}

func stockWriter(name string) Writer {
	return Writer{Actor: trace.Actor{Role: trace.Stock, Name: name}, Client: name}
}

// User returns the writer of a request in an audit log.
func User(user, userAgent, fieldManager, source string) Writer {
	program, _, _ := strings.Cut(userAgent, "/")
	account, isSystemAccount := strings.CutPrefix(user, "system:serviceaccount:kube-system:")
	switch {
	case isSystemAccount && (slices.Contains(controllerAccounts, account) || slices.Contains(stockComponents, program)):
		return stockWriter(rbac.ControllerOf(account))
	case program == "kube-controller-manager" && strings.Count(userAgent, "/") > 3:
		// kube-controller-manager ends its user agent with the name of the controller that sent the request.
		return stockWriter(rbac.ControllerOf(strings.TrimPrefix(path.Base(userAgent), "system:serviceaccount:kube-system:")))
	case slices.Contains(stockComponents, program):
		return stockWriter(program)
	case strings.HasPrefix(user, "system:node:") && program == "":
		return stockWriter("kubelet")
	case slices.Contains([]string{"system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"}, user):
		return stockWriter(strings.TrimPrefix(user, "system:"))
	}
	actor := trace.Actor{Role: trace.Candidate, Name: cmp.Or(user, program), Controller: cmp.Or(fieldManager, program)}
	if strings.HasSuffix(user, ":"+actor.Controller) {
		actor.Controller = ""
	}
	return Writer{Actor: actor, Client: user + " " + program, Source: source, Tool: isTool(program)}
}

// Manager returns the writer that an entry of managedFields names.
func Manager(name string) Writer {
	if slices.Contains(stockComponents, name) {
		return stockWriter(name)
	}
	return Writer{Actor: trace.Actor{Role: trace.Candidate, Name: name}, Client: name, Tool: isTool(name)}
}

// FieldsOf returns the fields that a manager owns.
func FieldsOf(entry metav1.ManagedFieldsEntry) *managed.Set {
	fields := managed.NewSet()
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(entry.FieldsV1.GetRawReader()) // on an error, keep the fields that could be read
	}
	return fields
}
