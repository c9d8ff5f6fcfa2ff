package validation

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// quotaResources are the names that a quota may use without a domain.
var quotaResources = []string{
	"cpu", "memory", "ephemeral-storage", "requests.cpu", "requests.memory", "requests.storage", "requests.ephemeral-storage",
	"limits.cpu", "limits.memory", "limits.ephemeral-storage", "pods", "resourcequotas", "services", "replicationcontrollers",
	"secrets", "persistentvolumeclaims", "configmaps", "services.nodeports", "services.loadbalancers",
}

func quotaResourceName(name string) []string {
	details := qualifiedName(name)
	if !strings.Contains(name, "/") && !strings.Contains(name, corev1.ResourceHugePagesPrefix) && !slices.Contains(quotaResources, name) {
		details = append(details, "must be a standard resource for quota")
	}
	return details
}

func checkQuota(root place, quota *corev1.ResourceQuota) {
	root.child("spec", "hard").resourceList(quota.Spec.Hard, quotaResourceName)
}

func checkQuotaUpdate(root place, quota, old *corev1.ResourceQuota) {
	if !sets.New(quota.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
		root.child("spec", "scopes").invalid(quota.Spec.Scopes, "field is immutable")
	}
}

func checkLimitRange(root place, limits *corev1.LimitRange) {
	var types seen[corev1.LimitType]
	for i, item := range limits.Spec.Limits {
		p := root.child("spec", "limits").index(i)
		if t := item.Type; t != corev1.LimitTypePod && t != corev1.LimitTypeContainer && t != corev1.LimitTypePersistentVolumeClaim &&
			!strings.Contains(string(t), "/") {
			p.child("type").invalid(t, "must be a standard limit type or fully qualified")
		}
		if types.again(item.Type) {
			p.child("type").duplicate(item.Type)
		}
		least, most := bound{"min", item.Min}, bound{"max", item.Max}
		request, limit := bound{"defaultRequest", item.DefaultRequest}, bound{"default", item.Default}
		checkOrdered(p.child("min"), least, most)
		checkOrdered(p.child("defaultRequest"), least, request)
		checkOrdered(p.child("defaultRequest"), request, most)
		checkOrdered(p.child("defaultRequest"), request, limit)
		checkOrdered(p.child("default"), least, limit)
		checkOrdered(p.child("default"), limit, most)
	}
}

// bound is one of a LimitRange's lists.
type bound struct {
	name    string
	amounts corev1.ResourceList
}

func checkOrdered(p place, low, high bound) {
	for _, name := range sortedKeys(low.amounts) {
		amount := low.amounts[name]
		if limit, ok := high.amounts[name]; ok && amount.Cmp(limit) > 0 {
			p.key(string(name)).invalid(amount, fmt.Sprintf("%s value %s is greater than %s value %s", low.name, &amount, high.name, &limit))
		}
	}
}
