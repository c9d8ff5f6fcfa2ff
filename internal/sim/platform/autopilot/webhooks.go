package autopilot

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesettle/kubesettle/internal/sim/platform/podspec"
)

// protectedResources may not be intercepted by a mutating webhook.
var protectedResources = []string{"*", "nodes", "persistentvolumes", "certificatesigningrequests", "tokenreviews"}

func exemptManagedNamespaces(configuration *admissionv1.MutatingWebhookConfiguration) {
	for i := range configuration.Webhooks {
		exemption := metav1.LabelSelectorRequirement{
			Key:      corev1.LabelMetadataName,
			Operator: metav1.LabelSelectorOpNotIn,
			Values:   []string{"kube-system", "gke-gmp-system", "gke-managed-cim"},
		}
		isExemption := func(r metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(r, exemption) }
		selector := podspec.Ensure(&configuration.Webhooks[i].NamespaceSelector)
		if !slices.ContainsFunc(selector.MatchExpressions, isExemption) {
			selector.MatchExpressions = append(selector.MatchExpressions, exemption)
		}
	}
}

func (v violations) checkWebhooks(configuration *admissionv1.MutatingWebhookConfiguration) {
	for _, webhook := range configuration.Webhooks {
		for _, rule := range webhook.Rules {
			if slices.Contains(rule.APIGroups, "*") {
				v.add(noWebhookRule, "webhook %s intercepts every API group; not allowed in Autopilot", webhook.Name)
			}
			for _, resource := range rule.Resources {
				if parent, _, _ := strings.Cut(resource, "/"); slices.Contains(protectedResources, parent) {
					v.add(noWebhookRule, "webhook %s intercepts %s; not allowed in Autopilot", webhook.Name, resource)
				}
			}
		}
	}
}
