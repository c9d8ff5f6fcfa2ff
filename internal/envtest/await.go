package envtest

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubesettle/kubesettle/internal/sim/controller"
	"github.com/kubesettle/kubesettle/internal/sim/crd"
	"github.com/kubesettle/kubesettle/internal/trace"
)

// policyRefreshPeriod is how often kube-apiserver compiles the admission policies that have changed.
const policyRefreshPeriod = time.Second

var crdKind = schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: "CustomResourceDefinition"}

// awaitEffect delays the response to a write until the write has taken effect: a CRD is served, or a policy or quota is enforced.
// In the simulator that is immediate, and the verdict must not depend on the real server's delay.
func (p *ControlPlane) awaitEffect(w *trace.Write) error {
	switch kind := w.Key.Kind; {
	case !w.Stored() || w.Actor == touchActor:
	case kind == crdKind:
		return p.awaitServed(w.Key)
	case w.Actor.Role != trace.Scenario:
	case kind.Group == mutatingKind.Group && strings.Contains(kind.Kind, "AdmissionPolicy"):
		select {
		case <-time.After(2*policyRefreshPeriod + p.latency.reactionTime(time.Now())):
		case <-p.ctx.Done():
		}
	case kind == schema.GroupKind{Kind: "ResourceQuota"}:
		return p.poll("the quota controller to take up "+w.Key.String(), func() (bool, error) {
			quota, exists := controller.Get[*corev1.ResourceQuota](p.Reader(), w.Key)
			return !exists || equality.Semantic.DeepEqual(quota.Spec.Hard, quota.Status.Hard), nil
		})
	}
	return nil
}

func (p *ControlPlane) awaitServed(key trace.Key) error {
	return p.poll("kube-apiserver to serve "+key.Name, func() (bool, error) {
		definition, exists := controller.Get[*apiextensionsv1.CustomResourceDefinition](p.Reader(), key)
		if !exists || definition.DeletionTimestamp != nil || slices.ContainsFunc(definition.Status.Conditions, isNamesNotAccepted) {
			return true, nil
		}
		return crd.IsEstablished(definition) && p.isDiscovered(definition), nil
	})
}

func isNamesNotAccepted(condition apiextensionsv1.CustomResourceDefinitionCondition) bool {
	return condition.Type == apiextensionsv1.NamesAccepted && condition.Status == apiextensionsv1.ConditionFalse
}

// isDiscovered reports whether a CRD shows in both aggregated and legacy
// discovery, which are updated separately.
func (p *ControlPlane) isDiscovered(definition *apiextensionsv1.CustomResourceDefinition) bool {
	lists := func(resources *metav1.APIResourceList) bool {
		return resources != nil && slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == definition.Spec.Names.Plural })
	}
	_, aggregated, _, err := p.discovery.GroupsAndMaybeResources()
	return err == nil && !slices.ContainsFunc(definition.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
		name := schema.GroupVersion{Group: definition.Spec.Group, Version: version.Name}
		if !version.Served {
			return false
		}
		legacy, _ := p.discovery.ServerResourcesForGroupVersion(name.String())
		return !lists(legacy) || aggregated != nil && !lists(aggregated[name])
	})
}
