package validation

import (
	"net/url"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func checkValidatingWebhooks(root fieldValidator, configuration *registrationv1.ValidatingWebhookConfiguration) {
	var names seenValues[string]
	for i := range configuration.Webhooks {
		checkWebhook(root.child("webhooks").index(i), &configuration.Webhooks[i], &names)
	}
}

func checkMutatingWebhooks(root fieldValidator, configuration *registrationv1.MutatingWebhookConfiguration) {
	var names seenValues[string]
	for i, hook := range configuration.Webhooks {
		p := root.child("webhooks").index(i)
		checkWebhook(p, &registrationv1.ValidatingWebhook{
			Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy,
			MatchPolicy: hook.MatchPolicy, NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector,
			SideEffects: hook.SideEffects, TimeoutSeconds: hook.TimeoutSeconds, AdmissionReviewVersions: hook.AdmissionReviewVersions,
			MatchConditions: hook.MatchConditions,
		}, &names)
		nilOrOneOf(p.child("reinvocationPolicy"), hook.ReinvocationPolicy, registrationv1.IfNeededReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
	}
}

func checkWebhook(p fieldValidator, hook *registrationv1.ValidatingWebhook, names *seenValues[string]) {
	p.add(validation.IsFullyQualifiedName(p.path.Child("name"), hook.Name)...)
	if hook.Name != "" && names.seenBefore(hook.Name) {
		p.child("name").duplicate(hook.Name)
	}
	for i, rule := range hook.Rules {
		checkWebhookRule(p.child("rules").index(i), rule)
	}
	nilOrOneOf(p.child("failurePolicy"), hook.FailurePolicy, registrationv1.Fail, registrationv1.Ignore)
	nilOrOneOf(p.child("matchPolicy"), hook.MatchPolicy, registrationv1.Equivalent, registrationv1.Exact)
	if hook.SideEffects == nil {
		p.child("sideEffects").required("must specify one of None, NoneOnDryRun")
	}
	nilOrOneOf(p.child("sideEffects"), hook.SideEffects, registrationv1.SideEffectClassNone, registrationv1.SideEffectClassNoneOnDryRun)
	if seconds := hook.TimeoutSeconds; seconds != nil && (*seconds < 1 || *seconds > 30) {
		p.child("timeoutSeconds").invalid(*seconds, "the timeout value must be between 1 and 30 seconds")
	}
	p.child("namespaceSelector").labelSelector(hook.NamespaceSelector)
	p.child("objectSelector").labelSelector(hook.ObjectSelector)
	checkWebhookClient(p.child("clientConfig"), hook.ClientConfig)
	checkReviewVersions(p.child("admissionReviewVersions"), hook.AdmissionReviewVersions)
	checkMatchConditions(p.child("matchConditions"), hook.MatchConditions)
}

func checkReviewVersions(p fieldValidator, versions []string) {
	if len(versions) == 0 {
		p.required("must specify one of v1, v1beta1")
		return
	}
	var listed seenValues[string]
	for i, version := range versions {
		p.index(i).checkFormat(version, validation.IsDNS1035Label)
		if listed.seenBefore(version) {
			p.index(i).invalid(version, "duplicate version")
		}
	}
	if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		p.invalid(versions, "must include at least one of v1, v1beta1")
	}
}

func checkWebhookRule(p fieldValidator, rule registrationv1.RuleWithOperations) {
	checkWildcardList(p.child("operations"), rule.Operations, "operations")
	for i, operation := range rule.Operations {
		oneOf(p.child("operations").index(i), operation, "*", "CONNECT", "CREATE", "DELETE", "UPDATE")
	}
	checkWildcardList(p.child("apiGroups"), rule.APIGroups, "API groups")
	checkWildcardList(p.child("apiVersions"), rule.APIVersions, "API versions")
	for i, version := range rule.APIVersions {
		p.child("apiVersions").index(i).requireValue(version)
	}
	if len(rule.Resources) == 0 {
		p.child("resources").required("")
	}
	for i, resource := range rule.Resources {
		p.child("resources").index(i).requireValue(resource)
		// Reject a subresource such as "pods/status" if "pods/*" or "*/status" comes earlier in the list.
		if main, sub, ok := strings.Cut(resource, "/"); ok {
			for _, wildcard := range []string{main + "/*", "*/" + sub} {
				if slices.Contains(rule.Resources[:i], wildcard) {
					p.child("resources").index(i).invalid(resource, "if '"+wildcard+"' is present, must not specify "+resource)
				}
			}
		}
	}
	if len(rule.Resources) > 1 && slices.Contains(rule.Resources, "*/*") {
		p.child("resources").invalid(rule.Resources, "if '*/*' is present, must not specify other resources")
	}
	// "*" may not be listed together with a plain resource such as "pods". kube-apiserver notices that only if the plain resource is last
	// in the list, and so does this check.
	if last := len(rule.Resources) - 1; last > 0 && slices.Contains(rule.Resources, "*") && rule.Resources[last] != "*" && !strings.Contains(rule.Resources[last], "/") {
		p.child("resources").invalid(rule.Resources, "if '*' is present, must not specify other resources without subresources")
	}
	nilOrOneOf(p.child("scope"), rule.Scope, registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope)
}

func checkWildcardList[T ~string](p fieldValidator, list []T, what string) {
	if len(list) == 0 {
		p.required("")
	}
	if len(list) > 1 && slices.Contains(list, "*") {
		p.invalid(list, "if '*' is present, must not specify other "+what)
	}
}

func checkWebhookClient(p fieldValidator, config registrationv1.WebhookClientConfig) {
	switch service := config.Service; {
	case (config.URL == nil) == (service == nil):
		p.required("exactly one of url or service is required")
	case service == nil:
		p.child("url").checkFormat(*config.URL, webhookURL)
	default:
		at := p.child("service")
		// kube-apiserver reports a missing name under "namespace", and a missing namespace under "name".
		at.child("namespace").requireValue(service.Name)
		at.child("name").requireValue(service.Namespace)
		if service.Port != nil {
			at.child("port").portNumber(*service.Port)
		}
		if service.Path != nil {
			at.child("path").optionalFormat(*service.Path, servicePath)
		}
	}
}

func servicePath(path string) []string {
	details := absolutePath(path)
	if path != "/" {
		for segment := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(path, "/"), "/"), "/") {
			details = append(details, dnsSubdomain(segment)...)
		}
	}
	return details
}

func webhookURL(text string) []string {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil || address.RawQuery != "" || address.Fragment != "" {
		return []string{"'https' is the only allowed URL scheme; desired format: https://host[/path]"}
	}
	return nil
}
