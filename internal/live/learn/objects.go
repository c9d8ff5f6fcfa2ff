package learn

import (
	"cmp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/internal/sim/platform/writers"
	"github.com/kubesettle/kubesettle/internal/trace"
	"github.com/kubesettle/kubesettle/internal/trace/fieldpath"
)

const (
	// These limit how many objects are sent as dry runs. Each object costs the real cluster several requests, and objects of the same
	// kind and owner are mostly alike.
	maxObjectsPerOwner      = 10
	maxStockObjectsPerOwner = 2
	maxDryRunObjects        = 300
)

// dryRunObject is an object that was written in the simulated run, prepared for sending to the real cluster as a dry run.
type dryRunObject struct {
	resource schema.GroupVersionResource
	*unstructured.Unstructured
	// operatorChanges are the changes that the operator's own webhooks made in the run.
	operatorChanges []fieldpath.Change
}

func (s dryRunObject) groupName() string { return cmp.Or(s.GetName(), s.GetGenerateName()+"*") }

func (s dryRunObject) String() string {
	return s.GetKind() + " " + strings.TrimPrefix(s.GetNamespace()+"/"+s.groupName(), "/")
}

// selectDryRunObjects picks the objects to send as dry runs. They are the objects that the operator wrote, and the Pods, ReplicaSets,
// Jobs and PersistentVolumeClaims that Kubernetes' controllers created for them.
func (l *learner) selectDryRunObjects(writes []*trace.Write, operatorWebhooks sets.Set[string]) (objects []dryRunObject) {
	type group struct {
		kind             schema.GroupKind
		namespace, owner string
	}
	operatorUIDs, seen, counts := sets.New[types.UID](), sets.New[string](), map[group]int{}
	for _, w := range writes {
		l.secrets.Learn(w.Asked, w.After)
	}
	for _, w := range writes {
		if w.Asked == nil || w.After == nil || w.Refusal != nil || w.Subresource != "" || isIgnoredResource(w.Resource.GroupResource()) {
			continue
		}
		in, limit := group{kind: w.Key.Kind, namespace: w.Key.Namespace}, maxObjectsPerOwner
		isDerived := false
		for _, owner := range w.After.GetOwnerReferences() {
			in.owner, isDerived = owner.Kind+"/"+owner.Name, isDerived || operatorUIDs.Has(owner.UID)
		}
		if w.Actor.Role != trace.Candidate {
			if limit = maxStockObjectsPerOwner; !isDerived || !w.Created() || !slices.Contains([]string{"Pod", "ReplicaSet", "Job", "PersistentVolumeClaim"}, w.Key.Kind.Kind) {
				continue
			}
		}
		operatorUIDs.Insert(w.After.GetUID())
		s := l.toDryRunObject(w, operatorWebhooks)
		switch {
		case seen.Has(s.String()):
		case !writers.IsUserNamespace(w.Key.Namespace):
			l.noteGap(s.String(), "no rule of a platform file applies in that namespace")
		case counts[in] >= limit && w.Actor.Role != trace.Candidate:
		case counts[in] >= limit || len(objects) == maxDryRunObjects:
			l.noteGap(w.Key.Kind.Kind, "the run wrote more of them than were sent: %d of one owner, and %d objects in all", maxObjectsPerOwner, maxDryRunObjects)
		default:
			objects = append(objects, s)
			counts[in]++
		}
		seen.Insert(s.String())
	}
	return objects
}

func (l *learner) toDryRunObject(w *trace.Write, operatorWebhooks sets.Set[string]) dryRunObject {
	asked := w.Asked
	// An update of a Service includes the cluster IPs and node ports that the simulator allocated. Clear them, since the real cluster
	// would refuse them.
	if service, ok := asked.(*corev1.Service); ok {
		service = service.DeepCopy()
		policy := service.Spec.IPFamilyPolicy
		clearAllocations(&service.Spec)
		service.Spec.IPFamilyPolicy, asked = policy, service
	}
	content := runtime.DeepCopyJSON(fieldpath.Fields(asked))
	if !w.Created() {
		if object, err := decode(content); err == nil {
			content = withoutGenerated(object)
		}
	}
	s := dryRunObject{Unstructured: &unstructured.Unstructured{Object: withoutSecrets(l.secrets, w.Key.Kind, nil, content).(map[string]any)}}
	if data, _, _ := unstructured.NestedStringMap(s.Object, "stringData"); w.Key.Kind == secretKind {
		for key := range data {
			_ = unstructured.SetNestedField(s.Object, secretPlaceholder, "data", key)
		}
		delete(s.Object, "stringData")
	}
	s.SetGroupVersionKind(w.After.GetObjectKind().GroupVersionKind())
	s.SetName(asked.GetName())
	s.SetNamespace(w.Key.Namespace)
	s.SetResourceVersion("")
	s.SetManagedFields(nil)
	s.resource = s.GroupVersionKind().GroupVersion().WithResource(w.Resource.Resource)
	for _, stage := range w.Stages {
		if operatorWebhooks.Has(strings.TrimPrefix(stage.Name, webhookPrefix)) {
			s.operatorChanges = append(s.operatorChanges, fieldpath.Diff(fieldpath.Fields(stage.Before), fieldpath.Fields(stage.After))...)
		}
	}
	return s
}

// operatorWebhookNames returns the names of the mutating webhooks that were registered in the simulated run. These are the operator's
// own, so their changes must not be learned as the platform's.
func operatorWebhookNames(writes []*trace.Write) sets.Set[string] {
	names := sets.New[string]()
	for _, w := range writes {
		if configuration, ok := w.After.(*registrationv1.MutatingWebhookConfiguration); ok {
			for _, webhook := range configuration.Webhooks {
				names.Insert(webhook.Name)
			}
		}
	}
	return names
}
