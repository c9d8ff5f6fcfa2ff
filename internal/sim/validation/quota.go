package validation

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubesettle/kubesettle/internal/sim/builtin"
)

// These are the resource names that a ResourceQuota may use without a domain prefix.
var (
	podResources     = []string{"pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}
	countedResources = []string{
		"pods", "resourcequotas", "services", "replicationcontrollers", "secrets", "persistentvolumeclaims", "configmaps",
		"services.nodeports", "services.loadbalancers",
	}
	quotaResources = slices.Concat(podResources, countedResources,
		[]string{"ephemeral-storage", "requests.storage", "requests.ephemeral-storage", "limits.ephemeral-storage"})
)

// scopedResources maps each ResourceQuota scope to the resources that a quota with that scope may limit.
var scopedResources = map[corev1.ResourceQuotaScope][]string{
	corev1.ResourceQuotaScopeTerminating:               podResources,
	corev1.ResourceQuotaScopeNotTerminating:            podResources,
	corev1.ResourceQuotaScopeNotBestEffort:             podResources,
	corev1.ResourceQuotaScopePriorityClass:             podResources,
	corev1.ResourceQuotaScopeCrossNamespacePodAffinity: podResources,
	corev1.ResourceQuotaScopeBestEffort:                {"pods"},
	corev1.ResourceQuotaScopeVolumeAttributesClass:     {"persistentvolumeclaims", "requests.storage"},
}

func quotaResourceName(name string) []string {
	details := qualifiedName(name)
	if !strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceHugePagesPrefix) && !slices.Contains(quotaResources, name) {
		details = append(details, "must be a standard resource for quota")
	}
	return details
}

func checkQuota(root fieldValidator, quota *corev1.ResourceQuota) {
	root.child("spec", "hard").resourceList(quota.Spec.Hard, quotaResourceName)
	checkScopes(root.child("spec", "scopes"), quota.Spec.Scopes, quota.Spec.Hard)
	if quota.Spec.ScopeSelector == nil {
		return
	}
	p := root.child("spec", "scopeSelector", "matchExpressions")
	for _, term := range quota.Spec.ScopeSelector.MatchExpressions {
		checkScopes(p.child("scopeName"), []corev1.ResourceQuotaScope{term.ScopeName}, quota.Spec.Hard)
		valueless := term.ScopeName != corev1.ResourceQuotaScopePriorityClass && term.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass
		if _, known := scopedResources[term.ScopeName]; known && valueless && term.Operator != corev1.ScopeSelectorOpExists {
			p.child("operator").invalid(term.Operator, "must be 'Exists' when scope is "+string(term.ScopeName))
		}
		for _, other := range quota.Spec.ScopeSelector.MatchExpressions {
			if other.ScopeName == "Not"+term.ScopeName {
				p.invalid(quota.Spec.Scopes, "conflicting scopes")
			}
		}
		switch term.Operator {
		case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
			if len(term.Values) == 0 {
				p.child("values").required("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
			}
		case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
			if len(term.Values) > 0 {
				p.child("values").invalid(term.Values, "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
			}
		default:
			p.child("operator").invalid(term.Operator, "not a valid selector operator")
		}
	}
}

func checkScopes(p fieldValidator, scopes []corev1.ResourceQuotaScope, hard corev1.ResourceList) {
	for _, scope := range scopes {
		limitable, known := scopedResources[scope]
		outOfScope := func(name corev1.ResourceName) bool {
			return slices.Contains(quotaResources, string(name)) && !slices.Contains(limitable, string(name))
		}
		switch {
		case !known:
			p.invalid(scopes, "unsupported scope")
		case slices.Contains(scopes, "Not"+scope):
			p.invalid(scopes, "conflicting scopes")
		case slices.ContainsFunc(sortedKeys(hard), outOfScope):
			p.invalid(scopes, "unsupported scope applied to resource")
		}
	}
}

func checkQuotaUpdate(root fieldValidator, quota, old *corev1.ResourceQuota) {
	if !sets.New(quota.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
		root.child("spec", "scopes").invalid(quota.Spec.Scopes, "field is immutable")
	}
}

func checkQuotaStatus(root fieldValidator, quota, _ *corev1.ResourceQuota) {
	root.child("status", "hard").resourceList(quota.Status.Hard, quotaResourceName)
	root.child("status", "used").resourceList(quota.Status.Used, quotaResourceName)
}

func checkLimitRange(root fieldValidator, limits *corev1.LimitRange) {
	var types seenValues[corev1.LimitType]
	for i, item := range limits.Spec.Limits {
		p := root.child("spec", "limits").index(i)
		if t := item.Type; t != corev1.LimitTypePod && t != corev1.LimitTypeContainer && t != corev1.LimitTypePersistentVolumeClaim &&
			!strings.Contains(string(t), "/") {
			p.child("type").invalid(t, "must be a standard limit type or fully qualified")
		}
		p.child("type").checkFormat(string(item.Type), qualifiedName)
		types.checkUnique(p.child("type"), item.Type)
		checkLimitType(p, item)
		checkLimitRatios(p, item)
		least, most := namedResourceList{"min", item.Min}, namedResourceList{"max", item.Max}
		request, limit := namedResourceList{"defaultRequest", item.DefaultRequest}, namedResourceList{"default", item.Default}
		checkNotGreater(p.child("min"), least, most)
		checkNotGreater(p.child("defaultRequest"), least, request)
		checkNotGreater(p.child("defaultRequest"), request, most)
		checkNotGreater(p.child("defaultRequest"), request, limit)
		checkNotGreater(p.child("default"), least, limit)
		checkNotGreater(p.child("default"), limit, most)
	}
}

func checkLimitType(p fieldValidator, item corev1.LimitRangeItem) {
	switch item.Type {
	case corev1.LimitTypePod:
		p.forbidIfSet("may not be specified when `type` is 'Pod'", optionalField{"default", len(item.Default) > 0}, optionalField{"defaultRequest", len(item.DefaultRequest) > 0})
	case corev1.LimitTypePersistentVolumeClaim:
		_, hasMin := item.Min[corev1.ResourceStorage]
		if _, hasMax := item.Max[corev1.ResourceStorage]; !hasMin && !hasMax {
			p.child("limits").required("either minimum or maximum storage value is required, but neither was provided")
		}
	}
	name := resourceName
	if item.Type == corev1.LimitTypePod || item.Type == corev1.LimitTypeContainer {
		name = containerResourceName
	}
	for _, list := range []namedResourceList{{"max", item.Max}, {"min", item.Min}, {"default", item.Default}, {"defaultRequest", item.DefaultRequest}, {"maxLimitRequestRatio", item.MaxLimitRequestRatio}} {
		for _, key := range sortedKeys(list.amounts) {
			if item.Type != corev1.LimitTypePod || !strings.HasPrefix(list.name, "default") {
				p.child(list.name).key(string(key)).checkFormat(string(key), name)
			}
		}
	}
}

func checkLimitRatios(p fieldValidator, item corev1.LimitRangeItem) {
	for _, name := range sortedKeys(item.MaxLimitRequestRatio) {
		at, ratio := p.child("maxLimitRequestRatio").key(string(name)), item.MaxLimitRequestRatio[name]
		if ratio.CmpInt64(1) < 0 {
			at.invalid(ratio, fmt.Sprintf("ratio %s is less than 1", &ratio))
		}
		least, hasMin := item.Min[name]
		if most, hasMax := item.Max[name]; hasMin && hasMax {
			if widest := float64(most.MilliValue()) / float64(least.MilliValue()); float64(ratio.MilliValue()) > widest*1000 {
				at.invalid(ratio, fmt.Sprintf("ratio %s is greater than max/min = %f", &ratio, widest))
			}
		}
	}
	for _, name := range sortedKeys(item.DefaultRequest) {
		request := item.DefaultRequest[name]
		if limit, ok := item.Default[name]; ok && (isExtendedResource(name) || builtin.IsHugePages(name)) && request.Cmp(limit) != 0 {
			p.child("defaultRequest").key(string(name)).invalid(request, fmt.Sprintf("default value %s must equal to defaultRequest value %s in %s", &limit, &request, name))
		}
	}
}

// namedResourceList is one of a LimitRange's resource lists, such as min or max, with its name.
type namedResourceList struct {
	name    string
	amounts corev1.ResourceList
}

func checkNotGreater(p fieldValidator, low, high namedResourceList) {
	for _, name := range sortedKeys(low.amounts) {
		amount := low.amounts[name]
		if limit, ok := high.amounts[name]; ok && amount.Cmp(limit) > 0 {
			p.key(string(name)).invalid(amount, fmt.Sprintf("%s value %s is greater than %s value %s", low.name, &amount, high.name, &limit))
		}
	}
}
