// Package dynamicadmission holds the code that admission webhooks and CEL admission policies share. It matches requests
// against their rules, converts objects to the API version that they ask for, and applies their mutations.
package dynamicadmission

import (
	"cmp"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesettle/kubesettle/admission"
)

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	crdKind       = schema.GroupKind{Group: apiextensionsv1.GroupName, Kind: "CustomResourceDefinition"}
)

// Stored returns the cluster's objects of one admissionregistration.k8s.io kind, such as MutatingWebhookConfiguration, sorted by name.
// It returns none if the request itself is for that API group, so that a broken webhook or policy can always be removed.
func Stored[T client.Object](request *admission.Request, kind string) []T {
	if request.Cluster == nil || request.Kind.Group == registrationv1.GroupName {
		return nil
	}
	var objects []T
	for _, stored := range request.Cluster.List(schema.GroupKind{Group: registrationv1.GroupName, Kind: kind}, "") {
		if object, ok := stored.(T); ok {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects
}

// Match reports whether a request matches the rules and label selectors of a webhook or policy. version is the
// API version that the matching rule names, in which the webhook or policy must see the object.
func Match(request *admission.Request, criteria *registrationv1.MatchResources) (version string, ok bool) {
	version, ok = MatchRules(request, criteria)
	return version, ok && selectsNamespace(request, criteria.NamespaceSelector) && selectsObject(request, criteria.ObjectSelector)
}

// MatchRules is like [Match], but ignores the label selectors, so mutating the object
// cannot change its result. Criteria with no rules match every request.
func MatchRules(request *admission.Request, criteria *registrationv1.MatchResources) (version string, ok bool) {
	if criteria == nil {
		return "", false
	}
	if _, excluded := matchAnyVersion(request, criteria.ExcludeResourceRules, criteria.MatchPolicy); excluded {
		return "", false
	}
	if len(criteria.ResourceRules) == 0 {
		return sentVersion(request), true
	}
	return matchAnyVersion(request, criteria.ResourceRules, criteria.MatchPolicy)
}

func matchAnyVersion(request *admission.Request, list []registrationv1.NamedRuleWithOperations, policy *registrationv1.MatchPolicyType) (string, bool) {
	for _, rule := range list {
		if matchRule(request, rule, sentVersion(request)) {
			return sentVersion(request), true
		}
	}
	if len(list) == 0 || policy != nil && *policy == registrationv1.Exact {
		return "", false
	}
	versions := request.APIVersions
	if crd := DefinitionOf(request); crd != nil {
		for _, version := range crd.Spec.Versions {
			versions = append(versions, version.Name)
		}
	}
	for _, rule := range list {
		for _, version := range versions {
			if matchRule(request, rule, version) {
				return version, true
			}
		}
	}
	return "", false
}

// sentVersion returns the API version that the client used, such as "v1". If the simulated Kubernetes release also serves the resource in
// versions that have since been removed, the result includes the group, as in "extensions/v1beta1".
func sentVersion(request *admission.Request) string {
	if len(request.APIVersions) > 0 {
		return request.APIVersions[0]
	}
	return request.Resource.Version
}

// resourceAndKindIn returns the request's resource and kind in another API version. version is usually bare, such as "v1". If
// request.APIVersions is set, version includes a group, as in "extensions/v1beta1", which replaces the request's group.
func resourceAndKindIn(request *admission.Request, version string) (schema.GroupVersionResource, schema.GroupVersionKind) {
	groupVersion, kind := schema.GroupVersion{Group: request.Resource.Group, Version: version}, request.Kind
	if len(request.APIVersions) > 0 {
		groupVersion = schema.FromAPIVersionAndKind(version, "").GroupVersion()
	}
	// A subresource's kind may be in another API version than its resource, and then keeps that version. For example, a Scale is
	// autoscaling/v1 for every version of a Deployment.
	if kind.GroupVersion() == request.Resource.GroupVersion() {
		kind = groupVersion.WithKind(kind.Kind)
	}
	return groupVersion.WithResource(request.Resource.Resource), kind
}

func matchRule(request *admission.Request, rule registrationv1.NamedRuleWithOperations, version string) bool {
	matcher := rules.Matcher{Rule: rule.RuleWithOperations, Attr: attributes(request, version)}
	return matcher.Matches() && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.Name))
}

// DefinitionOf returns the CRD that defines the request's resource, or nil for a built-in resource.
func DefinitionOf(request *admission.Request) *apiextensionsv1.CustomResourceDefinition {
	if request.Cluster == nil {
		return nil
	}
	crd, _ := request.Cluster.Get(crdKind, "", request.Resource.GroupResource().String()).(*apiextensionsv1.CustomResourceDefinition)
	return crd
}

// NamespaceOf returns the Namespace that holds the request's object, or nil.
func NamespaceOf(request *admission.Request) *corev1.Namespace {
	if request.Cluster == nil || request.Namespace == "" || request.Kind.GroupKind() == namespaceKind {
		return nil
	}
	namespace, _ := request.Cluster.Get(namespaceKind, "", request.Namespace).(*corev1.Namespace)
	return namespace
}

// selectsNamespace reports whether a namespaceSelector matches the request. A Namespace is
// matched by its own labels, and any other cluster-scoped object always matches.
func selectsNamespace(request *admission.Request, selector *metav1.LabelSelector) bool {
	if request.Kind.GroupKind() == namespaceKind {
		if request.Object == nil || request.Subresource != "" {
			return Selects(selector, request.Old)
		}
		return Selects(selector, request.Object)
	}
	return request.Namespace == "" || Selects(selector, cmp.Or(NamespaceOf(request), &corev1.Namespace{}))
}

func selectsObject(request *admission.Request, selector *metav1.LabelSelector) bool {
	return Selects(selector, request.Object) || Selects(selector, request.Old)
}

// Selects reports whether the selector matches the object's labels. A nil or empty
// selector matches everything, even a nil object, and an invalid one matches nothing.
func Selects(selector *metav1.LabelSelector, object client.Object) bool {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && object != nil && parsed.Matches(labels.Set(object.GetLabels()))
}
